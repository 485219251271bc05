"""The cell controller beside Stable-Baselines3.

    python benchmarks/cell_speed.py [--seed 0]

Ours is always the whole job: making and checking the state, then features, model and guards. The peer only
runs its network. The two take turns, on one thread, and each figure is a median.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import gymnasium
import numpy as np
import torch
from serving import cell_fields
from stable_baselines3 import DQN

from ebbline import CellController, CellState

PEAK = "print([line.split()[1] for line in open('/proc/self/status') if 'VmHWM' in line][0])"
OUR_START = """
import ebbline
ebbline.CellController().decide(ebbline.CellState(cell="a", time_s=0, slot_s=1, capacity_bps=4e7, target_bps=3e7,
    load_bps=2e7, ue=range(20), remaining_bytes=[1e6] * 20, deadline_s=[60] * 20, link_bps=[4e6] * 20))
"""
PEER_START = """
import sys, numpy, stable_baselines3
stable_baselines3.DQN.load(sys.argv[1], device="cpu").predict(numpy.zeros((20, 12), "float32"), deterministic=True)
"""


class PaperShaped(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (12,))
    action_space = gymnasium.spaces.Discrete(4)


def medians_s(*jobs, block=25):
    """Each job is a function and its inputs. Jobs take turns in blocks, and the first block is warm-up."""
    times_s = [[] for _ in jobs]
    for start in range(0, len(jobs[0][1]), block):
        for took, (job, inputs) in zip(times_s, jobs, strict=True):
            for one in inputs[start : start + block]:
                started = time.perf_counter()
                job(one)
                took.append(time.perf_counter() - started)
    return [float(np.median(took[block:])) for took in times_s]


def slots(cell, rows, count, seed):
    return list(islice(cell_fields(cell, rows, seed), count))


def decide(peer, seed):
    controller, rng = CellController(), np.random.default_rng(seed)

    def ours(fields):
        return controller.decide(CellState(**fields))

    for rows, target in ((20, 3), (200, 6), (2000, 10), (20_000, None), (100_000, None)):
        count = 800 if target else 20
        arrays = slots("", rows, count, seed)
        lists = [
            {key: value.tolist() if isinstance(value, np.ndarray) else value for key, value in fields.items()}
            for fields in arrays
        ]
        names = [f"ue-{ue}" for ue in arrays[0]["ue"]]
        small = {"capacity_bps": 2e5 * rows, "target_bps": 1.6e5 * rows}
        kinds = {
            "arrays": arrays,
            "arrays, with managed_bps": [fields | {"managed_bps": 3e5 * rows} for fields in arrays],
            "lists": lists,
            "lists, UEs as text": [fields | {"ue": names} for fields in lists],
            "arrays, overloaded": [
                fields | small | {"load_bps": fields["load_bps"] / 10} for fields in arrays
            ],
        }
        seen = [rng.uniform(-1, 1, (rows, 12)).astype(np.float32) for _ in arrays]
        theirs, *times = medians_s(
            (lambda x: peer.predict(x, deterministic=True), seen),
            *((ours, [one | {"cell": f"{kind} {rows}"} for one in inputs]) for kind, inputs in kinds.items()),
            block=25 if target else 4,
        )
        print(
            f"decide, {rows:,} rows: DQN.predict {theirs * 1e6:,.0f} µs"
            + f"; target {target}×" * bool(target)
        )
        for name, took in zip(kinds, times, strict=True):
            print(f"  {name:25}{took * 1e6:9,.0f} µs  {theirs / took:5.2f}×", flush=True)


def decide_many(peer, seed):
    cells = [slots(cell, 20, 24, seed + cell) for cell in range(500)]
    rounds = list(zip(*cells, strict=True))
    made = [[CellState(**fields) for fields in slot] for slot in rounds]
    seen = np.random.default_rng(seed).uniform(-1, 1, (len(rounds), len(cells), 20, 12)).astype(np.float32)
    whole, alone = CellController(), CellController()
    theirs, *ours = medians_s(
        (lambda each: [peer.predict(x, deterministic=True) for x in each], seen),
        (alone.decide_many, made),
        (lambda slot: whole.decide_many([CellState(**fields) for fields in slot]), rounds),
        block=3,
    )
    print(f"decide_many, 500 cells of 20 rows: DQN.predict {theirs / 500 * 1e6:.0f} µs a cell; target 10×")
    for name, took in zip(("given the states", "making them too"), ours, strict=True):
        print(f"  {name:25}{took / 500 * 1e6:9.1f} µs  {theirs / took:5.2f}×", flush=True)


def start(peer):
    with tempfile.TemporaryDirectory() as folder:
        peer.save(saved := Path(folder, "peer.zip"))
        peaks = {}

        def run(script):
            peaks[script] = (
                int(subprocess.check_output([sys.executable, "-c", script + PEAK, saved])) * 1.024e-3
            )

        ours, theirs = medians_s((run, [OUR_START] * 6), (run, [PEER_START] * 6), block=1)
    print(f"start to first decision: {ours:.2f} s against {theirs:.2f} s, {ours / theirs:.2f}; target 0.25")
    ours, theirs = peaks.values()
    print(f"peak memory: {ours:.0f} MB against {theirs:.0f} MB, {ours / theirs:.2f}; target 0.33", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    torch.set_num_threads(1)
    peer = DQN(
        "MlpPolicy", PaperShaped(), buffer_size=1, policy_kwargs={"net_arch": [400, 200, 100]}, device="cpu"
    )
    decide(peer, seed)
    decide_many(peer, seed)
    start(peer)


if __name__ == "__main__":
    main()
