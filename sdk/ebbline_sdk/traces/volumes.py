"""Rates from volumes, which are each step's own, a running total, or the sizes of events."""

import numpy as np

from ebbline.arrays import Flags, Floats
from ebbline.units import format_duration
from ebbline_sdk.traces.errors import TraceError, setting, switch
from ebbline_sdk.traces.trace import MAX_SLOTS

_COUNTER_CHANGES = 20  # a volume that rises this often, and hardly ever falls, is a running total
_WINDOW = 4  # changes of a counter, over which its scrapes are seen to be even
_WRAP = 2**32  # SNMP's older counters start again here, which a busy link reaches every few polls
_OTHER_STEP_ROWS = 8  # so many in a row at another step are no accident


def is_counter(time_s: Floats, values: Floats) -> bool:
    *_, values = _readings(time_s, values)
    changes = np.diff(values)
    rises, falls = int((changes > 0).sum()), int((changes < 0).sum())
    restarts = int((values[1:] < values[:-1] / 2).sum())
    if rises >= _COUNTER_CHANGES and falls == restarts and 10 * falls <= rises:
        return True
    mostly_rises = rises >= 5 and ((falls == restarts and 4 * falls <= rises) or 20 * falls <= rises)
    wraps = rises >= 5 and 3 * falls <= 2 * rises and 0.9 * _WRAP < values.max() < _WRAP
    idles = len(values) > _COUNTER_CHANGES and not falls and values[0] < values[-1] < 1.1 * values[0]
    if mostly_rises or wraps or idles:
        raise TraceError(
            f"the values mostly rise, so they may be a running total or each step's own volume; {switch('counter')}"
        )
    return False


def counted(time_s: Floats, totals: Floats, scrape_s: float | None) -> tuple[Floats, Floats]:
    """The rate from each reading to the next; negative across a reset, where what was sent is not known.

    Args:
        scrape_s: How often the total is brought up to date, if that is seldomer than it is read.
    """
    if not totals.all():
        answered = ~_are_failed_polls(totals)
        time_s, totals = time_s[answered], totals[answered]
    time_s, least, most = _readings(time_s, totals)
    bits, gaps = 8 * (least[1:] - most[:-1]), np.diff(time_s)
    if scrape_s is None or not len(moved := np.flatnonzero(bits)):
        return time_s[:-1], bits / gaps
    # A change holds for the rows that waited for it. Those that waited longer than a scrape were idle.
    coming = moved[np.searchsorted(moved, np.arange(moved[-1] + 1))]
    rates = bits[coming] / np.where(gaps[coming] > 2 * scrape_s, gaps[coming], scrape_s)
    rates[time_s[coming] - time_s[: len(coming)] > 0.99 * scrape_s] = 0
    is_idle = time_s[-1] - time_s[len(coming)] > scrape_s
    return time_s[:-1], np.append(rates, np.full(len(bits) - len(coming), 0 if is_idle else np.nan))


def _readings(time_s: Floats, totals: Floats) -> tuple[Floats, Floats, Floats]:
    """Each time with its least and its greatest total. They differ where a local clock repeats an hour."""
    first = np.flatnonzero(np.diff(time_s, prepend=-np.inf))
    if len(first) == len(time_s):
        return time_s, totals, totals
    return time_s[first], np.minimum.reduceat(totals, first), np.maximum.reduceat(totals, first)


def _are_failed_polls(totals: Floats) -> Flags:
    """The zeros after which a total goes on from where it was. After a reset it would start low."""
    known = np.concatenate([[np.inf], totals[totals > 0], [0.0]])
    before = np.cumsum(totals > 0)
    return np.asarray((totals == 0) & (known[before + 1] >= known[before]))


def scrape_period_s(time_s: Floats, totals: Floats, step_s: float) -> float | None:
    """The period of a total that moves evenly, but not at every step."""
    moved = np.round((time_s[1:][np.diff(totals) != 0] - time_s[0]) / step_s).astype(np.int64)
    if len(moved) < 3:
        return None
    if len(moved) > 8 and (steps := int(np.gcd.reduce(np.diff(moved)))) > 1:  # though some scrapes were idle
        return steps * step_s
    window = min(_WINDOW, len(moved) - 2)
    spans = moved[window:] - moved[:-window]
    even = spans[np.abs(spans - np.median(spans)) <= 1]
    if len(even) < 0.85 * len(spans) or even.min() <= window:
        return None
    period_s = float(even.mean()) / window * step_s
    return round(period_s) if abs(round(period_s) - period_s) <= step_s / len(even) else period_s


def ask_about_scrapes(scrape_s: float, step_s: float) -> TraceError:
    scrape, step = (format_duration(time_s).replace(" ", "") for time_s in (scrape_s, step_s))
    return TraceError(
        f"the running total moves only every {scrape}, though it has a row every {step}. If it is only brought "
        f"up to date so often, say {setting('scrape', scrape)}; if the bursts are real, say --scrape {step}"
    )


def check_samples(time_s: Floats, step_s: float) -> None:
    """Refuse volumes that come when they like, as packets, flows and requests do. Samples keep to a clock."""
    steps = np.diff(np.unique(time_s)) / step_s
    # A clock that is slower than a second may skip its idle steps. A faster one that seems to is a link's speed.
    uneven = np.abs(steps - (steps.round().clip(1) if step_s >= 1 else 1)) > 0.25
    if uneven.mean() > 0.25 or (step_s < 1 and steps.mean() > 3):
        raise TraceError(
            "the volumes come at uneven times, so each row may be an event, such as a packet, to be added up "
            f"in steps of --step, or a sample of one step of {format_duration(step_s)}; {switch('events')}"
        )


def check_one_step(time_s: Floats, sizes: Floats, step_s: float) -> None:
    """Refuse volumes whose step changes, as when old rows were rolled up. Mere gaps leave the sizes as they were."""
    gaps = np.diff(time_s)
    other = np.flatnonzero((gaps > 0) & (np.abs(gaps / step_s - 1) > 0.25))
    span = _OTHER_STEP_ROWS - 1
    rows = other[:-span][other[span:] - other[:-span] == span]
    if not len(rows):
        return
    other_s, there, usual = np.median(gaps[rows]), np.median(sizes[rows]), np.median(np.delete(sizes, other))
    between = usual * np.sqrt(other_s / step_s)
    if there > between if other_s > step_s else there < between:
        raise TraceError(
            f"the step changes between {format_duration(step_s)} and {format_duration(float(other_s))}, and the "
            "volumes with it; read each part from a file of its own, add them up with --events and the longer "
            f"--step, or say --no-events if each is a sample of {format_duration(step_s)}"
        )


def summed(time_s: Floats, sizes: Floats, step_s: float) -> tuple[Floats, Floats]:
    """The rate in each step from the first event to the last, to the nearest step. One with no event is idle."""
    if (count := max(1, round((time_s[-1] - time_s[0]) / step_s))) > MAX_SLOTS:
        raise TraceError(
            f"the events span {count:,} steps; the limit is {MAX_SLOTS:,}, so give a longer --step"
        )
    steps = ((time_s - time_s[0]) / step_s + 1e-6).astype(np.intp).clip(max=count - 1)
    rates = np.bincount(steps, sizes, count).astype(np.float64) * (8 / step_s)
    return time_s[0] + step_s * np.arange(count, dtype=np.float64), rates
