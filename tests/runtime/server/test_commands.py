import hashlib
import json
import os
import re
import signal
import socket
import sys
from pathlib import Path

import pytest
import zmq
from click.testing import CliRunner

from ebbline.cli import main
from ebbline.commands.serve import serve
from ebbline.files import BUNDLED
from ebbline.record.replay import Replay, replay
from ebbline.server.settings import Settings

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

HANDSET = {
    "v": 1,
    "type": "handset",
    "remaining_bytes": 1,
    "deadline_s": 9,
    "cellular_bps": 1e6,
    "wifi_bps": 0,
}


def run(*args):
    return CliRunner().invoke(main, list(map(str, args)))


def settings(*args):
    return serve.make_context("serve", list(map(str, args))).params


def test_policies_are_named_as_evaluate_names_them(tmp_path, serve, peer):
    assert settings("--policy", "laxity")["cell_policy"] == "laxity"
    names = dict.fromkeys(("cell_policy", "handset_policy", "shadow"), "bundled")
    (tmp_path / "site.toml").write_text("".join(f'{key} = "bundled"\n' for key in names))
    assert settings("--config", tmp_path / "site.toml").items() >= names.items()
    named, usual = (peer(server.endpoint).ping() for server in (serve(**names), serve()))
    assert named["policies"] == usual["policies"]


@linux_only
def test_a_serving_process_from_start_to_sigterm(spawn, peer, message, tmp_path):
    (home := tmp_path / "home").mkdir()
    plain = {key: value for key, value in os.environ.items() if not key.startswith(("ORT_", "XDG_"))}
    process = spawn("--bind", "tcp://127.0.0.1:*", env=plain | {"HOME": str(home)})
    client, about = peer(process.endpoint), Path(f"/proc/{process.pid}")
    assert (client.ask(HANDSET)["type"], client.ping()["type"]) == ("action", "pong")
    assert "onnxruntime" not in (about / "maps").read_text()
    assert client.ask(message(rows=20))["source"] == "policy"
    assert "onnxruntime" in (about / "maps").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", (about / "status").read_text())[1]) * 1024 < 100e6
    client.ask(b"\xc1")
    process.send_signal(signal.SIGTERM)
    assert process.wait(20) == 0
    assert [line["event"] for line in process.logs()] == ["serving", "request_refused", "stopped"]
    assert list(home.iterdir()) == []  # where onnxruntime's telemetry would keep its store


def test_after_a_kill_the_socket_is_recovered_and_the_record_is_whole(spawn, peer, message, short_path):
    options = (
        "--bind",
        f"ipc://{short_path}/socket",
        "--record",
        short_path / "record",
        "--cell-policy",
        "laxity",
    )
    for slots in (range(5), range(5, 8)):
        process = spawn(*options)
        client = peer(process.endpoint)
        assert [client.ask(message(slot))["type"] for slot in slots] == ["plan"] * len(slots)
        process.kill()
        process.wait()
        assert (short_path / "socket").is_socket()
    assert replay(short_path / "record") == Replay(same=8)


