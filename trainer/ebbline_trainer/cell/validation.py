"""Whether training did better than what the user already had: the bundled policy, and the tuned rule."""

from collections.abc import Mapping
from typing import NamedTuple

from ebbline.cell.core import CellPolicy
from ebbline_sdk.cell.baselines import Tuned, tuning_episodes
from ebbline_sdk.cell.episodes import Episodes, closed, over
from ebbline_sdk.cell.harness import paced, simulate
from ebbline_sdk.cell.parts import has_data, span
from ebbline_sdk.cell.scenario import CellScenario

LEAD = 0.02
"""On data, a rival has to cost this much less to be chosen, since the network goes on to learn from those days too."""

SLOTS, MOST_DRAWS = 20_000, 32
"""The policies meet as many draws as make about this many slots, and the last this many of a longer part."""

_NAMES = {"trained": "the trained policy", "bundled": "the bundled policy", Tuned.name: "the tuned rule"}


class Verdict(NamedTuple):
    best: str
    scores: dict[str, float]
    """Each candidate's mean cost, in bytes."""
    text: str


def validation_episodes(scenario: CellScenario, seed: int) -> Episodes:
    """The last quarter of the past in one run, or fresh draws."""
    slots = span(scenario, "validate")
    slots = slots[-max(SLOTS, scenario.slots) :]
    draws = 2 * MOST_DRAWS if scenario.family else min(max(SLOTS // len(slots), 1), MOST_DRAWS)
    return paced(closed(over(scenario, [slots], "validate", draws, seed)))


def validate(scenario: CellScenario, policies: Mapping[str, CellPolicy], seed: int) -> Verdict:
    trials, lead = validation_episodes(scenario, seed), LEAD * has_data(scenario)
    scores = {name: float(simulate(trials, policy).cost_bytes.mean()) for name, policy in policies.items()}
    marks = scores | {"trained": scores["trained"] * (1 - lead)}
    lucky = min(marks, key=marks.__getitem__) == Tuned.name and _loses_earlier(scenario, policies)
    if lucky:
        del marks[Tuned.name]
    best = min(marks, key=marks.__getitem__)
    costs = ", ".join(f"{_NAMES[name]} {cost / 1e6:,.1f} MB" for name, cost in scores.items())
    text = f"Mean cost on validation data: {costs}. The file holds {_NAMES[best]}"
    if lucky:
        text += ", since the rule loses to the bundled policy on the longer time before that"
    elif scores[best] > min(scores.values()):
        text += f", which is within {LEAD:.0%} of the best, and has since learned from that data too"
    return Verdict(best, scores, text + ".")


def _loses_earlier(scenario: CellScenario, policies: Mapping[str, CellPolicy]) -> bool:
    """A few days can favour the rule by chance. The bundled policy never saw the days before, so they test it too."""
    if not has_data(scenario) or "bundled" not in policies:
        return False
    trials = tuning_episodes(scenario, "fit")
    rule, bundled = (simulate(trials, policies[name]).cost_bytes.sum() for name in (Tuned.name, "bundled"))
    return bool(rule > bundled)
