"""When a device usually has Wi-Fi, learned from the spells in which it had it.

A *habit* is a spell that has come at about the same time on several days. It is expected on a day if it was
kept a week before, so weekends need no calendar and no time zone.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from ebbline.handset.guard import CAUTIOUS_SHARE
from ebbline.units import DAY_S

DATED_FROM_S, DATED_TO_S = 1e9, 1e10
"""A clock between these, which are in 2001 and 2286, counts seconds from 1970."""

DAYS_KEPT, DAYS_AHEAD = 21, 7

MAX_SPELLS = 128
"""Past this many, the shortest is forgotten."""

SAME_SPELL_S = 300.0
"""Wi-Fi that is back within this time has only dropped, and the drop lowers its spell's rate."""

GRACE_S = 60.0
"""Expected Wi-Fi that has dropped is counted on for this long."""

LEAST_HABIT_S, LEAST_TWINS = 600.0, 3

ALIKE = 0.7
"""Two spells are twins if their overlap is this share of their union. A habit is kept by this much Wi-Fi."""

RATE_SHARE = 0.9
"""The share of a habit's lowest rate that is counted on."""

EARLY_S = 1800.0
"""Wi-Fi is not expected to come this much earlier than it ever has."""

REVIEW_S = 6 * 3600.0
"""Habits are worked out again this often, and whenever an expected spell has passed."""


@dataclass(slots=True)
class Spell:
    """A time with Wi-Fi. It was down for `down_s` of it, and offered `bits` in the `measured_s` of known rate."""

    start_s: float
    end_s: float
    down_s: float = 0.0
    measured_s: float = 0.0
    bits: float = 0.0

    def rate_bps(self, unmeasured_bps: float) -> float:
        up_share = 1.0 - self.down_s / max(self.end_s - self.start_s, 1.0)
        return up_share * (self.bits / self.measured_s if self.measured_s else unmeasured_bps)


class Window(NamedTuple):
    """A time for which Wi-Fi is counted on. It may well come earlier, from `maybe_s`."""

    start_s: float
    end_s: float
    rate_bps: float
    maybe_s: float


