"""Kills the server in mid-run, and counts the deadlines that are missed for it.

    python benchmarks/restart.py [SCENARIO]... [--draws 4] [--kills 3] [--seed 0]

The same episodes run twice through a `Client`. In the second run the server gets SIGKILL at even intervals,
stays away for a twentieth of the run, and starts again with no history. It passes if every content that was
in time in the first run is in time in the second.
"""

import argparse
import sys
from collections import Counter
from contextlib import ExitStack

from serving import SERVE, listening

import ebbline
from ebbline_sdk.cell.episodes import episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.scenario import load_scenario


class Unreliable:
    """A client whose server is killed before some slots, and started again before others."""

    def __init__(self, cleanup, kills, away_slots):
        self._cleanup, self._kills, self._away_slots, self._slot = cleanup, kills, away_slots, 0
        self._server = cleanup.enter_context(listening(*SERVE, "--bind", "tcp://127.0.0.1:*"))
        self._client = cleanup.enter_context(ebbline.Client(self._server.endpoint, timeout_s=5))
        self.sources = Counter()

    def decide_many(self, states):
        if self._slot in self._kills:
            self._server.kill()
            self._server.wait()
        elif self._slot - self._away_slots in self._kills:
            self._server = self._cleanup.enter_context(listening(*SERVE, "--bind", self._server.endpoint))
            self._client.ping()  # simulated slots take no real time, and connecting takes a little
        self._slot += 1
        plans = self._client.decide_many(states)
        self.sources.update(plan.source for plan in plans)
        return plans


def run(drawn, kills):
    with ExitStack() as cleanup:
        client = Unreliable(cleanup, kills, max(1, drawn.slots // 20))
        return simulate(drawn, client), client.sources


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("scenarios", nargs="*", default=["demo-cell", "paper-basic"])
    parser.add_argument("--draws", type=int, default=4)
    parser.add_argument("--kills", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    failed = False
    for name in options.scenarios:
        drawn = episodes(load_scenario(name), "evaluate", options.draws, options.seed)
        kills = {drawn.slots * (kill + 1) // (options.kills + 1) for kill in range(options.kills)}
        (steady, _), (upset, sources) = run(drawn, ()), run(drawn, kills)
        missed = int(((upset.late_bytes > 0) & (steady.late_bytes == 0)).sum())
        print(
            f"{name}: {len(kills)} kills, {sources['fallback']:,} of {sources.total():,} local plans. "
            f"Of {len(steady.late_bytes):,} contents, {(steady.late_bytes > 0).sum()} were late without the "
            f"kills, and {missed} more with them."
        )
        failed |= missed > 0 or not sources["fallback"]
    sys.exit("FAILED" if failed else 0)


if __name__ == "__main__":
    main()
