"""Install a wheel in a new environment outside the checkout, and use it as the README says one can.

python .ci/check_wheel.py WHEEL_OR_URL
"""

import os
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

HANDSET_ALONE = """
import importlib.util, ebbline
assert importlib.util.find_spec("numpy") is None
state = ebbline.HandsetState(remaining_bytes=5e7, deadline_s=60.0, cellular_bps=6e6, wifi_bps=0.0)
assert ebbline.HandsetAgent().decide(state).action == "cellular"
"""

BASE_SERVES_BOTH = """
import importlib.resources, importlib.util, subprocess, sys, ebbline
from ebbline.compiled import COMPILED
assert COMPILED and importlib.util.find_spec("torch") is None
for package in ("ebbline", "ebbline_sdk", "ebbline_trainer"):
    assert (importlib.resources.files(package) / "py.typed").is_file()
assert (importlib.resources.files("ebbline_sdk") / "scenarios/demo-cell.toml").is_file()
with subprocess.Popen([sys.argv[1], "serve", "--bind", "ipc://server"]) as server:
    try:
        with ebbline.Client("ipc://server", timeout_s=30, fallback=False) as client:
            cell = dict(cell="a", time_s=0, slot_s=1, capacity_bps=4e7, target_bps=3e7, load_bps=0)
            rows = dict(ue=[1], remaining_bytes=[7e6], deadline_s=[30], link_bps=[4e6])
            plan = client.decide(ebbline.CellState(**cell, **rows))
            assert (plan.source, plan.rate_bps[0]) == ("policy", 4e6)
            state = ebbline.HandsetState(remaining_bytes=5e7, deadline_s=60, cellular_bps=6e6, wifi_bps=0)
            assert client.decide(state).action == "cellular"
    finally:
        server.terminate()
"""


def main(source):
    source = source if "://" in source else str(Path(source).absolute())
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        programs = Path(folder, "bin")

        def python(*arguments, **environment):
            subprocess.run(
                [programs / "python", *arguments], cwd=folder, env=os.environ | environment, check=True
            )

        install = ("-m", "pip", "install", "--quiet", "--disable-pip-version-check")
        python(*install, "--no-deps", source, "msgpack", MSGPACK_PUREPYTHON="1")
        python("-c", HANDSET_ALONE, MSGPACK_PUREPYTHON="1")
        python(*install, source)
        python("-c", BASE_SERVES_BOTH, programs / "ebbline")
    print(f"{source}: the agent runs with msgpack alone, and the base install serves both policies")


if __name__ == "__main__":
    main(sys.argv[1])
