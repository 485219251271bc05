"""A real shaper between two namespaces. The core's host is also the store, on port 9000."""

import http.client
import json
import socket
import sys
import threading
import time
from contextlib import closing, suppress
from subprocess import DEVNULL

import pytest

from ebbline_sdk import namespaces

CORE, CORE6 = "10.0.0.1", "fd00::1"
CELL = ("--cell", "yard", "--capacity", "8Mbps", "--target", "4Mbps")


class Transfer:
    """One TCP connection to the store, as the store saw it."""

    def __init__(self):
        self.received, self.start_s, self.took_s = 0, time.monotonic(), None


class Site:
    def __init__(self, network, folder):
        self.network, self.folder, self.ending = network, folder, threading.Event()
        self.device, self.core = network.host(), network.host()
        devices = " ".join(f"10.0.0.{n}/16 fd00::{n}/64" for n in (2, 3, 4))
        self.link = network.link(self.device, devices, self.core, f"{CORE}/16 {CORE6}/64")
        network.callback(self.ending.set)

    def command(self, *options):
        state = "--state", self.folder / "state"
        return [sys.executable, "-m", "ebbline", "shape", self.link, "--slot", "0.25s", *state, *options]

    def shape(self, *options, config=None):
        """Start the shaper. With no `config`, it has one cell, and takes every port of the core for a store."""
        if config is None:
            options = (*CELL, "--store", CORE, "--store", f"[{CORE6}]:9000", *options)
        else:
            (self.folder / "site.toml").write_text(config)
            options = ("--config", self.folder / "site.toml", *options)
        self.log = self.folder / "log"
        with self.log.open("w") as log:
            process = self.core.start(
                *self.command("--listen", "[::]:8470", *options), stdout=DEVNULL, stderr=log
            )
        while '"shaping"' not in self.log.read_text():
            assert process.poll() is None, self.log.read_text()
            time.sleep(0.05)
        return process

    def socket(self, source="10.0.0.2", kind=socket.SOCK_STREAM):
        with self.device.entered():
            sender = socket.socket(socket.AF_INET6 if ":" in source else socket.AF_INET, kind)
        sender.bind((source, 0))
        return self.network.enter_context(sender)

    def call(self, method, path, body=None, source="10.0.0.2", headers=()):
        """The status and the JSON of one request to the shaper."""
        with closing(http.client.HTTPConnection(core_for(source), 8470, 20, (source, 0))) as connection:
            with self.device.entered():
                connection.connect()
            connection.request(
                method, path, json.dumps(body) if isinstance(body, dict) else body, dict(headers)
            )
            reply = connection.getresponse()
            return reply.status, json.loads(reply.read() or "null")

    def declare(self, size, within_s, source="10.0.0.2"):
        status, answer = self.call(
            "POST", "/uploads", {"remaining_bytes": size, "deadline_s": within_s}, source
        )
        assert status == 201, answer
        return answer

    def send(self, size, source="10.0.0.2"):
        """Begin an upload, by cubic if the kernel has it."""
        transfer, core = Transfer(), core_for(source)
        sender = self.socket(source)
        with suppress(OSError):
            sender.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"cubic")
        with self.core.entered(), socket.create_server((core, 9000), family=sender.family) as door:
            sender.connect((core, 9000))
            receiver = self.network.enter_context(door.accept()[0])

        def write():
            sender.sendall(bytes(size))
            sender.recv(1)
            sender.close()

        def read():
            while transfer.received < size and (data := receiver.recv(2**16)):
                transfer.received += len(data)
            transfer.took_s = time.monotonic() - transfer.start_s
            receiver.send(b"!")

        for end in (sender, receiver):
            self.network.callback(_hang_up, end)
        _start(write)
        _start(read)
        return transfer

    def load(self, rate_bps, source="10.0.0.4"):
        """Begin a steady background to no store. It ends with the test, or when its `stop` is set."""
        sender, stop = self.socket(source, socket.SOCK_DGRAM), threading.Event()
        self.core.run("ip address replace 10.0.9.9/16 dev " + self.link)
        with self.core.entered():
            receiver = self.network.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        receiver.bind(("10.0.9.9", 0))
        where, start_s = receiver.getsockname(), time.monotonic()

        def run():
            for number in range(round(60 * rate_bps / 8 / 1442)):
                if (
                    stop.wait(start_s + number * 8 * 1442 / rate_bps - time.monotonic())
                    or self.ending.is_set()
                ):
                    return
                sender.sendto(bytes(1400), where)

        _start(run)
        return stop

    def rates(self, *transfers, over_s=1.0):
        """What the store receives of each, in bit/s."""
        start_s, before = time.monotonic(), [each.received for each in transfers]
        time.sleep(over_s)
        took_s = time.monotonic() - start_s
        return [8 * (each.received - then) / took_s for each, then in zip(transfers, before, strict=True)]

    def rules(self):
        """The names of the core's links, and any rules on the incoming side of its interface."""
        return self.core.run("ls /sys/class/net", f"tc qdisc show dev {self.link} ingress").split()


def core_for(source):
    return CORE6 if ":" in source else CORE


def _hang_up(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)


def _start(work):
    def run():
        with suppress(OSError):  # the test has ended
            work()

    threading.Thread(target=run, daemon=True).start()


@pytest.fixture
def site(tmp_path):
    if not namespaces.available():
        pytest.skip("needs root and iproute2")
    with namespaces.Network() as network:
        yield Site(network, tmp_path)
