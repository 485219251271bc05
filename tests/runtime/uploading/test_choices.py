"""A gateway's choices on a clock that the test moves, with a model in the links' place. Wi-Fi never comes."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from ebbline import HandsetAgent
from ebbline.uploading.spool import batches, gateway, links, steering

STEP_S = 0.5

BUFFERED_BYTES = 150_000
"""What a socket and a modem take at once, so that a slow link looks faster at first."""


@pytest.fixture
def send(monkeypatch, tmp_path, logger):
    clock = SimpleNamespace(now_s=1.9e9)
    for module in (batches, gateway, links, steering):
        monkeypatch.setattr(module, "time", Mock(time=lambda: clock.now_s, monotonic=lambda: clock.now_s))

    def send(size_bytes, within_s, cellular_bps, budget_bytes=None):
        """Returns the bytes that have gone by each step, until the deadline."""
        steerer = gateway.Gateway(
            HandsetAgent(),
            [links.Link("wwan0", cellular=True, up=True)],
            meter=Mock(used_bytes=0, renews_s=clock.now_s + 1e6),
            budget_bytes=budget_bytes,
            journal=Mock(fact=lambda name: None),
            log_path=tmp_path / "log.csv",
            store=Mock(resumes=True),
            reporter=None,
            logger=logger,
        )
        batch, sent = batches.Batch(1, b"clip", 1, clock.now_s + within_s, 1, size_bytes), [0]
        while batch.size_bytes and batch.left_s > 0:
            steerer.steer([batch])
            clock.now_s += STEP_S
            moved_bytes = cellular_bps * STEP_S / 8 if batch.gate.rate_bps else 0
            moved_bytes = min(moved_bytes, batch.size_bytes)
            batch.gate.passed_bytes += moved_bytes + BUFFERED_BYTES * (moved_bytes and not sent[-1])
            batch.size_bytes -= moved_bytes
            sent.append(sent[-1] + moved_bytes)
        return sent

    return send


@pytest.mark.parametrize("cellular_bps", [0.5e6, 1e6, 2e6, 3.5e6, 20e6])
@pytest.mark.parametrize(("size_bytes", "within_s"), [(5e6, 120), (30e6, 600), (200e6, 7200)])
def test_a_cellular_link_that_was_never_measured_is_found_slow_in_time(
    send, size_bytes, within_s, cellular_bps
):
    assert send(size_bytes, within_s, cellular_bps)[-1] == size_bytes


def test_measuring_cellular_takes_little_of_it_and_waits_until_a_slow_link_would_have_to_start(send):
    sent = send(100e6, 3600, 20e6)
    assert sent[int(1300 / STEP_S)] == 0
    assert 0 < sent[int(2600 / STEP_S)] <= 1e6 + 2 * STEP_S * 20e6 / 8


def test_cellular_is_not_measured_with_a_file_that_the_budget_cannot_pay_for(send):
    assert send(30e6, 600, 20e6, budget_bytes=10e6)[-1] == 0
