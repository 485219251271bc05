"""What the kernel really lets through. The cell carries 8 Mbit/s, and its target is 4."""

import json
import os
import select
import subprocess
import sys
import threading
import time
import urllib.request
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from ebbline.record.history import read_history
from ebbline.shaping.netlink import Netlink
from ebbline.shaping.queries import find_link
from ebbline.shaping.tap import Tap

BIG = 20_000_000
TWO_CELLS = """
stores = ["10.0.0.1:9000"]
[[cells]]
name = "busy"
capacity = "8 Mbit/s"
target = "4 Mbit/s"
{}
[[cells]]
name = "quiet"
capacity = "8 Mbit/s"
target = "4 Mbit/s"
{}
"""


def test_uploads_take_the_room_in_order_and_yield_to_the_background(site, eventually):
    site.shape()
    other = site.send(BIG, "10.0.0.3")
    site.declare(BIG, 36_000, "fd00::2")
    lax = site.send(BIG, "fd00::2")

    def only(transfer, *others):
        mine, *theirs = site.rates(transfer, *others)
        return 3e6 < mine < 4.2e6 and max(theirs) < 0.3e6

    eventually(lambda: only(lax, other))
    site.declare(BIG, 600)
    urgent = site.send(BIG)
    eventually(lambda: only(urgent, lax, other))  # a class that is never empty must still change its level

    stop = site.load(12e6)
    time.sleep(1)
    held = site.rates(urgent, lax, other, over_s=3)
    assert all(0 < rate < 0.2e6 for rate in held)
    stop.set()
    time.sleep(1)  # unless it is forgiven, the cell's debt lasts eight seconds
    assert sum(site.rates(urgent, lax, other, over_s=2)) > 2e6


def test_deadlines_are_kept_in_a_cell_with_no_room(site, eventually):
    """The clip shares its address with a backup, and the camera declares nothing."""
    usual = '[[devices]]\naddresses = ["10.0.0.3"]\nsize = "300 kB"\nwithin = "8 s"'
    site.shape(
        *("--cell", "yard", "--capacity", "12Mbps", "--target", "4Mbps"),
        "--store",
        "10.0.0.1:9000",
        config=usual,
    )
    site.load(5e6)
    time.sleep(0.5)
    site.declare(BIG, 36_000)
    backup = site.send(BIG)
    declared = site.declare(1_000_000, 8)
    assert not declared["at_risk"]
    assert site.declare(BIG, 8, "10.0.0.4")["at_risk"]
    clip, camera = site.send(1_000_000), site.send(360_000, "10.0.0.3")

    eventually(lambda: clip.took_s and camera.took_s)
    assert 2 < clip.took_s < 8
    assert 2 < camera.took_s < 8
    assert backup.received < 300_000
    eventually(lambda: site.call("GET", f"/uploads/{declared['id']}")[1]["state"] == "in_time")


@pytest.mark.parametrize("source", ["10.0.0.2", "fd00::2"])
def test_progress_leaves_the_headers_out_even_of_merged_packets(site, source):
    site.device.run(f"ip link set {site.link} gso_max_segs 64")
    site.shape("--capacity", "30Mbps", "--target", "24Mbps")
    declared = site.declare(8_000_000, 600, source)
    part = site.send(4_000_000, source)
    while not part.took_s:
        time.sleep(0.05)
    _, seen = site.call("GET", f"/uploads/{declared['id']}", source=source)
    assert seen["remaining_bytes"] == pytest.approx(4_000_000, rel=0.02)  # headers would be 4.5 to 6%


