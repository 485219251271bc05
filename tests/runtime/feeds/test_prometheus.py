"""Against a real Prometheus, which scrapes exporters that the tests control."""

import json
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from click.testing import CliRunner

from ebbline.cli import main
from ebbline.feeds.prometheus import Prometheus
from ebbline.feeds.reading import FeedError, NoReading

JOBS = ("steady", "dies", "resets", "freezes")


class Exporter(BaseHTTPRequestHandler):
    """1 MB/s for each job. Samples carry their own times, so a late scrape does not bend the rate."""

    def do_GET(self):
        job, site = self.path.strip("/"), self.server
        now_ms = site.frozen_ms.get(job) or int(time.time() * 1000)
        count = (now_ms - site.zero_ms[job]) * 1000
        self.send_response(500 if job in site.dead else 200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write(f"rx_bytes_total {count} {now_ms}\nuplink_mbps 8 {now_ms}\n".encode())

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not shutil.which("prometheus"):
        pytest.skip("needs a prometheus program")
    folder = tmp_path_factory.mktemp("prometheus")
    with ThreadingHTTPServer(("127.0.0.1", 0), Exporter) as site, socket.socket() as probe:
        site.zero_ms, site.frozen_ms, site.dead = (
            dict.fromkeys(JOBS, int(time.time() - 1000) * 1000),
            {},
            set(),
        )
        threading.Thread(target=site.serve_forever, args=(0.05,), daemon=True).start()
        targets = [{"targets": [f"127.0.0.1:{site.server_port}"]}]
        jobs = [{"job_name": job, "metrics_path": f"/{job}", "static_configs": targets} for job in JOBS]
        config = {"global": {"scrape_interval": "500ms"}, "scrape_configs": jobs}
        (folder / "prometheus.yml").write_text(json.dumps(config))
        probe.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{probe.getsockname()[1]}"
        probe.close()
        site.url = f"http://{address}"
        options = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            f"--web.listen-address={address}",
        ]
        with subprocess.Popen(["prometheus", *options], cwd=folder, stderr=subprocess.DEVNULL) as process:
            try:
                sound(Prometheus(site.url, "sum(rate(rx_bytes_total[3s]))", 8))
                yield site
            finally:
                process.kill()
                site.shutdown()


def figures(source, tries=600):
    for _ in range(tries):
        try:
            yield source.read(0.1)
        except NoReading as missing:
            yield str(missing)


def sound(source):
    return next(figure for figure in figures(source) if not isinstance(figure, str))


def until(cause, source):
    """The loads that the source gives before it reports `cause`."""
    loads = []
    for figure in figures(source, 100):
        if isinstance(figure, str) and cause in figure:
            return loads
        loads += [] if isinstance(figure, str) else [figure.load_bps]
    pytest.fail(f"never {cause}")


@pytest.mark.parametrize(
    ("query", "unit_bps", "window_s"),
    [
        ('rate(rx_bytes_total{job="steady"}[3s])', 8, 2.5),
        ('sum by (job) (rate(rx_bytes_total{job=~"stead(y|{x})"} [2s500ms])) * 8e0 # offset', 1, 2),
        ('irate({__name__="rx_bytes_total", job="steady"}[1m])', 8, 0.5),
        ('scalar(sum(uplink_mbps{job="steady"}) without (instance))', 1e6, 0.5),
    ],
)
def test_gives_the_load_with_its_window_and_age(site, query, unit_bps, window_s):
    reading = sound(Prometheus(site.url, query, unit_bps))
    assert reading.load_bps == pytest.approx(8e6, rel=0.01)
    assert reading.window_s == pytest.approx(window_s, abs=0.55)
    assert 0 <= reading.age_s < 1.5


def test_a_dead_exporter_is_missing_data_before_its_rate_sinks(site):
    source = Prometheus(site.url, 'rate(rx_bytes_total{job="dies"}[3s])', 8)
    sound(source)
    site.dead.add("dies")
    assert min(until("stalled", source), default=8e6) > 7.5e6
    assert until("gives nothing", source) == []


def test_a_gauge_that_is_no_longer_updated_is_missing_data(site):
    source = Prometheus(site.url, 'uplink_mbps{job="freezes"}', 1e6)
    sound(source)
    site.frozen_ms["freezes"] = int(time.time() * 1000)
    until("stalled", source)


def test_a_reset_is_missing_data_until_it_has_left_the_range(site):
    source = Prometheus(site.url, 'rate(rx_bytes_total{job="resets"}[2s])', 8)
    sound(source)
    site.zero_ms["resets"] = int(time.time() * 1000)
    until("was reset", source)
    assert sound(source).load_bps == pytest.approx(8e6, rel=0.01)


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("absent_bytes", "gives nothing"),
        ("sum(absent_bytes) or vector(0)", "too few samples"),
        ('uplink_mbps{job="steady"} * NaN', "gives NaN"),
        ('-uplink_mbps{job="steady"}', "gives -8"),
        ('rate(rx_bytes_total{job="steady"}[1h])', "do not fill its range"),
    ],
)
def test_what_is_not_a_load_is_never_an_idle_cell(site, query, cause):
    assert until(cause, Prometheus(site.url, query, 1)) == []


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("up", "gives 4 series"),
        ("rate(up", "Prometheus refuses the query"),
        ("up[1m]", "gives a matrix"),
        ("sum(up offset 1h)", "present load"),
    ],
)
def test_a_wrong_query_is_named(site, query, cause):
    with pytest.raises(FeedError, match=cause):
        Prometheus(site.url, query, 1).read(0)


def test_no_server_is_missing_data_and_shows_no_password(free_port):
    with pytest.raises(NoReading, match="does not answer") as caught:
        Prometheus(f"http://me:secret@127.0.0.1:{free_port()}", "up", 1).read(0)
    assert "secret" not in str(caught.value)


def test_the_command_checks_a_query(site):
    cell = "--cell c --capacity 40Mbps --target 32Mbps --slot 300ms --check --unit Mbit/s"
    result = CliRunner().invoke(
        main, ["feed", "prometheus", site.url, 'uplink_mbps{job="steady"}', *cell.split()]
    )
    assert result.output.startswith("8 Mbit/s over 0.")


@pytest.mark.parametrize(
    ("status", "answer"),
    [
        (400, {"detail": "a proxy's own"}),
        (200, {"data": {"resultType": "vector", "result": [{"histogram": [1, {}]}]}}),
        (200, {"data": {"resultType": "scalar", "result": [1, "many"]}}),
        (200, []),
    ],
)
def test_an_answer_of_another_shape_is_missing_data(status, answer):
    class Other(Exporter):
        def do_GET(self):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Other) as other:
        threading.Thread(target=other.handle_request, daemon=True).start()
        with pytest.raises(NoReading, match="does not answer as Prometheus does"):
            Prometheus(f"http://127.0.0.1:{other.server_port}", "uplink", 8).read(0)
