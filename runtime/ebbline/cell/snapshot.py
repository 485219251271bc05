"""A cell's memory as plain values that msgpack packs, and back."""

from typing import Any

import numpy as np

from ebbline.cell.history import FIELDS, history_of
from ebbline.cell.memory import Remembered
from ebbline.cell.outages import Outage
from ebbline.cell.past import COLUMNS, Past
from ebbline.cell.profile import Profile
from ebbline.cell.profiles import frozen_profile, thawed_profile

FORMAT = 2

Snapshot = dict[str, Any]


def frozen(cell: Remembered | None, profile: Profile | None) -> Snapshot | None:
    values: Snapshot = {} if profile is None else {"profile": frozen_profile(profile)}
    if cell is not None:
        values |= {
            "newest": _frozen_past(cell.newest),
            "before": None if cell.before is None else _frozen_past(cell.before),
            "stale_states": cell.stale_states,
            "stale_time_s": cell.stale_time_s,
        }
    return {"format": FORMAT} | values if values else None


def thawed(snapshot: Snapshot) -> tuple[Remembered | None, Profile | None]:
    """Raises `ValueError` for what no version up to this one has made."""
    try:
        if "is" in snapshot:
            snapshot = _from_format_1(snapshot["of"])
        if snapshot["format"] != FORMAT:
            raise ValueError(f"it has format {snapshot['format']}")
        profile = thawed_profile(snapshot["profile"]) if "profile" in snapshot else None
        if profile is not None and "newest" not in snapshot:
            return None, profile
        cell = Remembered(
            _thawed_past(snapshot["newest"]), snapshot["before"] and _thawed_past(snapshot["before"])
        )
        cell.stale_states, cell.stale_time_s = int(snapshot["stale_states"]), float(snapshot["stale_time_s"])
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(f"this is no cell's memory that this version reads: {error}") from None
    return cell, profile


def _frozen_past(past: Past) -> Snapshot:
    return {
        "time_s": past.time_s,
        "slot_s": past.slot_s,
        "granted_bps": past.granted_bps,
        "rows": np.asarray(past.rows, "<f8").tobytes(),
        "history": {field: getattr(past.history, field) for field in FIELDS},
        "outages": [(ue, *outage) for ue, outage in past.history.outages.items()],
        "ledger": past.ledger,
    }


def _thawed_past(values: Snapshot) -> Past:
    past = Past()
    past.time_s, past.slot_s, past.granted_bps = (
        float(values[key]) for key in ("time_s", "slot_s", "granted_bps")
    )
    past.rows = np.frombuffer(values["rows"], "<f8").reshape(-1, COLUMNS).astype(np.float64)
    outages = {float(ue): Outage(*map(float, outage)) for ue, *outage in values["outages"]}
    past.history = history_of(values["history"], outages)
    past.ledger = tuple((float(time_s), float(bits)) for time_s, bits in values["ledger"])
    amounts = [getattr(past.history, field) for field in FIELDS if field != "watched_ue"]
    amounts += [past.time_s, past.slot_s, past.granted_bps]
    numbers = np.concatenate([amounts, np.ravel(past.rows), np.ravel(list(outages.values()))])
    if not np.isfinite(numbers).all() or min(amounts) < 0:
        raise ValueError("its history is damaged")
    return past


def _from_format_1(cell: Snapshot) -> Snapshot:
    """Format 1 wraps each object as `is` and `of`, and keeps the UEs apart from the rows' other columns."""

    def past(slot: Snapshot) -> Snapshot:
        ue, rows = (np.frombuffer(slot[key]["of"], slot[key]["is"]) for key in ("ue", "rows"))
        bits, deadline_s, rate_bps = rows.reshape(3, -1)
        lines = np.column_stack((ue, bits, deadline_s, rate_bps, bits, deadline_s)).astype("<f8")
        return slot | {"rows": lines.tobytes(), "history": slot["history"]["of"], "outages": []}

    slots = {key: cell[key] and past(cell[key]["of"]) for key in ("newest", "before")}
    return cell | slots | {"format": FORMAT}
