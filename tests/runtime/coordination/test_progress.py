import time

import pytest

from ebbline import CellState, Client, StateError
from ebbline.coordination import coordinator as module


def test_waiting_uploads_are_listed_as_they_stand(live):
    live.upload("gate", remaining_bytes=50e6)
    live.upload("crane", cell="quay", deadline_s=10)
    live.slots(2)
    live.upload("gate", remaining_bytes=48e6, deadline_s=998)
    live.wait(0.5)
    listed = sorted(live.coordinator.waiting())
    assert listed[0].waited_s == 2.5
    assert [upload[:-1] for upload in listed] == [
        ("c", "gate", "clip", 50e6, 48e6, 997.5, 1, 8e6, False),
        ("quay", "crane", "clip", 100e6, 100e6, 7.5, 0, 8e6, True),
    ]
    live.slots(16)
    assert live.coordinator.waiting() == []


def test_an_upload_that_finishes_is_in_time(site):
    site.load()
    site.upload(remaining_bytes=1e6, deadline_s=10)
    site.slots(2)
    site.upload(remaining_bytes=0, deadline_s=0)
    site.upload(remaining_bytes=0, deadline_s=0)
    assert site.ended == [("c", 1, "clip", 5000, 1e6, 5010, 5002, 0, "in_time", 8e6)]


@pytest.mark.parametrize("reports_s", [[4], [2, 4], [3, 4], [1, 2.5, 3.5, 4]])
def test_late_bytes_are_what_was_left_at_the_deadline(site, reports_s):
    """4 MB at 1 MB/s, due in 2.5 s."""
    site.load()
    for before_s, time_s in zip([0, 0, *reports_s], [0, *reports_s], strict=False):
        site.wait(time_s - before_s)
        site.upload(remaining_bytes=4e6 - 1e6 * time_s, deadline_s=2.5 - time_s)
    assert [(ended.late_bytes, ended.outcome) for ended in site.ended] == [(1.5e6, "late")]


def test_an_upload_that_is_overdue_from_the_start_is_all_late(live):
    live.upload(remaining_bytes=1e6, deadline_s=-5)
    live.wait(1)
    live.upload(remaining_bytes=0)
    assert (live.ended[0].late_bytes, live.ended[0].outcome) == (1e6, "late")


def test_finishing_by_the_deadline_and_saying_so_after_it_is_in_time(live):
    live.upload(remaining_bytes=1e5, deadline_s=0.5)
    live.wait(0.6)
    live.upload(remaining_bytes=0)
    assert live.ended[0].outcome == "in_time"


def test_a_reports_time_and_its_giving_up_cross_the_wire(server):
    clip = {"cell": "c", "ue": 1, "content": 1, "remaining_bytes": 1e6, "deadline_s": 1000}
    with Client(server.endpoint, timeout_s=20) as client:
        client.load(CellState(cell="c", time_s=0, slot_s=100, capacity_bps=1e6, target_bps=0, load_bps=0))
        assert client.upload(**clip, time_s=99).valid_s == 2
        assert client.upload(**clip, time_s=400).rate_bps > 0  # the plan is stale by then
        assert client.upload(**clip, time_s=400, abandoned=True).rate_bps == 0


def test_an_abandoned_upload_says_what_it_had_left(live):
    live.upload()
    live.upload(remaining_bytes=0, abandoned=True)
    assert (live.ended[0].late_bytes, live.ended[0].outcome) == (100e6, "abandoned")
    with pytest.raises(StateError, match="abandoned is 'no'"):
        live.upload(abandoned="no")


@pytest.mark.parametrize(("deadline_s", "waited_s"), [(5, 120), (1000, 1000), (1e6, 3600)])
def test_a_silent_upload_is_abandoned_when_it_is_due(live, deadline_s, waited_s):
    live.upload(deadline_s=deadline_s, cell="unfed")
    for wait_s, outcomes in ((waited_s - 1, []), (11, ["abandoned"])):
        live.wait(wait_s)
        live.coordinator.expire()
        assert [ended.outcome for ended in live.ended] == outcomes
    assert live.ended[0].end_s == pytest.approx(time.time() - waited_s - 10, abs=5)


def test_an_upload_is_one_through_an_outage_and_a_handover(live):
    live.upload()
    live.slots(600)
    live.upload(cell="next", remaining_bytes=60e6, deadline_s=400)
    live.load(cell="next", time_s=77)
    live.upload(cell="third", remaining_bytes=0, deadline_s=400)
    assert live.ended == [("next", 1, "clip", 77 - 600, 100e6, 477, 77, 0, "in_time", 8e6)]


