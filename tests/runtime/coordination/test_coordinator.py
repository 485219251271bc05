import math
import random
from dataclasses import dataclass

import msgpack
import pytest
import zmq
from structlog.testing import CapturingLogger

from ebbline import CellController, CellState, Coordinator, EbblineError, StateError
from ebbline.coordination import coordinator as module

CELL = {"cell": "c", "slot_s": 1.0, "capacity_bps": 40e6, "target_bps": 20e6}
CLIP = {"cell": "c", "content": "clip", "remaining_bytes": 100e6, "deadline_s": 1000.0, "link_bps": 8e6}


def test_with_no_load_an_upload_is_paced_evenly(site):
    assert site.upload(remaining_bytes=8.95e6, deadline_s=100) == (0, pytest.approx(800e3), False, 1.0)
    assert site.upload(deadline_s=10)[:3] == (0, 8e6, True)
    assert site.upload(deadline_s=-1)[:3] == (0, 8e6, True)
    assert site.upload(link_bps=0)[:3] == (4, 0, True)


def test_a_cell_that_no_feed_names_is_logged(clock):
    log = CapturingLogger()
    coordinator = Coordinator(CellController("laxity"), logger=log, clock=clock)
    for second in range(8):
        clock.now_s = second
        coordinator.load(CellState(**CELL, time_s=second, load_bps=0))
        for cell in ("c", "C"):
            coordinator.upload(ue=cell, **CLIP | {"cell": cell})
        assert len(log.calls) == (second > 3)
    assert (log.calls[0].args, log.calls[0].kwargs["cell"]) == (("cell_unfed",), "C")


def test_a_policy_is_no_controller():
    with pytest.raises(EbblineError, match="must be a CellController"):
        Coordinator("laxity")


def test_grants_are_the_rows_of_the_plan(site):
    deadlines = {"a": 900, "b": 500, "c": 700, "d": 1000}
    for ue, deadline_s in deadlines.items():
        site.upload(ue, deadline_s=deadline_s)
    plan = site.load(10e6)
    assert (list(plan.ue), list(plan.rate_bps)) == (["a", "b", "c", "d"], [0, 8e6, 2e6, 0])
    assert [site.upload(ue, deadline_s=due).rate_bps for ue, due in deadlines.items()] == [0, 8e6, 2e6, 0]


def test_deadlines_age_and_a_silent_upload_is_forgotten(site):
    site.upload()
    site.load(30e6)
    assert list(site.slots(14, 30e6).ue) == [1]
    assert site.states[-1].deadline_s[0] == pytest.approx(986)
    assert list(site.slots(2, 30e6).ue) == []


def test_a_finished_upload_is_forgotten_at_once(site):
    site.upload(1), site.upload(2)
    assert site.upload(1, remaining_bytes=0)[:3] == (4, 0, False)
    assert list(site.load().ue) == [2]


def test_a_plan_goes_stale_when_loads_stop(site):
    site.slots(2, 30e6)
    site.upload()
    site.slots(1, 30e6)
    rates = [site.upload(deadline_s=999 - second).rate_bps + (site.wait(1) or 0) for second in range(6)]
    assert rates[:3] == [0, 0, 0]
    assert rates[4:] == pytest.approx([894e3, 895e3], rel=0.01)


def test_a_retried_or_straggling_load_changes_nothing(site):
    site.upload()
    site.load(15e6)
    first = site.slots(3, 15e6)
    assert list(site.load(15e6).rate_bps) == list(first.rate_bps)
    site.load(39e6, time_s=site.time_s - 2)
    site.slots(1, 15e6)
    assert site.states[-1].deadline_s[0] == pytest.approx(996)


def test_a_straggler_that_is_sent_again_is_no_clock_set_back(live):
    live.upload()
    for _ in range(4):
        live.load(time_s=live.time_s - 60)
    assert list(live.slots(1, 30e6).ue) == [1]
    assert live.states[-1].deadline_s[0] == pytest.approx(998.95)  # as of when its grant runs out


def test_a_seldom_reporter_keeps_no_silent_upload_listed(live):
    live.upload("seldom")
    live.slots(14, 30e6)
    live.upload("seldom", deadline_s=986)
    live.upload("gone")
    assert list(live.slots(16, 30e6).ue) == ["seldom"]


