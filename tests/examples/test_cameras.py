import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/cameras.py"


def test_every_clip_arrives_in_time_with_half_the_excess_or_less(tmp_path):
    printed = subprocess.check_output([sys.executable, EXAMPLE], text=True, cwd=tmp_path)
    rows = {
        name: list(map(float, row.split())) for name, row in re.findall(r"(?m)^([a-z ]+?) +(\d.*)$", printed)
    }
    assert [rows[name][2:4] for name in ("no control", "control", "server killed")] == [[12, 12]] * 3
    assert rows["control"][0] <= rows["no control"][0] / 2
    assert (tmp_path / "cameras.png").read_bytes().startswith(b"\x89PNG")
