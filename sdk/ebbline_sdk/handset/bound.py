"""The bound with hindsight: the least that a transfer could cost if every slot's rates were known."""

from collections.abc import Sequence

import numpy as np

from ebbline.arrays import Floats
from ebbline.handset.table import Costs
from ebbline_sdk.handset.episodes import Journey
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.scenario import HandsetScenario


def hindsight(scenario: HandsetScenario, links: Links, trips: Sequence[Journey]) -> dict[str, Floats]:
    """The least cost, and the figures of the cheapest way to send all that can be sent in time.

    Each transfer has the links to itself, with no budget, and may share a slot between them.
    """
    rows = []
    for trip in trips:
        for arrival, due, size_bytes, *_ in (transfer for transfer in trip.transfers if transfer.counted):
            slots = np.arange(trip.start + arrival, trip.start + due) % len(links)
            cellular, wifi = (
                rates[slots] * scenario.slot_s / 8 for rates in (links.cellular_bps, links.wifi_bps)
            )
            rows.append(_cheapest(cellular, wifi, size_bytes, scenario.costs))
    means = np.array(rows).reshape(-1, scenario.transfers, 4).mean(axis=1)
    return dict(zip(("cost", "cellular_bytes", "in_time_share", "late_bytes"), means.T, strict=True))


def _cheapest(cellular: Floats, wifi: Floats, size_bytes: float, costs: Costs) -> tuple[float, ...]:
    """Take all the Wi-Fi, then hand slots to cellular in order of the price of each byte that this adds."""
    faster = cellular > wifi
    added, paid = (cellular - wifi)[faster], cellular[faster]
    order = np.argsort(paid / added)
    sent = np.cumsum([0.0, wifi.sum(), *added[order]])
    on_cellular = np.cumsum([0.0, 0.0, *paid[order]])
    payments = costs.wifi * sent + (costs.cellular - costs.wifi) * on_cellular

    # The best amount is all of it, an end of a piece, or where a piece's price meets the penalty's slope.
    amounts = np.append(sent, size_bytes)
    if costs.quadratic:
        prices = np.diff(payments) / np.maximum(np.diff(sent), 1e-9)
        amounts = np.append(amounts, size_bytes - (prices - costs.linear) / (2 * costs.quadratic))
    most = size_bytes if sent[-1] > size_bytes - 1e-3 else sent[-1]
    amounts = amounts.clip(0, most)
    cost = (np.interp(amounts, sent, payments) + costs.penalty(size_bytes - amounts)).min()
    return cost, np.interp(most, sent, on_cellular), most == size_bytes, size_bytes - most
