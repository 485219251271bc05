"""An episode for another simulator to run, and what that simulator received, as an `Outcome`.

Both files are msgpack maps that carry a `format`. Times count from the episode's start.
"""

from pathlib import Path
from typing import Annotated

import msgpack
import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from ebbline.errors import EbblineError
from ebbline.faults import fault_lines
from ebbline.files import StrPath, write_atomically
from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.figures import Outcome
from ebbline_sdk.cell.scenario import Site

FORMAT = 1

Count = Annotated[int, Field(ge=0, lt=2**63)]
Rows = Annotated[int, Field(ge=0, lt=2**31)]


class ExchangeError(EbblineError):
    """An episode cannot be handed to another simulator, or what came back does not belong to it."""


class _Receipts(BaseModel):
    """What reached the far end. Headers and retransmissions are not counted."""

    model_config = ConfigDict(allow_inf_nan=False)

    background_bytes: list[Count]
    """This and the next three have one entry for each slot."""
    managed_bytes: list[Count]
    backlog_bytes: list[Count]
    qos_rows: list[tuple[Rows, Rows, Rows, Rows, Rows]]
    received_bytes: list[Count]
    """This and the next two have one entry for each content, in the workload's order."""
    in_time_bytes: list[Count]
    last_byte_s: list[float]


def write_workload(episodes: Episodes, path: StrPath) -> None:
    """Write the one episode of `episodes`. `background_bps` starts with the slot before it."""
    episode, site = _only(episodes), episodes.site
    load = episode.workload
    if not load.steady or site != Site(reports_managed=site.reports_managed):
        raise ExchangeError(
            "a workload file cannot hold fading, outages, or any key of [site] but reports_managed"
        )
    workload = {
        "format": FORMAT,
        "start_s": episode.start_s,
        "slot_s": episodes.slot_s,
        "capacity_bps": episodes.capacity_bps,
        "target_bps": episodes.target_bps,
        "reports_managed": site.reports_managed,
        "background_bps": episode.background_bps.tolist(),
        "link_bps": load.link_bps.tolist(),
        "ue": load.ue.tolist(),
        "arrival_slot": load.arrival.tolist(),
        "tolerance_s": load.tolerance_s.tolist(),
        "size_bytes": np.ceil(load.size_bytes).astype(np.int64).tolist(),
    }
    write_atomically(path, msgpack.packb(workload))


def read_outcome(episodes: Episodes, path: StrPath) -> Outcome:
    """What came of the one episode of `episodes`, going by the receipts in `path`."""
    load, receipts = _only(episodes).workload, _read(path)
    for names, count, noun in (
        (("background_bytes", "managed_bytes", "backlog_bytes", "qos_rows"), episodes.slots, "slots"),
        (("received_bytes", "in_time_bytes", "last_byte_s"), len(load.ue), "contents"),
    ):
        for name in names:
            if (found := len(getattr(receipts, name))) != count:
                raise ExchangeError(f"{path}: {name} has {found} entries, but the episode has {count} {noun}")
    size = np.ceil(load.size_bytes)
    received, in_time = np.array(receipts.received_bytes, float), np.array(receipts.in_time_bytes, float)
    if (in_time > received).any() or (received > size).any():
        raise ExchangeError(f"{path}: expected in_time_bytes ≤ received_bytes ≤ size_bytes for each content")
    if sum(receipts.managed_bytes) != sum(receipts.received_bytes):
        raise ExchangeError(f"{path}: managed_bytes and received_bytes do not add up to the same")

    whole_s = np.where(received == size, receipts.last_byte_s, episodes.slots * episodes.slot_s)
    due_s = load.arrival * episodes.slot_s + load.tolerance_s
    return Outcome(
        episodes=episodes,
        background_bps=np.array([receipts.background_bytes], float) * (8 / episodes.slot_s),
        managed_bps=np.array([receipts.managed_bytes], float) * (8 / episodes.slot_s),
        backlog_bytes=np.array([receipts.backlog_bytes], float),
        qos_rows=np.array([receipts.qos_rows], np.int32),
        episode=np.zeros(len(size), np.int64),
        traffic=load.traffic,
        size_bytes=size,
        late_bytes=size - in_time,
        lateness_s=(whole_s - due_s).clip(0) * (in_time < size),
        undelivered_bytes=size - received,
    )


def _only(episodes: Episodes) -> Episode:
    if len(episodes.each) != 1:
        raise ExchangeError(f"a file holds one episode, not {len(episodes.each)}")
    return episodes.each[0]


def _read(path: StrPath) -> _Receipts:
    try:
        content = msgpack.unpackb(Path(path).read_bytes())
    except OSError as error:
        raise ExchangeError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, msgpack.UnpackException):
        raise ExchangeError(f"{path} is not msgpack, or is cut short") from None
    version = content.get("format") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise ExchangeError(f"{path} holds no receipts: expected a map with a format")
    if version != FORMAT:
        raise ExchangeError(f"{path} has format {version}; this version of Ebbline reads {FORMAT}")
    try:
        return _Receipts.model_validate(content)
    except ValidationError as error:
        raise ExchangeError(fault_lines(path, error)[0]) from None