def test_setting_the_feeds_clock_back_moves_no_deadline(live):
    live.upload()
    live.time_s -= 3600
    live.slots(5, 30e6)
    assert live.states[-1].deadline_s[0] == pytest.approx(995)


def test_joiners_share_half_of_the_spare_room_until_the_next_plan(live):
    live.slots(1, 2e6)
    live.wait(0.4)
    grants = [live.upload(ue) for ue in range(30)]
    assert [grant.rate_bps for grant in grants] == [8e6, 1e6] + [0] * 28
    assert grants[0].valid_s == pytest.approx(0.65)
    assert live.upload(0).rate_bps == 8e6
    assert live.upload("urgent", remaining_bytes=1e5, deadline_s=0.5)[:2] == (0, 3.2e6)  # its even pace


def test_a_ues_joiners_share_its_link(live):
    assert [live.upload(content=name).rate_bps for name in "ab"] == [8e6, 0]


def test_managed_traffic_is_taken_off_over_the_loads_own_window(live):
    for second in range(10):
        live.upload(remaining_bytes=100e6 - 1e6 * min(second, 4), link_bps=8e6 * (second < 4))
        live.wait(1)
        live.load(9e6, load_window_s=4.0, load_age_s=4.0)
    assert live.states[-1].managed_bps == pytest.approx(4e6)  # 8 Mbit/s, for half of the window


def test_a_device_that_moves_nothing_is_not_taken_off_the_load(live):
    for second in range(4):
        live.upload(deadline_s=1000 - second)
        live.slots(1, 10e6)
    assert live.states[-1].managed_bps == 0


def test_an_upload_follows_its_device_to_another_cell(site):
    site.upload()
    site.load()
    site.upload(cell="next", remaining_bytes=99e6, deadline_s=999)
    assert (list(site.slots(1).ue), list(site.load(cell="next").ue)) == ([], [1])


def test_cells_may_use_the_same_names(site):
    site.upload(), site.upload(cell="next"), site.upload(cell="third", deadline_s=300)
    assert [len(site.load(cell=cell).ue) for cell in ("c", "next", "third")] == [1, 1, 1]


@dataclass
class Device:
    remaining_bytes: float
    due_s: float
    link_bps: float
    joins_s: float = 0.0
    every_s: float | None = None
    ue: str | None = None
    rate_bps: float = 0.0
    done_s: float = math.inf


def run(site, devices, background_bps, seconds, knows_link=True, restart_s=None):
    """In steps of 0.1 s. A device reports every `every_s`, or as its grant says. Returns each slot's load."""
    loads_bps, turns = [background_bps(0)], [device.joins_s for device in devices]
    for tick in range(10 * seconds):
        now_s = tick / 10
        if now_s == restart_s:
            site.coordinator = Coordinator(CellController("laxity"), clock=site.clock)
        if tick % 10 == 0:
            site.load(loads_bps[-1])
            loads_bps.append(background_bps(now_s))
        room_bps = CELL["capacity_bps"] - background_bps(now_s)
        for place, device in enumerate(devices):
            names = {"ue": device.ue or place, "content": place}
            if now_s >= turns[place] - 1e-3 and device.done_s == math.inf:
                grant = site.upload(
                    **names,
                    remaining_bytes=device.remaining_bytes,
                    deadline_s=device.due_s - now_s,
                    link_bps=device.link_bps if knows_link else None,
                )
                device.rate_bps, turns[place] = grant.rate_bps, now_s + (device.every_s or grant.valid_s)
            asked_bps = sum(other.rate_bps for other in devices if device.ue and other.ue == device.ue)
            rate_bps = device.rate_bps * min(1.0, device.link_bps / max(asked_bps, device.rate_bps, 1.0))
            sent_bytes = min(device.remaining_bytes, rate_bps / 80, max(0.0, room_bps) / 80)
            room_bps -= 80 * sent_bytes
            device.remaining_bytes -= sent_bytes
            loads_bps[-1] += 8 * sent_bytes
            if device.remaining_bytes < 1 and device.done_s == math.inf:
                device.done_s, device.rate_bps = now_s + 0.1, 0.0
                site.upload(**names, remaining_bytes=0)
        site.wait(0.1)
    return loads_bps[1:]


