from dataclasses import replace

import msgpack
import numpy as np
import pytest

from ebbline_sdk.cell.episodes import Episode, Episodes
from ebbline_sdk.cell.exchange import ExchangeError, read_outcome, write_workload
from ebbline_sdk.cell.scenario import Site
from ebbline_sdk.cell.workload import Workload

# Three slots of 2 s, each with a target of 100 bytes. The contents fall due at 3, 6 and 5 s.
WORKLOAD = Workload(
    ue=np.array([1, 0, 1]),
    traffic=np.array([0, 1, 1]),
    arrival=np.array([0, 1, 2]),
    tolerance_s=np.array([3.0, 4.0, 1.0]),
    size_bytes=np.array([150.0, 49.5, 40.0]),
    link_bps=np.array([800.0, 1600.0]),
    fading=np.zeros(2),
)
EPISODE = Episode(np.array([8.0, 16, 24, 32]), WORKLOAD, start_s=1.8e9, block=0, draw=0, gaps=0, seed=1)
ONE = Episodes([EPISODE], 2.0, 1000.0, 400.0, late_weight=2.0, classes=["a", "b"], site=Site())
RECEIPTS = {
    "format": 1,
    "background_bytes": [30, 120, 0],
    "managed_bytes": [100, 60, 50],
    "backlog_bytes": [150, 100, 80],
    "qos_rows": [[0, 1, 0, 0, 0], [1, 1, 0, 0, 0], [1, 0, 0, 0, 1]],
    "received_bytes": [150, 50, 10],
    "in_time_bytes": [130, 50, 4],
    "last_byte_s": [3.5, 4.5, 5.9],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file.msgpack"


def test_the_workload_is_plain_msgpack_in_whole_bytes(path):
    write_workload(replace(ONE, site=Site(reports_managed=False)), path)
    written = msgpack.unpackb(path.read_bytes())
    assert written == {
        "format": 1,
        "start_s": 1.8e9,
        "slot_s": 2,
        "capacity_bps": 1000,
        "target_bps": 400,
        "reports_managed": False,
        "background_bps": [8, 16, 24, 32],
        "link_bps": [800, 1600],
        "ue": [1, 0, 1],
        "arrival_slot": [0, 1, 2],
        "tolerance_s": [3, 4, 1],
        "size_bytes": [150, 50, 40],
    }
    assert {type(value) for key in ("ue", "arrival_slot", "size_bytes") for value in written[key]} == {int}


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"each": [EPISODE, EPISODE]}, "one episode, not 2"),
        ({"each": [replace(EPISODE, workload=replace(WORKLOAD, fading=np.array([0, 0.3])))]}, "fading"),
        ({"site": Site(grant_use=0.7)}, "site"),
        ({"site": Site(enforces="qos")}, "site"),
    ],
)
def test_what_the_file_cannot_hold_is_refused_and_not_dropped(path, changes, cause):
    with pytest.raises(ExchangeError, match=cause):
        write_workload(replace(ONE, **changes), path)
    assert not path.exists()


def test_receipts_score_as_worked_by_hand(path):
    path.write_bytes(msgpack.packb(RECEIPTS))
    outcome = read_outcome(ONE, path)
    assert outcome.excess_bytes.tolist() == [[30, 60, 0]]  # by the background received, not the one offered
    assert outcome.lateness_s.tolist() == [0.5, 0, 1]  # the last is never whole, so it runs to the end
    figures = {name: value.item() for name, value in outcome.figures().items()}
    assert (figures["late_bytes"], figures["undelivered_bytes"]) == (20 + 36, 30)
    assert (figures["cost_bytes"], figures["within_target_bytes"]) == (90 + 2 * 56, 120)
    assert (figures["excesses"], figures["longest_excess_s"]) == (1, 4)
    shares = {
        name: 1 - np.divide(*outcome.of_class(at)).item() for at, name in enumerate(outcome.episodes.classes)
    }
    assert shares == pytest.approx({"a": 130 / 150, "b": 54 / 90})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2, "managed_bytes": None}, "format 2"),
        ({"format": None}, "no receipts"),
        ({"managed_bytes": [100, 110]}, "managed_bytes has 2 entries, but the episode has 3 slots"),
        ({"last_byte_s": []}, "last_byte_s has 0 entries, but the episode has 3 contents"),
        ({"last_byte_s": [1, 2, float("nan")]}, r"last_byte_s\[3\]"),
        ({"background_bytes": [0, -1, 0]}, r"background_bytes\[2\]"),
        ({"qos_rows": [[0] * 4] * 3}, "qos_rows"),
        ({"in_time_bytes": [130, 50, 11]}, "in_time_bytes ≤ received_bytes"),
        ({"received_bytes": [150, 51, 9]}, "received_bytes ≤ size_bytes"),
        ({"managed_bytes": [100, 60, 49]}, "do not add up"),
    ],
)
def test_receipts_that_cannot_be_this_episodes_are_refused(path, changes, cause):
    path.write_bytes(msgpack.packb(RECEIPTS | changes))
    with pytest.raises(ExchangeError, match=cause):
        read_outcome(ONE, path)


def test_a_missing_or_cut_file_is_refused(path):
    with pytest.raises(ExchangeError, match="cannot read"):
        read_outcome(ONE, path)
    whole = msgpack.packb(RECEIPTS)
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(ExchangeError, match="cut short"):
            read_outcome(ONE, path)


def test_a_damaged_file_is_read_or_refused_by_name(path):
    rng, refused = np.random.default_rng(0), 0
    for _ in range(300):
        data = bytearray(msgpack.packb(RECEIPTS))
        data[rng.integers(len(data))] = rng.integers(256)
        path.write_bytes(data)
        try:
            assert 0 <= read_outcome(ONE, path).figures()["in_time_share"].item() <= 1
        except ExchangeError as error:
            refused += path.name in str(error)
    assert refused > 200
