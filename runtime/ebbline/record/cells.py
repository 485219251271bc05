"""Choosing among a record's cells, and what a cell's uploads show of its devices."""

from collections.abc import Mapping, Sequence

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.checks import shown
from ebbline.files import StrPath
from ebbline.progress import Name
from ebbline.record.files import RecordError
from ebbline.record.history import OUTCOMES, CellHistory, Uploads, read_history


def read_cells(path: StrPath, cells: Sequence[str] = ()) -> dict[Name, CellHistory]:
    """The cells that a user named, or all if none was."""
    if not (histories := read_history(path)):
        raise RecordError(f"{path} holds no load of a cell, and no upload")
    names = list(map(str, histories))
    if unknown := [cell for cell in cells if cell not in names]:
        raise RecordError(f"{path} has no cell {shown(unknown[0])}; it has {shown(names)}")
    return {name: history for name, history in histories.items() if not cells or str(name) in cells}


def read_cell(path: StrPath, where: Mapping[str, object]) -> tuple[Name, CellHistory]:
    """The cell that `where` names, or the only one that has a load."""
    histories = read_cells(path, [str(where["cell"])] if "cell" in where else [])
    fed = [name for name, history in histories.items() if len(history.slots.time_s)] or list(histories)
    if len(fed) > 1:
        raise RecordError(
            f"{path} has the cells {shown(fed)}; choose one with `ebbline init --where cell=NAME`"
        )
    return fed[0], histories[fed[0]]


def sent_bytes(uploads: Uploads) -> Floats:
    """An abandoned upload counts for what it sent in time."""
    sent: Floats = uploads.size_bytes - uploads.late_bytes * (uploads.outcome == OUTCOMES.index("abandoned"))
    return sent


def device_links(uploads: Uploads) -> tuple[Ints, Floats]:
    """Each upload's device, counted from 0 in the order of `uploads.device`'s values, and each device's link.

    That is the median of those recorded or, with none, the best rate that one of its uploads reached. A device
    that has finished nothing is taken to be like the others.
    """
    devices, device = np.unique(uploads.device, return_inverse=True)
    links_bps = np.ones(len(devices))
    np.maximum.at(
        links_bps, device, 8 * sent_bytes(uploads) / np.maximum(uploads.end_s - uploads.start_s, 1.0)
    )
    known = np.flatnonzero(uploads.link_bps > 0)
    known = known[np.lexsort((uploads.link_bps[known], device[known]))]
    owners, firsts, counts = np.unique(device[known], return_index=True, return_counts=True)
    links_bps[owners] = uploads.link_bps[known[firsts + counts // 2]]
    unproven = np.bincount(device, uploads.outcome != OUTCOMES.index("abandoned"), len(devices)) == 0
    unproven[owners] = False
    if not unproven.all():
        links_bps[unproven] = np.maximum(links_bps[unproven], np.median(links_bps[~unproven]))
    return device, links_bps
