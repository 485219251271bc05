"""The tables of docs/results-handset.md.

    python benchmarks/handset_results.py DATA [commute] [months] [walks] [learning]

DATA is a folder with scenarios/commute.toml and traces/walks/. `months` and `learning` need nothing from it.
"""

import argparse
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import ebbline
import ebbline_trainer
from ebbline_sdk import evaluate, load_scenario
from ebbline_sdk.handset.baselines import USABLE_BPS, usual_rates
from ebbline_sdk.handset.course import course_for
from ebbline_sdk.handset.episodes import journeys, links_of
from ebbline_sdk.handset.harness import simulate
from ebbline_sdk.handset.life import Routine
from ebbline_sdk.handset.synthetic import Synthetic
from ebbline_sdk.handset.timetable import Timetable, timetable
from ebbline_sdk.intervals import mean_of

SEEDS = 4
DEVICES = 3

WALKS = """
kind = "handset"
slot = "1 s"
data_unit = "1 MB"
sizes = ["50 MB", "100 MB", "200 MB"]
deadlines = ["30 s", "60 s", "100 s"]
price = { cellular = 1, wifi = 0 }
penalty = { miss = 2500, linear = 10 }
cellular = { trace = "walks.csv", column = "cellular", step = "1 s", unit = "B/s" }
wifi = { trace = "walks.csv", column = "wifi", step = "1 s", unit = "B/s" }
"""


def show(title, runs, reference="on-the-spot"):
    print(f"\n{title}\n\n| | Cost | MB over cellular | ÷ {reference} | In time |\n|---|--:|--:|--:|--:|")
    for name, run in runs.items():
        sent, met = run["cellular_bytes"].mean(), run["in_time_share"].mean()
        ratio = sent / runs[reference]["cellular_bytes"].mean()
        print(
            f"| {name} | {run['cost'].mean():.1f} | {sent / 1e6:.1f} | {ratio:.2f} | {met:.2%} |", flush=True
        )


def judged(scenario, policies):
    return {
        name: result.episodes for name, result in evaluate(scenario, policies, seeds=SEEDS).results.items()
    }


def trained(scenario, path):
    start_s = time.process_time()
    print(ebbline_trainer.train(scenario, path)["verdict"], f"({time.process_time() - start_s:.0f} s)")
    return path


def commute(data, folder):
    scenario = load_scenario(data / "scenarios/commute.toml")
    policies = {"trained": trained(scenario, folder / "commute.msgpack"), "bundled": None}
    show("The last two hours", judged(scenario, policies))


def worlds():
    """The bus, and lives that are like it but for their Wi-Fi."""
    bus = load_scenario("demo-bus").model_copy(update={"slot_s": 60.0})
    weekdays = ["mon", "tue", "wed", "thu", "fri"]

    def with_routine(**keys):
        rates = {"cellular_rate": "8 Mbit/s", "wifi_rate": "40 Mbit/s", "jitter": "10 min"}
        return bus.model_copy(update={"routine": Routine(**rates | keys)})

    night = {"from": "22:30", "to": "05:30"}
    spells = Synthetic(
        cellular_rate="8 Mbit/s", wifi_rate="40 Mbit/s", wifi_spell="2 h", wifi_gap="5 h", stretch="100 d"
    )
    return {
        "the bus": bus,
        "punctual": with_routine(wifi=[night], jitter=None),
        "other hours": with_routine(
            wifi=[{"from": "11:00", "to": "12:30"}, {"from": "19:00", "to": "02:00"}]
        ),
        "no depot at weekends": with_routine(wifi=[night | {"days": weekdays}]),
        "one night in five missed": with_routine(wifi=[night], missed=0.2),
        "no routine": bus.model_copy(update={"routine": None, "synthetic": spells}),
    }


class Forgetful(ebbline.HandsetAgent):
    """Is told no date, priority or renewal, so it learns no routine and keeps nothing back."""

    def decide(self, state):
        return super().decide(
            replace(state, time_s=state.time_s - 1.7e9, priority=None, budget_renews_s=None)
        )


