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

    def batches(self, count: int, size: int) -> list[Columns]:
        """So many batches, drawn evenly from all the transitions. The rounds are never copied into one."""
        chosen, order = torch.randint(len(self), (count * size,), generator=self._generator).sort()
        parts, first = [], 0
        for columns in self._rounds:
            own = chosen[(chosen >= first) & (chosen < first + len(columns[0]))] - first
            parts.append([column.index_select(0, own) for column in columns])
            first += len(columns[0])
        as_drawn = order.argsort()
        batches = [
            torch.split(torch.cat(column).index_select(0, as_drawn), size)
            for column in zip(*parts, strict=True)
        ]
        return [type(self._rounds[0])(*batch) for batch in zip(*batches, strict=True)]
