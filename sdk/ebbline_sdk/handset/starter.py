"""A first handset scenario, around a device's own log or a trace of its two links."""

from pathlib import Path

import numpy as np

from ebbline_sdk.handset.logbook import is_log, read_log
from ebbline_sdk.handset.scenario import MAX_DEADLINE_SLOTS
from ebbline_sdk.schema import ScenarioError
from ebbline_sdk.traces import TraceSource
from ebbline_sdk.writing import path_from, toml, toml_line

SLOTS_S = (1, 2, 5, 10, 20, 30, 60, 120, 300)

LIFE_SLOTS = 50_000
"""A slot is chosen so that a log takes about this many, which are simulated in seconds."""

_PRICES = """
data_unit = "1 MB"                        # what prices and penalties are counted in
price = { cellular = 1, wifi = 0 }
penalty = { miss = 2500, linear = 10 }    # for a missed deadline, and for each unit left
"""

_EXAMPLES = """
# These transfers are examples. Each draws one size and one deadline.
sizes = ["10 MB", "50 MB", "200 MB"]
deadlines = [{deadlines}]
"""

_BUDGET = """
# To judge under a cap:
# budget = { size = "30 GB", period = "30 d" }
"""


def starter(source: TraceSource, cellular: str | None, wifi: str | None, folder: Path) -> str | None:
    """A scenario for a file in `folder`, if `source` is a device's log or its two columns are named."""
    if is_log(source.trace):
        return around_log(source.trace, folder)
    if cellular is None and wifi is None:
        return None
    if cellular is None or wifi is None:
        raise ScenarioError("a device has two links; name the columns of both, with --cellular and --wifi")
    first, second = (source.model_copy(update={"column": column}) for column in (cellular, wifi))
    return _around_traces(first, second, folder)


def around_log(path: Path, folder: Path) -> str:
    """A scenario that replays the links and files of a log, for a file in `folder`."""
    log = read_log(path)
    span_s, within_s = log.links[-1, 0] - log.links[0, 0], log.files[:, 2]
    wanted_s = min(span_s / LIFE_SLOTS, np.median(within_s) / 10 if len(within_s) else 5)
    least_s = max(wanted_s, within_s.max(initial=0) / MAX_DEADLINE_SLOTS)
    slot_s = next((each for each in SLOTS_S if each >= least_s), SLOTS_S[-1])
    transfers = _BUDGET if len(within_s) else _examples(slot_s, span_s)
    return (
        f'kind = "handset"\nslot = "{slot_s} s"\nlog = {toml(path_from(folder, path))}\n{_PRICES}{transfers}'
    )


def _around_traces(cellular: TraceSource, wifi: TraceSource, folder: Path) -> str:
    """A scenario with example transfers on two traces."""
    trace, _ = cellular.read(), wifi.read()
    slot_s = max(round(trace.step_s), 5 if trace.duration_s > 7200 else 1)
    text = f'kind = "handset"\nslot = "{slot_s} s"\n{_PRICES}{_examples(slot_s, trace.duration_s)}'
    for link, source in (("cellular", cellular), ("wifi", wifi)):
        lines = [toml_line(key, value) for key, value in source.written(folder).items()]
        text += "\n".join(["", f"[{link}]", *lines, ""])
    return text


def _examples(slot_s: int, span_s: float) -> str:
    longest = max(min(240, int(span_s / 8 / slot_s)), 1)
    slots = sorted({max(longest // part, 1) for part in (4, 2, 1)})
    return _EXAMPLES.format(deadlines=", ".join(f'"{each * slot_s} s"' for each in slots))