@dataclass(slots=True)
class Routine:
    """One device's spells, in order, and the windows that they promise. Times are seconds since 1970."""

    since_s: float = inf
    spells: list[Spell] = field(default_factory=list)
    windows: list[Window] = field(default_factory=list)
    review_s: float = -inf
    wifi_bps: float | None = 0.0
    dry_until_s: float = -inf
    """If the last week had no Wi-Fi but its habits', none will come before this."""

    def see(self, now_s: float, wifi_bps: float | None, usual_bps: float) -> None:
        """Take in the rate of free Wi-Fi. The last one is taken to have held until now."""
        if self.wifi_bps != 0.0:
            spell = self.spells[-1]
            if self.wifi_bps is not None:
                spell.bits += self.wifi_bps * (now_s - spell.end_s)
                spell.measured_s += now_s - spell.end_s
            spell.end_s = now_s
        elif wifi_bps != 0.0:
            self._arrive(now_s)
        self.wifi_bps = wifi_bps
        if now_s >= self.review_s:
            self._review(now_s, CAUTIOUS_SHARE * usual_bps)

    def interrupt(self, now_s: float) -> None:
        """The device was silent, or its clock was set back to `now_s`. Time unseen has no Wi-Fi."""
        self.wifi_bps = 0.0
        if now_s < DATED_FROM_S:  # a device with no clock starts in 1970, until it is told the time
            self.review_s = self.dry_until_s = -inf
            return
        self.spells = [spell for spell in self.spells if spell.start_s <= now_s]
        if self.spells and (last := self.spells[-1]).end_s > now_s:
            last.down_s *= (now_s - last.start_s) / (last.end_s - last.start_s)
            last.end_s = now_s
        if now_s < self.review_s - REVIEW_S:
            self.windows, self.review_s, self.dry_until_s = [], -inf, -inf

    def expected(self, now_s: float) -> list[Window]:
        """The windows from now on. One that has begun counts only while Wi-Fi is there, and as it is now."""
        if not self.windows or self.windows[0].start_s > now_s:
            return self.windows
        first, *later = self.windows
        if not self.spells or now_s - self.spells[-1].end_s > GRACE_S:
            return later
        return [Window(now_s, first.end_s, min(first.rate_bps, self.wifi_bps or inf), now_s), *later]

    def most_bytes(self, now_s: float, within_s: float, unmeasured_bps: float) -> float:
        """The most that Wi-Fi offered in the same hours of a day of the last week, or so far on the first day."""
        days = range(int(within_s // DAY_S) + 1, min(int((now_s - self.since_s) // DAY_S), DAYS_AHEAD) + 1)
        spans = [(now_s - day * DAY_S, now_s - day * DAY_S + within_s) for day in days] or [(-inf, inf)]
        return max(
            sum(s.rate_bps(unmeasured_bps) * _overlap_s(s, *span) / 8 for s in _during(self.spells, *span))
            for span in spans
        )

    def _arrive(self, now_s: float) -> None:
        spells = self.spells
        if spells and now_s - spells[-1].end_s < SAME_SPELL_S:
            spells[-1].down_s += now_s - spells[-1].end_s
            spells[-1].end_s = now_s
            return
        if len(spells) >= MAX_SPELLS:
            spells.remove(min(spells, key=lambda spell: spell.end_s - spell.start_s))
        spells.append(Spell(now_s, now_s))

    def _review(self, now_s: float, unmeasured_bps: float) -> None:
        """Find the habits of the last week, and the windows that they promise for the next."""
        self.since_s = min(self.since_s, now_s)
        if len(self.spells) < LEAST_TWINS and not self.windows:
            self.review_s = now_s + REVIEW_S
            return
        self.spells = [spell for spell in self.spells if spell.end_s > now_s - (DAYS_KEPT + 1) * DAY_S]
        ended = self.spells if self.wifi_bps == 0.0 else self.spells[:-1]
        lasting = [spell for spell in ended if spell.end_s - spell.start_s >= LEAST_HABIT_S]
        windows: list[Window] = []
        explained: set[float] = set()
        habitual: set[float] = set()
        for spell in reversed(_during(lasting, now_s - DAYS_AHEAD * DAY_S, now_s)):
            if spell.start_s not in explained:
                twins = _twins(lasting, spell)
                explained.update(twin.start_s for twin in twins.values())
                if promised := _promised(self.spells, twins, now_s, unmeasured_bps):
                    windows += promised
                    habitual.update(twin.start_s for twin in twins.values())
        # The first day is left out, since its first spell was seen only in part.
        week_s = max(now_s - DAYS_AHEAD * DAY_S, self.since_s + DAY_S)
        regular = windows and all(spell.start_s in habitual for spell in _during(ended, week_s, now_s))
        self.dry_until_s = min(window.maybe_s for window in windows) - EARLY_S if regular else -inf
        self.windows = []
        for window in sorted(windows):  # habits may overlap
            start_s = max(window.start_s, self.windows[-1].end_s if self.windows else -inf)
            if start_s < window.end_s:
                self.windows.append(Window(start_s, window.end_s, window.rate_bps, window.maybe_s))
        self.review_s = min(now_s + REVIEW_S, self.windows[0].end_s if self.windows else inf)


def offered(windows: Sequence[Window], until_s: float) -> tuple[float, float]:
    """The bytes that `windows` can take before `until_s`, and the time that they cover."""
    total_bytes = covered_s = 0.0
    for start_s, end_s, rate_bps, _ in windows:
        if start_s >= until_s:
            break
        length_s = min(end_s, until_s) - start_s
        total_bytes += rate_bps * length_s / 8.0
        covered_s += length_s
    return total_bytes, covered_s


def _twins(spells: list[Spell], latest: Spell) -> dict[int, Spell]:
    """`latest` and the spells like it, by their day: 0 is its own, and −1 the day before."""
    twins = {}
    for day in range(0, -DAYS_KEPT, -1):
        start_s, end_s = latest.start_s + day * DAY_S, latest.end_s + day * DAY_S
        for spell in _during(spells, start_s, end_s):
            union_s = max(end_s, spell.end_s) - min(start_s, spell.start_s)
            if _overlap_s(spell, start_s, end_s) >= ALIKE * union_s:
                twins[day] = spell
    return twins


def _promised(
    spells: list[Spell], twins: dict[int, Spell], now_s: float, unmeasured_bps: float
) -> list[Window]:
    """The windows of one habit in the coming week, if it has proved reliable."""
    if len(twins) < LEAST_TWINS:
        return []
    # Its core is the time of day that the latest twins all covered. A day is kept if Wi-Fi covered most of that.
    recent = list(twins.items())[:DAYS_AHEAD]
    starts_s = [twin.start_s - day * DAY_S for day, twin in recent]
    start_s, end_s = max(starts_s), min(twin.end_s - day * DAY_S for day, twin in recent)
    first, today = min(twins), int((now_s - end_s) // DAY_S) + 1
    kept = {}
    for day in range(first, today):
        span = start_s + day * DAY_S, end_s + day * DAY_S
        had_s = sum(_overlap_s(spell, *span) for spell in _during(spells, *span))
        kept[day] = had_s >= ALIKE * (end_s - start_s)

    # A habit promises the days on which it was kept a week before, and every day until it is a week old.
    young = len(kept) < 7
    promises = [kept[day] for day in kept if kept.get(day - 7, young)]
    frequent = 2 * len(twins) >= len(kept) or sum(day - 7 in twins for day in twins) >= 2
    week = list(kept.values())[:7]
    breaks = sum(week[at - 1] and not week[at] for at in range(len(week)))
    if breaks > 1 and len(kept) < 14:  # one break in a week may be a weekend, and more need a second week
        return []
    if not frequent or promises[-1:] == [False] or promises.count(False) > len(promises) / 10:
        return []
    late_s = GRACE_S + (start_s - min(starts_s)) / 4.0
    rates_bps = [twin.rate_bps(unmeasured_bps) for _, twin in recent if twin.measured_s]
    rate_bps = RATE_SHARE * min(rates_bps, default=twins[0].rate_bps(unmeasured_bps))
    return [
        Window(start_s + late_s + day * DAY_S, end_s + day * DAY_S, rate_bps, min(starts_s) + day * DAY_S)
        for day in range(today, today + DAYS_AHEAD)
        if kept.get(day - 7, True)
    ]


def _during(spells: list[Spell], start_s: float, end_s: float) -> list[Spell]:
    first = bisect_right(spells, start_s, key=lambda spell: spell.end_s)
    return spells[first : bisect_right(spells, end_s, first, key=lambda spell: spell.start_s)]


def _overlap_s(spell: Spell, start_s: float, end_s: float) -> float:
    return min(spell.end_s, end_s) - max(spell.start_s, start_s)
