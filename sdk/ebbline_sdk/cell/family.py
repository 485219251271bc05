"""The wide family of cells that the bundled policy is trained on. Nothing in it is fitted to a trace."""

import numpy as np

from ebbline.units import DAY_S
from ebbline_sdk.cell.background import synthesise
from ebbline_sdk.cell.scenario import CellScenario, Relative, Synthetic, Traffic

SLOTS = {
    1.0: (720, 0.12),
    120.0: (720, 0.22),
    300.0: (576, 0.04),
    600.0: (432, 0.38),
    900.0: (288, 0.04),
    3600.0: (48, 0.2),
}
"""The slots that the family is met at, in seconds; how many of them an episode then has; and how often each is met."""


class _Dice:
    def __init__(self, rng: np.random.Generator) -> None:
        self.rng, self.evenly = rng, rng.uniform

    def between(self, low: float, high: float) -> float:
        """Evenly in the logarithm."""
        return float(np.exp(self.evenly(np.log(low), np.log(high))))

    def sometimes(self, chance: float, value: float, otherwise: float = 0.0) -> float:
        return value if self.rng.random() < chance else otherwise


def watched_slots(slot_s: float, rng: np.random.Generator) -> int:
    """How long a cell has been watched before its episode: not at all, or from hours to three weeks."""
    days = 0.0 if rng.random() < (0.2 if 60 <= slot_s < 1800 else 0.5) else 21 * rng.uniform(0.1, 1) ** 2
    return min(round(days * DAY_S / slot_s), 6_000)


def member(scenario: CellScenario, rng: np.random.Generator) -> CellScenario:
    """One cell of the family, with the scenario's slot, duration, capacity and target.

    Its load is scaled as a site would set its target: at a high percentile of the background, or somewhat above.
    """
    dice, slot_s = _Dice(rng), scenario.slot_s
    shape = _shape(slot_s, dice)
    step_s = max(slot_s, 120.0)
    sample = synthesise(shape, 1.0, min(round(7 * DAY_S / step_s), 2_000), step_s, rng)
    level = dice.sometimes(0.6, 1.0, dice.evenly(0.55, 1.0)) / np.quantile(
        sample, 1 - dice.between(0.05, 0.35)
    )
    room = float(np.maximum(1 - level * sample, 0).mean())
    offered = dice.sometimes(0.5, room * dice.evenly(0.25, 1.0), dice.evenly(0.15, 0.45))
    shape = shape.model_copy(update={"mean": Relative(float(level), "target")})
    return scenario.changed(family=False, synthetic=shape, traffic=_traffic(scenario, offered, dice))


def _shape(slot_s: float, dice: _Dice) -> Synthetic:
    """A crowd of small users, a few heavy ones who come in spells, or a host with spikes."""
    between, evenly, sometimes = dice.between, dice.evenly, dice.sometimes
    coarse = slot_s >= 1800  # such slots average away most noise and most spells
    kind = dice.rng.choice(
        ["crowd", "spells", "spikes"], p=[0.9, 0.03, 0.07] if coarse else [0.44, 0.22, 0.34]
    )
    noise = {"crowd": between(0.02, 0.3), "spells": between(0.1, 0.5), "spikes": between(0.25, 0.9)}[kind]
    spells = (
        between(0.05, 0.35) if kind == "spells" else sometimes(0.2 * (kind == "spikes"), between(0.01, 0.1))
    )
    return Synthetic.model_construct(
        mean=Relative(1.0, "target"),
        daily=sometimes(0.9, 1 - between(0.03, 0.55), evenly(0.0, 0.4)),
        period=sometimes(0.93, DAY_S, slot_s * between(24, 3000)),
        plateau=between(0.5, 3.5),
        ragged=sometimes(0.8, between(0.05, 0.35)),
        steady=sometimes(0.4, evenly(0.0, 0.6) if kind == "crowd" else evenly(0.0, 0.3)),
        noise=sometimes(0.7 * coarse, between(0.08, 0.35), noise),
        drift=between(0.4, 1.6) * noise if kind == "crowd" else between(0.08, 0.5),
        bursts=between(0.002, 0.02 if kind == "crowd" else 0.08),
        burst_size=between(0.15, 1.5) * min(5 * noise, 1.0),
        burst_slots=between(1.0, 2.0 if coarse else 8.0),
        spells=spells,
        spell_size=between(2.0, 12.0) if kind == "spells" else between(0.7, 4.0),
        spell_slots=between(8, 150) / (5 if coarse else 1),
        weekend=sometimes(0.4, evenly(0.1, 0.8), evenly(0.8, 1.4)),
        days=between(0.03, 0.2 if kind == "crowd" else 0.4),
        shifts=sometimes(0.4, 0.1),
        spikes=between(0.02, 0.2) if kind == "spikes" else sometimes(0.2, 0.003),
        spike_size=between(0.5, 4.0),
        jobs=sometimes(0.5 if kind == "spikes" else 0.05, between(0.15, 1.2)),
    )


def _traffic(scenario: CellScenario, offered: float, dice: _Dice) -> tuple[Traffic, ...]:
    """Classes of uploads that together offer this share of the target, which may be more than there is room for."""
    between, rng, slot_s = dice.between, dice.rng, scenario.slot_s
    longest = max(2.5, min(300, scenario.slots / 2, 1.5 * DAY_S / slot_s))
    ues, link = between(4, 70), between(0.04, 0.4)
    together = rng.choice([0.0, 0.3, 1.0], p=[0.7, 0.2, 0.1])  # the share of classes that come in batches
    traffic: list[Traffic] = []
    for share in rng.dirichlet(np.full(classes := rng.integers(1, 3 if together == 1 else 6), 3.0)):
        tolerance = round(between(1.5 if slot_s >= 1800 else 2.5, longest))
        count = max(1, round(ues / classes * between(0.5, 2)))
        every = tolerance if rng.random() < 0.7 else max(1, round(tolerance * between(0.4, 3)))
        # A link carries its UE's own traffic several times over, so that all of it can be in time.
        needed = offered * share / count * max(1, every / tolerance)
        traffic.append(
            Traffic.model_construct(
                name=f"class {len(traffic) + 1}",
                ues=count,
                share=offered * share,
                every=every * slot_s,
                tolerance=tolerance * slot_s,
                link=Relative(max(link, 3.5 * needed), "target"),
                spread=0.5,
                start="together" if rng.random() < together else "spread",
                arrivals="periodic" if rng.random() < 0.85 or link < 8 * needed else "random",
            )
        )
    return tuple(traffic)
