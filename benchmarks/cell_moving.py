"""What moving between cells gains. Each scenario is one cell, and brings its own devices.

    python benchmarks/cell_moving.py SCENARIO... [--stay 30min] [--days 3] [--draws 2]

It runs the last whole days of their traces side by side, with the devices at home and then wandering. Costs are
in MB a day, over all cells.
"""

import argparse
from dataclasses import replace

import numpy as np

from ebbline.cell.policy import load_policy
from ebbline.cell.rules import LowClass
from ebbline.units import parse_duration
from ebbline_sdk import load_scenario
from ebbline_sdk.cell.episodes import closed, over
from ebbline_sdk.cell.moving import roam, wander

CONTROLS = {
    "no control": ("rate", load_policy("none")),
    "a low class": ("yield", LowClass()),
    "paced senders": ("rate", load_policy(None)),
    "the shaper": ("yield", load_policy(None)),
}


def last_days(scenario, days, draws):
    """From midnight to midnight, so that the cells' busy hours fall as they really do."""
    trace, day = scenario.measured, round(86_400 / scenario.slot_s)
    end = len(trace.rate_bps) - round(trace.start_s / scenario.slot_s + len(trace.rate_bps)) % day
    if end < days * day:
        raise SystemExit(f"{scenario.name} has fewer than {days} whole days")
    return closed(over(scenario, [range(end - days * day, end)], "evaluate", draws, 0))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="+")
    parser.add_argument("--stay", type=parse_duration, default="30 min", help="in one cell, on average")
    parser.add_argument("--days", type=int, default=3)
    parser.add_argument("--draws", type=int, default=2)
    options = parser.parse_args()
    sites = [last_days(load_scenario(path), options.days, options.draws) for path in options.scenarios]
    runs = list(zip(*(site.each for site in sites), strict=False))
    days = len(runs) * sites[0].slots * sites[0].slot_s / 86_400
    print(f"{'':15}{'cost at home':>14}{'late':>8}{'cost moving':>14}{'late':>8}")
    for name, (enforces, policy) in CONTROLS.items():
        print(f"{name:15}", end="")
        for stay_s in (np.inf, options.stay):
            excess = late = 0.0
            for seed, run in enumerate(runs):
                cells = [
                    replace(site.only(episode), site=site.site.model_copy(update={"enforces": enforces}))
                    for site, episode in zip(sites, run, strict=True)
                ]
                roamed = roam(cells, wander(cells, stay_s, np.random.default_rng(seed)), policy)
                excess, late = excess + roamed.excess_bytes.sum(), late + roamed.late_bytes.sum()
            cost = excess + sites[0].late_weight * late
            print(f"{cost / days / 1e6:14,.0f}{late / days / 1e6:8,.0f}", end="", flush=True)
        print()


if __name__ == "__main__":
    main()
