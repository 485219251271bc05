"""The wide family of cells that the bundled policy is trained on. Nothing in it is fitted to a trace."""

import numpy as np

from ebbline.units import DAY_S
from ebbline_sdk.cell.scenario import CellScenario, Relative, Synthetic, Traffic

SLOTS = {120.0: 720, 300.0: 576, 600.0: 432, 900.0: 288, 3600.0: 96}
"""The slots that the family is met at, in seconds, and how many of them an episode then has."""


def watched_slots(slot_s: float, rng: np.random.Generator) -> int:
    """How long a cell has been watched before its episode: not at all, or from hours to three weeks."""
    days = 0.0 if rng.random() < 0.15 else 21 * rng.uniform(0.1, 1) ** 2
    return min(round(days * DAY_S / slot_s), 6_000)


def member(scenario: CellScenario, rng: np.random.Generator) -> CellScenario:
    """One cell of the family, with the scenario's slot, duration, capacity and target."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    def sometimes(chance: float, value: float, otherwise: float = 0.0) -> float:
        return value if rng.random() < chance else otherwise

    coarse = scenario.slot_s >= 1800  # such slots average away most noise and most spells
    kind = rng.choice(["crowd", "spells", "spikes"], p=[0.8, 0.1, 0.1] if coarse else [0.42, 0.26, 0.32])
    level = {"crowd": rng.uniform(0.3, 0.95), "spells": between(0.07, 0.5), "spikes": between(0.2, 0.7)}[kind]
    noise = {"crowd": between(0.03, 0.4), "spells": between(0.1, 0.6), "spikes": between(0.2, 0.9)}[kind]
    shape = Synthetic.model_construct(
        mean=Relative(level, "target"),
        daily=sometimes(0.85, rng.uniform(0.3, 0.97), rng.uniform(0.0, 0.3)),
        period=sometimes(0.9, DAY_S, scenario.slot_s * between(24, 3000)),
        plateau=between(0.6, 3.5),
        noise=noise / (1.5 if coarse else 1),
        drift=between(0.4, 1.6) * noise if kind == "crowd" else between(0.05, 0.5),
        bursts=between(0.002, 0.02 if kind == "crowd" else 0.08),
        burst_size=between(0.15, 1.5) * (min(5 * noise, 1.0)),
        burst_slots=between(1.0, 8.0),
        spells=between(0.03, 0.4)
        if kind == "spells"
        else sometimes(0.3 * (kind == "spikes"), between(0.01, 0.1)),
        spell_size=between(0.3, 2.0) / level,
        spell_slots=between(5, 150) / (5 if coarse else 1),
        weekend=sometimes(0.45, rng.uniform(0.1, 0.8), rng.uniform(0.8, 1.6)),
        days=between(0.03, 0.25 if kind == "crowd" else 0.45),
        shifts=sometimes(0.4, 0.1),
        spikes=between(0.02, 0.2) if kind == "spikes" else sometimes(0.2, 0.003),
        spike_size=between(0.7, 4.0),
    )
    offered = rng.uniform(0.3, 1.05) * (1 - level) * (1 if kind == "crowd" else 0.7)
    offered = max(
        offered, sometimes(0.6, rng.uniform(0.15, 0.4))
    )  # which may be more than the cell has room for
    longest = min(300, scenario.slots / 2, 1.5 * DAY_S / scenario.slot_s)
    ues, link = between(4, 70), between(0.04, 0.4)
    together = rng.choice([0.0, 0.3, 1.0], p=[0.6, 0.25, 0.15])  # the share of classes that come in batches
    traffic: list[Traffic] = []
    for share in rng.dirichlet(np.full(classes := rng.integers(1, 3 if together == 1 else 6), 3.0)):
        tolerance = round(between(1.0 if coarse else 2.5, max(2.5, longest)))
        count = max(1, round(ues / classes * between(0.5, 2)))
        every = tolerance if rng.random() < 0.7 else max(1, round(tolerance * between(0.4, 3)))
        # A link carries its UE's own traffic several times over, so that all of it can be in time.
        needed = offered * share / count * max(1, every / tolerance)
        traffic.append(
            Traffic.model_construct(
                name=f"class {len(traffic) + 1}",
                ues=count,
                share=offered * share,
                every=every * scenario.slot_s,
                tolerance=tolerance * scenario.slot_s,
                link=Relative(max(link, 3.5 * needed), "target"),
                spread=0.5,
                start="together" if rng.random() < together else "spread",
                arrivals="periodic" if rng.random() < 0.85 or link < 8 * needed else "random",
            )
        )
    return scenario.changed(family=False, synthetic=shape, traffic=tuple(traffic))
