import json
import random
import stat
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest
from click.testing import CliRunner

from ebbline import Client, EbblineError, HandsetState
from ebbline.cli import main
from ebbline.files import write_atomically
from ebbline.record.files import RecordWriter, is_record, read_entries
from ebbline.record.history import read_backgrounds
from ebbline.record.replay import Replay, replay
from ebbline.server import site as site_module
from ebbline.wire.keys import make_keys

FIXTURE = Path(__file__).parents[2] / "fixtures" / "record-1.rec"


def handset(slot):
    return HandsetState(
        remaining_bytes=5e7,
        deadline_s=200 - slot % 200,
        cellular_bps=6e6,
        wifi_bps=4e6,
        device="p",
        time_s=slot,
    )


@pytest.fixture
def path(tmp_path):
    return tmp_path / "site.rec"


@pytest.fixture
def record(serve, path, state):
    """Run a recording server over some slots, each of two cells and a handset."""

    def record(slots, **options):
        server = serve(record=path, **options)
        with Client(server.endpoint, timeout_s=20, fallback=False) as client:
            for slot in slots:
                client.decide_many([state(slot, "a"), state(slot, 7), handset(slot)])
        server.end()

    return record


def test_a_record_replays_to_the_same_decisions_across_a_restart(record, path):
    record(range(20))
    record([20, 21, 21, 19, 22], cell_policy="mdop")
    assert replay(path) == Replay(same=75)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


def test_it_stays_within_its_limit_and_what_is_left_still_replays(record, path):
    record(range(150), record_limit_bytes=60_000)
    assert sorted(file.name for file in path.parent.iterdir()) == [
        "site.rec",
        "site.rec.1",
        "site.rec.history",
    ]
    assert 25_000 < sum(file.stat().st_size for file in path.parent.iterdir()) <= 60_000
    assert (read_backgrounds(path)["a"][0] % 1000).tolist() == list(range(1, 150))
    result = replay(path)
    assert (15 < result.same < 450, result.different, result.without_history <= 3) == (True, 0, True)


def test_replay_follows_a_swap_and_names_a_policy_that_it_lacks(
    serve, peer, path, tmp_path, cell_file, message, eventually, logged
):
    live, old = tmp_path / "cell.onnx", tmp_path / "old" / "cell.onnx"
    for file in (live, old):
        write_atomically(file, cell_file(1))
    client = peer(serve(record=path, cell_policy=live).endpoint)
    first = client.ping()["policies"]["cell"]
    for slot in range(10):
        if slot == 4:
            write_atomically(live, cell_file(2))
            eventually(lambda: logged("policy_loaded"))
        client.ask(message(slot))
    assert replay(path, [live, old.parent]) == Replay(same=10)
    result = CliRunner().invoke(main, ["replay", str(path), "--policy", str(live), "--json"])
    counts = json.loads(result.stdout)
    assert (result.exit_code, counts["same"], counts["missing_policies"]) == (1, 6, {first: 4})


def test_replay_finds_a_decision_that_differs(record, path, tmp_path):
    record(range(3))
    entries = [entry for entry, _ in read_entries(path) if entry["type"] == "cell"]
    entries[2]["rate_bps"] = (np.frombuffer(entries[2]["rate_bps"]) + 1).tobytes()
    writer = RecordWriter(tmp_path / "forged", 1e6)
    writer.write([msgpack.packb(entry) for entry in entries])
    writer.close()
    result = CliRunner().invoke(main, ["replay", str(tmp_path / "forged")])
    assert result.exit_code == 1
    assert "5 of 6 decisions" in result.stdout
    assert '{"cell": "a", "time_s": 1798000001.0}' in result.stdout


def test_a_torn_entry_costs_only_itself(record, path):
    record(range(2))
    whole = path.read_bytes()
    path.write_bytes(whole[:-30])
    record(range(2, 4))
    assert replay(path) == Replay(same=11, torn=1)
    pick = random.Random(3)
    for _ in range(100):
        damaged = bytearray(whole)
        damaged[pick.randrange(17, len(whole))] ^= 1 << pick.randrange(8)
        path.write_bytes(damaged)
        assert sum(entry is not None for entry, _ in read_entries(path)) == 5


