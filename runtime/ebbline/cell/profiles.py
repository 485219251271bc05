"""A controller's profiles, one for each cell, and their form as plain values."""

from collections import OrderedDict
from typing import Any

import numpy as np

from ebbline.cell.profile import NO_PROFILE, Profile
from ebbline.cell.slot import Slot
from ebbline.limits import MAX_PROFILES

SILENT_S = 86_400.0
"""When there is no room for another profile, that of a cell which has been silent for this long gives way."""

_FIGURES = (
    *("closed", "lately", "usually", "long_lately", "long_usually", "miss", "flat_miss"),
    *("open_bin", "open_s", "newest_s", "newest_time_s", "learned_time_s"),
)


class Profiles:
    def __init__(self) -> None:
        self.of: OrderedDict[str | int, Profile] = OrderedDict()

    def see(self, name: str | int, slot: Slot, current: bool) -> Profile:
        """The cell's profile, once it has seen `slot`, unless that is older than the last."""
        profile, history = self.of.get(name), slot.history
        if profile is None:
            if not current or history.slots < 2 or not self._has_room(slot.time_s):
                return NO_PROFILE
            profile = self.of[name] = Profile()
        if current:
            self.of.move_to_end(name)
            if not profile.see(slot):
                return NO_PROFILE
        return profile

    def restore(self, name: str | int, profile: Profile | None) -> None:
        self.of.pop(name, None)
        if profile is not None and self._has_room(profile.newest_time_s):
            self.of[name] = profile

    def _has_room(self, time_s: float) -> bool:
        if len(self.of) >= MAX_PROFILES and next(iter(self.of.values())).newest_time_s < time_s - SILENT_S:
            self.of.popitem(last=False)
        return len(self.of) < MAX_PROFILES


def frozen_profile(profile: Profile) -> dict[str, Any]:
    return {
        "figures": {name: getattr(profile, name) for name in _FIGURES},
        "open": [[cycle.newest, cycle.total] for cycle in profile.cycles],
        "waits": np.asarray(profile.waits, "<f8").tobytes(),
        "tables": b"".join([table.astype("<f4").tobytes() for table in _tables(profile)]),
    }


def thawed_profile(values: dict[str, Any]) -> Profile:
    profile = Profile()
    for name in _FIGURES:
        setattr(profile, name, float(values["figures"][name]))
    for cycle, (newest, total) in zip(profile.cycles, values["open"], strict=True):
        cycle.newest, cycle.total = float(newest), float(total)
    waits, stored = np.frombuffer(values["waits"], "<f8"), np.frombuffer(values["tables"], "<f4")
    if profile.closed:
        profile.begin()
    tables = _tables(profile)
    figures = [values["figures"][name] for name in _FIGURES if name != "learned_time_s"]
    numbers = np.concatenate([waits, stored, figures, np.ravel(values["open"])])
    if len(stored) != sum(map(len, tables)) or not np.isfinite(numbers).all():
        raise ValueError("its profile is damaged")
    np.asarray(profile.waits)[:] = waits.reshape(4, -1)
    for table in tables:
        table[:], stored = stored[: len(table)], stored[len(table) :]
    return profile


def _tables(profile: Profile) -> list[Any]:
    if not profile.closed:
        return []
    each = [table for cycle in profile.cycles for table in (cycle.day, cycle.spread, cycle.week)]
    return [np.asarray(table) for table in (profile.days, *each)]
