"""What a learner sees of a device's links: how they move between link states, and what they could send meanwhile.

Links do not depend on what is being sent, so one move is a sample for every size and deadline at once. A table's
rows may be many slots apart, so moves are counted apart for each length of step between two rows.
"""

from dataclasses import dataclass, field
from itertools import pairwise

from ebbline.handset import backup
from ebbline.handset.policy import HandsetPolicy

MAX_TRAILS = 1000
"""Devices followed at once. A learner is meant for one."""

Volumes = list[float]
"""For each of `backup`'s manners in turn, the bytes on Wi-Fi and then on cellular."""

WAITING, ON_THE_SPOT, RUSHING = 0, 1, 2


@dataclass(slots=True)
class Move:
    """How often one link state was followed by another, and the sum of the volumes on the way."""

    count: float = 0.0
    volumes: Volumes = field(default_factory=lambda: [0.0] * 6)

    def add(self, count: float, volumes: Volumes) -> None:
        self.count += count
        self.volumes = [total + count * more for total, more in zip(self.volumes, volumes, strict=True)]

    def fade(self, kept: float) -> None:
        kept = max(kept, 1e-3 / self.count)
        self.count *= kept
        self.volumes = [kept * total for total in self.volumes]

    def mean_bytes(self, manner: int) -> tuple[float, float]:
        """What one manner sends in one such move: on Wi-Fi, and on cellular."""
        return self.volumes[2 * manner] / self.count, self.volumes[2 * manner + 1] / self.count


@dataclass(slots=True)
class _Trail:
    """One device's links over the time that it was watched.

    Attributes:
        measured_bps: The last cellular rate that was measured.
        rates_bps: What each manner would send now. They are known to hold for `valid_s` from `clock_s`.
        windows: For each length of step, the link state, watched time and totals when its move began.
    """

    measured_bps: float
    clock_s: float = 0.0
    valid_s: float = 0.0
    watched_s: float = 0.0
    rates_bps: list[float] = field(default_factory=list)
    totals: Volumes = field(default_factory=lambda: [0.0] * 6)
    windows: dict[float, tuple[int, float, Volumes]] = field(default_factory=dict)


class Moves:
    """Counts the moves on one policy's axes.

    Attributes:
        steps_s: For each row, the time from the row below.
        slots: For how long links have been watched.
        by_step: The moves by the length of their step, the link state that they start in, and the one they end in.
    """

    def __init__(self, policy: HandsetPolicy) -> None:
        self._axes, self._usual_bps = policy.table.axes, policy.margins.cellular_bps
        self._trails: dict[str | int | None, _Trail] = {}
        edges_s = [0.0, *self._axes.deadlines_s]
        self.steps_s = [float(f"{late - early:.6g}") for early, late in pairwise(edges_s)]
        self.slots = 0.0
        self.by_step: dict[float, dict[int, dict[int, Move]]] = {step_s: {} for step_s in self.steps_s}

    def see(
        self,
        device: str | int | None,
        clock_s: float,
        cellular_bps: float | None,
        wifi_bps: float,
        hold_s: float,
    ) -> None:
        """Take in a device's links. `hold_s` is how soon it is to ask again."""
        trail = self._extended(device, clock_s, hold_s)
        trail.measured_bps = cellular_bps or trail.measured_bps
        seen = trail.measured_bps if cellular_bps is None else cellular_bps, wifi_bps
        trail.rates_bps = [
            rate for pair in backup.rates(*seen, self._axes.wifi_bps[0], seen) for rate in pair
        ]
        if (link := self._axes.link_state(cellular_bps, wifi_bps)) is None:
            trail.windows.clear()
        else:
            self._count(trail, link)

    def mean_bps(self, manner: int) -> float:
        """The rate at which a manner would have sent, over all the time that was watched."""
        slot_s = self.steps_s[0]
        moves = [move for ends in self.by_step[slot_s].values() for move in ends.values()]
        sent_bytes = sum(move.count * sum(move.mean_bytes(manner)) for move in moves)
        return 8 * sent_bytes / slot_s / sum(move.count for move in moves) if moves else 0.0

    def fade(self, kept: float) -> None:
        """Let every move so far count for this share."""
        for starts in self.by_step.values():
            for ends in starts.values():
                for move in ends.values():
                    move.fade(kept)

    def _extended(self, device: str | int | None, clock_s: float, hold_s: float) -> _Trail:
        """The device's trail, brought up to now.

        Links are known to have held only for as long as a choice did. Across a longer gap no time is counted,
        and open windows go on: dropping them would keep only those in which a transfer dragged.
        """
        if device not in self._trails:
            if len(self._trails) >= MAX_TRAILS:
                del self._trails[next(iter(self._trails))]
            self._trails[device] = _Trail(self._usual_bps)
        trail = self._trails[device]
        if 0 < (elapsed_s := clock_s - trail.clock_s) <= trail.valid_s:
            totals = zip(trail.totals, trail.rates_bps, strict=True)
            trail.totals = [total + rate_bps * elapsed_s / 8 for total, rate_bps in totals]
            trail.watched_s += elapsed_s
            self.slots += elapsed_s / self.steps_s[0]
        trail.clock_s, trail.valid_s = clock_s, 2 * hold_s
        return trail

    def _count(self, trail: _Trail, link: int) -> None:
        """Count a move to `link` for each window that has run its length, and open the next."""
        for step_s, moves in self.by_step.items():
            start, opened_s, before = trail.windows.get(step_s) or (link, trail.watched_s, trail.totals)
            steps = (trail.watched_s - opened_s) / step_s
            if 0.0 < steps < 0.95:
                continue
            if steps:
                volumes = [(now - then) / steps for now, then in zip(trail.totals, before, strict=True)]
                ends = moves.setdefault(start, {})
                ends.setdefault(link, Move()).add(1.0, volumes)
                if steps > 1.0:  # it stands for several steps, and only one of them saw a change
                    ends.setdefault(start, Move()).add(steps - 1.0, volumes)
            trail.windows[step_s] = (link, trail.watched_s, trail.totals)
