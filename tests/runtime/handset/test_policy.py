import hashlib
import json
import random
import re
import struct
from dataclasses import asdict
from pathlib import Path

import msgpack
import pytest

from ebbline import HandsetAgent, HandsetState, PolicyError
from ebbline.files import BUNDLED
from ebbline.handset.policy import load_policy, pack_policy, parse_policy
from ebbline.handset.table import updated

FORMAT_PAGE = Path(__file__).parents[3] / "docs/handset-format.md"


def rewritten(policy, change):
    content = msgpack.unpackb(pack_policy(policy))
    change(content)
    body = msgpack.packb(content)[:-32]
    return body + hashlib.sha256(body).digest()


def test_a_file_gives_back_its_policy(tiny):
    data = pack_policy(tiny)
    loaded = parse_policy(data, "tiny")
    assert (loaded.table, loaded.margins, loaded.costs) == (tiny.table, tiny.margins, tiny.costs)
    assert loaded.sha256 == hashlib.sha256(data).hexdigest()


def test_the_bundled_table_is_small_and_says_what_it_is(bundled):
    assert (BUNDLED / "handset.msgpack").stat().st_size < 1e6
    info = json.loads(json.dumps(bundled.info))
    assert (info["scenario"], info["method"]) == ("default-handset", "fitted Q(λ) on simulated links")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda c: c.update(format=2), "of format 2; this version of Ebbline reads 1"),
        (lambda c: c.update(kind="other"), "not a handset policy"),
        (lambda c: c.pop("guard"), "lacks 'guard'"),
        (lambda c: c["guard"].update(share=1.5), "share holds 1.5"),
        (lambda c: c["costs"].update(miss=float("nan")), "miss holds nan"),
        (lambda c: c["axes"].update(wifi_bps=[2.0, 1.0]), "wifi_bps must rise"),
        (lambda c: c["axes"].update(deadlines_s=[10.0]), "a row for each deadline"),
        (lambda c: c.update(q=c["q"][4:]), "the 72 values"),
        (lambda c: c.update(q=struct.pack("<f", float("inf")) + c["q"][4:]), "not finite"),
        (lambda c: c.update(about={"x": b""}), "malformed"),
        (lambda c: c.update(about={"x": [[0] * 4000] * 600}), "2,000,000 values"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(tiny, change, words):
    with pytest.raises(PolicyError, match=words):
        parse_policy(rewritten(tiny, change), "tiny")


def test_any_cut_or_changed_byte_is_refused(tiny):
    data, draw = pack_policy(tiny), random.Random(0)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ draw.randrange(1, 256)]) + data[at + 1 :]):
            with pytest.raises(PolicyError):
                parse_policy(damaged, "tiny")


def test_a_missing_file_and_a_cell_policy_are_named(tmp_path):
    with pytest.raises(PolicyError, match="cannot read"):
        load_policy(tmp_path / "none.msgpack")
    with pytest.raises(PolicyError, match=r"is a cell policy .*export_network"):
        load_policy(BUNDLED / "cell.onnx")


def test_a_bare_function_is_told_what_an_object_needs():
    with pytest.raises(PolicyError, match=r"have decide\(state\)"):
        load_policy(lambda state: "idle")


def test_a_lookup_interpolates_sizes_and_keeps_the_rate_between_rows(tiny):
    table, link = tiny.table, tiny.table.axes.link_state(4e6, 0.0)
    # Cellular saves 3 − 4 at 4 MB and 35 − 20 at 20 MB, so nothing at 5 MB.
    assert [table.spends(link, [(size, 100)]) for size in (4.9e6, 5e6, 5.1e6)] == [False, False, True]
    assert table.spends(link, [(2.5e6, 100)], 50)  # read as 0.5 MB in 10 s
    assert table.spends(link, [(1e6, 101)]) is table.spends(link, [(1e6, 100), (2.1e7, 100)]) is None
    assert table.spends(link, [(1e6, 101), (12e6, 100)])
    assert [table.axes.link_state(*rates) for rates in ((9e5, 0), (1e7, 0), (0, 1e7))] == [None] * 3


def test_the_update_is_a_running_mean_that_counts_the_first_value():
    q = 10.0
    for visits, target in enumerate([4.0, 1.0, 5.0], 1):
        q = updated(q, visits, target)
    assert q == pytest.approx(5.0)


def test_the_format_page_has_the_true_bytes_and_answers(tiny):
    page = FORMAT_PAGE.read_text()
    data = bytes.fromhex(re.search(r"```hex\n(.*?)```", page, re.S)[1])
    assert data == pack_policy(tiny)
    vectors = [
        json.loads(line) for line in FORMAT_PAGE.with_name("handset-vectors.jsonl").read_text().splitlines()
    ]
    agent = HandsetAgent(parse_policy(data, "tiny"))
    assert len(vectors) > 20
    for state, choice in vectors:
        answer = asdict(agent.decide(HandsetState(**state)))
        assert list(answer.values()) == [*choice[:4], pytest.approx(choice[4], abs=1e-3)]
