"""The handset's deadline property, on many more cases than its test draws.

python benchmarks/handset_deadlines.py [CASES]
"""

import runpy
import sys
from collections import Counter
from pathlib import Path

from ebbline.handset.policy import load_policy

test = runpy.run_path(str(Path(__file__).parents[1] / "tests/runtime/handset/test_deadlines.py"))
found = test["outcomes"](load_policy(), range(int(sys.argv[1]) if len(sys.argv) > 1 else 100_000))
broken = [seed for seed, result in found.items() if result == "broken"]
print(dict(Counter(found.values())), *(["broken seeds:", *broken[:20]] if broken else []))
sys.exit(bool(broken))
