"""Tables whose values come from a Markov chain: the exact solver's, and the paper's learner's."""

from array import array
from dataclasses import replace

import numpy as np

from ebbline.arrays import Floats
from ebbline.handset.policy import MAX_AXIS
from ebbline.handset.table import UNMEASURED, Axes, Table
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.optimum import Chain, fitted_chain, zone_chain
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_trainer.handset.axes import band_edges, link_states, middles
from ebbline_trainer.runs import TrainingError

FITTED_UNITS = 200
"""The steps of size in a chain that stands in for a trace."""


def chain_for(scenario: HandsetScenario, links: Links) -> tuple[Chain, Axes]:
    """A chain with foresight, and axes with an entry for each of its states and a band for each location.

    For zones it is exact. Other links are cut into a few bands, which then stand for zones.
    """
    if (chain := zone_chain(scenario)) and scenario.zones:
        rates = scenario.zones.rates[::-1]
        cellular = wifi = [rates[0] / 1.5, *middles(rates), rates[-1] * 1.5]
    else:
        cellular, wifi = band_edges(links.cellular_bps, 4), band_edges(links.wifi_bps, 2)
        bands = Axes([], [[]], cellular, wifi)
        links = replace(links, foresight=True)
        found, locations = np.unique(link_states(links, bands), return_inverse=True)
        usable = replace(links, wifi_bps=links.wifi_bps * (links.wifi_bps >= wifi[0]))
        chain = fitted_chain(scenario, usable, locations, len(found), FITTED_UNITS)
        if chain is None or chain.slots > MAX_AXIS:
            raise TrainingError(
                f"the paper's table has a row for every slot and {FITTED_UNITS} sizes, which cannot hold "
                f"{scenario.name}'s transfers; use a longer slot, or the default preset"
            )
    deadlines_s = [chain.slot_s * (row + 1) for row in range(chain.slots)]
    return chain, Axes(deadlines_s, [chain.sizes_bytes.tolist()] * chain.slots, cellular, wifi)


def table_of(chain: Chain, axes: Axes, q: Floats) -> Table:
    """The table that holds a chain's Q-values. Unmeasured cellular gets the mean of the measured bands."""
    idle, cellular, wifi = q.swapaxes(0, 1)
    hold = np.where((chain.wifi_bps > 0)[:, None], wifi, idle)
    spend = np.where((chain.cellular_bps > chain.wifi_bps)[:, None], cellular, hold)

    states = link_states(Links(chain.cellular_bps, chain.wifi_bps, foresight=True), axes)
    bands = len(axes.wifi_bps)
    weights = np.zeros((axes.shape[0], len(states)))
    weights[states, np.arange(len(states))] = 1.0
    up = np.flatnonzero(chain.cellular_bps > 0)
    weights[UNMEASURED * bands + states[up] % bands, up] = chain.chances[up]
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-300)
    values = np.einsum("sl,dlka->sdka", weights, np.stack([hold, spend], axis=-1))
    return Table(axes, array("f", values.clip(max=1e38).astype(np.float32).tobytes()))
