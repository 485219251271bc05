"""Policies that need no model: the fallback, and the baselines that a model has to beat."""

from hashlib import sha256

import numpy as np

from ebbline.cell import allocator
from ebbline.cell.batch import Batch
from ebbline.cell.core import CellPolicy
from ebbline.cell.groups import PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History
from ebbline.cell.state import Floats, Levels


class Rule(CellPolicy):
    def __init__(self) -> None:
        self.sha256 = sha256(self.name.encode()).hexdigest()
        self.info = {"kind": "cell", "method": f"rule: {self.name}"}


class NoControl(Rule):
    """Everything at link rate."""

    name = "none"

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        rate_bps = duty.spare_bps
        if self.guarded:
            rate_bps = allocator.in_proportion(batch.cells, rate_bps, most_bps)
        return rate_bps, np.ones(len(rate_bps), np.uint8)


class Mdop(Rule):
    """Rows share equally what is left of the target less the last background."""

    name = "mdop"

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        room_bps = batch.target_bps - history.last - batch.cells.total(duty.must_bps)
        rate_bps = allocator.equally(batch.cells, duty.spare_bps, batch.cells.least(room_bps, most_bps))
        return rate_bps, np.ones(len(rate_bps), np.uint8)


class Laxity(Rule):
    """Each row gets what it must send now to be in time; the rest of the room goes by least laxity."""

    name = "laxity"

    def room_bps(self, batch: Batch, history: History) -> PerGroup:
        return batch.target_bps - history.last

    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        cells = batch.cells
        laxity_s, needed_bps = duty.start_s, np.zeros_like(duty.spare_bps)
        if not self.guarded:  # the guard's view is stricter than this one, which takes each row alone
            slot_s = cells.spread(batch.slot_s)
            laxity_s = np.maximum(batch.deadline_s - batch.bits / np.maximum(batch.link_bps, 1.0), 0.0)
            needed_bps = np.ceil((batch.bits - batch.link_bps * (batch.deadline_s - slot_s)) / slot_s)
            needed_bps = needed_bps.clip(0.0, duty.spare_bps)
        room_bps = self.room_bps(batch, history) - cells.total(duty.must_bps + needed_bps)
        room_bps = cells.spread(cells.least(room_bps, most_bps))
        rate_bps, qos = allocator.in_order(
            cells, cells.order(laxity_s), duty.spare_bps - needed_bps, room_bps
        )
        qos[needed_bps > 0.0] = allocator.FORCED
        return rate_bps + needed_bps, qos


RULES: dict[str, type[Rule]] = {rule.name: rule for rule in (Laxity, Mdop, NoControl)}