def test_a_policy_of_ones_own_sets_the_ceilings(site, eventually, monkeypatch):
    (site.folder / "mine.py").write_text(
        "from types import SimpleNamespace\n"
        "class Slow:\n"
        "    def decide(self, state):\n"
        "        return SimpleNamespace(rate_bps=[1e6] * len(state.ue))\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(site.folder), prepend=os.pathsep)
    site.shape("--cell-policy", "mine:Slow")
    assert (
        site.call("POST", "/uploads", {"remaining_bytes": BIG, "deadline_s": 3600, "link_bps": 8e6})[0] == 201
    )
    upload = site.send(BIG)
    time.sleep(1)
    eventually(lambda: 0.8e6 < site.rates(upload)[0] < 1.05e6)


def test_a_tun_device_is_shaped_though_it_has_no_ethernet_header(site, tunnel):
    site.shape(
        *("--cell", "yard", "--capacity", "8Mbps", "--target", "4Mbps"), "--store", "10.0.0.1", config=""
    )
    with site.core.entered(), closing(Netlink()) as kernel:
        assert find_link(kernel, site.link).header_bytes == 0  # too few to show in the progress
    declared = site.declare(4_000_000, 600)
    part = site.send(2_000_000)
    while not part.took_s:
        time.sleep(0.05)
    assert part.took_s > 4
    _, seen = site.call("GET", f"/uploads/{declared['id']}")
    assert seen["remaining_bytes"] == pytest.approx(2_000_000, rel=0.025)


@pytest.fixture
def tunnel(site):
    """Put a pair of tun devices in the veth's place, as a core has."""
    site.device.run(f"ip link delete {site.link}")
    ends = []
    for host, address in ((site.device, "10.0.0.2/16"), (site.core, "10.0.0.1/16")):
        with host.entered():
            ends.append(Tap(site.link))
        host.run(f"ip address add {address} dev {site.link}", f"ip link set {site.link} up")
    stop = threading.Event()

    def relay():
        while not stop.is_set():
            for end in select.select(ends, [], [], 0.1)[0]:
                os.write(ends[end is ends[0]].fileno(), os.read(end.fileno(), 2000))

    thread = threading.Thread(target=relay)
    thread.start()
    yield
    stop.set()
    thread.join()
    for end in ends:
        end.close()


@pytest.mark.parametrize(
    ("busy", "quiet"), [(["10.0.0.0/16"], ["10.0.0.3"]), (["10.0.0.2", "10.0.0.4"], ["10.0.0.0/16"])]
)
def test_address_ranges_put_devices_in_cells(site, eventually, busy, quiet):
    site.shape(config=TWO_CELLS.format(f"addresses = {busy}", f"addresses = {quiet}"))
    site.load(5e6)
    assert [site.declare(BIG, 36_000, f"10.0.0.{n}")["cell"] for n in (2, 3)] == ["busy", "quiet"]
    held, free = site.send(BIG), site.send(BIG, "10.0.0.3")
    eventually(lambda: (rates := site.rates(held, free))[0] < 0.2e6 and 3e6 < rates[1] < 4.2e6)


def test_a_held_upload_goes_when_open5gs_says_that_its_device_is_in_a_quiet_cell(site, eventually):
    cells = {2: 11, 4: 11}

    class Core(BaseHTTPRequestHandler):
        def do_GET(self):
            items = [
                {"supi": f"imsi-{n}", "pdu": [{"ipv4": f"10.0.0.{n}"}]}
                if self.path == "/pdu-info?page=-1"
                else {"supi": f"imsi-{n}", "location": {"nr_cgi": {"nci": cell}}}
                for n, cell in cells.items()
            ]
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps({"items": items}).encode())

        def log_message(self, *_):
            pass

    with site.core.entered():
        server = site.network.enter_context(HTTPServer(("127.0.0.1", 9090), Core))
    threading.Thread(target=server.serve_forever, args=[0.05]).start()
    site.network.callback(server.shutdown)
    core = '[open5gs]\nsmf = "http://127.0.0.1:9090"\namf = "http://127.0.0.1:9090"'
    site.shape(config=TWO_CELLS.format("ids = [11]", "ids = [12]") + core)
    site.load(5e6)
    path = f"/uploads/{site.declare(BIG, 36_000)['id']}"
    eventually(lambda: site.call("GET", path)[1]["cell"] == "busy")
    upload = site.send(BIG)
    eventually(lambda: site.rates(upload)[0] < 0.2e6)
    cells[2] = 12
    eventually(lambda: 3e6 < site.rates(upload)[0] < 4.2e6)
    assert site.call("GET", path)[1]["cell"] == "quiet"


def test_our_own_sender_is_served_and_shows_in_status_metrics_and_the_record(site, eventually):
    def ebbline(host, *words):
        process = host.start(sys.executable, "-m", "ebbline", *words, stdout=subprocess.PIPE, text=True)
        output = process.communicate()[0]
        assert process.returncode == 0
        return output

    class Store(BaseHTTPRequestHandler):
        def do_PUT(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_):
            pass

    folder, endpoint = site.folder, "tcp://10.0.0.1:5560"
    ebbline(site.core, "keys", folder, "camera", "--role", "device")
    ebbline(site.core, "keys", folder, "boss", "--role", "operator")
    login = ["--endpoint", endpoint, "--server-key", folder / "server.key", "--key-file"]
    shaper = site.shape(
        "--bind", endpoint, "--keys", folder, "--record", folder / "rec", "--metrics-port", 9560
    )
    with site.core.entered():
        store = site.network.enter_context(HTTPServer(("10.0.0.1", 8080), Store))
    threading.Thread(target=store.handle_request, daemon=True).start()
    other = site.send(BIG, "10.0.0.3")
    (folder / "clip").write_bytes(bytes(600_000))
    start_s = time.monotonic()
    send = "send", folder / "clip", "http://10.0.0.1:8080/clip", "--within", "1h", "--cell", "any"
    ebbline(site.device, *send, *login, folder / "camera.key_secret")
    assert time.monotonic() - start_s < 30  # by its own pace it would take the hour
    assert other.received

    declared = site.declare(12_345, 600, "10.0.0.4")
    assert declared["id"] in ebbline(site.core, "status", "--json", *login, folder / "boss.key_secret")
    with site.core.entered():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        eventually(lambda: b'outcome="in_time"} 1' in direct.open("http://127.0.0.1:9560/metrics").read())
    shaper.terminate()
    assert shaper.wait() == 0
    assert read_history(folder / "rec")["yard"].uploads.size_bytes.tolist() == [600_000]
    ebbline(site.core, "replay", folder / "rec")
