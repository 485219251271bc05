import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/daemon.py"


def test_the_daemon_moves_the_uploads_out_of_the_rush():
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True)
    (excess, late), (unmanaged, _) = re.findall(r"([\d.]+) MB over the target, (\d+) late", printed)
    assert late == "0"
    assert float(excess) < float(unmanaged) / 4
