import json
import socket
import threading
import time
from contextlib import closing, contextmanager, suppress

import pytest
import zmq
from click.testing import CliRunner
from structlog.testing import CapturingLogger

from ebbline import Client
from ebbline.cli import main
from ebbline.feeds import edgeric, interface, loop, srsran
from ebbline.feeds.reading import FeedError, NoReading, Reading
from ebbline.feeds.srsran import Srsran, cell_loads


@contextmanager
def repeating(act, every_s=0.01):
    done = threading.Event()

    def repeat():
        while not done.wait(every_s):
            act()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def patient(wait, messages, patience, end_slot):
    """In place of `wait(timeout)`: it waits for each of so many messages, and then ends the slot at once."""
    left = iter(range(messages, 0, -1))
    return lambda _: wait(patience) if next(left, 0) else end_slot()


@pytest.fixture
def tunnel(tmp_path, monkeypatch, clock):
    """Sets the files of an interface `tun0`, and returns its feed."""
    (tmp_path / "tun0/statistics").mkdir(parents=True)
    clock.monotonic = clock
    monkeypatch.setattr(interface, "time", clock)

    def set_files(rx_bytes, operstate="unknown", ifindex=7):
        for name, value in {
            "statistics/rx_bytes": rx_bytes,
            "operstate": operstate,
            "ifindex": ifindex,
        }.items():
            (tmp_path / "tun0" / name).write_text(f"{value}\n")
        return source

    source = interface.Interface("tun0", "rx", tmp_path)
    assert set_files(1000).read(1.0).load_bps == 0
    return set_files


def test_an_interface_gives_its_counters_growth(tunnel):
    assert tunnel(501_000).read(2.0) == pytest.approx((2e6, 2.0, 0.0), rel=1e-5)


@pytest.mark.parametrize(
    ("files", "cause"),
    [((10,), "reset"), ((9000, "up", 8), "reset"), ((1000, "down"), "down"), (("",), "read")],
)
def test_an_interface_that_resets_or_is_down_is_missing_data(tunnel, files, cause):
    with pytest.raises(NoReading, match=cause):
        tunnel(*files).read(1.0)
    with suppress(NoReading):
        tunnel(20_000).read(1.0)
    assert tunnel(21_000).read(1.0).load_bps == pytest.approx(8000, rel=1e-5)


def test_an_unknown_interface_lists_the_known(tunnel, tmp_path):
    with pytest.raises(FeedError, match="this host has tun0"):
        interface.Interface("../tun0", "rx", tmp_path)


def datagram(pci, *rates, time_s=0.0):
    ues = [{"ue_container": {"pci": pci, "rnti": 17921, "dl_brate": 8e4, "ul_brate": rate}} for rate in rates]
    return json.dumps({"timestamp": 1798000000.25 + time_s, "cell_metrics": {}, "ue_list": ues}).encode()


@pytest.fixture
def hear(free_port, monkeypatch, clock):
    """What a feed makes of some datagrams. Its time stands still until it has had them all."""
    clock.monotonic = clock
    monkeypatch.setattr(srsran, "time", clock)

    def read(*datagrams, pci=None, period_s=1.0):
        port = free_port(socket.SOCK_DGRAM)
        source = Srsran(f"udp://127.0.0.1:{port}", period_s, pci)
        with closing(source), socket.socket(type=socket.SOCK_DGRAM) as gnb:
            for data in datagrams:
                gnb.sendto(data, ("127.0.0.1", port))
            source._link.receive = patient(source._link.receive, len(datagrams), 20, lambda: clock.sleep(0.2))
            return source.read(0.2)

    return read


def test_srsran_sums_its_ues_and_averages_its_reports(hear):
    others = b'{"rlc_metrics": []}', b"\xff", b"[]", b"7", b"[" * 5000
    assert hear(datagram(1, 4e6, 1e6), *others, datagram(1, 3e6, time_s=1))[:2] == (4e6, 2.0)


def test_srsran_measures_its_own_period(hear):
    reports = [datagram(1, 4e6, time_s=tenth / 10) for tenth in range(10)]
    assert hear(*reports).window_s == pytest.approx(1.0, rel=1e-4)
    stamps = ["2026-12-23T04:26:59.950", "2026-12-23T04:27:00.050"]
    reports = [json.dumps({"timestamp": stamp, "cells": [{"cell_metrics": {}}]}).encode() for stamp in stamps]
    assert hear(*reports).window_s == pytest.approx(0.2, rel=1e-4)


