import urllib.request

import pytest
from prometheus_client.parser import text_string_to_metric_families

from ebbline import EbblineError
from ebbline.cell.rules import Mdop
from ebbline.server import metrics


def scrape(server):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{server.metrics_port}/metrics", timeout=20) as response:
        families = text_string_to_metric_families(response.read().decode())
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def test_the_metrics_count_what_was_served(serve, peer, message, eventually):
    server = serve(metrics_port=0, shadow="mdop")
    client = peer(server.endpoint)
    name = 'a "cell"\n\\'
    rows = {"remaining_bytes": [1e9, 2e6], "deadline_s": [1, 900], "load_bps": 33e6}
    plan = client.ask(message(cell=name, rows=2) | rows)
    client.ask({"v": 9})
    policy = client.ping()["policies"]["cell"]
    eventually(lambda: scrape(server)["ebbline_request_seconds_count",] == 3)
    expected = {
        ("ebbline_decisions_total", "plan"): 1,
        ("ebbline_decisions_total", "grant"): 0,
        ("ebbline_refusals_total", "bad_version"): 1,
        ("ebbline_fallbacks_total",): 0,
        ("ebbline_policy_info", "cell", policy): 1,
        ("ebbline_cells_over_target",): 1,
        ("ebbline_load_bps", name): 33e6,
        ("ebbline_target_bps", name): 32e6,
        ("ebbline_granted_bps", name): sum(plan["rate_bps"]),
        ("ebbline_backlog_bytes", name): 1.002e9,
        ("ebbline_at_risk_bytes", name): 1e9,
        ("ebbline_shadow_compared_total",): 1,
    }
    assert expected.items() <= scrape(server).items()


def test_fallbacks_are_counted(serve, peer, message, monkeypatch, eventually):
    server = serve(metrics_port=0, cell_policy="mdop")
    monkeypatch.setattr(Mdop, "propose", lambda *_: 1 / 0)
    peer(server.endpoint).ask(message())
    eventually(lambda: scrape(server)["ebbline_fallbacks_total",] == 1)


def test_a_dead_feeds_age_outlasts_its_other_metrics(serve, peer, message, monkeypatch, eventually):
    monkeypatch.setattr(metrics, "SILENT_S", 0)
    server = serve(metrics_port=0, cell_policy="laxity")
    peer(server.endpoint).ask(message() | {"slot_s": 0.001})
    eventually(lambda: scrape(server).get(("ebbline_load_age_seconds", "enb-1"), 0) > 0.1)
    assert ("ebbline_load_bps", "enb-1") not in scrape(server)


def test_labels_are_bounded_and_silent_cells_leave(serve, peer, message, monkeypatch, eventually):
    monkeypatch.setattr(metrics, "MAX_LABELLED", 3)
    server = serve(metrics_port=0, cell_policy="laxity")
    client = peer(server.endpoint)
    for cell in [1, "1", *range(2, 10)]:
        client.ask(message(cell=cell) | {"slot_s": 600})
    client.ping()  # a state is counted after its reply has left
    targets = {key[1]: value for key, value in scrape(server).items() if key[0] == "ebbline_target_bps"}
    assert targets == {"1": 64e6, "2": 32e6, "3": 32e6, "": 6 * 32e6}
    monkeypatch.setattr(metrics, "SILENT_S", 0)
    client.ask(message(1, cell=2) | {"slot_s": 0.001})
    eventually(lambda: {key[1] for key in scrape(server) if key[0] == "ebbline_target_bps"} == {*"134", ""})
    for port in (server.metrics_port, -1, 70_000, "x"):
        with pytest.raises(EbblineError, match="cannot serve metrics"):
            serve(metrics_port=port)


def test_outcomes_and_time_over_the_target_are_counted(serve, peer, message, eventually):
    server = serve(metrics_port=0, cell_policy="laxity")
    client = peer(server.endpoint)
    for slot, load_bps in [(0, 40e6), (0, 40e6), (2, 10e6), (4, 34e6)]:
        client.ask(
            message(slot, rows=0) | {"type": "load", "slot_s": 2, "load_bps": load_bps, "load_age_s": 30}
        )
    upload = {"v": 1, "type": "upload", "cell": "enb-1", "content": 1, "remaining_bytes": 1e6}
    ends = [(60, {"remaining_bytes": 0}), (-5, {"remaining_bytes": 0}), (60, {"abandoned": True})]
    for ue, (deadline_s, end) in enumerate(ends):
        for fields in ({}, end):
            client.ask(upload | {"ue": ue, "deadline_s": deadline_s} | fields)
    client.ask(upload | {"cell": "a device's own idea", "ue": 9, "deadline_s": 60})
    client.ping()
    found = scrape(server)
    expected = {
        ("ebbline_over_target_seconds_total", "enb-1"): 4,
        ("ebbline_over_target_bytes_total", "enb-1"): 2.5e6,
        ("ebbline_uploads_unfed",): 1,
        **{
            ("ebbline_uploads_ended_total", "enb-1", outcome): 1
            for outcome in ("in_time", "late", "abandoned")
        },
    }
    assert expected.items() <= found.items()
    assert "a device's own idea" not in str(found)
    age = "ebbline_load_age_seconds", "enb-1"
    assert 30 < found[age] < scrape(server)[age]
