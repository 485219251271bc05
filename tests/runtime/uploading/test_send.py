import base64
import random
import shutil
import ssl
import subprocess
import threading

import pytest
from click.testing import CliRunner

from ebbline import Client
from ebbline.cli import main

DATA = random.Random(1).randbytes(300_000)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "clip").write_bytes(DATA)
    return tmp_path / "clip"


@pytest.fixture
def send(file, server):
    """Runs the command in a cell with ample room, and returns its exit code and all that it said."""

    def run(url, *more, within="10min", load_bps=0, endpoint=server.endpoint):
        cell = {"cell": "c", "time_s": 0, "slot_s": 0.5, "capacity_bps": 1e9, "target_bps": 1e8}
        done = threading.Event()

        def feed():
            with Client(server.endpoint, timeout_s=20) as client:
                while not done.wait(0.1):
                    cell["time_s"] += 0.1
                    client.request({"type": "load", **cell, "slot_s": 0.1, "load_bps": load_bps})

        feeder = threading.Thread(target=feed)
        feeder.start()
        options = ["--within", within, "--cell", "c", "--endpoint", endpoint, *more]
        result = CliRunner().invoke(main, ["send", str(file), url, *options])
        done.set()
        feeder.join()
        assert not isinstance(result.exception, Exception)
        return result.exit_code, result.output

    return run


def test_sends_the_file_and_leaves_it_alone(send, file, store):
    before = file.stat()
    url = store.url.replace("//", "//me:p%40ss@") + "/a clip/é?sig=a%2Fb"
    code, said = send(url, "-H", "x-kind: video")
    (request,) = store.requests
    assert (code, request.body, request.path) == (0, DATA, "/a%20clip/%C3%A9?sig=a%2Fb")
    assert request.headers["X-Kind"] == "video"
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "sent 300 kB to 127.0.0.1" in said
    assert (file.read_bytes(), file.stat().st_mtime_ns) == (DATA, before.st_mtime_ns)


def test_sends_an_empty_file(send, file, store):
    file.write_bytes(b"")
    assert send(store.url)[0] == 0
    assert store.requests[0].body == b""


def test_needs_no_server(send, store, short_path):
    code, said = send(store.url, within="1s", endpoint=f"ipc://{short_path}/nobody")
    assert (code, store.requests[0].body) == (0, DATA)
    assert "pacing to the deadline" in said


def test_a_hold_outlasts_the_idle_timeout(send, store):
    store.idle_s = 2.5
    code, _ = send(store.url, "--link", "50Mbps", within="6s", load_bps=2e8)
    assert (code, [request.body for request in store.requests]) == (0, [DATA])


def test_tries_again_and_keeps_tokens_out_of_what_it_says(send, store):
    store.script = [503, "drop"]
    code, said = send(store.url.replace("//", "//secret:secret@") + "/secret?token=secret")
    assert (code, len(store.requests), store.requests[-1].body) == (0, 3, DATA)
    assert "HTTP 503" in said
    assert "secret" not in said


def test_gives_up_when_time_runs_out(send, store):
    store.script = [500] * 100
    code, said = send(f"{store.url}/?token=secret", within="2s")
    assert code == 1
    assert "ran out of time" in said
    assert "secret" not in said


@pytest.mark.parametrize(("step", "status"), [("refuse", 403), (404, 404), (302, 302)])
def test_a_refusal_is_final(send, store, step, status):
    store.script = [step]
    code, said = send(store.url)
    assert (code, len(store.requests)) == (1, 1)
    assert f"refused the upload: HTTP {status}" in said


def test_a_file_that_changes_is_not_called_sent(send, store, file):
    class Appends(list):
        def pop(self, _):
            with file.open("ab") as growing:
                growing.write(b"more")
            return 200

    store.script = Appends([None])
    code, said = send(store.url, "--link", "4Mbps")
    assert code == 1
    assert "changed while it was being sent" in said


@pytest.mark.parametrize(
    ("url", "more", "cause"),
    [
        ("ftp://127.0.0.1/secret", [], "must begin with http"),
        ("http://127.0.0.1:secret/", [], "malformed"),
        ("http://[secret/", [], "malformed"),
        ("{}", ["-H", "secret"], "Name: value"),
        ("{}", ["-H", "A: secret\r\nB: c"], "one line"),
        ("{}", ["--within", "30"], "with its unit"),
        ("{}", ["--link", "0Mbps"], "rate of 0"),
    ],
)
def test_mistakes_are_named(send, store, url, more, cause):
    code, said = send(url.format(store.url), *more)
    assert code
    assert cause in said
    assert "secret" not in said


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_checks_the_certificate(send, store, tmp_path, monkeypatch):
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = "-subj /CN=store -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    store.socket = context.wrap_socket(store.socket, server_side=True)
    url = store.url.replace("http", "https")
    code, said = send(url)
    assert code == 1
    assert "is not trusted" in said
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert send(url)[0] == 0
    assert store.requests[0].body == DATA
