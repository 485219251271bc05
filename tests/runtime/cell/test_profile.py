import msgpack
import numpy as np
import pytest

from ebbline import CellController
from ebbline.cell import profiles
from ebbline.cell.outlook import expected_arrivals, expected_level, in_bins, outlook_of
from ebbline.cell.rules import Laxity

HOUR, DAY = 3600.0, 86400.0
MIDNIGHT = 20_000 * DAY


class Spy(Laxity):
    def propose(self, slots):
        self.slot = slots[0]


def expected_background(slot, span_s):
    """Its mean over the span, how far days stray from that, and the share of the span that has been seen."""
    outlook = outlook_of(slot)
    each = (outlook.background, outlook.background_spread, outlook.known)
    return tuple(ahead.mean(*in_bins(slot, span_s)) for ahead in each)


def rush(time_s):
    """The load of the slot that ends at `time_s`: 30 Mbit/s from 4 to 6 o'clock, and otherwise 10."""
    return 30e6 if 4 * HOUR < time_s % DAY <= 6 * HOUR else 10e6


@pytest.fixture
def live(state):
    def run(controller, start_s, end_s, slot_s=600.0, load=rush, rows=lambda _: (), **fields):
        for time_s in np.arange(MIDNIGHT + start_s, MIDNIGHT + end_s + 1, slot_s):
            fields |= {"time_s": time_s, "slot_s": slot_s, "load_bps": load(time_s), "managed_bps": 0.0}
            controller.decide(state(rows(time_s), **fields))
        return controller.policy.slot

    return run


@pytest.mark.parametrize("slot_s", [45.0, 600.0, 900.0, 3600.0])
def test_the_rush_is_expected_at_any_slot_length(live, slot_s):
    slot = live(CellController(Spy()), -HOUR, 2 * DAY, slot_s)
    assert expected_background(slot, 4 * HOUR) == pytest.approx((10e6, 0, 1), abs=10)
    assert expected_background(slot, 6 * HOUR) == pytest.approx((100e6 / 6, 0, 1), abs=10)
    assert expected_background(slot, 3 * DAY)[0] == pytest.approx(280e6 / 24)


def test_an_unseen_time_of_day_is_taken_to_be_like_now(live):
    slot = live(CellController(Spy()), 0, 6 * HOUR + 600, load=lambda _: 7e6)
    assert expected_level(slot, 6 * HOUR, 1.0) == pytest.approx(7e6, rel=1e-4)
    assert [expected_background(slot, span_s)[2] for span_s in (6 * HOUR, DAY)] == pytest.approx([0, 0.25])


def test_a_job_at_the_same_minutes_of_every_hour_is_seen(live):
    slot = live(CellController(Spy()), -HOUR, 2 * DAY, load=lambda t: 16e6 if t % HOUR == 1200 else 10e6)
    found = [outlook_of(slot).minute_bps(bins) for bins in range(-1, 5)]
    assert found == pytest.approx([-1e6, -1e6, 5e6, -1e6, -1e6, -1e6], rel=1e-3)


def test_the_spread_is_how_far_days_stray(live):
    slot = live(
        CellController(Spy()), -600, 2 * DAY + 600, load=lambda t: 10e6 if t <= MIDNIGHT + DAY else 14e6
    )
    assert 3.5e6 < expected_background(slot, HOUR)[1] <= 4e6  # the hour's first bins teach its later ones


def test_a_quiet_weekend_is_learned(live):
    def load(time_s):
        return 5e6 if (time_s - MIDNIGHT - 1) // DAY % 7 >= 5 else 20e6

    controller = CellController(Spy())
    weekend = expected_background(live(controller, 0, 26 * DAY, HOUR, load), DAY)[0]
    monday = expected_background(live(controller, 26 * DAY, 28 * DAY, HOUR, load), DAY)[0]
    assert weekend < 10e6 < 17e6 < monday


def test_arrivals_are_expected_with_their_tolerance(live):
    def rows(time_s):  # 45 MB a bin from 1 to 2 o'clock, each due in 6 h, and sent once the day is over
        came = [at for at in HOUR + 600 * np.arange(6) if at <= time_s % DAY]
        return [(int(at), 45e6, at + 6 * HOUR - time_s % DAY, 1e6) for at in came]

    slot = live(CellController(Spy()), 0, 2 * DAY, rows=rows)
    assert expected_arrivals(slot, 600) == 0
    assert expected_arrivals(slot, 3 * HOUR) == pytest.approx(6 * 45e6 * 8 / (3 * HOUR))
    assert [slot.profile.due_share(hours * HOUR) for hours in (5, 8)] == pytest.approx([0, 0.25])


def test_a_gap_a_new_slot_length_and_a_wild_time_erase_nothing(live):
    controller = CellController(Spy())
    live(controller, -600, DAY + 600)
    live(controller, 4000 * DAY, 4000 * DAY)
    slot = live(controller, 40 * DAY - 5, 40 * DAY, 1.0)
    assert expected_background(slot, 6 * HOUR)[0] == pytest.approx(100e6 / 6)


def test_a_clock_that_starts_again_says_nothing_of_the_old_days(live):
    controller = CellController(Spy())
    live(controller, 0, 2 * DAY)
    assert expected_background(live(controller, -MIDNIGHT, 5 - MIDNIGHT, 1.0), DAY)[2] == 0