@pytest.mark.parametrize(
    "meddling",
    [
        {"remaining_bytes": 0},
        {"abandoned": True},
        {"link_bps": 0},
        {"link_bps": 0, "content": "other"},
        {"cell": "next", "remaining_bytes": 99e6},
        {"time_s": 1e12, "link_bps": 0},
    ],
)
def test_an_owner_touches_only_its_own_uploads(live, meddling):
    live.upload("gate", owner="first")
    live.upload("gate", owner="second", **meddling)
    plan = live.slots(1)
    assert (plan.ue[0], plan.rate_bps[0], live.ended) == ("gate", 8e6, [])


def test_an_owner_does_not_set_a_cells_clock(simulated):
    simulated.upload("first", owner="first", time_s=0)
    simulated.upload("second", owner="second")
    assert list(simulated.load().ue) == ["first", "second"]


def test_an_owner_holds_only_so_much(live, monkeypatch):
    monkeypatch.setattr(module, "MAX_OWNED_UPLOADS", 2)
    monkeypatch.setattr(module, "MAX_REMEMBERED", 3)
    for cell in range(100):  # a cell that was never fed goes with its last upload
        live.upload(cell=cell, owner="a"), live.upload(cell=cell, owner="a", remaining_bytes=0)
    live.upload(1, cell="x", owner="a"), live.upload(2, cell="y", owner="a")
    with pytest.raises(StateError, match="this key has 2 uploads, which is the limit"):
        live.upload(3, owner="a")
    with pytest.raises(StateError, match="3 cells, which is the limit"):
        live.upload(cell="z", owner="b")
    assert live.upload(owner="b").rate_bps == 8e6
    live.slots(16)
    live.upload(3, owner="a")
    assert (live.ended[-1].cell, live.ended[-1].outcome) == ("x", "abandoned")


def test_a_sender_that_aimed_early_is_judged_by_the_deadline_in_its_last_report(live):
    live.upload(remaining_bytes=1e6, deadline_s=4.0)
    live.slots(5)
    live.upload(remaining_bytes=2e5, deadline_s=-1.0)
    live.slots(1)
    live.upload(remaining_bytes=0, deadline_s=1.0)
    (ended,) = live.ended
    assert (ended.outcome, ended.late_bytes, ended.due_s - ended.start_s) == ("in_time", 0, 7)


@pytest.mark.parametrize(("last_deadline_s", "due_s", "late_bytes"), [(-1, 12, 1e6), (0, 10, 3e6)])
def test_a_sender_that_aimed_early_is_late_only_by_what_it_missed(live, last_deadline_s, due_s, late_bytes):
    """13 MB at 1 MB/s. It aims at 10 s."""
    for time_s in range(13):
        live.upload(remaining_bytes=13e6 - 1e6 * time_s, deadline_s=10 - time_s)
        live.slots(1)
    live.upload(remaining_bytes=0, deadline_s=last_deadline_s)
    (ended,) = live.ended
    assert (ended.outcome, ended.due_s - ended.start_s, ended.late_bytes) == ("late", due_s, late_bytes)


def test_an_owner_at_its_limit_may_change_cells_and_gives_up_its_longest_silent(live, monkeypatch):
    monkeypatch.setattr(module, "MAX_OWNED_UPLOADS", 2)
    live.upload(1, owner="a"), live.upload(2, owner="a")
    live.upload(2, cell="next", owner="a", remaining_bytes=99e6)
    live.slots(16)
    live.upload(1, owner="a", deadline_s=984)
    live.upload(3, owner="a")
    assert [(ended.cell, ended.device) for ended in live.ended] == [("next", 2)]


def test_an_upload_that_grows_has_its_largest_size(live):
    for remaining_bytes in (1e6, 3e6, 2e6, 0):
        live.upload(remaining_bytes=remaining_bytes)
    assert live.ended[0].size_bytes == 3e6


def test_uploads_that_have_ended_make_no_grant_last_longer(live, monkeypatch):
    monkeypatch.setattr(module, "REPORTS_PER_S", 1)
    for ue in range(5):
        live.upload(ue), live.upload(ue, remaining_bytes=0)
    assert live.upload().valid_s == pytest.approx(1.05)
