"""Against a real Prometheus and a real VictoriaMetrics, fed by exporters that the tests control."""

import json
import shutil
import socket
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import urlopen

import pytest
from click.testing import CliRunner

from ebbline.cli import main
from ebbline.feeds.prometheus import Prometheus
from ebbline.feeds.reading import FeedError, NoReading

JOBS = ("steady", "dies", "dead", "resets", "freezes", "slow", "batched", "ends", "split")
SCRAPE_MS, PAST_MS = 500, 10_000
AHEAD_MS = {"steady": 10_000, "slow": -1500}
"""How far each job's samples reach. A query sees none that lie after its time, so `steady` is never overdue."""


class Exporter(BaseHTTPRequestHandler):
    """1 MB/s for each job. Each scrape repeats the recent samples on a grid, so a late or lost one leaves no gap."""

    def do_GET(self):
        job, site = self.path.strip("/"), self.server
        now_ms = site.frozen_ms.get(job) or int(time.time() * 1000)
        first_ms = (now_ms - PAST_MS) // SCRAPE_MS * SCRAPE_MS
        body = "".join(
            f"rx_bytes_total {max(at_ms - site.zero_ms[job], 0) * 1000} {at_ms}\nuplink_mbps 8 {at_ms}\n"
            for at_ms in range(first_ms, now_ms + AHEAD_MS.get(job, 0), SCRAPE_MS)
        )
        if job == "ends":  # Prometheus marks the end only of a series whose times it sets itself
            body = "uplink_mbps 8\n"
        self.answer(500 if job in site.dead else 200, body)

    def answer(self, status, body, kind="text/plain; version=0.0.4"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Prometheus scrapes the jobs, writes them on to VictoriaMetrics, and reads `split` from a dead store too."""
    if not shutil.which("prometheus"):
        pytest.skip("needs a prometheus program")
    folder, (address, victoria) = tmp_path_factory.mktemp("stores"), (free_address(), free_address())
    with serving(Exporter) as site, ExitStack() as processes:
        site.zero_ms, site.frozen_ms, site.dead = (
            dict.fromkeys(JOBS, int(time.time() - 1000) * 1000),
            {},
            set(),
        )
        site.url, site.victoria = f"http://{address}", f"http://{victoria}"
        targets = [{"targets": [f"127.0.0.1:{site.server_port}"]}]
        broken = {"url": f"http://127.0.0.1:{site.server_port}/read", "required_matchers": {"job": "split"}}
        config = {
            "global": {"scrape_interval": f"{SCRAPE_MS}ms"},
            "scrape_configs": [
                {"job_name": job, "metrics_path": f"/{job}", "static_configs": targets} for job in JOBS
            ],
            "remote_read": [broken | {"read_recent": True}],
        }
        commands = [
            [
                "prometheus",
                "--config.file=prometheus.yml",
                f"--web.listen-address={address}",
                "--storage.tsdb.path=data",
            ]
        ]
        if shutil.which("victoria-metrics"):
            batches = {"batch_send_deadline": "2s"}
            config["remote_write"] = [{"url": f"{site.victoria}/api/v1/write", "queue_config": batches}]
            commands += [["victoria-metrics", "-storageDataPath=victoria", f"-httpListenAddr={victoria}"]]
        (folder / "prometheus.yml").write_text(json.dumps(config))
        for command in commands:
            process = processes.enter_context(
                subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL)
            )
            processes.callback(process.kill)
        for job in set(JOBS) - {"split"}:
            sound(Prometheus(site.url, f'uplink_mbps{{job="{job}"}}', 1e6))
        yield site


@pytest.fixture
def victoria(site):
    if not shutil.which("victoria-metrics"):
        pytest.skip("needs a victoria-metrics program")
    sound(Prometheus(site.victoria, 'rate(rx_bytes_total{job="batched"}[2s])', 8))
    return site.victoria


def figures(source, tries=600):
    for _ in range(tries):
        try:
            yield source.read(0.1)
        except NoReading as missing:
            yield str(missing)


def sound(source):
    return next(figure for figure in figures(source) if not isinstance(figure, str))


def watched(source):
    """The source, once it has seen how long samples take to arrive."""
    sound(source)
    list(figures(source, 12))
    return source


def until(cause, source):
    """The loads that the source gives before it reports `cause`."""
    loads = []
    for figure in figures(source, 200):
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
    assert 0 <= reading.age_s <= 0.5


def test_a_dead_exporter_is_missing_data_before_its_rate_sinks(site):
    source = Prometheus(site.url, 'rate(rx_bytes_total{job="dies"}[3s])', 8)
    watched(source)
    site.dead.add("dies")
    assert min(until("stalled", source), default=8e6) > 7.5e6


def test_a_gauge_that_is_no_longer_updated_is_missing_data(site):
    source = Prometheus(site.url, 'uplink_mbps{job="freezes"}', 1e6)
    summed = watched(Prometheus(site.url, 'sum(uplink_mbps{job=~"freezes|steady"})', 1e6))
    watched(source)
    site.frozen_ms["freezes"] = int(time.time() * 1000)
    until("stalled", source)
    until("stalled", summed)


def test_a_gauge_that_has_ended_does_not_stall_a_sum(site, eventually):
    source = Prometheus(site.url, 'sum(uplink_mbps{job=~"ends|steady"})', 1e6)
    eventually(lambda: sound(source).load_bps == 16e6)  # a scrape that times out ends the series for a while
    site.dead.add("ends")
    ended = eventually(lambda: (reading := sound(source)).load_bps == 8e6 and reading)
    assert ended.age_s <= 0.5


@pytest.mark.parametrize("store", ["slow exporter", "remote write"])
def test_samples_that_take_time_to_arrive_are_all_taken_with_their_age(site, store, request):
    url, job = (
        (site.url, "slow") if store == "slow exporter" else (request.getfixturevalue("victoria"), "batched")
    )
    source = Prometheus(url, f'rate(rx_bytes_total{{job="{job}"}}[2s])', 8)
    sound(source)
    readings = [source.read(0.1) for _ in range(25)]
    assert [reading.load_bps for reading in readings] == pytest.approx([8e6] * 25, rel=0.01)
    assert 1.5 < max(reading.age_s for reading in readings) < 11


@pytest.mark.parametrize("heeds_nocache", [True, False])
def test_victoriametrics_gives_the_present_load_or_its_true_age(victoria, heeds_nocache):
    """The gauge is its own sample's time, so it shows how old an answer is."""
    name, now_s = f"clock_{heeds_nocache}", int(time.time())
    lines = "".join(f"{name} {second} {second}000\n" for second in range(now_s - 100, now_s + 1))
    urlopen(f"{victoria}/api/v1/import/prometheus", lines.encode()).close()
    urlopen(f"{victoria}/internal/force_flush").close()
    reading = sound(Prometheus(victoria + ("" if heeds_nocache else "?nocache=0"), name, 1))
    assert now_s - 1.5 <= reading.load_bps + reading.age_s <= time.time() + 1.5
    assert (reading.age_s < 25) == heeds_nocache


def test_victoriametrics_says_why_it_refuses_a_query(victoria):
    with pytest.raises(FeedError, match=r"HTTP 422: .*unexpected token"):
        Prometheus(victoria, "rate(up[", 1).read(0)


def test_an_answer_with_a_store_missing_is_missing_data(site):
    source = Prometheus(site.url, 'sum(rate(rx_bytes_total{job="split"}[2s]))', 8)
    assert until("only a part of the answer: remote_read", source) == []


def test_each_series_is_a_cell_of_its_own(site):
    query = 'sum by (job) (rate(rx_bytes_total{job=~"steady|slow|dead"}[2s]))'
    source = Prometheus(site.url, query, 8, cell_label="job")
    watched(source)
    site.dead.add("dead")
    cells = next(cells for cells in figures(source) if isinstance(cells["dead"], NoReading))
    assert [cells[job].load_bps for job in ("steady", "slow")] == pytest.approx([8e6, 8e6], rel=0.01)
    assert cells["steady"].age_s < cells["slow"].age_s
    with pytest.raises(FeedError, match="no label 'cell'"):
        Prometheus(site.url, query, 8, cell_label="cell").read(0)


def test_headers_and_the_urls_own_query_are_sent_and_never_shown(site, tmp_path):
    class Guard(Exporter):
        def do_GET(self):
            login = self.headers["Authorization"], self.headers["X-Scope-OrgID"]
            if login != ("Bearer sesame", "yard") or "?key=hunter2&" not in self.path:
                return self.answer(401, f"no tenant for {login[0]} at {self.path}")
            with urlopen(site.url + self.path) as answer:
                return self.answer(200, answer.read().decode(), "application/json")

    (tmp_path / "token").write_text("Authorization: Bearer sesame\n\n")
    with serving(Guard) as guard:
        command = f"feed prometheus http://127.0.0.1:{guard.server_port}/?key=hunter2 --unit Mbit/s --check"
        command += (
            f" --cell-label job --capacity 40Mbps --target 32Mbps --slot 100ms --header @{tmp_path}/token"
        )
        arguments = [*command.split(), 'uplink_mbps{job=~"steady|slow"}']
        refused = CliRunner().invoke(main, arguments).output
        taken = CliRunner().invoke(main, [*arguments, "--header", "X-Scope-OrgID: yard"]).output
    assert "HTTP 401: no tenant for … at /api/v1/query?…&" in refused
    assert [line.partition(" over")[0] for line in taken.splitlines()] == [
        "slow: 8 Mbit/s",
        "steady: 8 Mbit/s",
    ]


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
        ("up", f"gives {len(JOBS)} series"),
        ("rate(up", "HTTP 400: .*unclosed left parenthesis"),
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
    ("status", "answer", "cause"),
    [
        (502, {"detail": "a proxy's own"}, "HTTP 502: Bad Gateway"),
        (200, {"data": {"resultType": "vector", "result": [{"histogram": [1, {}]}]}}, "as Prometheus does"),
        (200, {"data": {"resultType": "scalar", "result": [1, "many"]}}, "as Prometheus does"),
        (200, [], "as Prometheus does"),
        (200, {"data": {}, "isPartial": True}, "only a part"),
        (
            200,
            {"data": {"resultType": "scalar", "result": [1, "-1"]}, "warnings": ["PromQL info: …"]},
            "gives -1",
        ),
    ],
)
def test_an_answer_of_another_shape_is_missing_data(status, answer, cause):
    class Other(Exporter):
        def do_GET(self):
            self.answer(status, json.dumps(answer), "application/json")

    with serving(Other) as other, pytest.raises(NoReading, match=cause):
        Prometheus(f"http://127.0.0.1:{other.server_port}", "1", 8).read(0)
