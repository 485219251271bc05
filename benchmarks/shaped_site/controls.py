"""The ways to control uploads. Each sets the site up, and returns the shell command by which a camera sends."""

import os
import shlex
import subprocess
import sys

from world import CAMERAS, CAPACITY_BPS, CORE, QUEUE_MS, STORE, STORE_PORT, tbf

CURL = "curl --noproxy '*' -sS -o /dev/null"
PUT = CURL + " -T {file} {url}"
DECLARE = (
    CURL + f" http://{CORE}:8470/uploads" + """ -d '{{"remaining_bytes": {size}, "deadline_s": {within}}}'"""
)
ENDPOINT = f"tcp://{CORE}:5560"


def no_control(world, target_bps):
    return PUT


def fixed_cap(world, target_bps):
    """Each camera has an equal share of what the quiet foreground leaves of the target."""
    for camera, link in zip(world.cameras, world.device_links, strict=False):
        camera.run(f"tc qdisc add dev {link} root {tbf((target_bps - 3e6) / CAMERAS)}")
    return PUT


def radio_class(world, target_bps):
    """Strict priority in the radio itself, which few operators can set. It needs no target."""
    world.radio.run(
        f"tc qdisc delete dev {world.uplink} root", *_low_class(world.uplink, CAPACITY_BPS, QUEUE_MS)
    )
    return PUT


def core_class(world, target_bps):
    """One low class where the shaper would be, with the shaper's target and a short queue."""
    ifb = f"ifb{os.getpid()}"
    world.core.run(
        f"ip link add {ifb} up type ifb",
        *_low_class(ifb, target_bps, 40),
        f"tc qdisc add dev {world.uplink} ingress",
        f"tc filter add dev {world.uplink} ingress u32 match u32 0 0 action mirred egress redirect dev {ifb}",
    )
    return PUT


def paced_senders(world, target_bps):
    send = _sender(world)
    keys = world.folder / "keys"
    world.ebbline(
        world.core,
        "serve",
        "--state",
        world.folder / "state",
        "--bind",
        ENDPOINT,
        "--keys",
        keys,
        until="serving",
    )
    feed = ["interface", world.uplink, *_cell(target_bps), *_login(keys, "feed")]
    world.ebbline(world.core, "feed", *feed, until="feeding")
    return send


def shaper(world, target_bps):
    _shape(world, target_bps, "--listen", f"{CORE}:8470")
    return f"{DECLARE} && {PUT}"


def shaped_senders(world, target_bps):
    send = _sender(world)
    _shape(world, target_bps, "--bind", ENDPOINT, "--keys", world.folder / "keys")
    return send


CONTROLS = {
    "none": ("No control", no_control),
    "cap": ("A fixed cap for each camera", fixed_cap),
    "radio-class": ("A low class in the radio", radio_class),
    "core-class": ("A low class at the core", core_class),
    "paced": ("Paced senders", paced_senders),
    "shaper": ("ebbline shape", shaper),
    "shaped-senders": ("ebbline send behind the shaper", shaped_senders),
}


def _low_class(link, rate_bps, queue_ms):
    rate, burst = f"{rate_bps:.0f}bit", f"{rate_bps / 8 * 0.004:.0f}"
    add = f"tc class add dev {link}"
    return [
        f"tc qdisc add dev {link} root handle 1: htb default 2",
        f"{add} parent 1: classid 1:1 htb rate {rate} burst {burst} cburst {burst} quantum 1514",
        f"{add} parent 1:1 classid 1:2 htb rate 1gbit burst 1mb cburst 1mb quantum 1514",
        f"{add} parent 1:1 classid 1:3 htb rate 64kbit ceil {rate} cburst {burst} prio 7 quantum 1514",
        f"tc qdisc add dev {link} parent 1:3 bfifo limit {rate_bps / 8 * queue_ms / 1e3:.0f}",
        f"tc filter add dev {link} parent 1: protocol ip u32 match ip dport {STORE_PORT} 0xffff classid 1:3",
    ]


def _cell(target_bps):
    return ["--cell", "yard", "--capacity", f"{CAPACITY_BPS}bps", "--target", f"{target_bps}bps"]


def _shape(world, target_bps, *more):
    where = ["--store", f"{STORE}:{STORE_PORT}", "--state", world.folder / "state"]
    world.ebbline(world.core, "shape", world.uplink, *_cell(target_bps), *where, *more, until="shaping")


def _login(keys, name):
    return [
        "--endpoint",
        ENDPOINT,
        "--key-file",
        f"{keys}/{name}.key_secret",
        "--server-key",
        f"{keys}/server.key",
    ]


def _sender(world):
    keys, ebbline = world.folder / "keys", [sys.executable, "-m", "ebbline"]
    for name, role in (("camera", "device"), ("feed", "operator")):
        subprocess.run([*ebbline, "keys", keys, name, "--role", role], check=True, capture_output=True)
    send = [*ebbline, "send", "--cell", "yard", "--link", f"{CAPACITY_BPS}bps", *_login(keys, "camera")]
    return shlex.join(send) + " --ue {camera} --within {within}s {file} {url}"
