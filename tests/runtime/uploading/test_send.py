import asyncio
import base64
import os
import random
import select
import shutil
import socket
import ssl
import subprocess
import sys
import time
from contextlib import closing
from datetime import datetime
from email.utils import formatdate

import pytest

from ebbline.commands.send import seconds_until
from ebbline.uploading import upload
from ebbline.uploading.http import Http
from ebbline.urls import split_url

DATA = random.Random(1).randbytes(300_000)
TIMEOUT = "<Error><Code>RequestTimeout</Code><Message>Your socket was idle.</Message></Error>"
INTERRUPTED = "ERR_UPLOAD_INTERRUPTED: another request wants this upload"


@pytest.fixture
def file(tmp_path):
    (tmp_path / "clip").write_bytes(DATA)
    return tmp_path / "clip"


@pytest.fixture
def send(file, run, cell):
    return lambda url, *more, within="10min": run("send", file, url, "--within", within, *cell.options, *more)


def early(status, text="", **headers):
    """Answers at once, and goes on reading."""
    return lambda request: (request.answer(status, text, **headers), request.read())


def silent(reads):
    return lambda request: (reads and request.read(), request.server.closing.wait())


def test_sends_the_file_and_leaves_it_alone(send, file, store):
    before = file.stat()
    url = store.url.replace("//", "//me:p%40ss@") + "/a clip/é?sig=a%2Fb"
    (headers := file.with_name("headers")).write_text("X-Token: sesame\n\n")
    code, said = send(url, "-H", "x-kind: video", "-H", f"@{headers}")
    (request,) = store.requests
    assert (code, request.body, request.path) == (0, DATA, "/a%20clip/%C3%A9?sig=a%2Fb")
    assert (request.headers["X-Kind"], request.headers["X-Token"]) == ("video", "sesame")
    assert request.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}"
    assert "Content-Type" not in request.headers  # a signature may cover that
    assert "sent 300 kB to 127.0.0.1" in said
    assert (file.read_bytes(), file.stat().st_mtime_ns) == (DATA, before.st_mtime_ns)


def test_sends_an_empty_file(send, file, store):
    file.write_bytes(b"")
    assert send(store.url)[0] == 0
    assert store.requests[0].body == b""


def test_keeps_to_its_grant_and_reports_its_end(send, store, cell):
    cell.rate = lambda _: 2.4e6
    assert send(store.url)[0] == 0
    assert cell.reports[-1]["at_s"] - cell.reports[0]["at_s"] > 0.95
    left = [report["remaining_bytes"] for report in cell.reports]
    assert (left[0], left[-1], cell.reports[-1]["abandoned"]) == (len(DATA), 0, False)
    assert cell.reports[0]["content"].startswith("clip~")
    assert any(1 < size < len(DATA) for size in left)


def test_needs_no_server(run, file, store, short_path):
    options = "--within", "1s", "--cell", "c", "--endpoint", f"ipc://{short_path}/nobody"
    code, said = run("send", file, store.url, *options)
    assert (code, store.requests[0].body) == (0, DATA)
    assert "pacing to the deadline" in said


def test_a_hold_outlasts_the_idle_timeout(send, store, cell):
    store.idle_s, until_s = 2.5, time.monotonic() + 3
    cell.rate = lambda _: 1e9 * (time.monotonic() > until_s)
    assert (send(store.url)[0], [request.body for request in store.requests]) == (0, [DATA])


@pytest.mark.parametrize(("more", "deadline_s"), [([], 100 - 6 - 20), (["--link", "0.3Mbps"], 100 - 6 - 12)])
def test_keeps_time_in_hand_for_one_more_try(send, store, cell, more, deadline_s):
    send(store.url, *more, within="100s")
    assert cell.reports[0]["deadline_s"] == pytest.approx(deadline_s, abs=1.5)


@pytest.mark.parametrize("restores_mtime", [False, True])
def test_the_store_never_holds_a_mix(send, store, file, cell, restores_mtime):
    def rewrite(request):
        request.read(50_000)
        before = file.stat()
        with file.open("r+b") as rewritten:
            rewritten.write(bytes(len(DATA)))
        if restores_mtime:
            os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
        cell.rate = lambda _: 1e9
        if request.read():
            request.answer(200)

    store.script, cell.rate = [rewrite], lambda report: 2e6 * (report["remaining_bytes"] > 200_000)
    code, said = send(store.url)
    assert (code, store.files, cell.reports[-1]["abandoned"]) == (1, {}, True)
    assert "changed while it was being sent" in said


