"""How many devices a cell could take: the most with which it still copes, found by simulating more and fewer.

It copes while its uploads pass the target by at most `ALLOWANCE` of it on average, and at most that share of
them are late, beyond those that would be late in an empty cell. Both limits are met with no devices at all, so an
overloaded cell has an answer too.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.planning import ALLOWANCE, unhindered
from ebbline_sdk.cell.sampling import sampled
from ebbline_sdk.cell.workload import Workload

MOST_TIMES = 8
"""The search ends at this many times the devices that there are."""

PRECISION = 0.04


class Growth:
    """Searches on the same sample of the episodes for every policy.

    Args:
        in_step: Further devices upload at the same moments as those that they copy.

    Attributes:
        devices: How many there are now.
    """

    def __init__(self, episodes: Episodes, *, in_step: bool = False) -> None:
        self.devices = round(np.mean([len(episode.workload.link_bps) for episode in episodes.each]))
        self._sample, self._in_step = sampled(episodes), in_step
        self._with: Callable[[int], tuple[Episodes, int]] = cache(self._populated)

    def most_devices(self, policy: Any) -> int:
        """A count that was seen to cope, within `PRECISION` of one that was seen not to."""
        coping, failing, count = 0, MOST_TIMES * self.devices + 1, self.devices
        while failing - coping > max(1, PRECISION * coping):
            if self._copes(policy, count):
                coping = count
            else:
                failing = count
            doubling = failing > MOST_TIMES * self.devices
            count = min(2 * coping, failing - 1) if doubling else (coping + failing) // 2
        return coping

    def _copes(self, policy: Any, count: int) -> bool:
        trials, hopeless = self._with(count)
        if _overfull(trials, hopeless):
            return False  # and its queues would grow too long to simulate quickly
        outcome = simulate(trials, policy)
        excess_bps = outcome.excess_bytes.mean() * 8 / trials.slot_s
        late = np.count_nonzero(outcome.late_bytes) - hopeless
        return bool(
            excess_bps <= ALLOWANCE * trials.target_bps and late <= ALLOWANCE * len(outcome.late_bytes)
        )

    def _populated(self, count: int) -> tuple[Episodes, int]:
        """The sample with so many devices, and how many of their uploads no cell could carry in time."""
        sample, times = self._sample, count / self.devices
        each = [
            replace(episode, workload=self._copied(episode.workload, times, episode.seed))
            for episode in sample.each
        ]
        trials = replace(sample, each=each)
        return trials, int(np.count_nonzero(unhindered(trials).late_bytes))

    def _copied(self, load: Workload, times: float, seed: int) -> Workload:
        """The workload with `times` its devices. Those that come or go are drawn evenly from the light to the heavy.

        A copy's uploads are all moved in time, by up to half of the gap between them, and at most an hour.
        """
        devices, slots, slot_s = len(load.link_bps), self._sample.slots, self._sample.slot_s
        by_volume = np.argsort(np.bincount(load.ue, load.size_bytes, devices), kind="stable")
        whole, extra = divmod(round(times * devices), max(devices, 1))
        drawn = by_volume[((np.arange(extra) + 0.5) * devices / max(extra, 1)).astype(int)]
        model = np.concatenate([np.tile(np.arange(devices), whole), drawn])  # whom each device copies

        uploads = np.bincount(load.ue, minlength=devices)
        counts = uploads[model]
        ue = np.arange(len(model)).repeat(counts)
        first = (uploads.cumsum() - uploads)[model] - (counts.cumsum() - counts)
        source = load.ue.argsort(kind="stable")[np.arange(len(ue)) + first[ue]]

        reach = np.minimum(slots / 2 / np.maximum(counts, 1), max(1, 3600 / slot_s))
        shift = np.random.default_rng(seed).uniform(-1, 1, len(model)) * reach * (not self._in_step)
        shift[:devices] = 0
        # An upload that fell due within the episode still does.
        starts = slots + 1 - np.ceil(load.tolerance_s[source] / slot_s)
        starts = np.where(load.arrival[source] < starts, np.minimum(starts, slots), slots)
        arrival = (load.arrival[source] + np.round(shift[ue])) % starts
        return replace(load.of(source, model), ue=ue, arrival=arrival.astype(np.int64))


def _overfull(trials: Episodes, hopeless: int) -> bool:
    """Whether the uploads that fall due are more than the room, even if the largest are those that may be late."""
    loads = [episode.workload for episode in trials.each]
    due_bytes = [
        load.size_bytes * (load.arrival + load.tolerance_s / trials.slot_s <= trials.slots) for load in loads
    ]
    sizes_bytes = np.sort(np.concatenate(due_bytes))
    punctual = max(0, len(sizes_bytes) - hopeless - int(ALLOWANCE * len(sizes_bytes)))
    background_bps = np.concatenate([episode.background_bps[1:] for episode in trials.each])
    room_bps = np.maximum(trials.target_bps - background_bps, 0.0) + ALLOWANCE * trials.target_bps
    return bool(8 * sizes_bytes[:punctual].sum() > (1 + 1e-9) * room_bps.sum() * trials.slot_s)
