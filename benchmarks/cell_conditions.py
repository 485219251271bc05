"""How a cell policy holds up where a site falls short of the ideal, over four Barcelona scenarios.

    python benchmarks/cell_conditions.py DATA [--policies FOLDER]

Without --policies it judges the bundled policy; with it, the files that cell_results.py left there.
"""

import argparse
from pathlib import Path

import numpy as np
from cell_results import NAMES
from cell_weeks import geometric_mean

from ebbline.cell.policy import load_policy
from ebbline.cell.rules import Laxity, Mdop, NoControl
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.episodes import closed, over
from ebbline_sdk.cell.harness import simulate, unguarded
from ebbline_sdk.cell.parts import span
from ebbline_sdk.cell.scenario import Relative, Site


def trials(scenario, days):
    """The trace's last days, with the profile of those before."""
    slots = span(scenario, "evaluate")[-round(days * 86400 / scenario.slot_s) :]
    return closed(over(scenario, [slots], "evaluate", 1, 0))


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


# The condition, its change to a scenario, the rule to compare with (None: the clean run), and the days.
CONDITIONS = [
    ("links fade by 30%", lambda s: retraffic(s, lambda _: {"fading": 0.3}), Mdop, 3),
    ("devices send 70%", on(grant_use=0.7), None, 3),
    ("no managed_bps", on(reports_managed=False), None, 3),
    ("5% of replies lost", on(lost_replies=0.05), None, 3),
    ("QoS levels only", on(enforces="qos"), NoControl, 3),
    ("ten times the UEs", lambda s: other_ues(s, 10), Laxity, 3),
    ("a tenth of the UEs", lambda s: other_ues(s, 0.1), Laxity, 3),
    ("target × 0.8", lambda s: other_target(s, 0.8), Laxity, 3),
    ("target × 1.25", lambda s: other_target(s, 1.25), Laxity, 3),
    ("60 s mean every 15 s, 1 s slots", by_the_second, NoControl, 1),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--policies", type=Path)
    parser.add_argument("--only", default="", help="run the conditions whose names hold this text")
    arguments = parser.parse_args()
    names = NAMES[2:]  # ElBorn's last day is so quiet that nothing costs anything
    scenarios = [load_scenario(arguments.data / "scenarios" / f"{name}.toml") for name in names]
    policies = [load_policy(arguments.policies and arguments.policies / f"{name}.onnx") for name in names]
    for title, change, rule, days in CONDITIONS:
        if arguments.only not in title:
            continue
        ratios, late, theirs_late, offered = [], [], [], []
        for scenario, policy in zip(scenarios, policies, strict=True):
            changed = trials(change(scenario), days)
            ours = simulate(changed, policy)
            theirs = (
                simulate(changed, unguarded(rule())) if rule else simulate(trials(scenario, days), policy)
            )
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