@pytest.mark.parametrize("relabel", [lambda file: file.rename(f"{file}.1"), lambda file: file.chmod(0o600)])
def test_a_new_name_or_mode_is_no_change(send, store, file, cell, relabel):
    store.script = [lambda request: (relabel(file), request.read(), request.answer(200))]
    cell.rate = lambda _: 8e6
    assert (send(store.url)[0], store.files) == (0, {"": DATA})


@pytest.mark.parametrize("status", [403, 413, 404, 302])
def test_an_early_refusal_stops_it_at_once_with_the_stores_reason(send, store, cell, status):
    store.script, cell.rate = [early(status, '{"error": "over \x1b[2Jquota"}')], lambda _: 80e3
    code, said = send(store.url)
    assert (code, len(store.requests)) == (1, 1)
    assert len(store.requests[0].body) < len(DATA) / 2
    assert f"refused the upload: HTTP {status}" in said
    assert "over [2Jquota" in said


def test_a_refusal_is_heard_from_a_store_that_hangs_up(send, store, file):
    file.write_bytes(bytes(20_000_000))
    store.usual = lambda request: request.answer(413)
    for _ in range(10):  # the answer races with a failed write
        assert "refused the upload: HTTP 413" in send(store.url)[1]
    assert len(store.requests) == 10


def test_a_reason_is_shown_without_any_secret(send, store):
    def echo(request):
        token = request.headers["X-Token"]
        request.answer(
            403, f"denied {request.path} for {request.headers['Authorization']} me:secret3 {token}"
        )

    store.script = [echo]
    url = store.url.replace("//", "//me:secret3@") + "/secret1/a?sig=secret%2F2"
    code, said = send(url, "-H", "X-Token: Bearer secret4")
    assert (code, "denied" in said) == (1, True)
    assert "secret" not in said
    assert base64.b64encode(b"me:secret3").decode() not in said


@pytest.mark.parametrize(
    "step",
    [
        early(503),
        early(400, TIMEOUT),
        early(400, INTERRUPTED),
        early(200),
        lambda request: request.read(1000),
    ],
    ids=range(5),
)
def test_a_passing_failure_is_tried_again_promptly(send, store, cell, step):
    store.script, cell.rate = [step], lambda _: 1e9 if len(store.requests) > 1 else 80e3
    code, _ = send(store.url)
    first, second = store.requests
    assert (code, second.body) == (0, DATA)
    assert len(first.body) < len(DATA) / 2


@pytest.mark.parametrize("reads", [False, True])
def test_a_stalled_connection_is_tried_again_while_there_is_time(send, store, file, monkeypatch, reads):
    monkeypatch.setattr(upload, "STALL_S", (0.5, 60.0))
    file.write_bytes(DATA * 30)
    store.script = [silent(reads)]
    code, said = send(store.url, within="5s")
    assert (code, len(store.requests), store.files) == (0, 2, {"": DATA * 30})
    assert "late" not in said


def test_waits_for_a_slow_answer(send, store, monkeypatch):
    monkeypatch.setattr(upload, "STALL_S", (0.1, 0.2))
    store.usual = lambda request: (request.read(), time.sleep(1.5), request.answer(201))
    assert (send(store.url)[0], len(store.requests)) == (0, 1)


@pytest.mark.parametrize(("left_s", "unanswered"), [(90, False), (3600, False), (10, True), (-5, False)])
def test_an_answer_may_take_65_s(left_s, unanswered):
    waiting = upload.Upload(None, "", None, time.monotonic() + left_s, {}, None, unanswered=unanswered)
    assert waiting.answer_s(1.0) > 65


def test_interim_answers_are_passed_over(send, store):
    def interim(request):
        request.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        request.read()
        request.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\n")
        request.answer(201)

    store.script = [interim]
    assert (send(store.url)[0], store.files) == (0, {"": DATA})


