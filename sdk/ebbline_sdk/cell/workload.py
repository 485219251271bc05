"""The contents of one episode: drawn from traffic classes, or taken from a log of real uploads."""

from dataclasses import dataclass

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.units import format_duration
from ebbline_sdk.cell.scenario import CellScenario, Links, Traffic
from ebbline_sdk.schema import ScenarioError

MAX_CONTENTS = 5_000_000
"""Contents in one episode."""

MAX_LOG_CLASSES = 8
"""A log's uploads are classed by their tolerance, unless it has more distinct ones than this."""


@dataclass(frozen=True)
class Workload:
    """One row for each content, but for the columns from `link_bps` on, which have one for each UE."""

    ue: Ints
    traffic: Ints
    """The content's class, as an index into `class_names`."""
    arrival: Ints
    """The slot at whose start it appears."""
    tolerance_s: Floats
    size_bytes: Floats
    link_bps: Floats
    fading: Floats
    outage_slots: Floats | None = None
    """(UEs, 2): the link is down for the first number of slots in every second. None if no link ever is."""

    @property
    def steady(self) -> bool:
        """Whether every link stays as it is."""
        return not self.fading.any() and (self.outage_slots is None or not self.outage_slots[:, 0].any())

    def of(self, contents: Ints, ues: Ints) -> "Workload":
        """Some of the contents, and some of the UEs. The contents' `ue` is left as it was."""
        each_content = ("ue", "traffic", "arrival", "tolerance_s", "size_bytes")
        columns = {name: column for name, column in vars(self).items() if column is not None}
        return Workload(
            **{name: column[contents if name in each_content else ues] for name, column in columns.items()}
        )

    def due_slot(self, slot_s: float) -> Ints:
        """For each content, the slot in which it falls due."""
        return self.arrival + np.ceil(self.tolerance_s / slot_s - 1 - 1e-9).clip(0).astype(np.int64)

    def due_by(self, slots: int, slot_s: float) -> "Workload":
        return self.of(np.flatnonzero(self.due_slot(slot_s) < slots), np.arange(len(self.link_bps)))


def class_names(scenario: CellScenario) -> list[str]:
    if scenario.logged is not None:
        tolerances = np.unique(scenario.logged.tolerance_s)
        return list(map(format_duration, tolerances)) if len(tolerances) <= MAX_LOG_CLASSES else ["uploads"]
    return (
        [f"class {place}" for place in range(1, 6)] if scenario.family else [t.name for t in scenario.traffic]
    )


def drawn(scenario: CellScenario, first: int, slots: int, rng: np.random.Generator) -> Workload:
    """The contents that the scenario's traffic classes make in so many slots, from the slot `first` of its data."""
    expected = sum(traffic.ues * slots * scenario.slot_s / traffic.every for traffic in scenario.traffic)
    if expected > MAX_CONTENTS:
        raise ScenarioError(
            f"{scenario.name}: traffic: an episode would have {expected:,.0f} contents; the limit is {MAX_CONTENTS:,}"
        )
    parts, first_ue = [], 0
    for place, traffic in enumerate(scenario.traffic):
        ue, arrival = _arrivals(traffic, first, slots, scenario.slot_s, rng)
        size = traffic.size or (traffic.share or 0) * scenario.target_bps / 8 * traffic.every / traffic.ues
        parts.append(
            (
                ue + first_ue,
                np.full(len(ue), place),
                arrival,
                np.full(len(ue), traffic.tolerance),
                np.ceil(size * rng.uniform(1 - traffic.spread, 1 + traffic.spread, len(ue)) - 1e-6),
                scenario.rate_bps(traffic.link)
                * rng.uniform(1 - traffic.spread, 1 + traffic.spread, traffic.ues),
                *_shortfalls(traffic, traffic.ues, scenario.slot_s),
            )
        )
        first_ue += traffic.ues
    return Workload(*map(np.concatenate, zip(*parts, strict=True)))


def _shortfalls(links: Links, ues: int, slot_s: float) -> tuple[Floats, Floats]:
    """`Workload.fading` and `outage_slots`."""
    outage_s = (links.outage or 0.0, links.outage_every or slot_s)
    return np.full(ues, links.fading), np.full((ues, 2), outage_s) / slot_s


def _arrivals(
    traffic: Traffic, first: int, slots: int, slot_s: float, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Each content's UE and slot."""
    every = traffic.every / slot_s
    if traffic.arrivals == "random":
        ue = np.arange(traffic.ues).repeat(rng.poisson(slots / every, traffic.ues))
        arrival = rng.integers(0, slots, len(ue))
    else:
        phase = rng.uniform(0, every, traffic.ues)
        if traffic.start == "together":
            phase[:] = -first % every
        turns = np.arange(np.ceil(slots / every))
        ue = np.arange(traffic.ues).repeat(len(turns))
        arrival = (phase[:, None] + turns * every + 1e-9).astype(np.int64).ravel()
    made = arrival < slots
    return ue[made], arrival[made]


def logged(scenario: CellScenario, start_s: float, slots: int) -> Workload:
    """The log's uploads that start in so many slots from `start_s`. A device has one number in every episode."""
    log, section = scenario.logged, scenario.uploads
    assert log is not None and section is not None
    arrival = np.floor((log.time_s - start_s) / scenario.slot_s + 1e-9).astype(np.int64)
    made = (arrival >= 0) & (arrival < slots)
    devices, ue = np.unique(log.device, return_inverse=True)
    if section.link is not None:
        link_bps = np.full(len(devices), scenario.rate_bps(section.link))
    elif log.link_bps is not None:
        link_bps = np.bincount(ue, log.link_bps) / np.bincount(ue)
    else:
        raise ScenarioError(f"{scenario.name}: uploads: expected link, such as '4 Mbit/s', or a link_column")
    tolerances = np.unique(log.tolerance_s)
    traffic = tolerances.searchsorted(log.tolerance_s[made]) * (len(tolerances) <= MAX_LOG_CLASSES)
    links = link_bps, *_shortfalls(section, len(devices), scenario.slot_s)
    return Workload(ue[made], traffic, arrival[made], log.tolerance_s[made], log.size_bytes[made], *links)


def uncontrolled_bps(workload: Workload, slots: int, slot_s: float) -> Floats:
    """The load that a workload made when each UE sent its contents in turn, at once and at link rate."""
    order = np.lexsort((workload.arrival, workload.ue))
    ue, link_bps = workload.ue[order], workload.link_bps[workload.ue[order]]
    takes = workload.size_bytes[order] * 8 / np.maximum(link_bps, 1.0) / slot_s
    ends, end, last = [], 0.0, -1
    for owner, arrival, length in zip(
        ue.tolist(), workload.arrival[order].tolist(), takes.tolist(), strict=True
    ):
        end, last = max(arrival, end if owner == last else 0.0) + length, owner
        ends.append(end)
    steps = np.zeros(slots + 2)
    for times, sign in ((np.array(ends) - takes, 1.0), (np.array(ends), -1.0)):
        part, whole = np.modf(times.clip(0, slots))
        steps += np.bincount(whole.astype(int), sign * link_bps * (1 - part), slots + 2)
        steps += np.bincount(whole.astype(int) + 1, sign * link_bps * part, slots + 2)
    return steps.cumsum()[:slots]