def months(*_, seeds=3):
    print(
        "\n| Wi-Fi | Policy | No cap: GB | Late | 30 GB cap: late | Late incidents |\n|---|---|--:|--:|--:|--:|"
    )
    for title, world in worlds().items():
        course, uncapped = course_for(world, {}, seeds, 1), world.model_copy(update={"budget": None})
        names = np.array([each.name for trip in course.trips for each in trip.transfers if each.counted])
        makers = {"agent": ebbline.HandsetAgent} | ({"told less": Forgetful} if title == "the bus" else {})
        if (week_bps := timetable(world, course.training, USABLE_BPS)) is not None and world.routine:
            makers["timetable"] = partial(
                Timetable, world, week_bps, usual_rates(course.training)[0], USABLE_BPS
            )
        for name, make in makers.items():
            free, capped = (simulate(each, course.links, course.trips, make()) for each in (uncapped, world))
            late = 1 - capped["in_time_share"]
            print(
                f"| {title} | {name} | {free['cellular_bytes'].sum() / 1e9 / seeds:.1f} | "
                f"{(1 - free['in_time_share']).sum():.0f} | {late.sum():.0f} | {late[names == 'incident'].sum():.0f} |",
                flush=True,
            )


def walks(data, folder):
    pairs = []
    for path in sorted((data / "traces/walks").glob("*_cellular.csv")):
        both = [
            np.loadtxt(str(path).replace("_cellular.", f"_{link}."), delimiter=",")
            for link in ("cellular", "wifi")
        ]
        seconds = np.arange(1, min(rows[-1, 0] for rows in both) + 1)
        pairs.append(np.transpose([np.interp(seconds, *rows.T) for rows in both]))
    np.savetxt(folder / "walks.csv", np.concatenate(pairs), "%d", ",", header="cellular,wifi", comments="")
    (folder / "walks.toml").write_text(WALKS)
    policies = {"trained": trained(folder / "walks.toml", folder / "walks.msgpack"), "bundled": None}
    show(f"{len(pairs)} walks, {sum(map(len, pairs)):,} s", judged(folder / "walks.toml", policies))


def learning(_, folder):
    """Each device learns over 300 transfers and saves. All the tables then meet the same new journeys."""
    demo, zones = load_scenario("demo-handset"), load_scenario("paper-zones")
    tables = {"demo-handset": trained(demo, folder / "demo.msgpack"), "bundled": None}
    tables["paper-zones"] = trained(zones, folder / "zones.msgpack")
    zones = zones.model_copy(update={"sizes_bytes": [25e6, 50e6], "deadlines_s": [360.0, 480.0, 600.0]})

    def spells(gap_s, rate_bps):
        wifi = {"wifi_gap": (gap_s, gap_s), "wifi_rate": (rate_bps, rate_bps)}
        return demo.model_copy(update={"synthetic": demo.synthetic.model_copy(update=wifi)})

    def band(mhz):
        wifi = zones.zones.wifi.model_copy(update={"bandwidth_mhz": mhz})
        return zones.model_copy(update={"zones": zones.zones.model_copy(update={"wifi": wifi})})

    better, worse = spells(20.0, 30e6), spells(2000.0, 3e6)
    named_worlds = {
        "demo-handset": {"as assumed": demo, "much better": better, "much worse": worse},
        "paper-zones": {"as assumed": zones, "much worse": band(1)},
        "bundled": {"the demo's": demo},
    }

    print("\n| Table | Wi-Fi | Cost as shipped | After learning | Change | Worst device |")
    print("|---|---|--:|--:|--:|--:|")
    for table, named in named_worlds.items():
        for name, world in named.items():
            print(f"| {table} | {name} | {learned(world, tables[table], folder)} |", flush=True)


def learned(world, table, folder):
    agents = [ebbline.HandsetAgent(table)]
    for seed in range(1, DEVICES + 1):
        agent, life = ebbline.HandsetAgent(table, learn=True), links_of(world, "train", seed)
        simulate(world, life, journeys(world, life, 300, np.random.default_rng(seed)), agent)
        agent.save(folder / "learned.msgpack")
        agents.append(ebbline.HandsetAgent(folder / "learned.msgpack"))
    links = links_of(world, "evaluate")
    trips = journeys(world, links, 600, np.random.default_rng(0))
    before, *after = (simulate(world, links, trips, agent)["cost"] for agent in agents)
    changes = (after - before) / before.mean()
    change, worst = mean_of(changes.mean(axis=0)), changes.mean(axis=1).max()
    spread = change.high - change.mean
    return f"{before.mean():.2f} | {np.mean(after):.2f} | {change.mean:+.1%} ± {spread:.1%} | {worst:+.1%}"


def main():
    parts = {part.__name__: part for part in (commute, months, walks, learning)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="PART", choices=[[], *parts])
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        for name in options.parts or parts:
            parts[name](options.data, Path(folder))


if __name__ == "__main__":
    main()