@pytest.mark.parametrize("after", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_waits_as_long_as_the_store_asks(send, store, after):
    store.script = [lambda request: early(429, Retry_After=after())(request)]
    assert send(store.url)[0] == 0
    first, second = store.requests
    assert second.at_s - first.at_s >= 1


def test_follows_a_redirect_with_credentials_only_for_its_own_host(send, store, new_store):
    other = new_store()
    store.script = [early(307, Location="/here"), early(308, Location=f"{other.url}/there?a=%2F")]
    url = store.url.replace("//", "//me:secret@")
    assert send(url, "-H", "X-Api-Key: secret", "-H", "Content-Type: video/mp4")[0] == 0
    here, there = store.requests[1], other.requests[0]
    assert (here.path, here.headers["X-Api-Key"], "Authorization" in here.headers) == (
        "/here",
        "secret",
        True,
    )
    assert (there.path, there.body, there.headers["Content-Type"]) == ("/there?a=%2F", DATA, "video/mp4")
    assert not {"Authorization", "X-Api-Key"} & set(there.headers)


def test_a_kept_connection_that_the_store_has_closed_is_no_failure(store):
    def keep(request):
        request.read()
        request.answer(200, Connection="keep-alive")

    async def put_twice():
        with closing(Http(url := split_url(store.url))) as http:
            return [(await http.request("PUT", url, {}, body)).status for body in (b"one", b"two")]

    store.script = [keep, lambda request: None]
    assert (asyncio.run(put_twice()), store.files) == ([200, 200], {"": b"two"})


def test_a_ring_of_redirects_ends(send, store):
    store.usual = early(307, Location="/")
    assert "redirected" in send(store.url)[1]


def test_gives_up_when_time_runs_out(send, store):
    store.usual = 500
    code, said = send(f"{store.url}/?token=secret", within="1s")
    assert code == 1
    assert "ran out of time" in said
    assert "secret" not in said


def test_goes_through_the_proxy_unless_told_not_to(send, store, new_store, monkeypatch):
    proxy = new_store()
    monkeypatch.setenv("http_proxy", proxy.url)
    assert (send(f"{store.url}/a")[0], proxy.requests[0].path) == (0, f"{store.url}/a")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert (send(f"{store.url}/b")[0], store.files) == (0, {"b": DATA})


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
def test_marks_its_packets(send, store):
    store.socket.setsockopt(socket.IPPROTO_IP, socket.IP_RECVTOS, 1)
    marks = []

    def note(request):
        ip_pktoptions = 9  # what came with the handshake, as control messages
        marks.append(request.connection.getsockopt(socket.IPPROTO_IP, ip_pktoptions, 64)[socket.CMSG_LEN(0)])
        request.read()
        request.answer(200)

    store.script = [note]
    assert (send(store.url, "--dscp", "8")[0], marks) == (0, [8 << 2])


@pytest.mark.parametrize(
    ("when", "hours"),
    [("18:00", 5.5), ("6:00", 17.5), ("12:30", 24), ("12:30:36", 0.01), ("2030-06-19T12:30", 48)],
)
def test_by_means_the_next_such_time(when, hours):
    assert seconds_until(when, datetime(2030, 6, 17, 12, 30)) == pytest.approx(3600 * hours)


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ([], "one of --within and --by"),
        (["--by", "18:00", "--within", "1h"], "one of --within and --by"),
        (["--by", "25:00"], "expected 18:00"),
        (["--by", "2099-01-01"], "expected 18:00"),
        (["--by", "2001-01-01T10:00"], "has passed"),
    ],
)
def test_it_needs_one_deadline(run, file, store, more, cause):
    code, said = run("send", file, store.url, *more)
    assert (code, cause in said) == (2, True)