@pytest.mark.parametrize(
    ("metrics", "load_bps"),
    [
        ({}, 0.0),
        ({"pucch_tot_rb_usage_avg": 0.0, "pusch_prbs_used_per_tdd_slot_idx": [0, 0]}, 0.0),
        ({"pucch_tot_rb_usage_avg": 0.0, "pusch_prbs_used_per_tdd_slot_idx": [0, 5100]}, None),
        ({"pucch_tot_rb_usage_avg": 1.5}, None),
    ],
)
def test_a_cell_that_lists_no_ues_is_idle_only_if_nothing_is_in_use(hear, metrics, load_bps):
    report = {"cells": [{"cell_metrics": {"pci": 1} | metrics}]}
    assert cell_loads(report) == [(1, load_bps)]
    if load_bps is None:
        with pytest.raises(NoReading, match="enable_sched_ue"):
            hear(json.dumps(report).encode())


def test_srsran_reports_name_their_cell_in_its_ues_or_not_at_all():
    ue = {"pci": 7, "ul_brate": 1e6}
    assert cell_loads({"ue_list": [{"ue_container": ue}] * 2}) == [(7, 2e6)]
    assert cell_loads({"cells": [{"cell_metrics": {}, "ue_list": [ue]}]}) == [(7, 1e6)]
    assert cell_loads({"cell_metrics": {}, "ue_list": []}) == [(None, 0.0)]
    assert [cell_loads(other) for other in (None, "cells", [], {"cells": [1]}, {"ue_list": []})] == [[]] * 5


def test_srsran_that_is_silent_over_udp_names_the_datagram(hear):
    with pytest.raises(NoReading, match="more UEs than fit a datagram"):
        hear(b'{"rlc_metrics": []}')


