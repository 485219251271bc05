"""A scenario that is a cell's own recorded life: its slot, capacity, target, background and uploads."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ebbline.record.cells import read_cell
from ebbline.units import DAY_S
from ebbline_sdk.record.life import Life
from ebbline_sdk.writing import path_from, toml

_MOST_SLOTS, _FEWEST_SLOTS_TO_WAIT = 1440, 10

_SCENARIO = """\
# A cell's own life, from its record. Train on it again as the record grows.
kind = "cell"

slot = "{slot_s:.12g} s"  # the site's own is {step_s:.4g} s; a longer one runs sooner, and smooths the load
duration = "{duration_s:.12g} s"  # one episode of training
capacity = {capacity}
target = {target}

[background]
trace = {path}
where = {{ cell = {cell} }}

[uploads]
log = {path}
where = {{ cell = {cell} }}

[site]
enforces = "{enforces}"
"""


def record_starter(
    record: Path,
    folder: Path,
    where: Mapping[str, object],
    capacity: str | None = None,
    target: str | None = None,
) -> str | None:
    """The text of a scenario that is to be saved in `folder`, or None if the record has no uploads to run."""
    cell, history = read_cell(record, where)
    life = Life(history)
    if not (len(life.uploads.end_s) and life.can_be_simulated()):
        return None
    step_s, span_s = life.step_s, float(np.ptp(life.slots.time_s))
    shortest_s, usual_s = np.percentile(life.uploads.due_s - life.uploads.start_s, [10, 50])
    # A block has to hold whole uploads, and it takes four blocks to hold one back.
    duration_s = min(span_s - 2 * step_s, max(min(DAY_S, span_s / 4 - step_s), 3 * usual_s))
    factor = min(math.ceil(duration_s / step_s / _MOST_SLOTS), shortest_s // (_FEWEST_SLOTS_TO_WAIT * step_s))
    slot_s = step_s * max(1, factor)
    return _SCENARIO.format(
        slot_s=slot_s,
        step_s=step_s,
        duration_s=max(1, duration_s // slot_s) * slot_s,
        capacity=toml(capacity or f"{life.episodes.capacity_bps / 1e6:.12g} Mbit/s"),
        target=toml(target or f"{life.episodes.target_bps / 1e6:.12g} Mbit/s"),
        path=toml(path_from(folder, record)),
        cell=toml(str(cell)),
        enforces=life.episodes.site.enforces,
    )