@pytest.mark.parametrize("every_s", [None, 1.0, 5.0])
@pytest.mark.parametrize("knows_link", [True, False])
def test_devices_that_keep_their_own_times_are_in_time_and_under_the_target(site, every_s, knows_link):
    rng = random.Random(0)
    joins = [rng.randrange(100) / 10 for _ in range(20)]
    devices = [Device(4e6, join_s + 100, rng.uniform(2e6, 8e6), join_s, every_s) for join_s in joins]
    loads_bps = run(site, devices, lambda _: 8e6, 115, knows_link, restart_s=30.0)
    assert all(device.done_s <= device.due_s for device in devices)
    assert sum(max(0.0, load_bps - 20e6) for load_bps in loads_bps) / 8 < 2e6  # of 80 MB


@pytest.mark.parametrize("link_bps", [0.9e6, 2e6, 30e6])
@pytest.mark.parametrize("every_s", [None, 5.0])
def test_an_unknown_link_is_in_time_in_a_cell_that_never_has_room(site, link_bps, every_s):
    device = Device(10e6, 100.0, link_bps, every_s=every_s)
    run(site, [device], lambda _: 25e6, 100, knows_link=False)
    assert 50 < device.done_s <= 100


@pytest.mark.parametrize("every_s", [None, 5.0, 20.0])
def test_devices_that_seldom_ask_are_in_time_when_they_only_just_fit_the_cell(live, every_s, monkeypatch):
    """480 Mbit take 34 s of the 14 Mbit/s that are free. At 20 s, a device is first taken for gone."""
    if every_s is None:  # grants last 5 s, as on a server with 10,000 uploads
        monkeypatch.setattr(module, "REPORTS_PER_S", 12 / 5)
    devices = [Device(5e6, 100 + 0.4 * place, 8e6, 0.4 * place, every_s) for place in range(12)]
    run(live, devices, lambda _: 26e6, 105)
    assert all(device.done_s <= device.due_s for device in devices)


def test_uploads_do_not_each_count_on_the_whole_of_an_unknown_link(live):
    """Together they need the link for 60 s of their 100."""
    devices = [Device(5e6, 100.0 + 3 * place, 2e6, 3.0 * place, ue="camera") for place in range(3)]
    run(live, devices, lambda _: 26e6, 106, knows_link=False)
    assert all(device.done_s <= device.due_s for device in devices)


def test_an_unknown_link_is_learnt_and_survives_a_hold(site):
    device = Device(60e6, 5000.0, 12e6)
    loads_bps = run(site, [device], lambda time_s: 25e6 * (10 <= time_s < 40), 50, knows_link=False)
    assert loads_bps[15:40] == [25e6] * 25
    assert loads_bps[42:] == pytest.approx([12e6] * 8)
    assert 12e6 <= site.states[-1].link_bps[0] <= 15e6


def test_an_unknown_link_is_learnt_within_a_long_slot(live):
    for _ in range(2):
        live.wait(900)
        live.load(slot_s=900)
    live.upload(remaining_bytes=1e9, link_bps=None)
    live.wait(5)
    assert live.upload(remaining_bytes=1e9 - 1e5, deadline_s=995, link_bps=None).at_risk


@pytest.mark.parametrize("asks_again", [False, True])
def test_a_simulator_gets_the_plans_of_the_whole_state(simulated, asks_again):
    site, whole, rng = simulated, CellController("laxity"), random.Random(1)
    rows, managed_bps = {}, 0.0

    def report():
        return [
            site.upload(ue, remaining_bytes=left, deadline_s=due_s - site.time_s).rate_bps
            for ue, (left, due_s) in rows.items()
        ]

    for slot in range(200):
        if rng.random() < 0.3:
            rows[slot] = [rng.uniform(1e6, 6e6), site.time_s + rng.randrange(10, 40)]
        load_bps = rng.uniform(5e6, 15e6) + managed_bps
        report()
        rates_bps = list(site.load(load_bps).rate_bps)
        rates_bps = report() if asks_again else rates_bps
        columns = {
            "ue": list(rows),
            "remaining_bytes": [left for left, _ in rows.values()],
            "deadline_s": [due_s - site.time_s for _, due_s in rows.values()],
            "link_bps": [8e6] * len(rows),
        }
        state = CellState(**CELL, **columns, time_s=site.time_s, load_bps=load_bps, managed_bps=managed_bps)
        assert rates_bps == pytest.approx(list(whole.decide(state).rate_bps), abs=2e3)
        managed_bps = sum(rates_bps)
        site.wait(1)
        for ue, rate_bps in zip(list(rows), rates_bps, strict=True):
            rows[ue][0] -= rate_bps / 8
            if rows[ue][0] < 1:
                site.upload(ue, remaining_bytes=0, deadline_s=rows.pop(ue)[1] - site.time_s)