def test_srsran_that_refuses_to_be_subscribed_to_says_why():
    from websockets.sync.server import serve

    def gnb(connection):
        for _ in connection:
            connection.send('{"cmd": "metrics_subscribe", "error": "Unknown command type"}')

    with serve(gnb, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with closing(Srsran(f"ws://127.0.0.1:{server.socket.getsockname()[1]}", 1.0)) as source:
            for _ in range(2):
                with pytest.raises(NoReading, match="refuses to send its metrics: Unknown command type"):
                    source.read(20)


def test_srsran_tells_cells_apart(hear):
    assert hear(datagram(1, 4e6), datagram(2, 1e6), datagram(3), pci=2).load_bps == 1e6
    assert hear(datagram(1, 4e6), datagram(3)).load_bps == 4e6
    assert hear(datagram(3)).load_bps == 0
    with pytest.raises(FeedError, match="PCI 1 and PCI 2"):
        hear(datagram(1, 4e6), datagram(2, 1e6))


@pytest.mark.parametrize(
    ("datagrams", "cause"),
    [
        ([], "has not reported"),
        ([datagram(1, None)], "no rate for its UEs"),
        ([datagram(1, -1)], "no rate for its UEs"),
        ([datagram(1, 1e6)], "0.2 s old"),
    ],
)
def test_srsran_that_is_silent_unmeasured_or_stalled_is_missing_data(hear, datagrams, cause):
    with pytest.raises(NoReading, match=cause):
        hear(*datagrams, period_s=0.001)


def test_srsran_subscribes_on_every_connection(eventually):
    from websockets.sync.server import serve

    rates = [4e6, 2e6]

    def gnb(connection):
        assert json.loads(connection.recv()) == {"cmd": "metrics_subscribe"}
        connection.send('{"cmd": "metrics_subscribe"}')
        busy = {"cell_metrics": {"pci": 1}, "ue_list": [{"pci": 1, "ul_brate": rates[0]}]}
        connection.send(json.dumps({"cells": [{"cell_metrics": {"pci": 2}}, busy]}))
        hang_up.wait(20)
        hang_up.clear()

    hang_up = threading.Event()
    with serve(gnb, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        with closing(Srsran(f"ws://127.0.0.1:{server.socket.getsockname()[1]}", 60.0, 1)) as source:
            assert loop.first_figures(source, "c", 0.1, 100)["c"].load_bps == 4e6
            rates.pop(0)
            hang_up.set()
            with pytest.raises(NoReading, match="no connection"):
                source.read(20)
            eventually(lambda: source.read(0.1).load_bps == 2e6)
        hang_up.set()


def varint(value):
    return bytes([value & 127 | 128]) + varint(value >> 7) if value > 127 else bytes([value])


UE = bytes.fromhex("1a2008818c011213080c150000a44120b81730dc0b7014b801f80a320520c096b102")
"""A UE that was granted 1,500 bytes, of which 1,400 were decoded, among fields that the feed must skip."""


@pytest.fixture
def hear_ttis(short_path, monkeypatch, clock):
    """What a feed makes of some TTIs' messages. Its time stands still until it has had them all."""
    clock.monotonic = clock
    monkeypatch.setattr(edgeric, "time", clock)
    with zmq.Context() as context, context.socket(zmq.XPUB) as gnb:
        gnb.linger, gnb.rcvtimeo = 0, 20_000
        gnb.bind(f"ipc://{short_path}/metrics")
        with closing(edgeric.EdgeRic(f"ipc://{short_path}/metrics")) as source:
            gnb.recv()
            poll = source._socket.poll

            def read(*ttis):
                gnb.send(b"\xff\xff")
                for tti in ttis:
                    stamp = varint(1_798_000_000_000_000 + 500 * tti)
                    gnb.send(b"\x08" + varint(tti % 2**32) + b"\x10" + stamp + UE + UE)
                source._socket.poll = patient(poll, 1 + len(ttis), 20_000, lambda: clock.sleep(0.3))
                return source.read(0.3)

            yield read


@pytest.mark.parametrize("first", [1, 2**32 - 100])
def test_edgeric_is_not_misled_by_dropped_messages_or_a_wrap(hear_ttis, first):
    reading = hear_ttis(*range(first, first + 401, 4))
    assert reading[:2] == pytest.approx((2 * 1400 * 8 / 0.0005, 0.2))


def test_edgeric_that_is_silent_or_restarts_is_missing_data(hear_ttis):
    with pytest.raises(NoReading, match="no metrics"):
        hear_ttis()
    with pytest.raises(NoReading, match="restarted"):
        hear_ttis(5000, 5001, 1, 2)


def test_the_loop_sends_only_sound_figures_and_logs_only_changes(server):
    script = [Reading(5e6, 15.0, 2.0), NoReading("stalled"), NoReading("stalled"), Reading(6e6, 15.0, 3.0)]
    script += [Reading(7e6, 15.0, 4.0), FeedError("the end")]
    sent, log = [], CapturingLogger()

    class Scripted:
        def read(self, wait_s):
            time.sleep(wait_s)
            if isinstance(figure := script.pop(0), Exception):
                raise figure
            return figure

    class Noting(Client):
        def request(self, message):
            reply = super().request(message)
            sent.append(message | {"reply": reply["type"]})
            return reply

    with Noting(server.endpoint, timeout_s=20) as client, pytest.raises(FeedError):
        loop.run(
            Scripted(), client, {"cell": "c", "slot_s": 0.02, "capacity_bps": 4e7, "target_bps": 3e7}, log
        )
    fields = [[load[key] for key in ("load_bps", "load_window_s", "load_age_s", "reply")] for load in sent]
    assert fields == [[5e6, 15, 2, "plan"], [6e6, 15, 3, "plan"], [7e6, 15, 4, "plan"]]
    assert sent[1]["time_s"] - sent[0]["time_s"] > 0.059
    assert [call.args[0] for call in log.calls] == ["feeding", "no_load", "feeding"]


def test_the_loop_feeds_each_cell_that_a_source_names(server):
    good, log = Reading(5e6, 1.0, 0.0), CapturingLogger()
    script = [{"a": good, "b": good, "x" * 300: good}, {"a": NoReading("stalled"), "b": good}, {"a": good}]

    class Scripted:
        def read(self, wait_s):
            return script.pop(0)

    fields = {"cell": "*", "slot_s": 0.01, "capacity_bps": 4e7, "target_bps": 3e7}
    with Client(server.endpoint, timeout_s=20) as client, pytest.raises(IndexError):
        loop.run(Scripted(), client, fields, log)
    assert [f"{call.kwargs['cell'][0]} {call.args[0]}" for call in log.calls] == [
        *("a feeding", "b feeding", "x load_not_taken"),
        *("a no_load", "a feeding", "b no_load"),
    ]


def check(*arguments):
    cell = ["--cell", "c", "--capacity", "40Mbps", "--target", "32Mbps", "--slot", "200ms", "--check"]
    return CliRunner().invoke(main, ["feed", arguments[0], *cell, *arguments[1:]])


def test_the_command_checks_a_source(free_port):
    port = free_port(socket.SOCK_DGRAM)
    with socket.socket(type=socket.SOCK_DGRAM) as gnb:
        with repeating(lambda: gnb.sendto(datagram(1, 4e6), ("127.0.0.1", port))):
            assert check("srsran", f"udp://127.0.0.1:{port}").output.startswith("4 Mbit/s over")
        assert "has not reported" in check("srsran", f"udp://127.0.0.1:{port}").output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["interface", "no such"], "no interface"),
        (["interface", "no such", "--slot", "0s"], "a slot lasts"),
        (["srsran", "nowhere"], "expected udp://"),
        (["edgeric", "nowhere"], "cannot connect"),
        (["prometheus", "nowhere", "up", "--unit", "B/s"], "must begin with http"),
        (["prometheus", "nowhere", "up", "--unit", "B"], "a rate's unit"),
        (
            ["prometheus", "http://127.0.0.1:1", "up", "--unit", "B/s", "--cell-label", "c"],
            "either --cell or",
        ),
        (["prometheus", "http://127.0.0.1:1", "up", "--unit", "B/s", "--header", "token"], "'Name: value'"),
        (["prometheus", "http://127.0.0.1:1", "up", "--unit", "B/s", "--header", "@/no/such"], "cannot read"),
    ],
)
def test_mistakes_are_named(arguments, cause):
    result = check(*arguments)
    assert result.exit_code
    assert cause in result.output
