"""A column that gives the share of a cell in use: from 0 to 1, or in percent."""

import re

import numpy as np

from ebbline.arrays import Floats
from ebbline_sdk.traces.errors import TraceError, switch
from ebbline_sdk.traces.labels import parse_unit

_PERCENT = re.compile(r"(?i)%|(?<![a-z])(?:pct|perc|percent|percentage)(?![a-z])|(?-i:Pct|Percent)")
_LEAST_CELL_BPS = 1e6  # a unit of no more than this is as likely a scale, or one percent of a cell


def is_percent(header: str, unit: str | None, rate_bps: Floats) -> bool:
    """Whether a column is in percent of `unit`, given its rates if it is not. A doubt is asked about."""
    whole = parse_unit(unit) if unit else None
    if not whole or whole.kind != "rate":
        return False
    is_cell, is_marked = whole.scale > _LEAST_CELL_BPS, _PERCENT.search(header)
    if not is_marked and not (is_cell and str(unit).strip()[0].isdigit()):
        return False
    most = np.nanmax(rate_bps) / whole.scale
    if is_marked and is_cell and most > 1:  # a spreadsheet keeps 45% as 0.45, whatever the header says
        return True
    if is_marked or (most > 1.25 and np.mean(rate_bps > 101 * whole.scale) < 0.01):
        raise TraceError(
            f"the values reach {most:.4g}, so each may be a percentage of {unit} or a multiple of it; "
            + switch("percent")
        )
    return False
