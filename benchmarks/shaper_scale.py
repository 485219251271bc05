"""What a shaper costs with many devices, each declaring an upload and sending it over real TCP. It needs root.

    python benchmarks/shaper_scale.py [--devices 1000] [--cells 10] [--seconds 30]

The figure is the shaper's own processor time, with its calls into the kernel, once all are sending. Deadlines are
spread from one minute to an hour, so that levels and floors keep changing. The kernel's work on packets is not in it.
"""

import argparse
import http.client
import json
import os
import random
import resource
import selectors
import socket
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from subprocess import DEVNULL, PIPE

from ebbline_sdk.namespaces import Network

CORE, TARGET_BPS = "10.0.0.1", 8e6


def config(cells):
    table = '[[cells]]\nname = "{0}"\ncapacity = "10 Mbit/s"\ntarget = "{1} bit/s"\naddresses = ["10.{0}.0.0/16"]\n'
    return f'stores = ["{CORE}:9000"]\n' + "".join(table.format(at + 1, TARGET_BPS) for at in range(cells))


def declare(address, size, within_s):
    with closing(http.client.HTTPConnection(CORE, 8470, 30, (address, 0))) as call:
        call.request("POST", "/uploads", json.dumps({"remaining_bytes": size, "deadline_s": within_s}))
        if (reply := call.getresponse()).status != 201:
            raise SystemExit(reply.read())


def processor_s(process):
    fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def pump(selector, seconds):
    """Keep every sender's buffer full, and read. Returns the bytes, and each connection's longest silence."""
    start_s, size, block = time.monotonic(), 0, bytes(2**14)
    heard_s = {key.fd: start_s for key in selector.get_map().values() if key.events == selectors.EVENT_READ}
    silent_s = dict.fromkeys(heard_s, 0.0)
    while (now_s := time.monotonic()) < start_s + seconds:
        for key, events in selector.select(0.1):
            with suppress(BlockingIOError):
                if events & selectors.EVENT_WRITE:
                    key.fileobj.send(block)
                else:
                    size += len(key.fileobj.recv(2**18))
                    silent_s[key.fd], heard_s[key.fd] = max(silent_s[key.fd], now_s - heard_s[key.fd]), now_s
        time.sleep(0.005)
    return size, sorted(max(silent_s[each], now_s - heard_s[each]) for each in heard_s)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--devices", type=int, default=1000)
    parser.add_argument("--cells", type=int, default=10)
    parser.add_argument("--seconds", type=float, default=30)
    parser.add_argument("--congestion", default="cubic")
    options, rng = parser.parse_args(), random.Random(0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with (
        tempfile.TemporaryDirectory() as folder,
        Network() as network,
        selectors.DefaultSelector() as selector,
    ):
        devices, core = network.host(), network.host()
        link = network.link(devices, "10.0.0.2/24", core, f"{CORE}/24")
        devices.run(*(f"ip route add local 10.{at + 1}.0.0/16 dev lo" for at in range(options.cells)))
        core.run("ip route add 10.0.0.0/8 via 10.0.0.2")
        devices.run(f"ip route add {CORE} dev {link} congctl {options.congestion}")
        Path(folder, "site.toml").write_text(config(options.cells))
        words = f"shape {link} --config {folder}/site.toml --state {folder} --listen {CORE}:8470".split()
        shaper = core.start(sys.executable, "-m", "ebbline", *words, stdout=DEVNULL, stderr=PIPE, text=True)
        if not any('"shaping"' in line for line in shaper.stderr):
            raise SystemExit("the shaper did not start")
        with core.entered():
            store = network.enter_context(socket.create_server((CORE, 9000)))

        start_s = time.monotonic()
        with devices.entered():
            for number in range(options.devices):
                place, cell = divmod(number, options.cells)
                address, within_s = f"10.{cell + 1}.{place // 250}.{place % 250 + 1}", 60 * 60 ** rng.random()
                declare(
                    address,
                    round(within_s * 0.5 * TARGET_BPS / 8 * options.cells / options.devices * 4),
                    within_s,
                )
                sender = network.enter_context(socket.create_connection((CORE, 9000), 30, (address, 0)))
                sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 2**15)
                sender.setblocking(False)
                selector.register(sender, selectors.EVENT_WRITE)
                selector.register(network.enter_context(store.accept()[0]), selectors.EVENT_READ)
        joined_s = time.monotonic() - start_s
        pump(selector, 10)
        before_s = processor_s(shaper)
        size, silences_s = pump(selector, options.seconds)
        share = (processor_s(shaper) - before_s) / options.seconds
        memory = int(Path(f"/proc/{shaper.pid}/statm").read_text().split()[1]) * resource.getpagesize()
        used = 8 * size * 1514 / 1448 / options.seconds / (options.cells * TARGET_BPS)
        print(
            f"{options.devices:,} devices in {options.cells} cells declared and connected in {joined_s:.1f} s"
        )
        print(f"the store got {used:.0%} of the targets")
        print(f"the longest that it heard nothing on a connection was {silences_s[-1]:.0f} s")
        print(f"the shaper took {share:.1%} of a core, and {memory / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
