"""One run: the traffic, and what the store's host measured of it."""

import os
import random
import shlex
import socket
import struct
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL
from typing import NamedTuple

import numpy as np
from controls import CONTROLS
from world import CAMERAS, STORE, STORE_PORT, World

from ebbline_sdk.namespaces import Network

QUIET_BPS, BURST_BPS = 3e6, 13e6
DATAGRAM_BYTES, DATAGRAM_HEADERS = 1200, 42
GROSS = 1514 / 1448
"""Rates count headers, as the radio does. This is what they add to an upload in full packets."""

BIN_S = 0.5
SO_TIMESTAMPNS, SO_RCVBUFFORCE = 35, 33


class File(NamedTuple):
    name: str
    camera: int
    start_s: float
    size: int
    within_s: float


def workload(seconds, seed):
    """A backup from each camera, and three clips. In 100 s, a clip is 3 to 5 MB and is due in 30 to 40 s."""
    rng, scale = random.Random(seed), seconds / 100
    files = [File(f"backups/{at}.bin", at, 0.2 * at, round(100e6 * scale), 4 * 3600) for at in range(CAMERAS)]
    for at in range(3 * CAMERAS):
        start_s, size, within_s = rng.uniform(2, 59), rng.uniform(3e6, 5e6), rng.uniform(30, 40)
        files.append(
            File(f"clips/{at}.bin", at % CAMERAS, scale * start_s, round(scale * size), scale * within_s)
        )
    return sorted(files, key=lambda file: file.start_s)


def foreground_times(seconds, seed):
    """When each datagram is sent: quiet spells of 4 to 10 s, and bursts of 1 to 4 s."""
    rng, times, start_s = random.Random(-seed - 1), [], 0.0
    while start_s < seconds:
        for rate_bps, span_s in ((QUIET_BPS, rng.uniform(4, 10)), (BURST_BPS, rng.uniform(1, 4))):
            gap_s = 8 * (DATAGRAM_BYTES + DATAGRAM_HEADERS) / rate_bps
            times += np.arange(start_s, min(start_s + span_s, seconds), gap_s).tolist()
            start_s += span_s
    return times


def send_foreground(world, times, start_s):
    """Returns each datagram's delay, by the receiving kernel's stamp. A lost one's is infinite.

    One that this process is too late to send has none: catching up would make a burst that was not asked for.
    """
    with world.store.entered():
        receiver = socket.socket(type=socket.SOCK_DGRAM)
    with world.devices[-1].entered():
        sender = socket.socket(type=socket.SOCK_DGRAM)
    delays = np.full(len(times), np.inf)

    def receive():
        with suppress(BlockingIOError):
            while True:
                data, [(*_, stamp)], *_ = receiver.recvmsg(16, 64, socket.MSG_DONTWAIT)
                (number, sent_ns), (whole_s, ns) = struct.unpack("qq", data), struct.unpack("qq", stamp)
                delays[number] = (whole_s * 10**9 + ns - sent_ns) / 1e9

    with receiver, sender:
        receiver.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
        receiver.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 2**24)
        receiver.bind((STORE, 5004))
        sender.connect((STORE, 5004))
        for number, at_s in enumerate(times):
            if (early_s := start_s + at_s - time.time()) > 0.001:
                time.sleep(early_s)
            elif early_s < -0.02:
                delays[number] = np.nan
                continue
            sender.send(struct.pack("qq", number, time.time_ns()).ljust(DATAGRAM_BYTES))
            if number % 50 == 0:
                receive()
        time.sleep(0.5)
        receive()
    return delays


def watch_store(folder, start_s, bins):
    """The bytes of clips, and of backups, that nginx had written by the end of each bin."""
    sizes, totals = {"clips": {}, "backups": {}}, np.zeros((2, bins))
    for at in range(bins):
        time.sleep(max(start_s + (at + 1) * BIN_S - time.time(), 0))
        for kind, (name, seen) in enumerate(sizes.items()):
            for entry in os.scandir(folder / name):
                with suppress(FileNotFoundError):  # it has just been given its name
                    seen[entry.inode()] = max(entry.stat().st_size, seen.get(entry.inode(), 0))
            totals[kind, at] = sum(seen.values())
    return totals


def send_files(world, command, files, start_s):
    for file in files:
        with (path := world.folder / file.name.replace("/", "-")).open("wb") as content:
            content.truncate(file.size)
        time.sleep(max(start_s + file.start_s - time.time(), 0))
        url = f"http://{STORE}:{STORE_PORT}/{file.name}"
        values = {"file": shlex.quote(str(path)), "size": file.size, "within": file.within_s}
        line = command.format(url=url, camera=f"camera-{file.camera}", **values)
        world.cameras[file.camera].start("sh", "-c", line, stdout=DEVNULL, stderr=DEVNULL)


def run(control, congestion, seed, seconds, target_bps):
    files, times, bins = workload(seconds, seed), foreground_times(seconds, seed), round(seconds / BIN_S)
    with tempfile.TemporaryDirectory() as name, Network() as network, ThreadPoolExecutor() as pool:
        world = World(network, Path(name), congestion)
        command = CONTROLS[control][1](world, target_bps)
        start_s = time.time() + 0.5
        sending = pool.submit(send_files, world, command, files, start_s)
        watching = pool.submit(watch_store, world.folder, start_s, bins)
        delays, totals, _ = send_foreground(world, times, start_s), watching.result(), sending.result()
        log = [line.split() for line in (world.folder / "access.log").read_text().splitlines()]
        stored = {uri[1:]: float(at_s) - start_s for at_s, status, uri in log if status == "201"}
        whole = {
            file.name
            for file in files
            if file.name in stored and (world.folder / file.name).stat().st_size == file.size
        }

    clips = [file for file in files if file.name.startswith("clips")]
    spare_s = [c.start_s + c.within_s - stored[c.name] if c.name in whole else -np.inf for c in clips]
    in_bin = np.minimum(np.array(times) // BIN_S, bins - 1).astype(int)
    datagram_bps = 8 * (DATAGRAM_BYTES + DATAGRAM_HEADERS) / BIN_S
    foreground_bps = datagram_bps * np.bincount(in_bin, np.isfinite(delays), bins)
    clips_bps, backups_bps = 8 * GROSS * np.diff(totals, prepend=0) / BIN_S
    room_bps = np.maximum(target_bps - foreground_bps, 0)
    worst_s = np.zeros(bins)
    np.maximum.at(worst_s, in_bin, np.where(np.isfinite(delays), delays, 0))
    sent = delays[~np.isnan(delays)]
    return {
        "control": control,
        "congestion": congestion,
        "seed": seed,
        "p99_ms": 1e3 * float(np.quantile(sent, 0.99, method="higher")),
        "over_50_ms": float(np.mean(sent > 0.05)),
        "unsent": 1 - len(sent) / len(delays),
        "clips": len(clips),
        "in_time": sum(each >= 0 for each in spare_s),
        "least_spare_s": min(spare_s),
        "room_used": float(np.minimum(clips_bps + backups_bps, room_bps).sum() / room_bps.sum()),
        "series": {
            "foreground_bps": foreground_bps.tolist(),
            "clips_bps": clips_bps.tolist(),
            "backups_bps": backups_bps.tolist(),
            "delay_ms": (1e3 * worst_s).tolist(),
            "late_s": [c.start_s + c.within_s for c, each in zip(clips, spare_s, strict=True) if each < 0],
        },
    }
