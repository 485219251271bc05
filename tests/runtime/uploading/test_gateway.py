"""A gateway with two shaped links to a real tus server, in network namespaces."""

import asyncio
import csv
import json
import random
import shutil
import subprocess
import sys
import threading
import time
from datetime import datetime
from types import SimpleNamespace

import pytest
from jeepney import MessageType, message_bus, new_method_return
from jeepney.io.blocking import open_dbus_connection

from ebbline.uploading.spool import links, meter
from ebbline.uploading.spool.journal import Journal
from ebbline_sdk import namespaces

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="a gateway needs Linux")

CONFIG = """
settle = "0.1 s"
[[files]]
match = "incident*"
within = "15 s"
priority = 0
"""


@pytest.fixture
def bus(cleanup, real, outbox, tmp_path, start, eventually):
    """Cellular has 8 Mbit/s. Wi-Fi has 40, and is out of range at first."""
    if not namespaces.available() or not real.Tus.installed:
        pytest.skip("needs root, iproute2 and the tus server, which .ci/run installs")
    network = cleanup.enter_context(namespaces.Network())
    device, depot = network.host(), network.host()
    cellular = network.link(device, "10.1.0.2/24", depot, "10.1.0.1/24")
    wifi = network.link(device, "10.2.0.2/24", depot, "10.2.0.1/24")
    device.run(
        f"ip route add default via 10.1.0.1 dev {cellular} metric 1",
        f"ip route add default via 10.2.0.1 dev {wifi} metric 2",
        f"tc qdisc add dev {cellular} root tbf rate 8mbit burst 20000 latency 100ms",
        f"tc qdisc add dev {wifi} root tbf rate 40mbit burst 50000 latency 50ms",
        *(f"echo 0 > /proc/sys/net/ipv4/conf/{name}/rp_filter" for name in ("all", wifi)),
    )
    depot.run("ip address add 10.9.0.1/32 dev lo")

    def set_wifi(state):
        """The kernel may take a second to tell the device."""
        depot.run(f"ip link set {wifi} {state}")
        eventually(lambda: ("state UP" in device.run(f"ip link show {wifi}")) == (state == "up"))

    set_wifi("down")
    store = real.Tus(tmp_path / "tus")
    store.host = "10.9.0.1"
    with depot.entered():
        cleanup.enter_context(store.running())
    (tmp_path / "spool.toml").write_text(CONFIG)

    def spool(*more, within="10min"):
        options = (
            "--cellular",
            cellular,
            "--wifi",
            wifi,
            "--config",
            tmp_path / "spool.toml",
            "--within",
            within,
        )
        launch = lambda command, **streams: device.start(*command, **streams)  # noqa: E731
        return start("spool", outbox, store.url(), *options, *more, launch=launch)

    def carried(name):
        counters = json.loads(device.run(f"ip -j -s link show {name}"))[0]["stats64"]
        return counters["rx"]["bytes"] + counters["tx"]["bytes"]

    return SimpleNamespace(
        store=store,
        spool=spool,
        cellular_bytes=lambda: carried(cellular),
        wifi_bytes=lambda: carried(wifi),
        set_wifi=set_wifi,
        lose_wifis_way_out=lambda: depot.run("ip route add blackhole 10.2.0.2/32"),
    )


def write(folder, **sizes):
    files = sorted((name, random.Random(name).randbytes(int(size))) for name, size in sizes.items())
    for name, data in files:
        (folder / name).write_bytes(data)
    return files


