import shutil
import subprocess
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pytest
from matplotlib.image import imread

from ebbline_sdk.report import Section, Table, drawing, write_report

MARKUP = '<script>document.title="ran"</script>"><b>$\\oops$ {{ 7*7 }} _北'
INK = "#d55e00"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text.append(data)


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    with drawing(MARKUP, MARKUP) as chart:
        chart.axes[0].bar([MARKUP], [1], color=INK, label=MARKUP)
        chart.legend()
    table = Table(MARKUP, ["", MARKUP], [[MARKUP, MARKUP]], MARKUP)
    path = tmp_path_factory.mktemp("report") / "report.html"
    write_report(path, MARKUP, [Section(MARKUP, MARKUP, [chart, table], [MARKUP])])
    return path


def test_names_stay_text_and_nothing_is_fetched(report):
    page = Page(report.read_text())
    assert not {"script", "b", "link"} & {tag for tag, _ in page.tags}
    assert page.text.count(MARKUP) == 12
    [picture] = [attrs for _, attrs in page.tags if "src" in attrs]
    assert picture["alt"] == MARKUP
    assert picture["src"].startswith("data:image/png")


def test_a_legend_keeps_a_name_that_starts_with_an_underscore():
    with drawing("") as chart:
        chart.axes[0].plot([0, 1], label="_mine")
        chart.axes[0].plot([1, 0])
        chart.legend()
    assert [text.get_text() for text in chart.figure.legends[0].get_texts()] == ["_mine"]


def test_drawing_leaves_the_hosts_settings_alone():
    with matplotlib.rc_context({"font.size": 31, "text.usetex": True}):
        with drawing("") as chart:
            chart.axes[0].set_title("a_b")
        assert matplotlib.rcParams["font.size"] == 31
    assert chart.png.startswith(b"\x89PNG")


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_a_browser_shows_the_chart_and_runs_nothing(report, tmp_path):
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--window-size=1100,900"]
    files = [f"--user-data-dir={tmp_path / 'profile'}", f"--screenshot={tmp_path / 'page.png'}"]
    shown = subprocess.run(
        ["chromium", *flags, *files, "--dump-dom", report.as_uri()],
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert Page(shown.stdout).text.count(MARKUP) == 12
    pixels = imread(tmp_path / "page.png")[..., :3]
    assert np.isclose(pixels, matplotlib.colors.to_rgb(INK), atol=0.02).all(axis=-1).mean() > 0.05
