"""Devices that follow their grants in a steady cell, against earliest-deadline-first and a linear program."""

import math
import random
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import pairwise

import pytest

from ebbline import CellController, CellState, Coordinator

MB, MBPS = 1e6, 1e6


@dataclass
class Clip:
    device: int
    size_bytes: float
    joins_s: float
    due_s: float
    killed_s: float = math.inf
    left_bytes: float = 0.0
    late_bytes: float = 0.0
    rate_bps: float = 0.0
    asks_s: float = 0.0
    warned_s: float = math.inf


@dataclass
class Cell:
    slot_s: float
    links_bps: list
    clips: list
    background_bps: float = 21 * MBPS
    target_bps: float = 20 * MBPS
    capacity_bps: float = 40 * MBPS
    owners: dict = field(default_factory=dict)

    @property
    def free_bps(self):
        return self.capacity_bps - self.background_bps


@cache
def policy():
    return CellController().policy


def carried_bps(cell, clips):
    """What the radio makes of the clips' rates: each link, and then the cell, shrinks them alike to fit."""
    asked_bps = Counter()
    for clip in clips:
        asked_bps[clip.device] += clip.rate_bps
    rates_bps = [
        clip.rate_bps * min(1, cell.links_bps[clip.device] / asked_bps[clip.device]) for clip in clips
    ]
    share = min(1, cell.free_bps / sum(rates_bps)) if clips else 1
    return [share * rate_bps for rate_bps in rates_bps]


def run(cell, period_s=None, until_s=None):
    """The clips as they stand at `until_s`, or when all are due. Each asks when its grant says, or every `period_s`."""
    clips = [replace(clip, left_bytes=clip.size_bytes, asks_s=clip.joins_s) for clip in cell.clips]
    now_s, slot, sent_bytes, end_s = 0.0, 0, 0.0, until_s or max(clip.due_s for clip in clips)
    coordinator = Coordinator(CellController(policy()), clock=lambda: now_s)
    limits = {"slot_s": cell.slot_s, "capacity_bps": cell.capacity_bps, "target_bps": cell.target_bps}
    while now_s < end_s and any(clip.left_bytes for clip in clips):
        if now_s >= slot * cell.slot_s:
            load_bps = cell.background_bps + 8 * sent_bytes / cell.slot_s
            coordinator.load(CellState(cell="c", time_s=now_s, load_bps=load_bps, **limits))
            slot, sent_bytes = slot + 1, 0.0
        for content, clip in enumerate(clips):
            if now_s >= clip.killed_s:
                clip.rate_bps, clip.asks_s = 0.0, math.inf
            if now_s >= clip.asks_s:
                grant = coordinator.upload(
                    cell="c",
                    ue=clip.device,
                    content=content,
                    remaining_bytes=clip.left_bytes,
                    deadline_s=clip.due_s - now_s,
                    link_bps=cell.links_bps[clip.device],
                    owner=cell.owners.get(clip.device),
                )
                clip.rate_bps = grant.rate_bps
                clip.asks_s = now_s + (period_s or grant.valid_s) if clip.left_bytes else math.inf
                clip.warned_s = min(clip.warned_s, now_s if grant.at_risk else math.inf)
        sending = [clip for clip in clips if clip.rate_bps]
        flows = list(zip(sending, carried_bps(cell, sending), strict=True))
        next_s = min(
            end_s,
            slot * cell.slot_s,
            *(
                time_s
                for clip in clips
                for time_s in (clip.asks_s, clip.due_s, clip.killed_s)
                if time_s > now_s
            ),
            *(now_s + 8 * clip.left_bytes / rate_bps for clip, rate_bps in flows),
        )
        for clip, rate_bps in flows:
            clip.left_bytes -= rate_bps * (next_s - now_s) / 8
            sent_bytes += rate_bps * (next_s - now_s) / 8
            if clip.left_bytes < 1e-3:
                clip.left_bytes, clip.asks_s = 0.0, next_s
        now_s = next_s
        for clip in clips:
            if now_s == clip.due_s and clip.left_bytes >= 1 and now_s < clip.killed_s:
                clip.late_bytes = clip.left_bytes
    return clips


