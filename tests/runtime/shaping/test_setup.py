"""Options, the config file, Open5GS's replies and the state file: none of it needs a privilege."""

import shutil
import sqlite3
import sys
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from ipaddress import ip_address, ip_network
from pathlib import Path
from queue import Queue
from threading import Thread

import pytest
from click.testing import CliRunner

from ebbline.cli import main
from ebbline.log import default_logger
from ebbline.shaping import open5gs
from ebbline.shaping.journal import Journal, JournalError
from ebbline.shaping.layout import parse_store
from ebbline.shaping.open5gs import places
from ebbline.shaping.uplink import Uplink
from ebbline.urls import split_url

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="shaping needs Linux")

CELL = '[[cells]]\nname = "{}"\ncapacity = "20 Mbit/s"\ntarget = "16 Mbit/s"\n'
SITE = 'stores = ["10.2.0.2"]\n' + CELL.format("yard")


@pytest.mark.parametrize(
    ("text", "network", "port"),
    [
        ("10.0.0.5", "10.0.0.5/32", 0),
        ("10.0.0.5:443", "10.0.0.5/32", 443),
        ("10.0.0.5/24:443", "10.0.0.0/24", 443),
        ("2001:db8::5:443", "2001:db8::5:443/128", 0),
        ("[2001:db8::5]:443", "2001:db8::5/128", 443),
        ("[2001:db8::5]", "2001:db8::5/128", 0),
        ("2001:db8::/48:443", "2001:db8::/48", 443),
        ("[2001:db8::]/48:443", "2001:db8::/48", 443),
        ("[2001:db8::/48]:443", "2001:db8::/48", 443),
    ],
)
def test_stores_are_read_as_people_write_them(text, network, port):
    assert parse_store(text) == (ip_network(network), port)


@pytest.mark.parametrize(
    ("config", "options", "said"),
    [
        ("", "", "name a cell"),
        (CELL.format("yard"), "", "--store"),
        (SITE, "--store store.example", "expected an address"),
        (SITE, "--store 10.0.0.5:70000", "expected an address"),
        (SITE, "--cell gate", "go together"),
        (SITE, "--cell gate --capacity 1Mbps --target 2Mbps", "target ≤ capacity"),
        (SITE, "--slot 1min", "0.1 to 10 s"),
        (SITE, "--listen 8470", "HOST:PORT"),
        (SITE, "--token-file site.toml", "one word"),
        (SITE + CELL.format("gate"), "", "'yard' and 'gate' both have neither addresses nor ids"),
        (SITE + 'addresses = ["10.0.0.300"]', "", "cells[1].addresses[1]"),
        (SITE + "ids = [1]", "", "[open5gs]"),
        (SITE + '[[devices]]\naddresses = ["10.0.0.2"]\nsize = "5 MB"', "", "both size and within"),
        (SITE + '[open5gs]\nsmf = "127.0.0.4"', "", "open5gs.smf"),
        (SITE.replace('"20 Mbit/s"', "20"), "", "a rate with its unit"),
    ],
)
def test_a_mistake_is_named(tmp_path, monkeypatch, config, options, said):
    monkeypatch.chdir(tmp_path)
    Path("site.toml").write_text(config)
    result = CliRunner().invoke(main, ["shape", "lo", "--dry-run", "--config", "site.toml", *options.split()])
    assert result.exit_code in (1, 2) and said in result.output, result.output


def test_the_guides_config_file_is_taken(tmp_path):
    guide = (Path(__file__).parents[3] / "docs/shaping.md").read_text()
    (tmp_path / "site.toml").write_text(
        guide.split("```toml")[1].split("```")[0], encoding="utf-8-sig", newline="\r\n"
    )
    result = CliRunner().invoke(main, ["shape", "lo", "--dry-run", "--config", str(tmp_path / "site.toml")])
    assert "match u32 0xa2d0700 0xffffff00 at 12" in result.output  # 10.45.7.0/24, as a source