@pytest.mark.parametrize("step_s", [DAY, 1000 * MIDNIGHT, -5 * HOUR, -MIDNIGHT - DAY])
def test_a_clock_that_is_wrong_for_a_while_erases_nothing(live, step_s):
    controller = CellController(Spy())
    live(controller, -600, DAY + 600)
    live(controller, DAY + step_s + 660, DAY + step_s + 1800, 60.0, load=lambda _: 10e6)
    slot = live(controller, DAY + 1860, DAY + HOUR, 60.0)
    assert expected_background(slot, 5 * HOUR)[::2] == pytest.approx((18e6, 1))


def test_a_restored_profile_outlasts_a_start_before_the_clock_is_set(live):
    first, second = CellController(Spy()), CellController(Spy())
    live(first, -600, DAY + 600)
    second.restore("a", first.snapshot("a", profile_only=True))
    assert expected_background(live(second, 30 - MIDNIGHT, 90 - MIDNIGHT, 1.0), DAY)[2] == 0
    assert expected_background(live(second, 2 * DAY, 2 * DAY), 6 * HOUR)[0] == pytest.approx(100e6 / 6)


@pytest.mark.parametrize("start_s", [0, -MIDNIGHT])
def test_a_clock_that_stays_back_is_learned_afresh(live, start_s):
    controller = CellController(Spy())
    live(controller, 0, 2 * DAY)
    slot = live(controller, start_s, start_s + 2 * DAY, load=lambda _: 7e6)
    assert expected_background(slot, DAY) == pytest.approx((7e6, 0, 1), abs=10)


def test_a_dated_clock_that_is_corrected_goes_on_using_its_profile(live):
    controller = CellController(Spy())
    live(controller, -600, DAY + 2 * HOUR)
    slot = live(controller, DAY + HOUR - 120, DAY + HOUR, 60.0)
    assert expected_background(slot, 5 * HOUR)[0] == pytest.approx(18e6)


def test_a_first_load_is_not_learned_since_it_may_hold_uploads(live):
    controller = CellController(Spy())
    live(controller, 0, DAY, load=lambda _: 7e6)
    slot = live(controller, 2 * DAY, 2 * DAY + HOUR, load=lambda t: 39e6 if t % DAY == 0 else 7e6)
    assert expected_background(slot, DAY)[:2] == pytest.approx((7e6, 0), abs=10)


def test_a_rush_counts_only_a_little_over_the_target(live):
    slot = live(CellController(Spy()), -600, DAY + 600, target_bps=20e6)
    assert expected_level(slot, 5 * HOUR, 0.0) == pytest.approx(25e6, rel=1e-4)


def test_the_room_ahead_follows_a_new_target_at_once(live):
    controller = CellController(Spy())
    live(controller, 0, DAY, load=lambda _: 7e6)
    for target_bps in (32e6, 12e6):
        slot = live(controller, DAY, DAY, load=lambda _: 7e6, target_bps=target_bps)
        assert outlook_of(slot).rooms[0].mean(0, 6) == pytest.approx(target_bps - 7e6)


def test_a_day_that_is_busier_than_usual_is_expected_to_stay_so(live):
    slot = live(
        CellController(Spy()), 0, 9 * DAY + HOUR, load=lambda t: 20e6 if t > MIDNIGHT + 9 * DAY else 10e6
    )
    assert 20e6 > expected_level(slot, HOUR, 0.0) > 13e6 > expected_level(slot, 12 * HOUR, 0.0) > 10e6


def test_repeated_and_older_states_leave_no_trace(live):
    plain, muddled = CellController(Spy()), CellController(Spy())
    live(plain, 0, 30 * HOUR)
    for time_s in np.arange(0, 30 * HOUR + 1, 600.0):
        live(muddled, time_s, time_s, load=lambda _: 39e6, rows=lambda _: [(1, 1e9, 50, 1e6)])
        live(muddled, time_s - 3 * HOUR, time_s - 3 * HOUR, load=lambda _: 1e6)
        live(muddled, time_s, time_s)
    assert muddled.snapshot("a") == plain.snapshot("a")


def test_a_snapshot_carries_the_profile_whole(live):
    first, second = CellController(Spy()), CellController(Spy())
    live(first, 0, DAY + 250, 250.0)
    second.restore("a", msgpack.unpackb(msgpack.packb(first.snapshot("a"))))
    for controller in (first, second):
        slot = live(controller, DAY + 500, DAY + 5 * HOUR, 250.0)
    assert second.snapshot("a") == first.snapshot("a")
    assert expected_background(slot, 1800)[0] == pytest.approx(30e6)

    snapshot = first.snapshot("a")
    snapshot["profile"]["tables"] = b"\xff" * len(snapshot["profile"]["tables"])
    with pytest.raises(ValueError, match="damaged"):
        second.restore("a", snapshot)


def test_past_the_limit_only_a_silent_cell_gives_way(live, monkeypatch):
    monkeypatch.setattr(profiles, "MAX_PROFILES", 1)
    controller = CellController(Spy())
    live(controller, 0, HOUR)
    live(controller, 0, HOUR, cell="b")
    assert controller.profiled().keys() == {"a"}
    live(controller, 2 * DAY, 2 * DAY + HOUR, cell="b")
    assert controller.profiled().keys() == {"b"}
