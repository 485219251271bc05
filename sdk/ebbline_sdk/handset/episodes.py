"""The links that a scenario has for each purpose, and the journeys that are drawn on them."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ebbline.arrays import Flags
from ebbline.units import DAY_S, WEEK_S, format_duration
from ebbline_sdk.handset.life import MONDAY_S
from ebbline_sdk.handset.links import LEAST_DEADLINES, Links, Recording
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.schema import ScenarioError

Part = Literal["train", "validate", "evaluate"]

MAX_LIFE_TRANSFERS = 200_000

BATCHES = 20
"""Logged files that appear within this part of their deadline go as one transfer, since a slot serves one."""

_STREAMS = {"train": 0, "validate": 1, "evaluate": 2}


class Transfer(NamedTuple):
    """`arrival` and `due` count slots from the start of the journey. One that is not `counted` only teaches."""

    arrival: int
    due: int
    size_bytes: float
    priority: int = 0
    name: str = ""
    counted: bool = True


class Journey(NamedTuple):
    """Transfers, in order of arrival, from slot `start` of some links.

    Attributes:
        lap: Journeys of one lap follow one another on one device. With None, this is a device of its own.
        renewal: A slot, counted from the start, at which a budget renews.
    """

    start: int
    transfers: list[Transfer]
    lap: int | None = None
    renewal: int = 0


def links_of(scenario: HandsetScenario, part: Part, seed: int = 0, slots: int | None = None) -> Links:
    """The links for one purpose. A model has a draw for each purpose and seed, and a trace its past or the rest."""
    rng = np.random.default_rng([seed, _STREAMS[part]])
    slots = slots or min(max(12 * scenario.slots(scenario.longest_s), 100_000), 1_000_000)
    if scenario.zones:
        cellular, wifi, _ = scenario.zones.locations()
        walk = scenario.zones.walk(slots, rng)
        return Links(cellular[walk], wifi[walk], foresight=True)
    if scenario.synthetic:
        return Links(*scenario.synthetic.draw(slots, scenario.slot_s, rng))
    if scenario.routine:
        return Links(*scenario.routine.draw(slots, scenario.slot_s, rng)).dated(MONDAY_S, scenario.slot_s)
    recording = Recording(scenario)
    if recording.short:
        raise ScenarioError(
            f"the traces last {format_duration(len(recording.links) * scenario.slot_s)}; training needs "
            f"{format_duration(LEAST_DEADLINES * max(scenario.deadlines_s))}, which is {LEAST_DEADLINES} times "
            "the longest deadline, so that some can be held back"
        )
    return recording.links.only(slice(recording.past, None) if part == "evaluate" else slice(recording.past))


def affordable(scenario: HandsetScenario, count: int) -> int:
    """`count` journeys, or fewer where they are long, so that simulating them takes about the same time."""
    slots = scenario.transfers * float(np.mean(scenario.deadlines_s)) / scenario.slot_s
    return min(count, max(round(count * 200 / slots), 4))


def journeys(scenario: HandsetScenario, links: Links, count: int, rng: np.random.Generator) -> list[Journey]:
    """Journeys from evenly drawn slots. Transfers after the first arrive within the longest deadline."""
    shape = (count, scenario.transfers)
    deadlines = [scenario.slots(deadline_s) for deadline_s in scenario.deadlines_s]
    arrivals = np.sort(rng.integers(max(deadlines), size=shape) * (np.arange(scenario.transfers) > 0))
    dues, sizes = arrivals + rng.choice(deadlines, shape), rng.choice(scenario.sizes_bytes, shape)
    starts = rng.integers(len(links), size=count)
    return [
        Journey(start, list(map(Transfer, *columns)))
        for start, *columns in zip(
            starts.tolist(), arrivals.tolist(), dues.tolist(), sizes.tolist(), strict=True
        )
    ]


def laps(scenario: HandsetScenario, links: Links, count: int, rng: np.random.Generator) -> list[Journey]:
    """Journeys one after another, with pauses that spread them evenly over a whole number of laps of the links."""
    trips = journeys(scenario, links, count, rng)
    lengths = np.array([max(transfer.due for transfer in trip.transfers) for trip in trips])
    periods = lengths * rng.uniform(1.0, 1.5, count)
    starts = np.cumsum(periods) - periods + periods[-1] * rng.random()
    starts *= math.ceil(periods.sum() / len(links)) * len(links) / periods.sum()
    return [
        Journey(start % len(links), trip.transfers, start // len(links))
        for start, trip in zip(starts.astype(int).tolist(), trips, strict=True)
    ]


def life(
    scenario: HandsetScenario, links: Links, start: int, counted: Flags, rng: np.random.Generator
) -> Journey:
    """One device's transfers from slot `start`. `counted` has a flag for each slot in which they may arrive."""
    start_s, slots = links.clock_s(start, scenario.slot_s), len(counted)
    drawn = _drawn(scenario, start_s, slots, rng) if scenario.traffic else _logged(scenario, start_s, slots)
    transfers = [transfer._replace(counted=bool(counted[transfer.arrival])) for transfer in sorted(drawn)]
    if not any(transfer.counted for transfer in transfers):
        raise ScenarioError(f"{scenario.name}: no transfer arrives in the time that is judged")
    return Journey(start, transfers, renewal=int(counted.argmax()))


def _drawn(scenario: HandsetScenario, start_s: float, slots: int, rng: np.random.Generator) -> list[Transfer]:
    counts = [math.ceil(slots * scenario.slot_s / traffic.every) for traffic in scenario.traffic]
    if sum(counts) > MAX_LIFE_TRANSFERS:
        raise ScenarioError(
            f"the traffic comes to {sum(counts):,} transfers; the limit is {MAX_LIFE_TRANSFERS:,}"
        )
    transfers = []
    for traffic, count in zip(scenario.traffic, counts, strict=True):
        times_s = (np.arange(count) + rng.random(count)) * traffic.every
        if hours := traffic.hours:
            days, since_s = np.divmod(times_s, DAY_S)
            times_s = days * DAY_S + (hours.start_s - start_s + since_s * hours.length_s / DAY_S) % DAY_S
        arrivals = (times_s / scenario.slot_s).astype(int)
        dues = arrivals + rng.choice([scenario.slots(deadline_s) for deadline_s in traffic.deadlines], count)
        rows = zip(arrivals.tolist(), dues.tolist(), rng.choice(traffic.sizes, count).tolist(), strict=True)
        transfers += [Transfer(*row, traffic.priority, traffic.name) for row in rows if row[0] < slots]
    return transfers


def _logged(scenario: HandsetScenario, start_s: float, slots: int) -> list[Transfer]:
    if not scenario.recorded:  # a model's links start on a Monday, so the files start on the one before them
        start_s = scenario.files[0, 0] - (scenario.files[0, 0] - MONDAY_S) % WEEK_S
    batches: dict[tuple[float, float, float], Transfer] = {}
    for time_s, size_bytes, within_s, priority in scenario.files.tolist():
        arrival = math.floor((time_s - start_s) / scenario.slot_s)
        if 0 <= arrival < slots:
            length = scenario.slots(scenario.deadline_of(within_s))
            key = arrival // max(length // BATCHES, 1), length, priority
            batch = batches.get(key) or Transfer(
                0, arrival + length, 0.0, int(priority), f"priority {priority:g}"
            )
            batches[key] = batch._replace(arrival=arrival, size_bytes=batch.size_bytes + size_bytes)
    return list(batches.values())
