"""A commented cell scenario around a user's trace, sized so that it runs as it is."""

import math
from pathlib import Path

import numpy as np

from ebbline.units import DAY_S, format_duration, format_rate
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.labels import parse_unit
from ebbline_sdk.traces.source import TraceSource
from ebbline_sdk.traces.trace import Trace
from ebbline_sdk.writing import exact_duration, toml_line

_LEAST_SLOTS, _MOST_SLOTS = 24, 720  # in an episode: enough to defer an upload, few enough to run in seconds
_MOST_IN_GAPS = 0.75
_FAR_OVER = 1.5  # times the capacity: more than a cell's luck with its radio explains

# Name, devices, share of the target, and tolerance: in slots at least, and as a part of an episode.
_CLASSES = (
    ("sensors", 16, 0.05, 3, 1 / 48),
    ("photos", 12, 0.12, 6, 1 / 12),
    ("backups", 8, 0.13, 12, 1 / 4),
)

_COMMENTS = {
    "unit": "what 1 in the column stands for",
    "where": "--each sets this aside, to judge every cell",
}

_CELL = """\
# A starter scenario. The background is your measurement. The uploads are examples: replace them with yours.
kind = "cell"

{slot}
{duration}
{capacity}
{target}

# The load that Ebbline does not manage: {summary}.
[background]
{background}

# The uploads that can wait, one table for each class. Together these offer 30% of the target.
{traffic}
# A log of real uploads (time, device, bytes, tolerance) can take the place of every [[traffic]]:
#
# [uploads]
# log = "uploads.csv"
# link = "0.1 x target"
# in_background = true  # the measured load includes them already
"""


def starter(source: TraceSource, trace: Trace, folder: Path, capacity: str | None, target: str | None) -> str:
    """The text of a scenario that is to be saved in `folder`."""
    slot_s, slots = _episode(trace)
    if not trace.rate_bps.any():
        raise TraceError(f"{source.trace}: every value is zero, so there is no load to plan around")
    capacity, origin = (capacity, "") if capacity else _capacity(source, trace)
    measured = trace.slots(slot_s)
    idle = not np.percentile(measured.rate_bps[~measured.gaps], 80) > 0
    span, mean = format_duration(trace.duration_s), format_rate(trace.mean_bps)
    return _CELL.format(
        slot=toml_line("slot", exact_duration(slot_s), "a plan holds for one slot"),
        duration=toml_line(
            "duration",
            exact_duration(slots * slot_s),
            "one episode of training; the trace's last quarter is judged",
        ),
        capacity=toml_line("capacity", capacity, f"what the cell can carry{origin}"),
        target=toml_line(
            "target",
            target or ("2 x mean" if idle else "p80"),
            'the load to stay under: a percentile of the background, "1.2 x mean" or "30 Mbit/s"',
        ),
        summary=f"{span} at steps of {format_duration(trace.step_s)}, with a mean of {mean}",
        background="\n".join(
            toml_line(key, value, _COMMENTS.get(key, "")) for key, value in source.written(folder).items()
        ),
        traffic="\n".join(_traffic(place, slot_s, slots) for place in range(len(_CLASSES))),
    )


def check_plausible(trace: Trace, capacity_bps: float) -> None:
    """Refuse a trace that was more likely misread than measured."""
    if (in_gaps := trace.unmeasured_s / trace.duration_s) > _MOST_IN_GAPS:
        raise TraceError(
            f"{in_gaps:.1%} of the trace's time is in gaps, so a scenario would be nearly all interpolation. "
            "Check the times, join the rows end to end with --step, or write it anyway with --force"
        )
    high_bps = float(np.percentile(trace.rate_bps, 95))
    if high_bps > _FAR_OVER * capacity_bps or trace.mean_bps > 1.05 * capacity_bps:
        raise TraceError(
            f"the load has a mean of {format_rate(trace.mean_bps)} and a 95th percentile of "
            f"{format_rate(high_bps)}, but the capacity is {format_rate(capacity_bps)}. "
            "Check --unit and --capacity, or write it anyway with --force"
        )


def _episode(trace: Trace) -> tuple[float, int]:
    """A slot, never finer than the trace, and an episode's slots: a day, or a quarter of the trace."""
    if trace.duration_s < 4 * trace.step_s:
        raise TraceError(f"the trace spans {format_duration(trace.duration_s)}; a scenario needs four steps")
    daily = trace.duration_s >= DAY_S and trace.step_s * _LEAST_SLOTS <= DAY_S
    duration_s = DAY_S if daily else min(trace.duration_s / 4, _LEAST_SLOTS * max(trace.step_s, 3600))
    slot_s = trace.step_s * math.ceil(duration_s / _MOST_SLOTS / trace.step_s)
    slots = max(int(duration_s / slot_s + 1e-6), _LEAST_SLOTS)
    return slot_s, min(slots, int(trace.duration_s / slot_s + 1e-6))


def _capacity(source: TraceSource, trace: Trace) -> tuple[str, str]:
    """The whole that the column is a share of. Else a guess that is relative, to suit each cell of a fleet."""
    text = (source.unit or "").strip()
    whole = parse_unit(text) if text[:1].isdigit() else None
    if whole and whole.kind == "rate" and trace.rate_bps.max() <= whole.scale:
        return text, ", taken from the unit"
    return "2 x p100", '. This is just twice the peak: set it, as in "50 Mbit/s"'


def _traffic(place: int, slot_s: float, slots: int) -> str:
    name, ues, share, least, part = _CLASSES[place]
    period = exact_duration(slot_s * min(max(least, round(part * slots)), slots // 2))
    keys = [
        ("name", name, ""),
        ("ues", ues, "devices"),
        ("share", share, 'of the target, on average; or give each upload\'s size = "5 MB"'),
        ("every", period, "each device makes one upload this often"),
        ("tolerance", period, "how long an upload may wait"),
        ("link", "0.1 x target", 'what one device can send; or a rate such as "2 Mbit/s"'),
        ("spread", 0.5, "sizes and links vary by this share"),
    ]
    return "[[traffic]]\n" + "".join(
        f"{toml_line(key, value, '' if place else why)}\n" for key, value, why in keys
    )
