"""Every speed benchmark in turn, on inputs drawn from a fresh seed. Run it on a machine that is otherwise idle.

python benchmarks/speed.py [SEED]
"""

import secrets
import subprocess
import sys
from pathlib import Path

SEEDED = ("cell_speed", "wire_speed", "handset_speed", "scaling", "training_speed")

seed = sys.argv[1] if len(sys.argv) > 1 else str(secrets.randbelow(10_000))
print(f"seed {seed}")
for name in (*SEEDED, "trace_speed", "site_scale"):
    print(f"\n{name}", flush=True)
    options = ["--seed", seed] if name in SEEDED else []
    subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py"), *options], check=True)
