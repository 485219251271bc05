import random
import re
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/gateway.py"


def test_the_gateway_delivers_every_file_whole_and_in_time(tmp_path):
    outbox, delivered, draw = tmp_path / "outbox", tmp_path / "delivered", random.Random(0)
    files = {f"{number}.bin": draw.randbytes(number * 700_000) for number in range(8)}
    outbox.mkdir()
    for name, content in files.items():
        (outbox / name).write_bytes(content)
    printed = subprocess.check_output([sys.executable, EXAMPLE, outbox, delivered], text=True)
    assert {path.name: path.read_bytes() for path in delivered.iterdir()} == files
    assert not any(outbox.iterdir())
    wifi, cellular = map(
        float, re.search(r"8 files, 0 late: (\S+) MB over Wi-Fi and (\S+) MB", printed).groups()
    )
    assert wifi > 0 < cellular
    assert "wifi_stalled" in printed


def test_it_makes_up_files_when_given_none():
    assert "12 files, 0 late" in subprocess.check_output([sys.executable, EXAMPLE], text=True)
