"""A short run of `make site`. Its bounds are wider than the measured figures, since other tests share the machine."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from ebbline_sdk import namespaces
from ebbline_sdk.record.site import SiteReport

SITE = Path(__file__).parents[3] / "benchmarks/shaped_site"


def test_the_shaper_keeps_the_deadlines_that_a_low_class_misses_and_the_delay_low(tmp_path, monkeypatch):
    if not (namespaces.available() and shutil.which("nginx") and shutil.which("curl")):
        pytest.skip("needs root, iproute2, nginx and curl")
    options = [
        "--controls",
        "none",
        "core-class",
        "shaper",
        "--congestion",
        "cubic",
        "--seconds",
        "40",
        "--out",
    ]
    monkeypatch.setenv("EBBLINE_RECORD", str(tmp_path / "site.rec"))
    subprocess.run([sys.executable, SITE, *options, tmp_path], check=True)
    none, low_class, shaper = json.loads((tmp_path / "site.json").read_text())
    assert low_class["in_time"] < shaper["in_time"] == shaper["clips"] == 18
    assert shaper["over_50_ms"] < 0.1 < 0.7 < none["over_50_ms"]
    assert SiteReport(tmp_path / "site.rec").ended == {"in_time": 18, "late": 0, "abandoned": 0}
    assert shaper["room_used"] > 0.8
    assert (tmp_path / "site.png").stat().st_size
