import pytest

from ebbline import CellController

HOUR, DAY = 3600, 86400


@pytest.mark.parametrize(("hours", "rate_bps"), [(12, 0), (4, 6e6)])
def test_it_takes_a_risk_only_if_the_night_comes_too_late(state, hours, rate_bps):
    """From 6 to 18 o'clock the load swings between 12 and 16, under a target of 20. The night is empty.

    The upload needs 2.5 Mbit/s over 12 h, which the night alone has; but 7.5 over 4 h, which is more than there is.
    """
    controller = CellController("seasonal")
    for time_s in range(0, 3 * DAY + 12 * HOUR + 1, 600):
        load_bps = (12e6, 16e6)[time_s // 600 % 2] * (6 * HOUR < time_s % DAY <= 18 * HOUR)
        fields = {"time_s": time_s, "slot_s": 600, "capacity_bps": 1e8, "target_bps": 20e6, "managed_bps": 0}
        controller.decide(state(load_bps=load_bps, **fields))
    plan = controller.decide(state([(1, 13.5e9, hours * HOUR, 5e7)], load_bps=load_bps, **fields))
    assert plan.rate_bps[0] == pytest.approx(rate_bps, abs=2e6)