def edf_is_in_time(cell, scale=1.0):
    """Whether earliest-deadline-first at full rate finishes every clip, with sizes so many times as large."""
    waiting = [
        [clip, 8 * scale * clip.size_bytes] for clip in sorted(cell.clips, key=lambda clip: clip.due_s)
    ]
    now_s = 0.0
    while waiting:
        free_bps, links_bps, flows = cell.free_bps, list(cell.links_bps), []
        for entry in waiting:
            if entry[0].joins_s <= now_s and (rate_bps := min(free_bps, links_bps[entry[0].device])) > 0:
                flows.append((entry, rate_bps))
                free_bps -= rate_bps
                links_bps[entry[0].device] -= rate_bps
        joins_s = [clip.joins_s for clip, _ in waiting if clip.joins_s > now_s]
        next_s = min(joins_s + [now_s + entry[1] / rate_bps for entry, rate_bps in flows])
        if next_s > waiting[0][0].due_s:
            return False
        for entry, rate_bps in flows:
            entry[1] -= rate_bps * (next_s - now_s)
        now_s, waiting = next_s, [entry for entry in waiting if entry[1] > 1e-3]
    return True


def one_rate_a_slot_fits(cell):
    """The share of the bytes that the best plan of one rate a slot has in time, from the last arrival on.

    Nobody can know of an arrival before it comes, so the plan starts from where the clips then stand. Each
    keeps to its grant until it next asks, and a rate takes its place on the link for the whole of its slot.
    """
    from scipy.optimize import linprog

    missed_s = min(clip.due_s for clip in run(cell) if clip.late_bytes)
    start_s = max(clip.joins_s for clip in cell.clips if clip.joins_s < missed_s)
    clips = [clip for clip in run(cell, until_s=start_s) if clip.left_bytes and clip.joins_s <= start_s]
    slots = range(int(start_s / cell.slot_s) + 1, int(max(clip.due_s for clip in clips) / cell.slot_s) + 2)
    spans, fixed = [], []  # (clip, start, end), whose rates are to be found, and are given
    for clip in clips:
        edges_s = [clip.asks_s, *(slot * cell.slot_s for slot in slots if slot * cell.slot_s > clip.asks_s)]
        spans += [(clip, *span) for span in pairwise(edges_s) if span[0] < clip.due_s]
        fixed.append((clip, start_s, clip.asks_s))
    rows, bounds = [], []
    for time_s in {start_s for _, start_s, _ in spans}:
        for device, room_bps in [(None, cell.free_bps), *enumerate(cell.links_bps)]:

            def uses(clip, start_s, end_s, device=device, time_s=time_s):
                return device in (None, clip.device) and start_s <= time_s < end_s

            rows.append([float(uses(*span)) for span in spans] + [0])
            bounds.append(
                max(0, 1 - sum(span[0].rate_bps for span in fixed if uses(*span)) / room_bps)
                * room_bps
                / MBPS
            )
    for clip in clips:
        bits = 8 * clip.left_bytes
        times_s = [(min(end_s, clip.due_s) - begin_s) * (one is clip) for one, begin_s, end_s in spans]
        rows.append([-time_s * MBPS / bits for time_s in times_s] + [1])
        bounds.append(clip.rate_bps * (min(clip.asks_s, clip.due_s) - start_s) / bits)
    return -linprog([0] * len(spans) + [-1], rows, bounds).fun


def drawn(seed):
    """A cell in which earliest-deadline-first is in time, often only just."""
    rng = random.Random(seed)
    slot_s = 0.1 * 9000 ** rng.random()
    links_bps = [rng.uniform(1, 30) * MBPS for _ in range(rng.randint(1, 4))]
    clips = []
    for _ in range(rng.randint(1, 6)):
        joins_s = slot_s * (1 + rng.choice([0.0, rng.random(), 2 * rng.random()]))
        within_s, device = slot_s * rng.choice([2, 6]) * rng.uniform(0.05, 1), rng.randrange(len(links_bps))
        size_bytes = links_bps[device] * within_s / 8 * rng.uniform(0.02, 1)
        clips.append(Clip(device, size_bytes, joins_s, joins_s + within_s))
    cell = Cell(slot_s, links_bps, clips, rng.uniform(5, 35) * MBPS)
    low, high = 0.0, 64.0
    for _ in range(14):
        low, high = (
            ((low + high) / 2, high) if edf_is_in_time(cell, (low + high) / 2) else (low, (low + high) / 2)
        )
    scale = low * rng.choice([rng.uniform(0.2, 1), rng.uniform(0.8, 1)])
    return replace(cell, clips=[replace(clip, size_bytes=scale * clip.size_bytes) for clip in clips])


