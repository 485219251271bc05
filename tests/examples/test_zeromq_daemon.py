import re
import subprocess
import sys
from pathlib import Path

import ebbline

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_daemon_outlives_its_server_with_nothing_late():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "zeromq_daemon.py"], text=True)
    assert re.match(r"45 slots by policy, then \d+ slots by fallback, then \d+ slots by policy\n", printed)
    assert printed.endswith(", 0 late\n")


def test_the_c_client_gets_the_librarys_plan(tmp_path):
    flags = "-std=c99", "-Wall", "-Wextra", "-Werror", "-lzmq", "-lmsgpackc"
    subprocess.run(["cc", EXAMPLES / "client.c", "-o", tmp_path / "client", *flags], check=True)
    with ebbline.Server("tcp://127.0.0.1:*", cell_policy="laxity") as server:
        client = subprocess.Popen([tmp_path / "client", server.endpoint], stdout=subprocess.PIPE, text=True)
        server.step(20)
        printed, _ = client.communicate()
    site = {
        "cell": "enb-1",
        "time_s": 0,
        "slot_s": 1,
        "capacity_bps": 40e6,
        "target_bps": 32e6,
        "load_bps": 21e6,
    }
    rows = {"remaining_bytes": [7.1e6, 2.1e6, 38.5e6], "deadline_s": [30, 60, 90], "link_bps": [4e6] * 3}
    plan = ebbline.CellController("laxity").decide(ebbline.CellState(**site, ue=[17, 17, 42], **rows))
    assert printed.splitlines() == [
        f"row {row}: qos {plan.qos[row]}, {plan.rate_bps[row]:.0f} bit/s" for row in range(3)
    ]
