"""A fleet's cells: one scenario for each series of a long or wide table."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any

from ebbline import __version__
from ebbline.errors import EbblineError
from ebbline.files import StrPath
from ebbline.limits import MAX_NAME_CHARS
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.scenario import Scenario, load_scenario
from ebbline_sdk.traces import Trace

_LEAST_MEASURED = 0.5  # below this share of its time, a trace is more interpolation than measurement


class FleetError(EbblineError):
    """A fleet cannot be run as asked."""


@dataclass(frozen=True)
class Fleet:
    name: str
    cells: dict[str, CellScenario]
    """By name, in the file's order. Each holds its trace, so it runs where the file is not."""
    skipped: dict[str, str]
    """The cells whose data cannot be used, and why."""

    def sorted_out(
        self, results: Mapping[str, dict[str, Any] | str]
    ) -> tuple[dict[str, dict[str, Any]], dict[str, str]]:
        """The results in the cells' order, and every cell that was skipped or failed, with the reason."""
        done = {name: result for name in self.cells if not isinstance(result := results[name], str)}
        failed = {name: result for name, result in results.items() if isinstance(result, str)}
        skipped = dict(sorted((self.skipped | failed).items()))
        if not done:
            name, reason = next(iter(skipped.items()), ("", "the columns of --each are empty"))
            raise FleetError(f"none of the {len(skipped):,} cells could be used; {name!r}: {reason}")
        return done, skipped


def split(scenario: "StrPath | Scenario", each: Sequence[str]) -> Fleet:
    """The scenario once for each cell. A cell's name is its values in the columns `each`, joined by `/`."""
    whole = load_scenario(scenario)
    if not isinstance(whole, CellScenario) or whole.background is None:
        raise FleetError(f"--each needs a cell scenario with a [background] trace, which {whole.name} is not")
    if whole.uploads is not None:
        raise FleetError("--each needs [[traffic]]: one log of [uploads] cannot stand for every cell")
    if not each or isinstance(each, str):
        raise FleetError('each is a list of the columns that name a cell, such as ["site", "sector"]')
    traces = whole.background.read_each(each)

    fleet = Fleet(whole.name, {}, {})
    uses = Counter("/".join(key) for key in traces)
    for key, trace in traces.items():
        name = "/".join(key)
        if uses[name] > 1:
            fleet.skipped[name] = "two cells have this name once their columns are joined"
        elif len(name) > MAX_NAME_CHARS:
            fleet.skipped[name] = f"its name has over {MAX_NAME_CHARS} characters"
        elif not isinstance(trace, Trace):
            fleet.skipped[name] = str(trace)
        elif (measured := 1 - trace.unmeasured_s / trace.duration_s) < _LEAST_MEASURED:
            fleet.skipped[name] = f"only {measured:.0%} of its time is measured"
        else:
            fleet.cells[name] = whole.with_trace(trace).changed(name=name)
    return fleet


def fingerprint(cell: CellScenario, *settings: object) -> str:
    """A digest of all that decides a cell's result: its scenario, its data, `settings` and this version."""
    assert cell.trace, "`split` gives each cell one"
    digest = sha256(repr((__version__, cell.changed(background=None), cell.trace.step_s, settings)).encode())
    digest.update(cell.trace.time_s.tobytes())
    digest.update(cell.trace.rate_bps.tobytes())
    return digest.hexdigest()