def test_open5gs_sessions_are_joined_with_5g_and_lte_devices():
    """The replies have the fields of Open5GS's infoAPI tutorial. An MME leaves the `imsi-` off."""
    sessions = [
        {
            "supi": "imsi-1",
            "pdu": [{"ipv4": "10.45.0.2", "ipv6": "2001:db8:cafe:1::1"}, {"ipv4": "10.46.0.2"}],
        },
        {"supi": "2", "pdu": [{"ipv4": "10.45.0.3"}]},
        {"supi": "imsi-3", "pdu": [{"ipv4": "10.45.0.4"}]},
        {"supi": "imsi-4", "pdu": [{"ipv4": "10.45.0.5"}]},
    ]
    ues = [
        {"supi": "imsi-1", "cm_state": "idle", "location": {"nr_cgi": {"nci": 1638401, "cell_id": 1}}},
        {"supi": "2", "cm_state": "connected", "enb": {"cell_id": 67594275}, "location": {"tai": {}}},
        {"supi": "imsi-2", "cm_state": "idle", "location": {"nr_cgi": {"nci": 1638401}}},
        {"supi": "imsi-3", "location": {"nr_cgi": {"nci": 99}}},
        {"suci": "suci-0"},
    ]
    found, unknown = places(sessions, ues, {1638401: 0, 67594275: 1})
    expected = {"10.45.0.2/32": 0, "2001:db8:cafe:1::/64": 0, "10.46.0.2/32": 0, "10.45.0.3/32": 1}
    assert ({str(network): cell for network, cell in found.items()}, unknown) == (expected, {99})


def test_the_first_state_file_opens(tmp_path):
    copy = shutil.copy(Path(__file__).parents[2] / "fixtures/shaper-1.db", tmp_path)
    with closing(Journal(Path(copy))) as journal:
        clip, camera = journal.uploads()
    assert (clip.id, clip.address, clip.size_bytes, clip.banked_bytes) == (
        "clip",
        ip_address("10.45.0.2"),
        5e6,
        2e6,
    )
    assert (clip.due_s - clip.start_s, clip.link_bps, clip.assumed_for) == (120, 8e6, None)
    assert camera.assumed_for == (ip_address("2001:db8::7"), 6, 40000)


def test_a_file_that_is_no_state_file_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("Some notes that are not a database. " * 9)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE theirs (x)")
    for path in tmp_path.iterdir():
        before = path.read_bytes()
        with pytest.raises(JournalError, match=path.name):
            Journal(path)
        assert path.read_bytes() == before


def test_a_link_is_judged_only_by_slots_in_which_it_was_the_limit():
    uplink = Uplink()
    for _ in range(5):
        uplink.observe(64e3, held_back=True, elapsed_s=1)
    assert uplink.guess_bps(None, hoped_bps=4e6) == 4e6
    for _ in range(2):
        uplink.observe(1e6, held_back=False, elapsed_s=1)
    assert uplink.guess_bps(None, hoped_bps=4e6) == uplink.guess_bps(9e6, hoped_bps=4e6) == 1e6
    for _ in range(4):  # it fills whatever it is given, so it has recovered
        uplink.observe(uplink.guess_bps(None, hoped_bps=4e6), held_back=True, elapsed_s=1)
    assert uplink.guess_bps(None, hoped_bps=4e6) == 4e6


def test_open5gs_is_asked_again_after_any_reply_and_its_login_follows_no_redirect(monkeypatch):
    logins = Queue()

    class Core(BaseHTTPRequestHandler):
        def do_GET(self):
            moved = self.path == "/moved"
            logins.put((moved, "Authorization" in self.headers))
            self.send_response(200 if moved else 302)
            self.send_header("Location", "/moved")
            self.end_headers()
            self.wfile.write(b"[" * 5000 if moved else b"")

    monkeypatch.setattr(open5gs, "POLL_S", 0.01)
    with HTTPServer(("127.0.0.1", 0), Core) as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = split_url(f"http://user:secret@127.0.0.1:{server.server_port}")
        with closing(open5gs.Open5gs(url, [url], [], default_logger())):
            assert [logins.get(timeout=20) for _ in range(3)] == [(False, True), (True, False), (False, True)]
        server.shutdown()
