"""Real workers, and a real Ray in processes of its own and on loopback."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest

from ebbline_sdk.fleet.cells import FleetError
from ebbline_sdk.fleet.cluster import session
from ebbline_sdk.fleet.workers import run_here

pytest.importorskip("ray")

# `ray start`, kept from reaching other hosts. Its API server would probe clouds' metadata services, and so would
# its search for a TPU. A second node needs clusters switched on, and Ray then takes 127.0.0.1 to mean its outward
# address, so it is given loopback as that.
NO_ACCELERATORS = {"TPU": 0}
RAY = """
from unittest.mock import patch
from ebbline_sdk.fleet.cluster import environment
with environment(None), patch("ray._private.node.Node.start_api_server"):
    from ray._private import ray_constants, services
    from ray.scripts.scripts import main
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.node_ip_address_from_perspective = lambda address=None: "127.0.0.1"
    main()
"""

# The first worker to decide anything dies. Each that follows prints, which must not spoil the JSON.
POLICY = """
import os, signal
import ebbline, ray  # before Ebbline joins a cluster

class Mortal:
    def __init__(self):
        self.folder, self.rule = os.getcwd(), None

    def decide(self, state):
        if not os.path.exists(f"{self.folder}/died"):
            open(f"{self.folder}/died", "w").close()
            os.kill(os.getpid(), signal.SIGKILL)
        if self.rule is None:
            print("hello", flush=True)
            self.rule = ebbline.CellController("laxity")
        return self.rule.decide(state)
"""

# The command, with its files taken away once it has read them: a worker has only what it is sent.
UNSHARED = """
import os
from ebbline.cli import main
from ebbline_sdk.fleet import evaluation

def run_each(*arguments, run=evaluation.run_each, **options):
    for name in ("cells.csv", "fleet.toml", "mine.py"):
        os.remove(name)
    return run(*arguments, **options)

evaluation.run_each = run_each
main()
"""


def evaluate(program, *options, **environment):
    command = ["evaluate", "fleet.toml", "--each", "cell", "--seeds", "2", "--json", *options]
    policies = ["--policy", "mine:Mortal", "--policy", "bundled"]
    done = subprocess.run(
        [sys.executable, *program, *command, *policies],
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def unused_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def start_node(stack, *options):
    common = [
        "--block",
        "--num-gpus=0",
        f"--resources={json.dumps(NO_ACCELERATORS)}",
        "--object-store-memory=80000000",
    ]
    common += ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
    command = [sys.executable, "-u", "-c", RAY, "start", *common, *options]
    node = stack.enter_context(subprocess.Popen(command, cwd="/", stdout=subprocess.PIPE, text=True))
    stack.callback(node.terminate)
    assert any("--block" in line for line in node.stdout), "ray start failed"


def test_one_local_worker_and_a_cluster_of_two_agree_though_a_worker_is_killed(site, monkeypatch):
    (site / "mine.py").write_text(POLICY)
    with ExitStack() as stack:
        monkeypatch.setenv("RAY_TMPDIR", stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        address = f"127.0.0.1:{unused_port()}"
        local = evaluate(["-m", "ebbline"], LOKY_MAX_CPU_COUNT="1")
        assert (site / "died").exists() and len(local["cells"]) == 3

        monkeypatch.setenv("RAY_AUTH_MODE", "token")
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(16))
        start_node(
            stack, "--head", f"--port={address.split(':')[1]}", "--num-cpus=0", "--include-dashboard=false"
        )
        start_node(stack, f"--address={address}", "--num-cpus=2")
        assert evaluate(["-c", UNSHARED], "--ray", address) == local


def test_a_task_that_always_kills_its_worker_fails_alone():
    tasks = {"poison": lambda: os.kill(os.getpid(), 9), "faulty": lambda: 1 / 0, "sound": lambda: 7}
    results = dict(run_here(iter(tasks.items())))
    assert [type(results[name]).__name__ for name in tasks] == [
        "TerminatedWorkerError",
        "ZeroDivisionError",
        "int",
    ]


def test_a_run_on_local_workers_ends_without_a_warning(site):
    options = ["evaluate", "fleet.toml", "--each", "cell", "--seeds", "1", "--policy", "laxity"]
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": "1"}
    done = subprocess.run(
        [sys.executable, "-m", "ebbline", *options], env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0 and "leaked" not in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("address", "message"),
    [("127.0.0.1:{}", "no Ray cluster answers"), ("auto", "HOST:PORT"), ("127.0.0.1:x", "HOST:PORT")],
)
def test_a_wrong_address_is_refused_at_once(address, message):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(FleetError, match=message), session(address.format(closed.getsockname()[1])):
            pass
