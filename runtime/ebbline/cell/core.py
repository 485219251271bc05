"""The one step from a batch and its history to plans, which the controller, simulator and trainer all call."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ebbline.cell import guard
from ebbline.cell.allocator import FORCED, HOLD
from ebbline.cell.batch import Batch
from ebbline.cell.groups import ZERO, PerGroup
from ebbline.cell.guard import Duty
from ebbline.cell.history import History
from ebbline.cell.state import Flags, Floats, Levels


class CellPolicy(ABC):
    """A model or a rule. It proposes; the guard has already decided what is safe."""

    name: str
    sha256: str
    info: Mapping[str, Any]
    guarded = True
    """Only a simulation turns this off."""

    @abstractmethod
    def propose(
        self, batch: Batch, history: History, duty: Duty, most_bps: PerGroup
    ) -> tuple[Floats, Levels]:
        """What each row sends beyond `duty.must_bps`, and at which QoS level.

        Rates are whole numbers within `duty.spare_bps`, and add up to at most `most_bps` in each cell.
        """


class Plans(NamedTuple):
    """The plans of a batch, with rows in the order in which they were given."""

    qos: Levels
    rate_bps: Floats
    at_risk: Flags
    granted_bps: PerGroup
    """What each cell's plan lets through, as a mean over the slot."""


def plan(batch: Batch, history: History, policy: CellPolicy) -> Plans:
    cells = batch.cells
    if not len(batch.bits):
        return Plans(np.empty(0, np.uint8), np.empty(0), np.empty(0, bool), 0.0 * batch.slot_s)
    duty = guard.duty(batch, history, policy.guarded)
    chosen_bps, qos = policy.propose(batch, history, duty, duty.free_bps - cells.total(duty.must_bps))
    whole_bps = duty.must_bps + chosen_bps
    qos[duty.must_bps > ZERO] = FORCED
    qos[whole_bps == ZERO] = HOLD
    granted_bps = cells.total(np.minimum(whole_bps, np.ceil(batch.bits / cells.spread(batch.slot_s))))
    rate_bps = np.minimum(whole_bps, duty.finish_bps)
    return Plans(batch.as_given(qos), batch.as_given(rate_bps), batch.as_given(duty.at_risk), granted_bps)
