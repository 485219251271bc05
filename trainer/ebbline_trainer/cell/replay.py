"""Experience replay."""

from collections import deque
from typing import Generic, TypeVar

import torch
from torch import Tensor

Columns = TypeVar("Columns", bound=tuple[Tensor, ...])


class Replay(Generic[Columns]):
    """The transitions of the last few rounds. Each round's are a named tuple of columns."""

    def __init__(self, rounds: int, seed: int) -> None:
        self._rounds: deque[Columns] = deque(maxlen=rounds)
        self._generator = torch.Generator().manual_seed(seed)

    def __len__(self) -> int:
        return sum(len(columns[0]) for columns in self._rounds)

    def add(self, transitions: Columns) -> None:
        self._rounds.append(transitions)
        self._columns = [torch.cat(parts) for parts in zip(*self._rounds, strict=True)]

    def sample(self, size: int) -> Columns:
        chosen = torch.randint(len(self._columns[0]), (size,), generator=self._generator)
        return type(self._rounds[0])(*(column.index_select(0, chosen) for column in self._columns))
