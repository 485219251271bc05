"""How a cell policy holds up where a site falls short of the ideal, over the six Barcelona scenarios.

    python benchmarks/cell_conditions.py SCENARIO_FOLDER [--policies FOLDER]

Without --policies it judges the bundled policy; with it, the files that cell_results.py left there.
"""

import argparse
from pathlib import Path

import numpy as np
from cell_results import NAMES, geometric_mean, trials

from ebbline.cell.policy import load_policy
from ebbline.cell.rules import Laxity, Mdop, NoControl
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.scenario import Relative, Site


def retraffic(scenario, change):
    return scenario.changed(traffic=[t.model_copy(update=change(t)) for t in scenario.traffic])


def other_ues(scenario, factor):
    """The same bytes from more or fewer UEs, whose links grow with their share if there are fewer."""

    def change(traffic):
        ues = max(1, round(traffic.ues * factor))
        share = traffic.ues / ues
        return {
            "ues": ues,
            "size": traffic.size * share,
            "link": Relative(traffic.link.amount * max(share, 1), "bit/s"),
        }

    return retraffic(scenario, change)


def other_target(scenario, factor):
    return scenario.changed(target=Relative(scenario.target_bps * factor, "bit/s"))


def on(**site):
    return lambda scenario: scenario.changed(site=Site(**site))


def by_the_second(scenario):
    site = Site(load_window="60 s", load_every="15 s")
    return scenario.changed(slot_s=1.0, site=site)


# The condition, its change to a scenario, the rule to compare with (None: the clean run), and the episodes.
CONDITIONS = [
    ("links fade by 30%", lambda s: retraffic(s, lambda _: {"fading": 0.3}), Mdop, 8),
    ("devices send 70%", on(grant_use=0.7), None, 8),
    ("no managed_bps", on(reports_managed=False), None, 8),
    ("5% of replies lost", on(lost_replies=0.05), None, 8),
    ("QoS levels only", on(enforces="qos"), NoControl, 8),
    ("ten times the UEs", lambda s: other_ues(s, 10), Laxity, 8),
    ("a tenth of the UEs", lambda s: other_ues(s, 0.1), Laxity, 8),
    ("target × 0.8", lambda s: other_target(s, 0.8), Laxity, 8),
    ("target × 1.25", lambda s: other_target(s, 1.25), Laxity, 8),
    ("60 s mean every 15 s, 1 s slots", by_the_second, NoControl, 0),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", type=Path)
    parser.add_argument("--policies", type=Path)
    parser.add_argument("--part", default="evaluate")
    parser.add_argument("--only", default="", help="run the conditions whose names hold this text")
    arguments = parser.parse_args()
    scenarios = [load_scenario(arguments.scenarios / f"{name}.toml") for name in NAMES]
    policies = [load_policy(arguments.policies and arguments.policies / f"{name}-0.onnx") for name in NAMES]
    for title, change, rule, count in CONDITIONS:
        if arguments.only not in title:
            continue
        ratios, late, theirs_late, offered = [], [], [], []
        for scenario, policy in zip(scenarios, policies, strict=True):
            changed = trials(change(scenario), arguments.part, count)
            ours = simulate(changed, policy)
            if rule is None:
                theirs = simulate(trials(scenario, arguments.part, count), policy)
            else:
                theirs = simulate(changed, unguarded(rule()))
            ratios.append(ours.cost_bytes.sum() / theirs.cost_bytes.sum())
            late.append(ours.late_bytes.sum())
            theirs_late.append(theirs.late_bytes.sum())
            offered.append(ours.size_bytes.sum())
        line = f"{title}: cost ÷ {rule.name if rule else 'clean run'} {geometric_mean(ratios):.2f}"
        line += f" {np.round(ratios, 2)}"
        line += f"; late at worst {max(np.divide(late, offered)):.3%} of bytes"
        if rule is Mdop:
            line += f", {max(np.divide(late, theirs_late)):.3f} of MDOP's"
        print(line, flush=True)


if __name__ == "__main__":
    main()
