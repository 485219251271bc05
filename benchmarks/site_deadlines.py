"""Devices that report, in random steady cells where earliest-deadline-first at full rate is in time.

    python benchmarks/site_deadlines.py [--cases 100000] [--first 0] [--minutes 60] [--fair 1000]

The cases and both oracles are those of tests/runtime/coordination/test_deadlines.py. Each case in which
something was late is given to a linear program, which looks for a plan of one rate a slot that is in time.
Then, in --fair cells that greedy devices overfill, it counts those in which a modest device was late.
"""

import argparse
import runpy
import time
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--cases", type=int, default=100_000)
parser.add_argument("--first", type=int, default=0, help="the first seed")
parser.add_argument("--minutes", type=float, default=60, help="stop after this long")
parser.add_argument("--fair", type=int, default=1000)
options = parser.parse_args()
cases = runpy.run_path(str(Path(__file__).parents[1] / "tests/runtime/coordination/test_deadlines.py"))

end_s, count, misses = time.monotonic() + 60 * options.minutes, 0, {}
while count < options.cases and time.monotonic() < end_s:
    seed, count = options.first + count, count + 1
    if (share := cases["headroom"](seed)) is not None:
        misses[seed] = share

print(f"{count:,} cases: {count - len(misses):,} in time")
print(f"{sum(share < 1 for share in misses.values()):,} late, where no such plan was in time")
for least in (1.0, 1.05, 1.25):
    seeds = [seed for seed, share in misses.items() if share >= least]
    print(
        f"{len(seeds):,} late, where a plan was in time with {least - 1:.0%} more bytes; seeds {seeds[:10]}"
    )
unfair = [seed for seed in range(options.first, options.first + options.fair) if not cases["is_fair"](seed)]
print(f"{len(unfair):,} of {options.fair:,} overfilled cells had a modest device late; seeds {unfair[:10]}")
