"""From one series' rows to a trace: their order, their step and their rates."""

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.units import format_duration
from ebbline_sdk.traces import volumes
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.options import TraceOptions
from ebbline_sdk.traces.table import Known
from ebbline_sdk.traces.trace import Trace


def make_trace(
    time_s: Floats,
    values: Floats,
    *,
    is_volume: bool,
    step_s: float | None,
    keys: TraceOptions,
    known: Known,
    notes: list[str],
) -> Trace:
    """The trace of rows in their file's order.

    Args:
        time_s, values: NaN where the row has none. Values are bytes if `is_volume`, else bits per second.
        step_s: The step, if it is known.
    """
    rows, may_be_events = len(values), step_s is None and keys.events is None
    time_s, values, in_order = _ordered(time_s, values, notes)
    if keys.events:
        step_s = keys.step or 1.0
    elif not in_order:
        _check_one_clock(time_s, values)
    if step_s is None:
        time_s, step_s = _stepped(time_s, values, in_order, notes)
    clock_s = time_s
    if negative := np.count_nonzero(values < 0):
        notes.append(f"Negative values count as missing: {negative:,}.")
    time_s, values = _measured(time_s, values)

    counter = known.counter if keys.counter is None else keys.counter
    if keys.events:
        notes.append(f"Events are added up in steps of {format_duration(step_s)}: {len(values):,}.")
        unmeasured = rows - len(values)
        time_s, values = volumes.summed(time_s, values, step_s)
        rows = len(values) + unmeasured
    elif is_volume and (volumes.is_counter(time_s, values) if counter is None else counter):
        rows -= 1  # a rate lies between two readings
        scrape_s = volumes.scrape_period_s(time_s, values, step_s) if keys.scrape is None else keys.scrape
        if scrape_s and keys.scrape is None and not known.is_scraped:
            raise volumes.ask_about_scrapes(scrape_s, step_s)
        time_s, values = _counted(time_s, values, scrape_s if scrape_s and scrape_s > step_s else None, notes)
    elif is_volume:
        if may_be_events:
            volumes.check_samples(clock_s, step_s)
            volumes.check_one_step(time_s, values, step_s)
        notes.append(f"Each value is the volume of one step of {format_duration(step_s)}.")
        values = values * (8 / step_s)
    if not values.max() < 1e18:
        raise TraceError(f"a rate of {values.max():.3g} bit/s cannot be right; check the column and its unit")
    return Trace(time_s, values, step_s, rows - len(values), tuple(filter(None, notes)))


def _counted(
    time_s: Floats, totals: Floats, scrape_s: float | None, notes: list[str]
) -> tuple[Floats, Floats]:
    if scrape_s:
        notes.append(f"Each change is spread over a scrape of {format_duration(scrape_s)}; see --scrape.")
    time_s, rates = volumes.counted(time_s, totals, scrape_s)
    notes.append(f"The values are a running total. Resets, which count as missing: {(rates < 0).sum():,}.")
    return _measured(time_s, rates)


def _measured(time_s: Floats, values: Floats) -> tuple[Floats, Floats]:
    if not (kept := values >= 0).any():
        raise TraceError("no row has a value")
    return (time_s, values) if kept.all() else (time_s[kept], values[kept])


def _ordered(time_s: Floats, values: Floats, notes: list[str]) -> tuple[Floats, Floats, bool]:
    """The rows by time, and whether they came so. A row with no time lies between its neighbours, if any."""
    if (time_s[1:] >= time_s[:-1]).all() and len(time_s) > 1:
        return time_s, values, True
    timed = ~np.isnan(time_s)
    steps = np.diff(time_s[timed])
    forward, backward = bool((steps >= 0).all()), bool((steps <= 0).all())
    if not timed.all():
        if (forward or backward) and timed.any():
            time_s = np.interp(np.arange(len(timed)), np.flatnonzero(timed), time_s[timed], np.nan, np.nan)
            if timed.mean() > 2 / 3:  # one that its neighbours leave no room for is a subtotal
                time_s[~timed & (np.abs(np.gradient(time_s)) < 0.75 * np.median(np.abs(steps)))] = np.nan
        placed = ~np.isnan(time_s)
        if between := int(placed.sum() - timed.sum()):
            notes.append(f"Rows with no time are placed between their neighbours: {between:,}.")
        time_s, values = time_s[placed], values[placed]
    if not forward:
        order = np.arange(len(time_s))[::-1] if backward else np.argsort(time_s, kind="stable")
        time_s, values = time_s[order], values[order]
    return time_s, values, forward or backward


def _check_one_clock(time_s: Floats, values: Floats) -> None:
    """Refuse to blend two runs or two series. Rows that were merely exported twice agree, and pass."""
    clashes = (np.diff(time_s) == 0) & (np.abs(np.diff(values)) > 0)
    if 3 * clashes.sum() > len(time_s):
        raise TraceError(
            "the times start again with other values, so the file holds several runs or series; "
            "choose one with --where, or join them end to end with --step"
        )


def _stepped(time_s: Floats, values: Floats, in_order: bool, notes: list[str]) -> tuple[Floats, float]:
    """The usual step. Where most times repeat they were rounded, and rows are spread over each one's span."""
    gaps = np.diff(time_s)
    if not len(gaps) or not gaps.max() > 0:
        raise TraceError("the rows have fewer than two different times, so they give no step")
    if gaps.min() > 0:
        return time_s, _usual_gap_s(gaps, time_s)
    moves = gaps > 0
    gap_s, first = _usual_gap_s(gaps[moves], time_s), np.flatnonzero(np.append(True, moves))
    counts, changes = np.diff(first, append=len(time_s)), np.diff(values) != 0
    are_copies = not changes[~moves].any() and changes.mean() > moves.mean() / 2
    if not in_order or are_copies or np.median(counts) < 2:
        notes.append(f"Rows that repeat a time are averaged in their slot: {len(time_s) - len(first):,}.")
        return time_s, gap_s
    notes.append(f"Times are rounded to {format_duration(gap_s)}; rows that share one are spread evenly.")
    return _spread(time_s, first, counts, gap_s)


def _usual_gap_s(gaps: Floats, time_s: Floats) -> float:
    """The median, as a round number if jitter or the stamps' precision explains the rest. It reorders `gaps`."""
    some = gaps[:1] if gaps.min() == gaps.max() else gaps
    low, median, high = np.quantile(some, [0.25, 0.5, 0.75], method="lower", overwrite_input=True)
    if low <= (even := float(f"{median:.2g}")) <= high:
        return even
    resolution = max(float(np.spacing(np.abs(time_s[[0, -1]]).max())), 1e-9)
    return round(float(median), int(-np.log10(4 * resolution))) or even


def _spread(time_s: Floats, first: Ints, counts: Ints, gap_s: float) -> tuple[Floats, float]:
    """Times and their step, with the `counts` rows from each of `first` spread over the time that they share."""
    whole = counts[1:-1] if len(counts) > 2 else counts.max(keepdims=True)  # a log starts and stops anywhere
    per_time = float(whole.mean())
    step_s = gap_s / (round(per_time) if abs(round(per_time) / per_time - 1) < 0.05 else per_time)
    spans = np.minimum(np.append(np.diff(time_s[first]), gap_s), gap_s)
    apart = spans / counts
    apart[[0, -1]] = apart[[0, -1]].clip(max=step_s)
    time_s = time_s + (np.arange(len(time_s)) - np.repeat(first, counts)) * np.repeat(apart, counts)
    time_s[: counts[0]] += spans[0] - counts[0] * apart[0]  # the first rows end their span
    return time_s, step_s