def test_wifi_flaps_and_the_spooler_is_killed_and_all_is_in_time_within_the_cap(
    bus, outbox, eventually, logger
):
    files = write(outbox, incident=4e6, video=20e6, log=2e3)
    runs = [bus.spool("--budget", "6MB")]
    eventually(lambda: bus.cellular_bytes() > 1e6)
    runs[-1].kill()
    runs[-1].wait()
    runs.append(bus.spool("--budget", "6MB"))
    eventually(lambda: bus.cellular_bytes() > 2.5e6)
    for flap in range(1, 4):  # the first may take the incident off cellular
        bus.set_wifi("up")
        eventually(lambda: bus.wifi_bytes() > flap * 5e6)  # noqa: B023
        bus.set_wifi("down")
        eventually(lambda: len(runs[-1].logged("link_down")) == flap)  # noqa: B023
    runs[-1].kill()
    runs[-1].wait()
    bus.set_wifi("up")
    runs.append(bus.spool("--budget", "6MB", "--once"))
    assert runs[-1].wait(60) == 0, runs[-1].log()

    assert bus.store.files() == files
    assert [line["late_s"] for run in runs for line in run.logged("stored")] == [0, 0, 0]
    assert bus.cellular_bytes() < 4.5e6
    assert bus.cellular_bytes() + bus.wifi_bytes() < 1.2 * 24e6  # headers alone add 7 to 9%
    journal = Journal(outbox, logger)
    assert json.loads(journal.fact("meter"))["used_bytes"] == pytest.approx(bus.cellular_bytes(), abs=5000)
    assert journal.fact("agent")
    journal.close()
    rows = list(csv.DictReader((outbox / ".ebbline/log.csv").read_text().splitlines()))
    assert sorted(int(row["size_bytes"]) for row in rows if row["event"] == "file") == [2e3, 4e6, 20e6]
    assert not any(row["cellular_bps"] == "0" for row in rows)  # a restart is no outage
    assert {row["wifi_bps"] == "0" for row in rows if row["event"] == "links"} == {True, False}


def test_the_cap_holds_across_runs_and_what_it_left_goes_on_wifi(bus, outbox, eventually):
    write(outbox, first=1e6)
    assert bus.spool("--budget", "2MB", "--once", within="4s").wait(60) == 0
    files = sorted([*bus.store.files(), *write(outbox, second=1.5e6)])
    spooler = bus.spool("--budget", "2MB", "--once", within="2s")
    eventually(lambda: spooler.logged("choice"))
    time.sleep(2.5)
    assert (spooler.poll(), bus.cellular_bytes() < 2e6) == (None, True)
    bus.set_wifi("up")
    assert (spooler.wait(60), bus.store.files()) == (0, files)


def test_wifi_that_leads_nowhere_costs_no_deadline(bus, outbox):
    bus.set_wifi("up")
    bus.lose_wifis_way_out()
    files = write(outbox, clip=1e5)
    spooler = bus.spool("--once", within="30s")
    assert (spooler.wait(60), bus.store.files()) == (0, files)
    choices = [(line["action"], line["reason"]) for line in spooler.logged("choice")]
    assert (choices[0][0], choices[-2][0], spooler.logged("stored")[0]["late_s"]) == ("wifi", "cellular", 0)
    assert ("idle", "done") not in choices[:-1]


def test_wifi_with_a_login_page_is_passed_over(start, outbox, store, eventually):
    write(outbox, clip=10)
    store.usual = 302
    spooler = start("spool", outbox, store.url, "--within", "2s", "--wifi", "lo")
    eventually(lambda: "no_link" in [line["reason"] for line in spooler.logged("choice")])
    assert (len(store.requests) > 1, spooler.logged("set_aside")) == (True, [])


def test_wifi_is_passed_over_for_longer_while_it_keeps_failing(monkeypatch):
    """Else the tries at it would cut every part that a slow cellular link needs over 15 s for."""
    link, clock = links.Link("wlan0", cellular=False, up=True), SimpleNamespace(now_s=1000)
    monkeypatch.setattr(links, "time", SimpleNamespace(monotonic=lambda: clock.now_s))

    def passed_over_s(after_s):
        clock.now_s = failed_s = clock.now_s + after_s
        link.led_nowhere()
        while not link.usable:
            clock.now_s += 1
        return clock.now_s - failed_s

    assert [passed_over_s(3) for _ in range(7)] == [0, 15, 21, 45, 93, 120, 120]
    assert [passed_over_s(60), passed_over_s(3)] == [0, 15]


def test_cellular_follows_the_cells_grant(bus, outbox, cell, eventually):
    cell.rate = lambda _: 0
    write(outbox, clip=1e6)
    spooler = bus.spool("--once", *cell.options, within="1h")
    eventually(lambda: len(cell.reports) > 5)
    assert bus.cellular_bytes() < 10_000
    cell.rate, granted_s = lambda _: 4e6, time.monotonic()
    assert spooler.wait(60) == 0
    assert time.monotonic() - granted_s > 1.9


