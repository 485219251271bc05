"""The one step from slots to their plans, which the controller, the simulator and the trainer all take."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import ceil
from typing import Any

from ebbline.cell.allocator import FORCED, HOLD
from ebbline.cell.guard import guard
from ebbline.cell.slot import Slot
from ebbline.cell.yielding import by_level


class CellPolicy(ABC):
    """A model or a rule. It proposes; the guard has already decided what is safe."""

    name: str
    sha256: str
    info: Mapping[str, Any]
    guarded = True
    """Only a simulation turns this off."""
    batched = True
    """Whether to ask it about many cells at once, and about each again if it fails."""

    @abstractmethod
    def propose(self, slots: list[Slot]) -> None:
        """Grant rows whole rates on top of their floors, and set their levels.

        No row gets more than its `wish_bps`, and no slot more than its `free_bps` in all.
        """

    def order(self, slot: Slot) -> None:
        """The same for a slot that yields, where `free_bps` is no limit. By default, a rule does it."""
        by_level(slot)


def plan(slots: list[Slot], policy: CellPolicy) -> None:
    """Leave each slot's plan in its rows. The slots are of different cells, so that a model can take them at once."""
    guarded = policy.guarded
    paced = []
    for slot in slots:
        guard(slot, guarded)
        if slot.yields:
            policy.order(slot)
        else:
            paced.append(slot)
    if paced:
        policy.propose(paced)
    for slot in slots:
        _close(slot)


def _close(slot: Slot) -> None:
    slot.granted_bps = 0.0
    for row in slot.rows:
        if row.rate_bps == 0:
            row.qos = HOLD
            continue
        if row.floor_bps > 0:
            row.qos = FORCED
        slot.granted_bps += min(row.floor_bps if slot.yields else row.rate_bps, ceil(row.bits / slot.slot_s))
        row.rate_bps = min(row.rate_bps, row.finish_bps)
        row.floor_bps = min(row.floor_bps, row.finish_bps)
