"""Policies that need no model: the fallback, and the baselines that a model has to beat."""

from abc import abstractmethod
from hashlib import sha256
from math import ceil

from ebbline.cell.allocator import equally, in_order, in_proportion, wished_bps
from ebbline.cell.core import CellPolicy
from ebbline.cell.seasonal import seasonal_room_bps
from ebbline.cell.slot import Slot


class Rule(CellPolicy):
    """A policy that takes one cell at a time."""

    def __init__(self) -> None:
        self.sha256 = sha256(self.name.encode()).hexdigest()
        self.info = {"kind": "cell", "method": f"rule: {self.name}"}

    def propose(self, slots: list[Slot]) -> None:
        for slot in slots:
            if slot.rows:
                self.share(slot)

    @abstractmethod
    def share(self, slot: Slot) -> None:
        """`propose`, for one slot that has rows."""


class NoControl(Rule):
    """Everything at link rate."""

    name = "none"

    def share(self, slot: Slot) -> None:
        in_proportion(slot.rows, slot.free_bps - slot.forced_bps if self.guarded else wished_bps(slot.rows))
        _one_level(slot)


class Mdop(Rule):
    """Rows share equally what is left of the target less the last background."""

    name = "mdop"

    def share(self, slot: Slot) -> None:
        equally(slot.rows, min(slot.target_bps - slot.history.last, slot.free_bps) - slot.forced_bps)
        _one_level(slot)


class Laxity(Rule):
    """Each row gets what it must send now to be in time; the rest of the room goes by least laxity."""

    name = "laxity"

    def room_bps(self, slot: Slot) -> float:
        return slot.target_bps - slot.history.last

    def share(self, slot: Slot) -> None:
        by_laxity(slot, self.room_bps(slot), self.guarded)


class Seasonal(Laxity):
    """Least laxity first, within as much of the room as the cell's usual day and week call for."""

    name = "seasonal"

    def room_bps(self, slot: Slot) -> float:
        return seasonal_room_bps(slot)


class LowClass(NoControl):
    """One low-priority class that knows no deadlines: a baseline for an enforcer that yields."""

    name = "low class"
    guarded = False

    def order(self, slot: Slot) -> None:
        for row in slot.rows:
            row.floor_bps, row.qos = 0.0, 1
            row.grant(row.wish_bps)


def by_laxity(slot: Slot, room_bps: float, guarded: bool) -> None:
    """Fill `room_bps`, floors included, by least laxity. Without the guard, each row is taken alone."""
    needed_bps = 0.0
    for row in slot.rows:
        if guarded:
            row.rank = row.wait_s
            continue
        row.rank = max(row.deadline_s - row.bits / max(row.link.bps, 1.0), 0.0)
        behind_bits = row.bits - row.link.bps * (row.deadline_s - slot.slot_s)
        if behind_bits > 0:
            extra_bps = min(ceil(behind_bits / slot.slot_s), row.wish_bps)
            row.grant(extra_bps)
            row.floor_bps += extra_bps
            needed_bps += extra_bps
    in_order(slot.rows, min(room_bps - needed_bps, slot.free_bps) - slot.forced_bps)


def _one_level(slot: Slot) -> None:
    for row in slot.rows:
        row.qos = 1


RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (Laxity, Seasonal, Mdop, NoControl)}
