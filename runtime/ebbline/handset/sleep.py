"""A choice to idle holds for its `recheck_s`, so a device that asks sooner need not be weighed again."""

from dataclasses import dataclass

from ebbline.handset.state import HandsetState

Terms = tuple[str, list[float], float | None, float | None, int, int, int]
"""All that must stay the same: the policy, the sizes, the budget, the cell's room and the flags."""


@dataclass(slots=True)
class Sleep:
    """A choice to idle without Wi-Fi, and what it rested on. `due_s` is the mean time at which transfers are due."""

    until_s: float
    step_s: float
    least_bps: float
    due_s: float
    terms: Terms

    def stands(self, now_s: float, state: HandsetState, cellular_bps: float | None, digest: str) -> bool:
        """Whether it has a step to run, and nothing has changed for the worse."""
        return (
            cellular_bps is not None
            and cellular_bps >= self.least_bps
            and now_s + self.step_s <= self.until_s
            and terms(state, digest) == self.terms
            and abs(due_s(now_s, state) - self.due_s) < 0.01
        )


def due_s(now_s: float, state: HandsetState) -> float:
    return now_s + sum(state.deadlines_s) / len(state.deadlines_s)


def terms(state: HandsetState, digest: str) -> Terms:
    return (
        digest,
        state.sizes_bytes,
        state.cellular_budget_bytes,
        state.cell_room_bps,
        state.low_power,
        state.wifi_metered,
        state.cellular_metered,
    )
