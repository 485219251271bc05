"""The default learner: Q(λ) on a log of links, fitted backwards from the deadline.

Links do not depend on what is sent, so each stretch of the log can be replayed for every size and action at
once. Many paths through the log are walked back from a deadline together. In each row a state's Q is the mean
return of the paths that are in it, where a return mixes what the path itself went on to cost (λ) with the
table's value for its next state (1 − λ). λ = 0 is a first-order chain; a higher one keeps the long bad spells
that a chain forgets, at the price of more noise.
"""

from array import array
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ebbline.arrays import Floats, Ints
from ebbline.handset import backup
from ebbline.handset.table import UNMEASURED, Axes, Costs, Table, updated
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_trainer.handset.axes import axes_for, link_states

Values = NDArray[np.float32]

PRIOR_PATHS = 20.0
"""A state with few paths leans on its neighbours, whose mean counts as this many."""


@dataclass(frozen=True)
class Recipe:
    """The learner's settings.

    Attributes:
        paths: How many paths are walked.
        trace_decay: λ.
        variants: How many altered copies of a recorded log are added to it.
        blind: The share of paths on which cellular is never measured.
    """

    paths: int = 16_000
    trace_decay: float = 0.5
    variants: int = 11
    blind: float = 0.15


def fit(scenario: HandsetScenario, links: Links, recipe: Recipe, rng: np.random.Generator) -> Table:
    """The table for `scenario` that `links` teach."""
    if scenario.recorded:
        links = _varied(links, recipe.variants, rng)
    axes = axes_for(scenario, links)
    states = link_states(links, axes)
    totals = _totals(links, axes, scenario.slot_s)

    blind = rng.random(recipe.paths) < recipe.blind
    ends = rng.permutation(np.linspace(0, len(links), recipe.paths, endpoint=False).astype(np.int64))
    q = np.empty(axes.shape, np.float32)
    returns, done, bands = None, 0, len(axes.wifi_bps)
    for row, deadline_s in enumerate(axes.deadlines_s):
        slots = scenario.slots(deadline_s)
        link = states[(ends - slots) % len(links)]
        # On a blind path, any cellular band but the first, which is no link, becomes the unmeasured one.
        link = np.where(blind & (link >= bands), UNMEASURED * bands + link % bands, link)
        moved = _between(totals, ends - slots, ends - done)
        targets = _targets(scenario.costs, axes, row, moved, returns)
        means = _means(targets, link, axes)

        for state in range(axes.shape[0]):
            wait, spot, rush = means[:, state]
            q[state, row] = np.transpose(
                backup.hold_and_spend(wait, spot, rush, axes.has_wifi(state), np.minimum)
            )
        followed = np.take_along_axis(targets, means.argmin(axis=0)[None, link], axis=0)[0]
        returns = recipe.trace_decay * followed + (1 - recipe.trace_decay) * means.min(axis=0)[link]
        done = slots
    return Table(axes, array("f", q.clip(max=1e38).tobytes()))


def _varied(links: Links, variants: int, rng: np.random.Generator) -> Links:
    """The log, then copies with cellular shifted against Wi-Fi, and both a little faster or slower."""
    cellular, wifi = [links.cellular_bps], [links.wifi_bps]
    for _ in range(min(variants, 500_000 // len(links))):
        cellular.append(np.roll(links.cellular_bps, rng.integers(len(links))) * rng.lognormal(0, 0.15))
        wifi.append(links.wifi_bps * rng.lognormal(0, 0.15))
    return Links(np.concatenate(cellular), np.concatenate(wifi), links.foresight)


def _totals(links: Links, axes: Axes, slot_s: float) -> Floats:
    """[manner, Wi-Fi or cellular, slot]: bytes sent before each slot, waiting, on the spot and rushing."""
    rates_bps = np.array(backup.rates(links.cellular_bps, links.wifi_bps, axes.wifi_bps[0], links.seen()))
    return np.pad((rates_bps * slot_s / 8).cumsum(axis=2), ((0, 0), (0, 0), (1, 0)))


def _between(totals: Floats, starts: Ints, ends: Ints) -> Values:
    """The bytes sent from each start to its end, on a log that goes round."""
    (first_lap, first), (last_lap, last) = (np.divmod(slots, totals.shape[2] - 1) for slots in (starts, ends))
    moved = totals[..., last] - totals[..., first] + (last_lap - first_lap) * totals[..., -1:]
    return np.asarray(moved.clip(0), np.float32)


def _targets(costs: Costs, axes: Axes, row: int, moved: Values, returns: Values | None) -> Values:
    """[manner, path, size]: what the step costs, and what is then to come."""

    def to_come(left: Values) -> Any:
        if returns is None:
            return costs.penalty(left)
        below = axes.sizes_bytes[row - 1]
        place = np.interp(left, below, np.arange(len(below))).astype(np.float32)
        lower = np.minimum(place.astype(np.int32), len(below) - 2)
        place -= lower
        lower += np.arange(0, returns.size, len(below), dtype=np.int32)[:, None]
        return returns.take(lower) * (1 - place) + returns.take(lower + 1) * place

    sizes = np.array(axes.sizes_bytes[row], np.float32)
    wifi, cellular = moved[:, 0, :, None], moved[:, 1, :, None]
    price = backup.price(costs, wifi, cellular)
    return np.asarray(backup.target(sizes, wifi + cellular, price, to_come, np.minimum), np.float32)


def _means(targets: Values, link: Ints, axes: Axes) -> Values:
    """[manner, link state, size]: each state's mean target, drawn toward ever wider groups of like states."""
    states = np.arange(axes.shape[0])
    members = (link == states[:, None]).astype(np.float32)
    sums, counts = members @ targets, members.sum(axis=1, keepdims=True)
    means: Any = targets.mean(axis=1, keepdims=True)
    wifi = axes.has_wifi(states)
    for groups in (wifi, 2 * (states // len(axes.wifi_bps)) + wifi, states):
        alike = (groups == groups[:, None]).astype(np.float32)
        paths = alike @ counts
        means = updated(means, PRIOR_PATHS, alike @ sums / np.maximum(paths, 1), paths)
    return np.asarray(means, np.float32)
