"""What an evaluation runs on: the links that judge, the past before them, and the transfers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ebbline.arrays import Flags, Ints
from ebbline.handset.routine import DAYS_KEPT
from ebbline.units import DAY_S, WEEK_S, format_duration
from ebbline_sdk import holdout
from ebbline_sdk.handset.episodes import Journey, affordable, laps, life, links_of
from ebbline_sdk.handset.life import MONDAY_S
from ebbline_sdk.handset.links import Links, Recording
from ebbline_sdk.handset.scenario import HandsetScenario

JOURNEYS = 500
"""Journeys in one draw."""


@dataclass(frozen=True)
class Course:
    """Every policy meets the same.

    Attributes:
        training: What the baselines are tuned on.
        past: The links that an agent has watched before each lap.
        days: For each episode, the day or stretch that intervals are taken over.
    """

    training: Links
    links: Links
    trips: list[Journey]
    days: Ints
    note: str
    past: Links | None = None


def course_for(
    scenario: HandsetScenario, infos: Mapping[str, Mapping[str, Any]], seeds: int, seed: int
) -> Course:
    """`infos` are the judged policies' files. A slot that trained any of them judges none."""
    rng = np.random.default_rng(seed)
    if not scenario.recorded:
        return _modelled(scenario, seeds, seed, rng)
    recording = Recording(scenario)
    whole, seen_by = recording.links, {name: recording.seen_by(info) for name, info in infos.items()}
    by_blocks = any(flags.any() and "block_s" in infos[name]["trained_on"] for name, flags in seen_by.items())
    past = 0 if recording.short or by_blocks else recording.past
    judged, notes = holdout.judging(past, len(whole), seen_by, scenario.slots(max(scenario.deadlines_s)))
    training = whole if judged.all() else whole.only(~judged)
    where = f"{_length(scenario, judged)} of the trace that no policy was trained on"
    if judged.all():
        notes.append(
            "The trace is too short to hold any back, so the baselines were tuned on these same slots."
        )
    if recording.interpolated:
        notes.append(
            f"{recording.interpolated:,} of the trace's {len(whole):,} slots lack one link's rate, which is "
            "interpolated: write 0 for a link that is down."
        )
    first = int(judged.argmax())
    start = max(first - scenario.slots(DAYS_KEPT * DAY_S), 0)
    if scenario.lives:
        links = _run_on(scenario, whole.dated(MONDAY_S, scenario.slot_s), first)
        lives = [
            life(scenario, links, start, judged[start:], rng) for _ in range(seeds if scenario.traffic else 1)
        ]
        course = _of_lives(scenario, training, links, lives, where)
    else:
        watched = whole.only(slice(start, first)) if first and whole.time_s is not None else None
        course = _of_laps(scenario, training, whole.only(judged), seeds, rng, where, watched)
    return replace(course, note=" ".join([course.note, *notes]))


def _modelled(scenario: HandsetScenario, seeds: int, seed: int, rng: np.random.Generator) -> Course:
    training, week = links_of(scenario, "train"), scenario.slots(WEEK_S)
    if not scenario.lives:
        if not scenario.routine:
            links, past = links_of(scenario, "evaluate", seed), None
        else:
            whole = links_of(scenario, "evaluate", seed, 5 * week)
            links, past = whole.only(slice(week, None)), whole.only(slice(week))
        where = f"{format_duration(len(links) * scenario.slot_s)} of links drawn from the model for evaluation alone"
        return _of_laps(scenario, training, links, seeds, rng, where, past)

    counted = np.arange(week + scenario.slots(scenario.duration_s)) >= week
    weeks = math.ceil((WEEK_S + scenario.duration_s + scenario.longest_s) / WEEK_S)
    starts = [round(number * weeks * WEEK_S / scenario.slot_s) for number in range(seeds + 1)]
    links = links_of(scenario, "evaluate", seed, starts[-1]).dated(MONDAY_S, scenario.slot_s)
    lives = [life(scenario, links, start, counted, rng) for start in starts[:-1]]
    where = f"{_length(scenario, counted)} of links drawn from the model, after a week that is not counted"
    return _of_lives(scenario, training, links, lives, where)


def _of_laps(
    scenario: HandsetScenario,
    training: Links,
    links: Links,
    seeds: int,
    rng: np.random.Generator,
    where: str,
    past: Links | None,
) -> Course:
    trips = laps(scenario, links, affordable(scenario, JOURNEYS) * seeds, rng)
    days = holdout.days(scenario.slot_s * np.array([trip.start for trip in trips], np.float64))
    devices = len({trip.lap for trip in trips})
    note = f"Journeys: {len(trips):,}, one after another in unbroken runs through {where}. Runs: {devices:,}."
    return Course(training, links, trips, days, f"{note} {_covering(days)}", past)


def _of_lives(
    scenario: HandsetScenario, training: Links, links: Links, lives: list[Journey], where: str
) -> Course:
    slots = [
        trip.start + transfer.arrival for trip in lives for transfer in trip.transfers if transfer.counted
    ]
    days = holdout.days(scenario.slot_s * np.array(slots, np.float64))
    note = f"Transfers: {len(slots):,}, in unbroken runs through {where}. Runs: {len(lives):,}."
    return Course(training, links, lives, days, f"{note} {_covering(days)}")


def _run_on(scenario: HandsetScenario, whole: Links, first: int) -> Links:
    """The recording, and then the slots from `first` again for the transfers that are due after its end."""
    assert whole.time_s is not None
    more = np.arange(scenario.slots(scenario.longest_s) + 1)
    links = whole.only(np.append(np.arange(len(whole)), first + more % (len(whole) - first)))
    return replace(links, time_s=np.append(whole.time_s, whole.time_s[-1] + scenario.slot_s * (more + 1)))


def _length(scenario: HandsetScenario, slots: Flags) -> str:
    return format_duration(int(slots.sum()) * scenario.slot_s)


def _covering(days: Ints) -> str:
    return (
        f"Intervals are over {days.max() + 1} stretches of that time: its days, or its sixths if it has few."
    )
