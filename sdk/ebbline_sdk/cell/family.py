"""The wide family of cells that the bundled policy is trained on. Nothing in it is fitted to a trace."""

import numpy as np

from ebbline_sdk.cell.scenario import CellScenario, Relative, Synthetic, Traffic


def member(scenario: CellScenario, rng: np.random.Generator) -> CellScenario:
    """One cell of the family, with the scenario's slot, duration, capacity and target."""

    def between(low: float, high: float) -> float:
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    coarse = scenario.slots < 100  # a day in so few slots averages away most noise and most spells
    spells = between(0.03, 0.4) if rng.random() < (0.15 if coarse else 0.5) else 0.0
    level = between(0.07, 0.5) if spells else rng.uniform(0.2, 0.8)
    if coarse and not spells:
        level = rng.uniform(0.45, 0.95)
    shape = Synthetic.model_construct(
        mean=Relative(level, "target"),
        daily=rng.uniform(0.0, 0.95),
        period=scenario.slot_s * (scenario.slots if rng.random() < 0.6 or coarse else between(24, 3000)),
        plateau=between(1.0, 4.0),
        start="night" if rng.random() < (0.7 if coarse else 0.3) else "any",
        noise=(between(0.1, 0.6) if rng.random() < 0.8 else between(0.02, 0.1)) / (2 if coarse else 1),
        drift=between(0.03, 0.5),
        bursts=between(0.002, 0.08),
        burst_size=between(0.15, 1.5),
        burst_slots=between(1.0, 8.0),
        spells=spells,
        spell_size=between(0.3, 2.0) / level,
        spell_slots=between(5, 150),
    )
    offered = rng.uniform(0.3, 1.05) * (1 - level) * (0.75 if spells else 1)
    if coarse:
        offered = max(offered, rng.uniform(0.15, 0.4))
    ues, link = between(4, 70), between(0.04, 0.4)
    together = rng.choice([0.0, 0.3, 1.0], p=[0.6, 0.25, 0.15])  # the share of classes that come in batches
    traffic: list[Traffic] = []
    for share in rng.dirichlet(np.full(classes := rng.integers(1, 3 if together == 1 else 6), 3.0)):
        tolerance = round(between(2.5, max(2.5, min(300, scenario.slots / 2))))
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
