"""Under an enforcer that yields: the rule's order beside a learned one, a blind low class and the bound.

    python benchmarks/cell_yielding.py SCENARIO... [--part train] [--draws 5]

The learned order is the bundled network's: rows get the levels of its paced plan, and those that it holds come last.
"""

import argparse
from dataclasses import replace

import numpy as np

from ebbline.cell.core import CellPolicy
from ebbline.cell.policy import load_policy
from ebbline.cell.rules import LowClass
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.bound import Hindsight
from ebbline_sdk.cell.episodes import unbroken
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.scenario import Site


class Learned(CellPolicy):
    name, network = "learned order", load_policy()

    def propose(self, slots):
        self.network.propose(slots)

    def order(self, slot):
        self.propose([slot])
        for row in slot.rows:
            row.qos = min(row.qos, 2) if row.rate_bps else 3
            row.grant(row.wish_bps)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="+")
    parser.add_argument("--part", choices=("train", "evaluate"), default="evaluate")
    parser.add_argument("--draws", type=int, default=5)
    options = parser.parse_args()
    policies = {"rule": load_policy("laxity"), "learned order": Learned(), "low class": LowClass()}
    totals = {name: np.zeros(2) for name in (*policies, "paced", "bound")}
    for path in options.scenarios:
        paced = unbroken(load_scenario(path), options.part, options.draws)
        mb_a_day = 86400 / (paced.slots * paced.slot_s) / 1e6 / options.draws
        yielding = replace(paced, site=Site(enforces="yield"))
        outcomes = {name: simulate(yielding, policy) for name, policy in policies.items()}
        for name, outcome in (outcomes | {"paced": simulate(paced, load_policy())}).items():
            totals[name] += mb_a_day * np.array([outcome.cost_bytes.sum(), outcome.late_bytes.sum()])
        unfitted = [
            Hindsight(episode, paced.slot_s).unfitted_bytes(paced.target_bps) for episode in paced.each
        ]
        totals["bound"][0] += mb_a_day * sum(unfitted)
    for name, (cost, late) in totals.items():
        print(
            f"{name:14} {cost:9,.0f} MB a day, {late:7,.1f} late; {cost / totals['bound'][0]:.2f} of the bound"
        )


if __name__ == "__main__":
    main()