@pytest.mark.parametrize("seed", range(10))
def test_any_order_of_any_values_gives_a_sound_grant(live, seed):
    site, rng = live, random.Random(seed)

    def value(least=0.0):
        return max(
            least, rng.choice([0, 1e-300, 1, 1.7e308, 10 ** rng.uniform(-2, 9), 10 ** rng.uniform(0, 7)])
        )

    for _ in range(500):
        cell, link_bps = rng.choice("ab"), rng.choice([None, value()])
        site.wait(rng.choice([0, 0.01, 0.5, 3]))
        if rng.random() < 0.3:
            odd = rng.choice(
                ["time_s", "slot_s", "capacity_bps", "target_bps", "load_window_s", "load_age_s"]
            )
            site.load(value(), cell=cell, **{odd: value(1e-6)})
            continue
        report = {"remaining_bytes": value(), "deadline_s": rng.choice([1, 1, -1]) * value()}
        report |= {"time_s": rng.choice([None, None, value()]), "owner": rng.choice([None, "key"])}
        grant = site.upload(rng.randrange(4), cell=cell, link_bps=link_bps, **report)
        assert 0 <= grant.rate_bps <= (1e20 if link_bps is None else link_bps)
        assert (grant.qos == 4) == (grant.rate_bps == 0)
        assert 0 < grant.valid_s < math.inf


@pytest.mark.parametrize(
    "wrong",
    [{"remaining_bytes": -1}, {"deadline_s": math.nan}, {"link_bps": "fast"}, {"content": None}, {"ue": 1.5}],
)
def test_a_wrong_report_is_named_and_not_remembered(live, wrong):
    with pytest.raises(StateError, match=next(iter(wrong))):
        live.upload(**wrong)
    assert list(live.slots(1).ue) == []


def test_limits(live, monkeypatch):
    monkeypatch.setattr(module, "MAX_ROWS", 2)
    monkeypatch.setattr(module, "MAX_REMEMBERED", 2)
    live.upload(1), live.upload(2), live.upload(2)
    with pytest.raises(StateError, match="2 uploads, which is the limit"):
        live.upload(3)
    live.upload(4, cell="second"), live.upload(5, cell="third")
    assert [len(live.load(cell=cell).ue) for cell in ("third", "second", "c")] == [1, 1, 0]


def test_grants_last_longer_as_uploads_grow_in_number(live):
    grants = [live.upload(ue) for ue in range(10_000)]
    assert (grants[0].valid_s, grants[-1].valid_s) == (1.05, 5.0)


@pytest.mark.parametrize("seed", range(10))
def test_the_real_time_that_a_simulator_takes_makes_no_byte_late(simulated, clock, seed):
    site, rng, left, rate_bps = simulated, random.Random(seed), 600e6, 0.0
    for minute in range(30):
        site.load(25e6 + rate_bps, slot_s=60)
        clock.sleep(rng.uniform(0, 0.05))
        rate_bps = site.upload(remaining_bytes=left, deadline_s=60 * (30 - minute), time_s=None).rate_bps
        left = max(0.0, left - rate_bps * 60 / 8)
        site.wait(60)
    assert left < 0.01


def test_a_plain_dealer_may_run_faster_than_real_time(server):
    with zmq.Context() as context, context.socket(zmq.DEALER) as dealer:
        dealer.linger, dealer.rcvtimeo = 0, 20_000
        dealer.connect(server.endpoint)

        def ask(**message):
            dealer.send(msgpack.packb({"v": 1, **message}))
            return msgpack.unpackb(dealer.recv())

        left, rates_bps = 600e6, [0.0]
        for minute in range(30):
            ask(type="load", **CELL | {"slot_s": 60}, time_s=60 * minute, load_bps=25e6 + rates_bps[-1])
            report = {"remaining_bytes": left, "deadline_s": 60 * (30 - minute)}
            rates_bps.append(ask(type="upload", ue="camera", **CLIP | report)["rate_bps"])
            left = max(0.0, left - rates_bps[-1] * 60 / 8)
    assert rates_bps[:10] == [0] * 10
    assert left < 1