def test_a_link_that_was_lost_before_the_watch_began_is_seen_to_be_down(logger):
    link = links.Link("wlan9", cellular=False, up=True)

    async def first_look():
        looked = asyncio.Event()
        watching = asyncio.create_task(links.watch([link], looked.set, logger))
        await looked.wait()
        watching.cancel()

    asyncio.run(first_look())
    assert not link.usable


def test_a_missing_interface_is_named(run, outbox, store):
    code, said = run("spool", outbox, store.url, "--within", "1h", "--cellular", "wwan9", "--wifi", "lo")
    assert (code, "no interface named wwan9" in said) == (1, True)


@pytest.mark.parametrize(
    ("now", "day", "renewal"),
    [
        (datetime(2030, 12, 31, 23), 1, datetime(2031, 1, 1)),
        (datetime(2030, 1, 31), 31, datetime(2030, 2, 28)),
        (datetime(2030, 3, 14), 15, datetime(2030, 3, 15)),
    ],
)
def test_a_budget_renews_on_its_day(now, day, renewal):
    assert meter.renewal_s(now.timestamp(), day) == renewal.timestamp()


def test_the_meter_counts_through_a_reboot_and_a_wrong_clock_until_it_renews(outbox, logger, monkeypatch):
    journal, link = Journal(outbox, logger), links.Link("lo", cellular=True)

    def read(count, when, boot="first"):
        monkeypatch.setattr(meter, "read_counters", lambda: {"lo": count})
        monkeypatch.setattr(meter, "time", SimpleNamespace(time=when.timestamp))
        monkeypatch.setattr(meter, "boot_id", lambda: boot)
        (counting := meter.Meter(journal, [link], 1)).read()
        return counting.used_bytes

    assert read(500, datetime(2030, 5, 10)) == 0
    assert read(800, datetime(2030, 5, 11)) == 300
    assert read(900, datetime(1980, 1, 1), boot="second") == 1200
    assert read(950, datetime(2030, 5, 31), boot="second") == 1250
    assert read(990, datetime(2030, 6, 1), boot="second") == 40
    assert read(5, datetime(2030, 6, 2), boot="second") == 45  # a driver may clear its counters
    journal.close()


@pytest.mark.skipif(not shutil.which("dbus-daemon"), reason="needs dbus-daemon")
def test_takes_network_managers_metered_flag(cleanup, short_path, monkeypatch):
    """A real bus, on which this test answers as NetworkManager would."""
    metered = lambda: [links.named_link("lo", cellular=cellular).metered for cellular in (True, False)]  # noqa: E731
    assert metered() == [True, False]
    address, flags = f"unix:path={short_path}/bus", [0, 0, 1, 1, 2, 2, 3, 3, 4, 4]
    command = ["dbus-daemon", "--session", "--nofork", "--print-address", f"--address={address}"]
    daemon = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
    cleanup.callback(daemon.kill)
    daemon.stdout.readline()
    monkeypatch.setenv("DBUS_SYSTEM_BUS_ADDRESS", address)
    assert metered() == [True, False]
    manager = cleanup.enter_context(open_dbus_connection(address))
    manager.send_and_get_reply(message_bus.RequestName("org.freedesktop.NetworkManager"))

    def answer():
        while flags:
            call = manager.receive(timeout=20)
            if call.header.message_type is MessageType.method_call and call.body == ("lo",):
                manager.send(new_method_return(call, "o", ("/org/freedesktop/NetworkManager/Devices/1",)))
            elif call.body == ("org.freedesktop.NetworkManager.Device", "Metered"):
                manager.send(new_method_return(call, "v", (("u", flags.pop(0)),)))

    threading.Thread(target=answer, daemon=True).start()
    unknown, yes, no, guessed_yes, guessed_no = (metered() for _ in range(5))
    assert (yes, guessed_yes, no) == ([True, True], [True, True], [False, False])
    assert unknown == guessed_no == [True, False]
