"""What planning from devices' reports costs, beside planning from the whole state.

    python benchmarks/site_cost.py SCENARIO... [--policy laxity] [--draws 1] [--slots N]

Each figure is the coordinator's cost (excess + 2 × late bytes) over the controller's, on the scenario's
last --slots. A cost under 1 MB counts as that. The coordinator is never told the managed load.
The first three ways of reporting run faster than real time, and give each report its `time_s`
unless --untimed.
"""

import argparse
import heapq
from dataclasses import replace

import numpy as np

from ebbline import CellController, Coordinator
from ebbline_sdk.cell.episodes import over, span
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.reports import state_of
from ebbline_sdk.cell.simulator import Queue
from ebbline_sdk.scenario import load_scenario


class Site:
    """One episode, in which every waiting content is a device's upload."""

    def __init__(self, episode, policy, knows_link, timed):
        self.simulation, self.knows_link = Queue(episode, episode.each[0]), knows_link
        self.episode, self.timed = episode, timed
        self.real_s = 0.0
        self.coordinator = Coordinator(CellController(policy), clock=lambda: self.real_s)
        self.listed, self.rate_bps, self.due_s = {}, {}, {}
        self.rng = np.random.default_rng(0)

    def run(self, way):
        for _ in range(self.episode.slots):
            self.state = state_of(self.simulation, "cell", self.episode.site)
            self.rows = [row.given for row in self.simulation.slot.rows]
            for row, rate_bps in zip(self.simulation.slot.rows, way(self), strict=True):
                row.rate_bps, row.qos = rate_bps, 1 if rate_bps else 4
            self.simulation.step()
        return self.simulation.outcome()

    def load(self):
        empty = {"ue": (), "remaining_bytes": (), "deadline_s": (), "link_bps": ()}
        return self.coordinator.load(replace(self.state, managed_bps=None, **empty))

    def report(self, place, sent_bytes=0.0, elapsed_s=0.0):
        state, content = self.state, self.rows[place]
        self.listed[content] = ue = int(state.ue[place])
        return self.coordinator.upload(
            cell="cell",
            ue=ue,
            content=content,
            remaining_bytes=max(0.0, state.remaining_bytes[place] - sent_bytes),
            deadline_s=state.deadline_s[place] - elapsed_s,
            link_bps=state.link_bps[place] if self.knows_link else None,
            time_s=self.time_s(elapsed_s),
        )

    def report_finished(self):
        for content in self.listed.keys() - set(self.rows):
            ue = self.listed.pop(content)
            self.coordinator.upload(
                cell="cell", ue=ue, content=content, remaining_bytes=0, deadline_s=0, time_s=self.time_s()
            )

    def time_s(self, elapsed_s=0.0):
        return self.state.time_s + elapsed_s if self.timed else None

    def report_all(self):
        self.report_finished()
        return [self.report(place).rate_bps for place in range(len(self.rows))]

    def plan(self):
        """Devices report, then the load comes, and the plan is applied."""
        self.report_all()
        return self.load().rate_bps

    def ask(self):
        """Devices report, the load comes, and they ask again."""
        self.report_all()
        self.load()
        return self.report_all()

    def after(self):
        """The load comes, and only then do devices report."""
        self.load()
        return self.report_all()

    def timely(self):
        """In real time, each device reports when its grant runs out."""
        return self.in_real_time(lambda grant: grant.valid_s)

    def own_times(self):
        """In real time, each device reports once a slot at a moment of its own, whatever its grant says."""
        return self.in_real_time(lambda grant: self.state.slot_s * self.rng.uniform(0.8, 1.2))

    def in_real_time(self, wait_s):
        state = self.state
        start_s = self.real_s = self.simulation.now * state.slot_s
        self.report_finished()
        self.load()
        sent_bytes, since_s = np.zeros(len(self.rows)), np.zeros(len(self.rows))

        def send(place, until_s):
            rate_bps = min(self.rate_bps.get(self.rows[place], 0.0), state.link_bps[place])
            sent_bytes[place] += rate_bps * (until_s - since_s[place]) / 8
            since_s[place] = until_s

        turns = [(self.due_s.get(row, start_s) - start_s, place) for place, row in enumerate(self.rows)]
        heapq.heapify(turns)
        while turns and turns[0][0] < state.slot_s:
            elapsed_s, place = heapq.heappop(turns)
            self.real_s = start_s + elapsed_s
            send(place, elapsed_s)
            grant = self.report(place, sent_bytes[place], elapsed_s)
            self.rate_bps[self.rows[place]] = grant.rate_bps
            heapq.heappush(turns, (elapsed_s + wait_s(grant), place))
        for elapsed_s, place in turns:
            send(place, state.slot_s)
            self.due_s[self.rows[place]] = start_s + elapsed_s
        return 8 * sent_bytes / state.slot_s


WAYS = {way.__name__: (way, True) for way in (Site.plan, Site.ask, Site.after, Site.timely, Site.own_times)}
WAYS["no_link"] = Site.ask, False


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("scenarios", nargs="+")
    parser.add_argument("--policy")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--slots", type=int, default=0, help="by default, all")
    parser.add_argument("--untimed", action="store_true")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=list(WAYS))
    options = parser.parse_args()
    print(f"{'cost ratio (late MB)':20}{'whole, MB':>16}", *(f"{name:>14}" for name in options.ways))
    ratios = []
    for source in options.scenarios:
        scenario = load_scenario(source)
        drawn = over(
            scenario, [range(span(scenario, "evaluate").stop)[-options.slots :]], "evaluate", options.draws, 0
        )
        whole = simulate(drawn, CellController(options.policy)).figures()
        whole_bytes = whole["cost_bytes"].mean()
        cells = [f"{whole_bytes / 1e6:.0f} ({whole['late_bytes'].mean() / 1e6:.0f})"]
        ratios.append([])
        for way, knows_link in map(WAYS.get, options.ways):
            runs = [
                Site(drawn.only(one), options.policy, knows_link, not options.untimed).run(way).figures()
                for one in drawn.each
            ]
            cost, late = (np.mean([run[name] for run in runs]) for name in ("cost_bytes", "late_bytes"))
            ratios[-1].append(max(cost, 1e6) / max(whole_bytes, 1e6))
            cells.append(f"{ratios[-1][-1]:.3f} ({late / 1e6:.0f})")
        print(f"{scenario.name:22}", *(f"{cell:>14}" for cell in cells), flush=True)
    for name, row in (("geometric mean", np.exp(np.log(ratios).mean(0))), ("worst", np.max(ratios, 0))):
        print(f"{name:37}", *(f"{ratio:14.3f}" for ratio in row))


if __name__ == "__main__":
    main()