def headroom(seed):
    """None if every clip is in time. If not, how many times their bytes a plan of one rate a slot could have sent."""
    cell = drawn(seed)
    assert edf_is_in_time(cell)
    return one_rate_a_slot_fits(cell) if any(clip.late_bytes for clip in run(cell)) else None


def test_what_earliest_deadline_first_finishes_is_in_time_or_no_plan_could_be():
    misses = {seed: share for seed in range(400) if (share := headroom(seed)) is not None}
    assert {seed: share for seed, share in misses.items() if share >= 1} == {}
    assert len(misses) < 50


def test_the_oracles_on_a_case_worked_by_hand():
    """A link of 8 Mbit/s has 10 s for 8 MB, of which the last 2 MB come 1 s or 3 s before they are due."""
    for within_s, fits in ((3, True), (1, False)):
        cell = Cell(100, [8 * MBPS], [Clip(0, 6 * MB, 100, 110), Clip(0, 2 * MB, 110 - within_s, 110)])
        assert edf_is_in_time(cell) == fits
    cell = Cell(100, [8 * MBPS], [Clip(0, 500 * MB, 100, 350)])
    assert one_rate_a_slot_fits(cell) == pytest.approx(0.5)


def late_bytes(clips):
    return [round(clip.late_bytes) for clip in clips]


@pytest.mark.parametrize("period_s", [None, 5, 60])
@pytest.mark.parametrize("apart_s", [0, 0.1])
def test_devices_that_join_in_mid_slot_share_the_cell(period_s, apart_s):
    clips = [Clip(device, 6 * MB, 65 + apart_s * device, 155 + apart_s * device) for device in range(20)]
    assert late_bytes(run(Cell(60, [4 * MBPS] * 20, clips), period_s)) == [0] * 20


@pytest.mark.parametrize("period_s", [None, 5, 900])
@pytest.mark.parametrize("joins_s", [901, 1350, 1700])
def test_uploads_that_join_in_mid_slot_share_their_link(period_s, joins_s):
    clips = [Clip(0, 50 * MB, joins_s, joins_s + 600)] * 4
    assert late_bytes(run(Cell(900, [4 * MBPS], clips), period_s)) == [0] * 4


@pytest.mark.parametrize("period_s", [None, 5, 60])
@pytest.mark.parametrize("killed_s", [1470, 1505, 1555, 1590])
def test_a_silent_row_does_not_starve_its_own_restart(period_s, killed_s):
    clips = [Clip(0, 100 * MB, 0, 1800, killed_s), Clip(0, 100 * MB, killed_s + 2, 1800)]
    assert late_bytes(run(Cell(60, [4 * MBPS], clips), period_s)) == [0, 0]


def test_a_joiner_that_cannot_be_in_time_does_not_take_the_rate_of_a_live_upload():
    """The link carries 45 MB in 90 s. The first needs 44 of them."""
    clips = [Clip(0, 44 * MB, 60, 150), Clip(0, 20 * MB, 130, 160)]
    cell = Cell(60, [4 * MBPS], clips)
    assert sum(clip.rate_bps for clip in run(cell, until_s=130.1)) <= 4 * MBPS
    assert late_bytes(run(cell))[0] == 0


def test_one_that_joins_just_before_a_recheck_makes_way_at_it():
    """The first needs the cell for 3.6 s of its last 14, and the second has 72 s to spare."""
    clips = [Clip(0, 8.5 * MB, 168, 214), Clip(0, 290 * MB, 199.6, 394)]
    assert late_bytes(run(Cell(100, [57 * MBPS], clips))) == [0, 0]


