"""What was sent under plans, slot by slot, for a load that is a mean over some window in the past."""

import numpy as np

Ledger = tuple[tuple[float, float], ...]
"""The bits sent under plans since the ledger began, by each of the last few slots' times."""

_ENTRIES = 256
"""A ledger keeps this many entries: past that it is thinned out, or its oldest are dropped."""


def entered(ledger: Ledger, time_s: float, bits: float, span_s: float) -> Ledger:
    """The ledger with one more slot. It reaches back at least twice `span_s`, once it has run that long."""
    if len(ledger) >= _ENTRIES:
        reaches = ledger[1][0] <= time_s - 2 * span_s
        ledger = ledger[1:] if reaches else (*ledger[:-1:2], ledger[-1])
    return (*ledger, (time_s, ledger[-1][1] + bits))


def mean_bps(ledger: Ledger, end_s: float, window_s: float) -> float:
    """The mean rate of what was sent in the window that ends at `end_s`."""
    times_s, totals = zip(*ledger, strict=True)
    first, last = np.interp((end_s - window_s, end_s), times_s, totals)
    return float(last - first) / window_s
