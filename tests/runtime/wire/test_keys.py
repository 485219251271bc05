import stat

import pytest
import zmq
import zmq.auth
from click.testing import CliRunner

from ebbline import Client, EbblineError
from ebbline.cli import main
from ebbline.server.gate import Gate
from ebbline.wire.errors import NoReplyError
from ebbline.wire.keys import Admitted, make_keys, read_key

FREE = "tcp://127.0.0.1:*"
PING = {"v": 1, "type": "ping"}


@pytest.fixture
def keys(tmp_path):
    make_keys(tmp_path, ["ann", "bob"], "operator")
    return tmp_path


@pytest.fixture
def curve(keys):
    """A named client's socket options, read by pyzmq's own reader."""

    def curve(name):
        public, secret = zmq.auth.load_certificate(keys / f"{name}.key_secret")
        server = zmq.auth.load_certificate(keys / "server.key")[0]
        return {"curve_serverkey": server, "curve_publickey": public, "curve_secretkey": secret}

    return curve


def test_the_command_writes_secrets_for_their_owner_alone_and_replaces_none(tmp_path):
    def run(*names):
        return CliRunner().invoke(main, ["keys", str(tmp_path), *names])

    assert len(run("ann").stdout.splitlines()) == 4
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.key*")}
    assert {stat.S_IMODE(path.stat().st_mode) for path in tmp_path.glob("*_secret")} == {0o600}
    assert not any(b"secret" in data for path, data in before.items() if path.suffix == ".key")
    for wrong in ("ann", "ANN", "server", "../eve", ""):
        assert run("bob", wrong).exit_code == 1
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.key*")} == before
    assert len(run("bob").stdout.splitlines()) == 2
    assert all(path.read_bytes() == data for path, data in before.items())


def test_certificates_from_other_tools_are_read(tmp_path):
    _, path = zmq.auth.create_certificates(tmp_path, "theirs")
    expected = zmq.auth.load_certificate(path)
    windows = tmp_path / "windows"
    windows.write_bytes(
        b"\xef\xbb\xbf" + (tmp_path / "theirs.key_secret").read_bytes().replace(b"\n", b"\r\n")
    )
    assert (read_key(windows, "public"), read_key(windows, "secret")) == expected


def test_only_a_listed_client_is_answered(serve, peer, keys, curve, eventually, logged):
    (keys / "clients/bob.key").unlink()
    endpoint = serve(keys=keys).endpoint
    strangers = peer(endpoint, **curve("bob")), peer(endpoint)
    for stranger in strangers:
        stranger.send(PING)
    assert peer(endpoint, **curve("ann")).ping()["type"] == "pong"
    eventually(lambda: logged("client_refused"))
    assert not any(stranger.socket.poll(100) for stranger in strangers)


def test_without_its_authenticator_a_server_admits_nobody(listen, peer, keys, curve, monkeypatch):
    monkeypatch.setattr(Gate, "start", lambda *_: None)
    monkeypatch.setattr(Gate, "client", lambda *_: Admitted("ann", "", True))
    server = listen(keys=keys)
    peer(server.endpoint, **curve("ann")).send(PING)
    assert server.step(0.3) == 0


def test_a_connected_client_is_shut_out_when_its_key_goes(serve, peer, keys, curve, eventually, logged):
    endpoint = serve(keys=keys).endpoint
    ann, bob = peer(endpoint, **curve("ann")), peer(endpoint, **curve("bob"))
    assert bob.ping()["type"] == "pong"
    (keys / "clients/broken.key").write_text("one bad file must not freeze the list")
    (keys / "clients/bob.key").unlink()
    eventually(lambda: logged("clients_listed")[-1]["clients"] == 1)
    bob.send(PING)
    assert ann.ping()["type"] == "pong"
    assert not bob.socket.poll(100)


def test_a_listener_stops_hearing_when_its_key_goes(serve, peer, keys, curve, eventually, logged):
    server = serve(keys=keys, subscribe=FREE, publish=FREE)
    source = peer(server.subscribe, zmq.PUB, **curve("ann"))
    ann, bob = (peer(server.publish, zmq.SUB, subscribe=b"", **curve(name)) for name in ("ann", "bob"))

    def hears(listener, word):
        source.send(PING | {"id": word})
        while listener.socket.poll(20):
            if listener.receive()["id"] == word:
                return True
        return False

    eventually(lambda: hears(bob, "before"))
    (keys / "clients/bob.key").unlink()
    eventually(lambda: logged("listeners_dropped"))
    eventually(lambda: hears(ann, "after"))
    assert not hears(bob, "after")


def test_a_devices_key_cannot_listen_to_the_stream(serve, peer, keys, curve, eventually, logged):
    make_keys(keys, ["bob"], "device")
    server = serve(keys=keys, subscribe=FREE, publish=FREE)
    source = peer(server.subscribe, zmq.PUB, **curve("ann"))
    ann, bob = (peer(server.publish, zmq.SUB, subscribe=b"", **curve(name)) for name in ("ann", "bob"))
    eventually(lambda: source.send(PING) or ann.socket.poll(20))
    assert eventually(lambda: logged("client_refused"))[0]["reason"].endswith("bob --role operator")
    assert not bob.socket.poll(100)


def test_a_refused_client_gets_in_once_it_is_listed(serve, keys, state, eventually, monkeypatch):
    monkeypatch.setattr("ebbline.client.dialing.RENEW_S", (0.1, 0.5))
    (keys / "clients/bob.key").rename(keys / "bob.key")
    endpoint = serve(keys=keys, cell_policy="mdop").endpoint
    with Client(
        endpoint, timeout_s=0.1, key_file=keys / "bob.key_secret", server_key=keys / "server.key"
    ) as bob:
        with pytest.raises(NoReplyError, match="on its list"):
            bob.ping()
        (keys / "bob.key").rename(keys / "clients/bob.key")
        eventually(lambda: bob.decide(state()).source == "policy")


def test_wrong_key_files_are_named(keys, listen):
    with pytest.raises(EbblineError, match="both"):
        Client(FREE, key_file=keys / "ann.key_secret")
    with pytest.raises(EbblineError, match="holds no secret key"):
        Client(FREE, key_file=keys / "clients/ann.key", server_key=keys / "server.key")
    with pytest.raises(EbblineError, match=r"server\.key_secret"):
        listen(keys=keys / "clients")
