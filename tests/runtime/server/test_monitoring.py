"""The shipped alert rules and dashboard, against promtool and a real Prometheus."""

import json
import re
import shutil
import subprocess
import urllib.parse
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

MONITORING = Path(__file__).parents[3] / "monitoring"
RULES = (MONITORING / "alerts.yml").read_text()

pytestmark = pytest.mark.skipif(not shutil.which("promtool"), reason="needs Prometheus's programs")

# For each alert: its series in minutes, when it must still be quiet, and when it must fire.
CASES = {
    "EbblineDown": ({'up{job="ebbline"}': "1x5 0x5"}, 6, 8),
    "EbblineFeedStopped": (
        {'ebbline_load_age_seconds{cell="a"}': "900x5 960+60x60", 'ebbline_slot_seconds{cell="a"}': "900x70"},
        35,
        40,
    ),
    "EbblineUploadsUnfed": ({"ebbline_uploads_unfed": "3 3 0 0 2x9"}, 8, 10),
    "EbblineUploadsAtRisk": ({'ebbline_uploads_at_risk{cell="a"}': "1 0 0 1x5"}, 4, 6),
    "EbblineUploadsMissed": (
        {
            'ebbline_uploads_ended_total{cell="a",outcome="in_time"}': "0+5x20",
            'ebbline_uploads_ended_total{cell="a",outcome="late"}': "4x9 5x9",
        },
        9,
        10,
    ),
    "EbblineOverTarget": ({'ebbline_over_target_seconds_total{cell="a"}': "0+6x90 600+60x40"}, 90, 125),
    "EbblinePolicyFailing": ({"ebbline_fallbacks_total": "0x5 1x5"}, 5, 6),
}


def test_each_alert_is_quiet_until_its_trouble_and_then_fires(tmp_path):
    assert set(re.findall(r"alert: (\w+)", RULES)) == set(CASES)
    tests = [
        {
            "interval": "1m",
            "input_series": [{"series": name, "values": values} for name, values in series.items()],
            "promql_expr_test": [
                {
                    "expr": f'count(ALERTS{{alertname="{alert}",alertstate="firing"}})',
                    "eval_time": f"{minute}m",
                    "exp_samples": samples,
                }
                for minute, samples in ((quiet, []), (firing, [{"labels": "{}", "value": 1}]))
            ],
        }
        for alert, (series, quiet, firing) in CASES.items()
    ]
    (tmp_path / "test.yml").write_text(
        json.dumps({"rule_files": [str(MONITORING / "alerts.yml")], "tests": tests})
    )
    done = subprocess.run(
        ["promtool", "test", "rules", tmp_path / "test.yml"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_every_query_finds_what_a_real_server_exports(
    serve, peer, message, tmp_path, free_port, cleanup, eventually
):
    server = serve(metrics_port=0, cell_policy="laxity")
    peer(server.endpoint).ask(message())
    job = {"job_name": "ebbline", "static_configs": [{"targets": [f"127.0.0.1:{server.metrics_port}"]}]}
    (tmp_path / "prometheus.yml").write_text(
        json.dumps({"global": {"scrape_interval": "250ms"}, "scrape_configs": [job]})
    )
    address = f"127.0.0.1:{free_port()}"
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
    process = subprocess.Popen(
        [*command, f"--web.listen-address={address}"], cwd=tmp_path, stderr=subprocess.DEVNULL
    )
    cleanup.enter_context(process)
    cleanup.callback(process.kill)
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def found(query):
        url = f"http://{address}/api/v1/query?{urllib.parse.urlencode({'query': query})}"
        with suppress(OSError), direct.open(url, timeout=20) as response:
            return json.load(response)["data"]["result"]

    eventually(lambda: found("rate(ebbline_fallbacks_total[1m])"))
    dashboard = json.loads((MONITORING / "dashboard.json").read_text())
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    queries += [re.match(r"label_values\((\w+)", dashboard["templating"]["list"][1]["query"])[1]]
    # An alert's condition is false on a sound server, so its comparison is made to give 0 in place of nothing.
    queries += [re.sub(r" (>|==) ", r" \1 bool ", rule) for rule in re.findall(r"expr: (.*)", RULES)]
    empty = [q for q in queries if not found(q.replace("$cell", "enb-1").replace("$__rate_interval", "1m"))]
    assert (len(queries) > 15, empty) == (True, [])
