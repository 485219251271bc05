"""Install a wheel in a new environment outside the checkout, and use it as the README says one can.

python .ci/check_wheel.py WHEEL_OR_URL
"""

import os
import subprocess
import sys
import tempfile
import tomllib
import venv
from pathlib import Path

HANDSET_ALONE = """
import importlib.util, ebbline
assert importlib.util.find_spec("numpy") is None
state = ebbline.HandsetState(remaining_bytes=5e7, deadline_s=60.0, cellular_bps=6e6, wifi_bps=0.0)
assert ebbline.HandsetAgent().decide(state).action == "cellular"
"""

DEVICE_UPLOADS = """
import http.server, importlib.util, os, pathlib, subprocess, sys, threading
assert importlib.util.find_spec("numpy") is None
stored = {}
class Put(http.server.BaseHTTPRequestHandler):
    def do_PUT(self):
        stored[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(204)
        self.end_headers()
store = http.server.HTTPServer(("127.0.0.1", 0), Put)
threading.Thread(target=store.serve_forever, daemon=True).start()
os.mkdir("outbox")
pathlib.Path("outbox/clip").write_bytes(b"clip")
url, options = f"http://127.0.0.1:{store.server_port}", ["--within", "2s", "--cell", "a", "--endpoint", "ipc://nobody"]
for command in (["send", "outbox/clip", f"{url}/sent"], ["spool", "outbox", url, "--once"]):
    subprocess.run([sys.argv[1], *command, *options], env=os.environ | {"no_proxy": "*"}, check=True)
assert stored == {"/sent": b"clip", "/clip": b"clip"}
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
        project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())
        python(*install, *project["dependency-groups"]["device"])
        python("-c", DEVICE_UPLOADS, programs / "ebbline")
        python(*install, source)
        python("-c", BASE_SERVES_BOTH, programs / "ebbline")
    print(
        f"{source}: the agent runs with msgpack alone, uploads without numpy, and the base install serves both policies"
    )


if __name__ == "__main__":
    main(sys.argv[1])
