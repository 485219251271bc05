import numpy as np
import pytest

from ebbline_sdk import load_scenario

TRACED = """
kind = "handset"
slot = "1 s"
data_unit = "1 MB"
sizes = ["3 MB"]
deadlines = ["10 s"]
price = { cellular = 1, wifi = 0 }
penalty = { miss = 100, linear = 10 }
cellular = { trace = "links.csv", time_column = "t", column = "cellular", unit = "Mbit/s" }
wifi = { trace = "links.csv", time_column = "t", column = "wifi", unit = "Mbit/s" }
"""


@pytest.fixture(scope="session")
def zones():
    return load_scenario("paper-zones")


@pytest.fixture
def few(monkeypatch):
    monkeypatch.setattr("ebbline_sdk.handset.course.JOURNEYS", 20)
    monkeypatch.setattr("ebbline_sdk.handset.baselines.TUNING_JOURNEYS", 4)


@pytest.fixture
def traced(tmp_path):
    """Makes a scenario from each link's Mbit/s in each second, and lines to put before the usual ones."""

    def make(cellular, wifi, first=""):
        rows = np.transpose([range(len(wifi)), cellular, wifi])
        np.savetxt(tmp_path / "links.csv", rows, "%g", ",", header="t,cellular,wifi", comments="")
        (tmp_path / "traced.toml").write_text(first + TRACED)
        return load_scenario(tmp_path / "traced.toml")

    return make
