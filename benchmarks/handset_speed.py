"""The handset's `decide` beside Stable-Baselines3, and its exact solver beside pymdptoolbox.

    python benchmarks/handset_speed.py [--seed 0] [--json]

Times are CPU time on one thread: the least of several rounds, in which ours and the peer take turns.
"""

import argparse
import contextlib
import io
import json
import time
import warnings
from operator import attrgetter

import gymnasium
import numpy as np
import scipy.sparse
import torch
from mdptoolbox.mdp import FiniteHorizon
from stable_baselines3 import DQN

import ebbline
import ebbline_sdk.environments  # noqa: F401
from ebbline_sdk import load_scenario
from ebbline_sdk.handset.environment import observation
from ebbline_sdk.handset.episodes import journeys, links_of
from ebbline_sdk.handset.harness import follow
from ebbline_sdk.handset.optimum import solve, zone_chain
from ebbline_sdk.handset.simulator import Simulation

ROUNDS = 9
LAPS = 5
FIELDS = attrgetter("remaining_bytes", "deadline_s", "cellular_bps", "wifi_bps", "device", "time_s")


def least_seconds(*jobs, rounds=ROUNDS):
    def seconds(job):
        start = time.process_time()
        job()
        return time.process_time() - start

    return np.min([[seconds(job) for job in jobs] for _ in range(rounds)], axis=0)


def met(seed, transfers):
    """The states that the bundled table meets on the demo's journeys."""
    scenario = load_scenario("demo-handset").model_copy(update={"transfers": transfers})
    agent, links, states = ebbline.HandsetAgent(), links_of(scenario, "evaluate", seed), []
    for number, journey in enumerate(
        journeys(scenario, links, 200 // transfers, np.random.default_rng(seed))
    ):
        simulation = Simulation(scenario, links, journey, f"phone-{number}")
        while not simulation.over:
            states.append(simulation.state())
            follow(simulation, agent)
    return states


def replay(agent, rows, budget=None):
    """Making each state is timed too."""
    decide, state = agent.decide, ebbline.HandsetState
    for size, due, cellular, wifi, device, now in rows:
        decide(
            state(
                remaining_bytes=size,
                deadline_s=due,
                cellular_bps=cellular,
                wifi_bps=wifi,
                device=device,
                time_s=now,
                cellular_budget_bytes=budget,
            )
        )


def deciding(seed):
    """The peer sees one transfer and only predicts, so the rows in which we do more have no target."""
    states, policy = met(seed, 1), ebbline.HandsetAgent().policy
    one, several = (list(map(FIELDS, each)) for each in (states, met(seed, 4)))
    cases = {
        "": ([(*row[:4], None, None) for row in one], None, 20),
        ", with memory": (one, None, 20),
        ", with memory and dates": ([(*row[:5], 1.8e9 + row[5]) for row in one], None, 20),
        ", with memory and a budget": (one, 5e8, None),
        ", with memory, up to 4 transfers": (several, None, None),
    }
    model = DQN(
        "MlpPolicy", gymnasium.make("ebbline/Handset-v0"), policy_kwargs={"net_arch": [400, 200, 100]}
    )
    seen = [observation(state) for state in states[:400]]
    peer, *ours = least_seconds(
        lambda: [model.predict(row, deterministic=True) for row in seen],
        *(
            lambda rows=rows, budget=budget: replay(ebbline.HandsetAgent(policy), rows, budget)
            for rows, budget, _ in cases.values()
        ),
    )
    for (name, (rows, _, target)), seconds in zip(cases.items(), ours, strict=True):
        yield f"handset decide{name}", seconds / len(rows), "DQN.predict", peer / len(seen), target

    # Sweeps come often in a device's first days and then thin out, so this is the mean over a long life.
    life = [(*row[:4], "phone", 5.0 * slot) for slot, row in enumerate(one * LAPS)]
    [seconds] = least_seconds(lambda: replay(ebbline.HandsetAgent(policy, learn=True), life), rounds=1)
    yield "handset decide, learning", seconds / len(life), "DQN.predict", peer / len(seen), None


def solving():
    """The peer is given its matrices ready made, both dense and sparse, and its better time counts."""
    chain = zone_chain(load_scenario("paper-zones"))
    left, cost = chain.moves()
    locations, width = left.shape[1:]
    dense = np.einsum("lm,alkj->alkmj", chain.transitions, np.eye(width)[left]).reshape(
        3, locations * width, -1
    )
    dense /= dense.sum(axis=2, keepdims=True)
    sparse = [scipy.sparse.csr_matrix(matrix) for matrix in dense]
    reward, last = -cost.reshape(3, -1).T, -np.tile(chain.costs.penalty(chain.sizes_bytes), locations)

    def peer(matrices):
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
            solver = FiniteHorizon(matrices, reward, 1, chain.slots, last)
        solver.run()
        return -solver.V[:, -2::-1].T

    def ours_often():
        for _ in range(20):
            solve(chain)

    for matrices in (dense, sparse):
        np.testing.assert_allclose(
            solve(chain).min(axis=1).reshape(chain.slots, -1), peer(matrices), 1e-9, 1e-9
        )
    ours, *theirs = least_seconds(ours_often, lambda: peer(dense), lambda: peer(sparse))
    yield "exact handset solver", ours / 20, "pymdptoolbox", min(theirs), 2


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows = [
        {
            "name": name,
            "ours_s": ours,
            "peer": peer,
            "peer_s": theirs,
            "ratio": theirs / ours,
            "target": target,
        }
        for name, ours, peer, theirs, target in (*deciding(options.seed), *solving())
    ]
    if options.json:
        print(json.dumps(rows))
        return
    for row in rows:
        print(
            f"{row['name']:46} {row['ours_s'] * 1e6:8.1f} µs   "
            f"{row['peer']:13} {row['peer_s'] * 1e6:9.1f} µs   "
            f"{row['ratio']:5.1f} times faster" + (f" (target {row['target']})" if row["target"] else "")
        )


if __name__ == "__main__":
    main()