@pytest.mark.parametrize(
    ("url", "more", "cause"),
    [
        ("ftp://127.0.0.1/secret", [], "must begin with http"),
        ("http://127.0.0.1:secret/", [], "malformed"),
        ("s3:///secret", [], "s3://BUCKET/KEY"),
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


@pytest.fixture
def secure(tmp_path):
    """Puts a store behind TLS, with the certificate `tmp_path / "cert"`."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl to make a certificate")
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert"
    names = "-subj /CN=store -addext subjectAltName=IP:127.0.0.1,DNS:store.test"
    subprocess.run(f"{make} {names}".split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")

    def secure(store):
        store.socket = context.wrap_socket(store.socket, server_side=True)
        store.url = store.url.replace("http", "https")

    return secure


@pytest.mark.parametrize("setting", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_https_checks_the_certificate(send, store, secure, tmp_path, monkeypatch, setting):
    secure(store)
    code, said = send(store.url)
    assert (code, "is not trusted" in said) == (1, True)
    monkeypatch.setenv(setting, str(tmp_path / "cert"))
    assert "is not trusted" in send(store.url.replace("127.0.0.1", "localhost"))[1]
    assert send(store.url)[0] == 0
    assert store.requests[0].body == DATA


def test_https_takes_a_name_that_ends_in_a_dot(send, store, secure, tmp_path, monkeypatch, names):
    secure(store)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    assert send(store.url.replace("127.0.0.1", "store.test."))[0] == 0
    assert names.asked == [b"store.test."]


def test_https_reads_all_of_a_long_answer_from_a_store_that_hangs_up(
    send, store, secure, tmp_path, monkeypatch
):
    def refuse(request):
        request.read()
        request.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_CORK, 1)  # so that it all comes at once
        request.answer(403, " " * 30_000 + "over quota")
        request.connection.shutdown(socket.SHUT_WR)

    if sys.platform != "linux":
        pytest.skip("needs Linux")
    secure(store)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    store.script = [refuse]
    assert "Forbidden: over quota" in send(store.url)[1]


@pytest.mark.parametrize("secure_proxy", [False, True])
def test_https_tunnels_through_the_proxy_whose_login_stays_there(
    send, store, new_store, secure, tmp_path, monkeypatch, secure_proxy
):
    def tunnel(request):
        request.wfile.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        with socket.create_connection(store.server_address) as far:
            other = {far: request.connection, request.connection: far}
            while (ready := select.select(other, [], [], 20)[0]) and (block := ready[0].recv(2**16)):
                other[ready[0]].sendall(block)

    proxy = new_store()
    for server in (store, proxy)[: 1 + secure_proxy]:
        secure(server)
    proxy.script = [lambda request: request.answer(502), tunnel]
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    monkeypatch.setenv("https_proxy", proxy.url.replace("//", "//me:secret@"))
    code, said = send(store.url)
    assert (code, store.files, "the proxy answered HTTP 502" in said) == (0, {"": DATA}, True)
    assert proxy.requests[1].path == f"127.0.0.1:{store.server_port}"
    assert proxy.requests[1].headers["Proxy-Authorization"] == "Basic bWU6c2VjcmV0"
    assert "Proxy-Authorization" not in store.requests[0].headers


@pytest.mark.parametrize(
    ("answer", "hangs_up", "words"),
    [
        (b"HTTP/1.0 403 No\r\n\r\nover quota", True, "Forbidden: over quota"),
        (b"HTTP/1.1 403 No\nContent-Length: 4\n\nfull", False, "Forbidden: full"),
        (
            b"HTTP/1.1 403\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nfu\r\n2\r\nll\r\n0\r\n\r\n",
            False,
            ": full",
        ),
        (b"HTTP/1.1 403 No\r\nContent-Length: 99\r\n\r\nthe rest never", False, "the rest never"),
        (b"HTTP/1.1 403 No\r\n\r\n" + b"long " * 99_999, False, "long long"),
        (b"HTTP/1.1 201 Created\r\n\r\n", False, "sent 300 kB"),
        (b"HTTP/1.1 501 No PUT here\r\n\r\n", True, "refused the upload: HTTP 501"),
        (b"HTTP/1.1 200 OK\r\nContent-", True, "the connection broke"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", False, "was not HTTP"),
        (b"HTTP/1.1 200 OK\r\n" + b"A: b\r\n" * 99_999, False, "headers did not end"),
    ],
    ids=range(10),
)
def test_an_answer_is_understood_however_it_ends(send, store, answer, hangs_up, words):
    store.script = [
        lambda request: (request.read(), request.wfile.write(answer), hangs_up or store.closing.wait())
    ]
    assert words in send(store.url)[1]


def test_an_answer_whose_trailer_never_ends_is_given_up(send, store, monkeypatch):
    def endless(request):
        request.wfile.write(b"HTTP/1.1 201 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: " + b"b" * 10**6)
        store.closing.wait()

    handler = store.RequestHandlerClass
    monkeypatch.setattr(handler, "do_POST", handler.do_PUT, raising=False)
    store.script, store.usual = [endless], 403
    assert "headers did not end" in send(f"tus+{store.url}", within="20s")[1]


def test_a_bucket_that_cannot_be_a_hosts_name_is_refused(send, tmp_path, monkeypatch, names):
    (tmp_path / "aws").write_text("[default]\ns3 =\n  addressing_style = virtual\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "aws"))
    code, said = send("s3://my..clips/clip")
    assert (code, "host" in said, names.asked) == (1, True, [])


def test_a_credential_with_a_line_break_is_named_and_not_sent(send, store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", store.url)
    monkeypatch.setenv("AWS_SESSION_TOKEN", "secret\r")
    code, said = send("s3://clips/clip")
    assert (code, "line break" in said, "secret" in said, store.requests) == (1, True, False, [])