@linux_only
@pytest.mark.parametrize(("bind", "frame_bytes"), [("tcp://127.0.0.1:*", 2**22), ("ipc://{}/socket", 2**12)])
def test_an_endless_multipart_message_is_cut_and_others_are_still_served(
    spawn, peer, message, short_path, eventually, bind, frame_bytes
):
    process = spawn("--bind", bind.format(short_path), "--cell-policy", "laxity")
    sender, other = peer(process.endpoint), peer(process.endpoint)
    assert sender.ping()["type"] == other.ping()["type"] == "pong"
    with sender.socket.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
        sender.socket.send_multipart([zmq.Frame(bytes(frame_bytes))] * (2**30 // frame_bytes), copy=False)
        assert monitor.poll(20_000)
        sender.socket.disable_monitor()
    status = Path(f"/proc/{process.pid}/status").read_text()
    assert int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024 < 600e6
    if bind.startswith("ipc"):  # there an idle peer is cut too, and a request made just then is lost
        eventually(lambda: other.send(message()) or other.socket.poll(1000))
    assert other.ask(message())["source"] == "policy"


@linux_only
def test_endless_messages_of_empty_frames_do_not_add_up(spawn, eventually):
    process = spawn("--bind", "tcp://127.0.0.1:*", "--cell-policy", "laxity")
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x00NULL".ljust(55, b"\0")
    ready = b"\x04\x1c\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
    with socket.create_connection(("127.0.0.1", int(process.endpoint.rpartition(":")[2])), 20) as sender:
        sender.sendall(greeting + ready)
        with pytest.raises(ConnectionError):
            for _ in range(400):  # each 2 bytes take 64 in the server
                sender.sendall(b"\x01\x00" * 2**15)
    status = Path(f"/proc/{process.pid}/status")
    eventually(lambda: int(re.search(r"VmRSS:\s+(\d+) kB", status.read_text())[1]) * 1024 < 120e6)


def test_by_default_it_listens_on_this_machine_only():
    assert settings()["bind"] == "tcp://127.0.0.1:5560"


def test_options_win_over_the_environment_and_that_over_the_file(tmp_path, monkeypatch):
    config = tmp_path / "ebbline.toml"
    lines = ['bind = "file"', 'publish = "file"', 'subscribe = "file"', 'cell-policy = "a.onnx"']
    config.write_text("\n".join([*lines, 'shadow = "mdop"', 'record_limit = "2 MB"', "metrics_port = 9"]))
    for name, value in {"CONFIG": str(config), "BIND": "environment", "PUBLISH": "environment"}.items():
        monkeypatch.setenv(f"EBBLINE_{name}", value)
    given = settings("--bind", "option")
    assert (given["bind"], given["publish"], given["subscribe"]) == ("option", "environment", "file")
    assert (given["cell_policy"], given["shadow"]) == (str(tmp_path / "a.onnx"), "mdop")
    assert (given["record_limit"], given["metrics_port"]) == (2e6, 9)
    assert set(given) == set(Settings.model_fields)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("bnid = 'x'", "bnid: no such key"),
        ("metrics_port = 'many'", "metrics_port: Input should be a valid integer, not 'many'"),
        ("record_limit = 5", "record_limit"),
        ("record_limit = '5'", "record_limit: expected a size with its unit"),
        ("bind = ", "is not TOML"),
    ],
)
def test_a_wrong_setting_names_its_file_and_key(tmp_path, text, words):
    (tmp_path / "ebbline.toml").write_text(text)
    result = run("serve", "--config", tmp_path / "ebbline.toml")
    assert result.exit_code == 1
    assert "ebbline.toml" in result.stderr
    assert words in result.stderr


@pytest.mark.parametrize(("kind", "name"), [("cell", "cell.onnx"), ("handset", "handset.msgpack")])
def test_inspect_shows_either_kind(kind, name):
    info = json.loads(run("inspect", BUNDLED / name, "--json").stdout)
    assert (info["kind"], info["sha256"]) == (kind, hashlib.sha256((BUNDLED / name).read_bytes()).hexdigest())
    text = run("inspect", kind).stdout
    assert re.search(rf"^scenario +{re.escape(info['scenario'])}$", text, re.MULTILINE)
    assert all(re.search(rf"^  {re.escape(name)} +\d", text, re.MULTILINE) for name in info["scores"])


@pytest.mark.parametrize("command", ["inspect", "replay"])
@pytest.mark.parametrize("data", [None, b"", b"words", b"\x08\x09", b"\x81"])
def test_a_wrong_file_is_refused_by_name(tmp_path, command, data):
    if data is not None:
        (tmp_path / "wrong").write_bytes(data)
    result = run(command, tmp_path / "wrong")
    assert (result.exit_code, result.stdout) == (1, "")
    assert result.stderr.startswith("Error:")
    assert str(tmp_path / "wrong") in result.stderr
