"""The site of examples/cameras.py over several seeds: real files, over loopback TCP, in real time.

python benchmarks/site_cameras.py [--seeds 5] [--policy FILE]
"""

import argparse
import logging
import runpy
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
parser.add_argument("--seeds", type=int, default=5)
parser.add_argument("--policy")
options = parser.parse_args()
logging.disable(logging.WARNING)
compare = runpy.run_path(str(Path(__file__).parents[1] / "examples/cameras.py"))["compare"]

print("seed  run            excess, MB   of no control's   whole and in time   least time to spare, s")
for seed in range(1, options.seeds + 1):
    results = compare(seed, options.policy)
    for name, (receiver, cameras) in results.items():
        excess = receiver.excess_bytes()
        share = excess / results["no control"][0].excess_bytes()
        good = f"{sum(whole and spare_s >= 0 for whole, spare_s in cameras)} of {len(cameras)}"
        spare_s = min(spare_s for _, spare_s in cameras)
        print(
            f"{seed:4}  {name:14} {excess / 1e6:10.2f} {share:17.0%} {good:>19} {spare_s:24.1f}", flush=True
        )
