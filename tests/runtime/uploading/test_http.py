import asyncio
import select
import shutil
import socket
import ssl
import subprocess
import sys
from contextlib import closing

import pytest

from ebbline.uploading.http import Http
from ebbline.urls import split_url


def test_interim_answers_are_passed_over(clip, send, store):
    def interim(request):
        request.wfile.write(b"HTTP/1.1 103 Early Hints\r\n\r\n")
        request.read()
        request.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\n")
        request.answer(201)

    store.script = [interim]
    assert (send(store.url)[0], store.files) == (0, {"": clip})


def test_a_kept_connection_that_the_store_has_closed_is_no_failure(store, monkeypatch):
    def keep(request):
        request.read()
        request.answer(200, Connection="keep-alive")

    async def put_twice():
        with closing(Http(url := split_url(store.url))) as http:
            return [(await http.request("PUT", url, {}, body)).status for body in (b"one", b"two")]

    monkeypatch.setattr("ebbline.uploading.http.IDLE_S", 60.0)
    store.script = [keep, lambda request: None]
    assert (asyncio.run(put_twice()), store.files) == ([200, 200], {"": b"two"})


@pytest.mark.parametrize("direct", ["127.0.0.1", ".lan, fd00::/8, 127.0.0.0/8"])
def test_goes_through_the_proxy_unless_told_not_to(clip, send, store, new_store, monkeypatch, direct):
    proxy = new_store()
    monkeypatch.setenv("http_proxy", proxy.url)
    monkeypatch.setenv("no_proxy", "127.1.0.0/16")
    assert (send(f"{store.url}/a")[0], proxy.requests[0].path) == (0, f"{store.url}/a")
    monkeypatch.setenv("no_proxy", direct)
    assert (send(f"{store.url}/b")[0], store.files) == (0, {"b": clip})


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
def test_https_checks_the_certificate(clip, send, store, secure, tmp_path, monkeypatch, setting):
    secure(store)
    code, said = send(store.url)
    assert (code, "is not trusted" in said) == (1, True)
    monkeypatch.setenv(setting, str(tmp_path / "cert"))
    assert "is not trusted" in send(store.url.replace("127.0.0.1", "localhost"))[1]
    assert send(store.url)[0] == 0
    assert store.requests[0].body == clip


def test_credentials_follow_a_redirect_to_https_on_their_own_host(send, store, secure, tmp_path, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
    store.script = [lambda request: (request.read(), secure(store), request.answer(308, Location=store.url))]
    assert send(store.url, "-H", "X-Api-Key: secret")[0] == 0
    assert [request.headers["X-Api-Key"] for request in store.requests] == ["secret"] * 2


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
    clip, send, store, new_store, secure, tmp_path, monkeypatch, secure_proxy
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
    assert (code, store.files, "the proxy answered HTTP 502" in said) == (0, {"": clip}, True)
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


def test_an_answer_whose_trailer_never_ends_is_given_up(send, store):
    def endless(request):
        request.wfile.write(b"HTTP/1.1 201 OK\r\nTransfer-Encoding: chunked\r\n\r\n0\r\nA: " + b"b" * 10**6)
        store.closing.wait()

    store.script, store.usual = [endless], 403
    assert "headers did not end" in send(f"tus+{store.url}", within="20s")[1]