@pytest.mark.parametrize("slot_s", [1, 10, 60])
@pytest.mark.parametrize("names", [1, 10])
def test_a_device_within_an_equal_share_is_not_made_late_by_anothers_claims(slot_s, names):
    """The ninth key may also pose as many devices."""
    modest = [Clip(device, 100 * MB, 0, 600) for device in range(8)]
    greedy = [Clip(8 + turn % names, 20 * MB, 10 * turn, 10 * turn + 13.5) for turn in range(58)]
    owners = {device: f"key {min(device, 8)}" for device in range(8 + names)}
    cell = Cell(slot_s, [4 * MBPS] * 8 + [40 * MBPS] * names, modest + greedy, 17 * MBPS, owners=owners)
    assert late_bytes(run(cell))[:8] == [0] * 8


def test_modest_devices_are_in_time_beside_two_streams_of_joiners():
    terms = [(470, 480, 2144), (1288, 360, 3147), (689, 600, 2305), (1128, 0, 2821)]
    modest = [Clip(device, size * MB, start_s, due_s) for device, (size, start_s, due_s) in enumerate(terms)]
    greedy = [Clip(4, 270 * MB, 240 * turn, 240 * turn + 367) for turn in range(14)]
    greedy += [Clip(5, 116 * MB, 120 * turn, 120 * turn + 178) for turn in range(28)]
    cell = Cell(60, [link * MBPS for link in (9, 35, 4.6, 35, 40, 40)], modest + greedy, 13.5 * MBPS)
    assert late_bytes(run(cell))[:4] == [0] * 4


def is_fair(seed):
    """Whether a few devices within an equal share are in time, beside streams of uploads that overfill the cell."""
    rng = random.Random(seed)
    slot_s = rng.choice([1, 5, 10, 60])
    span_s, modest, streams = slot_s * rng.uniform(2, 9), rng.randint(2, 4), rng.randint(1, 2)
    names = rng.choice([1, 1, 5])
    cell = Cell(slot_s, [], [], rng.uniform(10, 30) * MBPS)
    for device in range(modest):
        joins_s, within_s = slot_s + rng.uniform(0, 0.3) * span_s, rng.uniform(0.5, 1) * span_s
        pace_bps = cell.free_bps / (modest + streams) * rng.uniform(0.6, 0.98)
        cell.links_bps.append(pace_bps * rng.uniform(1.4, 10))
        cell.clips.append(Clip(device, pace_bps * within_s / 8, joins_s, joins_s + within_s))
    for _ in range(streams):
        first, every_s = len(cell.links_bps), span_s / rng.uniform(4, 14)
        within_s, size_bytes = every_s * rng.uniform(1, 2), cell.free_bps * every_s / 8 * rng.uniform(0.4, 1)
        cell.links_bps += [40 * MBPS] * names
        cell.owners |= {first + name: f"key {first}" for name in range(names) if names > 1}
        for turn in range(int(1.2 * span_s / every_s)):
            joins_s = slot_s + turn * every_s
            cell.clips.append(Clip(first + turn % names, size_bytes, joins_s, joins_s + within_s))
    return not any(late_bytes(run(cell))[:modest])


def test_modest_devices_that_were_kept_waiting_do_not_shut_each_other_out():
    assert [seed for seed in range(20) if not is_fair(seed)] == []


@pytest.mark.parametrize(
    ("links_bps", "devices"), [([4 * MBPS], [0, 0, 0]), ([10 * MBPS] * 3, [0, 1, 2])], ids=["link", "cell"]
)
def test_risk_is_told_as_soon_as_a_joiner_does_not_fit(links_bps, devices):
    """Any two of the three fit."""
    size_bytes = 0.4 * min(sum(links_bps), 19 * MBPS) * 3000 / 8
    clips = [Clip(device, size_bytes, 1000 + turn, 4000) for turn, device in enumerate(devices)]
    clips = run(Cell(900, links_bps, clips))
    assert [clip.warned_s for clip in clips if clip.late_bytes] == [pytest.approx(1002, abs=90)]
    assert sum(clip.warned_s < math.inf for clip in clips) == 1
