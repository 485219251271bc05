"""Training a cell's policy, and keeping whichever of it, the bundled policy and the tuned rule does best."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ebbline.cell.core import CellPolicy
from ebbline.files import BUNDLED
from ebbline_sdk.cell import family
from ebbline_sdk.cell.baselines import Tuned, tuned_rule, tuning_episodes
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.harness import paced
from ebbline_sdk.cell.parts import Part, has_data, trained_on
from ebbline_sdk.cell.scenario import CellScenario, Relative
from ebbline_trainer.cell import checkpoint, paper, validation
from ebbline_trainer.cell.actor import SCALING, Greedy
from ebbline_trainer.cell.augment import varied
from ebbline_trainer.cell.checkpoint import Checkpoint
from ebbline_trainer.cell.dqn import Config, learn
from ebbline_trainer.cell.export import weights_in
from ebbline_trainer.cell.network import QNetwork

FROM_NOTHING = Config(
    rounds=1200,
    epsilons=(0.1, 0.005),
    replay_rounds=12,
    updates=60,
    learning_rates=(3e-3, 1e-3),
    weight_decay=0.05,
    noise=0.05,
    averaged=0.5,
)
FROM_BUNDLED = Config()

ROUND_SLOTS = 32 * 720
"""A round runs as many episodes as make about this many slots."""

EPISODE_SLOTS = 1440
"""Where an episode has more slots than this, the network learns on longer ones."""

FIT_SHARE = 0.6
"""On data, the network is validated after this share of its rounds, and then learns from all of the past."""

OWN_SHARE = 0.5
"""A network overfits a site's few weeks, so its weights keep only this share of their way from the bundled ones."""

LEARNED = "dueling double DQN"


def train(
    scenario: CellScenario, run: Path, *, seed: int, preset: str, effort: float, progress: bool
) -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # the networks are small, and a second thread only waits for the first
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            if preset == "paper":
                paper.train(scenario, run, seed=seed, effort=effort, progress=progress)
            else:
                _train(scenario, run, seed, effort, progress)
    finally:
        torch.set_num_threads(threads)


def _train(scenario: CellScenario, run: Path, seed: int, effort: float, progress: bool) -> None:
    info: dict[str, Any] = {
        "design": "pricing",
        "scaling": SCALING,
        "method": LEARNED,
        "scenario": scenario.name,
        "seed": seed,
        "scores": {},
        "verdict": "Training stopped before this policy was validated.",
        "trained_on": trained_on(scenario),
    }
    bundled = None if scenario.family else weights_in(BUNDLED / "cell.onnx")
    config = FROM_NOTHING if scenario.family else FROM_BUNDLED
    config = replace(config, rounds=max(1, round(config.rounds * effort)))
    coarse = _coarse(scenario)
    share = OWN_SHARE if has_data(scenario) else 1.0
    curves = []
    network = _network(bundled)
    part: Part = "fit"
    rule = tuned_rule(tuning_episodes(scenario, "fit"))
    rivals: dict[str, CellPolicy] = {"bundled": Greedy(_network(bundled))} if bundled else {}

    def tempered() -> Greedy:
        weights = network.state_dict()
        if bundled:
            weights = {name: bundled[name].lerp(own, share) for name, own in weights.items()}
        return Greedy(_network(weights))

    learning = learn(network, lambda rng: one_round(coarse, part, rng), config, seed)
    judged_after = math.ceil(config.rounds * (FIT_SHARE if has_data(scenario) else 1))
    for metrics in tqdm(learning, "training", config.rounds, unit="round", disable=not progress, leave=False):
        curves.append(metrics)
        checkpoint.save(run, Checkpoint(network.state_dict(), info), curves)
        if len(curves) == judged_after:
            verdict = validation.validate(scenario, {"trained": tempered(), **rivals, rule.name: rule}, seed)
            part = "train"
            if verdict.best != "trained":
                break

    info |= {"scores": {"policy": verdict.scores[verdict.best], **verdict.scores}, "verdict": verdict.text}
    if verdict.best == rule.name:
        rule = tuned_rule(tuning_episodes(scenario, "train"))
        method = f"tuned rule (margin {rule.margin:g}, swings {rule.swings:g}, blend {rule.blend:g})"
        final = Checkpoint(_linear(rule), info | {"design": "headroom", "scaling": {}, "method": method})
    else:
        method = LEARNED if verdict.best == "trained" else f"the bundled {LEARNED}, unchanged"
        weights = bundled if bundled and verdict.best == "bundled" else tempered().network.state_dict()
        final = Checkpoint(weights, info | {"method": method})
    checkpoint.save(run, final, curves)


def _coarse(scenario: CellScenario) -> CellScenario:
    factor = -(-scenario.slots // EPISODE_SLOTS)
    if factor == 1:
        return scenario
    capacity, target = Relative(scenario.capacity_bps, "bit/s"), Relative(scenario.target_bps, "bit/s")
    return scenario.changed(slot_s=scenario.slot_s * factor, capacity=capacity, target=target)


def _network(weights: Mapping[str, Tensor] | None) -> QNetwork:
    network = QNetwork()
    if weights:
        network.load_state_dict(weights)
    return network


def one_round(scenario: CellScenario, part: Part, rng: np.random.Generator) -> Episodes:
    """A round's episodes. A family's have a slot length that is drawn at random."""
    if scenario.family:
        slot_s = float(rng.choice(list(family.SLOTS), p=[share for _, share in family.SLOTS.values()]))
        scenario = scenario.changed(slot_s=slot_s, duration_s=family.SLOTS[slot_s][0] * slot_s)
    return paced(varied(scenario, part, min(max(ROUND_SLOTS // scenario.slots, 2), 256), rng))


def _linear(rule: Tuned) -> dict[str, Tensor]:
    """The rule's room, as a linear layer on the last background, its mean and its swing."""
    return {
        "weight": torch.tensor([[rule.blend - 1, -rule.blend, -rule.swings]]),
        "bias": torch.tensor([1 - rule.margin]),
    }