@pytest.mark.parametrize("damage", ["first entry", "empty", "one cell's first entry"])
def test_a_replay_that_checked_nothing_or_lost_decisions_to_damage_fails(serve, peer, message, path, damage):
    server = serve(record=path)
    client = peer(server.endpoint)
    for slot in range(3 * (damage != "empty")):
        for cell in "ab"[: 1 + (damage != "first entry")]:
            client.ask(message(slot, cell))
    server.end()
    data = bytearray(path.read_bytes())
    if damage != "empty":
        data[60] ^= 1
    path.write_bytes(data)
    result = CliRunner().invoke(main, ["replay", str(path)])
    first = "3 of 3 decisions" if damage == "one cell's first entry" else "Nothing was checked."
    assert (result.exit_code, result.stdout.startswith(first)) == (1, True)


def test_the_background_is_the_load_less_what_was_managed(serve, peer, path, message):
    client = peer(serve(record=path).endpoint)
    slots = [(0, 20e6, 5e6), (1, 9e6, 0), (1, 22e6, 4e6), (0, 1e6, 0), (2, 30e6, 10e6)]
    for slot, load_bps, managed_bps in slots:
        client.send(message(slot) | {"load_bps": load_bps, "managed_bps": managed_bps})
    client.send(message(cell="first state, with rows"))
    client.send(message(cell=5, rows=0) | {"type": "load", "load_bps": 3e6})
    assert [client.receive()["type"] for _ in range(7)] == ["plan"] * 7
    read = {
        cell: ((times % 1000).tolist(), rates.tolist())
        for cell, (times, rates) in read_backgrounds(path).items()
    }
    assert read == {"enb-1": ([0, 1, 2], [15e6, 18e6, 20e6]), 5: ([0], [3e6])}


def test_a_record_that_cannot_be_written_costs_no_decision(serve, peer, path, message, logged):
    client = peer(serve(record=path, record_limit_bytes=1e4).endpoint)
    for slot, rows in enumerate([6, 1000, 6]):
        assert client.ask(message(slot, rows=rows))["type"] == "plan"
    assert logged("record_failed")
    assert path.stat().st_size <= 5e3


def test_a_record_that_is_deleted_begins_again(serve, peer, path, message):
    client = peer(serve(record=path).endpoint)
    client.ask(message(0))
    path.unlink()
    client.ask(message(1))
    assert replay(path) == Replay(same=1)


@pytest.mark.parametrize("name", ["site.rec", "site.rec.1"])
def test_it_never_writes_over_another_file(listen, path, name):
    path.with_name(name).write_text("minutes of the meeting")
    with pytest.raises(EbblineError, match="is not a record"):
        listen(record=path)
    assert path.with_name(name).read_text() == "minutes of the meeting"
    assert not is_record(path)


def test_two_servers_cannot_share_one(listen, path):
    listen(record=path)
    with pytest.raises(EbblineError, match="another server"):
        listen(record=path)


def test_a_newer_format_is_refused_by_name(path):
    path.write_bytes(b"ebbline record 3\n")
    assert is_record(path)
    with pytest.raises(EbblineError, match="format 3; this version reads up to 2"):
        read_backgrounds(path)


def test_the_first_format_still_opens():
    """Written by version 0.1.0 under the laxity rule. Never write this file again."""
    times_s, background_bps = read_backgrounds(FIXTURE)["enb-1"]
    assert times_s.tolist() == [1_798_000_000 + slot for slot in range(5)]
    assert background_bps.tolist() == [20e6, 21e6, 22e6, 23e6, 24e6]
    result = replay(FIXTURE)
    assert (result.same + result.different, result.torn) == (5, 1)  # a later rule may decide otherwise
    assert list(result.missing_policies.values()) == [1]  # a handset's, by a table that was never released
    assert result.other_versions == {"0.1.0": 6}
    assert (
        "Another version, Ebbline 0.1.0, made 6" in CliRunner().invoke(main, ["replay", str(FIXTURE)]).stdout
    )


def test_a_handset_that_its_key_had_no_room_to_remember_replays(serve, path, tmp_path, monkeypatch):
    monkeypatch.setattr(site_module, "MAX_OWNED_DEVICES", 1)
    make_keys(keys := tmp_path / "keys", ["van"])
    endpoint = serve(record=path, keys=keys).endpoint
    options = {"key_file": keys / "van.key_secret", "server_key": keys / "server.key", "fallback": False}
    with Client(endpoint, timeout_s=20, **options) as client:
        client.decide_many([replace(handset(5 * slot), device=name) for slot in range(10) for name in "pq"])
    assert replay(path) == Replay(same=20)
