"""Which bytes will go over cellular in any case, and so may as well go while the cell has room."""

from math import inf

from ebbline.handset.memory import Memory
from ebbline.handset.table import Demand
from ebbline.units import DAY_S

UNKNOWN_DEVICE_S = 6 * 3600.0
"""Until a device has been watched for a day, a longer wait than this is taken to meet Wi-Fi."""

MAX_DEMANDS = 8
"""Only the first are looked at, since each takes a pass over a week of spells."""


def beyond_wifi(demands: list[Demand], memory: Memory | None, unmeasured_bps: float) -> bool:
    """Whether some demand is more than Wi-Fi may well take before its deadline."""
    return any(
        size_bytes > _hoped_bytes(deadline_s, memory, unmeasured_bps)
        for size_bytes, deadline_s in demands[:MAX_DEMANDS]
    )


def _hoped_bytes(within_s: float, memory: Memory | None, unmeasured_bps: float) -> float:
    known = memory is not None and memory.time_s - memory.routine.since_s >= DAY_S
    if within_s > UNKNOWN_DEVICE_S and not known:
        return inf
    if memory is None:
        return 0.0
    if memory.routine.spells:
        return memory.routine.most_bytes(memory.time_s, within_s, unmeasured_bps)
    return inf if memory.time_s - memory.wifi.down_s < UNKNOWN_DEVICE_S else 0.0  # a clock that is no date
