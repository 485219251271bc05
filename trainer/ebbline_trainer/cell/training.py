"""Training a cell's policy, and keeping whichever of it, the bundled policy and the tuned rule does best."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from ebbline.files import BUNDLED
from ebbline_sdk.cell.baselines import Tuned
from ebbline_sdk.cell.episodes import Episodes, Part, blocks, trained_on
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_trainer.cell import checkpoint, paper, validation
from ebbline_trainer.cell.actor import Greedy
from ebbline_trainer.cell.augment import varied
from ebbline_trainer.cell.checkpoint import Checkpoint
from ebbline_trainer.cell.dqn import Config, learn
from ebbline_trainer.cell.experience import Sampling
from ebbline_trainer.cell.export import weights_in
from ebbline_trainer.cell.network import QNetwork

FROM_NOTHING = Config(
    rounds=180,
    epsilons=(0.3, 0.01),
    sampling=Sampling(count=100_000, evenness=3.0),
    replay_rounds=8,
    updates=150,
    learning_rate=2e-3,
    target_mix=0.01,
)
FROM_BUNDLED = Config()

ROUND_SLOTS = 32 * 720
"""A round runs as many episodes as make about this many slots."""

AMPLE_SLOTS = 1440
"""On fewer measured slots a network overfits, so its weights are moved back, by up to half, to the bundled ones."""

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
        "scaling": {},
        "method": LEARNED,
        "scenario": scenario.name,
        "seed": seed,
        "scores": {},
        "verdict": "Training stopped before this policy was validated.",
        "trained_on": trained_on(scenario),
    }
    bundled = None if scenario.family else weights_in(BUNDLED / "cell.onnx")
    config = FROM_NOTHING if scenario.family else FROM_BUNDLED
    rounds, folds = max(1, round(config.rounds * effort)), validation.has_folds(scenario)
    fold_rounds = -(-rounds // 2) * folds
    count = int(np.clip(ROUND_SLOTS // scenario.slots, 2, 128)) * (4 if scenario.family else 1)
    share = _own_share(scenario)
    curves: list[dict[str, float]] = []

    def fit(part: Part, rounds: int, keep: bool = False) -> Greedy:
        network = _network(bundled)
        draw = partial(_round, scenario, part, count)
        for metrics in learn(network, draw, replace(config, rounds=rounds), seed):
            bar.update()
            if keep:
                curves.append(metrics)
                checkpoint.save(run, Checkpoint(network.state_dict(), info), curves)
        if bundled and share < 1:
            network = _network(
                {name: bundled[name].lerp(own, share) for name, own in network.state_dict().items()}
            )
        return Greedy(network)

    part: Part = "train" if folds else "fit"
    with tqdm(
        desc="training", total=rounds + 2 * fold_rounds, unit="round", disable=not progress, leave=False
    ) as bar:
        networks = {"trained": fit(part, rounds, keep=True)}
        if bundled:
            networks["bundled"] = Greedy(_network(bundled))
        rule = validation.served_rule(scenario, part)
        policies = {**networks, rule.name: rule}
        if folds:
            verdict = validation.cross_validate(
                scenario, policies, lambda half: fit(half, fold_rounds), count, seed
            )
        else:
            verdict = validation.validate(scenario, policies, count, seed)

    info |= {"scores": {"policy": verdict.scores[verdict.best], **verdict.scores}, "verdict": verdict.text}
    if verdict.best == rule.name:
        method = f"tuned rule (margin {rule.margin:g}, swings {rule.swings:g}, blend {rule.blend:g})"
        final = Checkpoint(_linear(rule), info | {"design": "headroom", "method": method})
    else:
        method = LEARNED if verdict.best == "trained" else f"the bundled {LEARNED}, unchanged"
        final = Checkpoint(networks[verdict.best].network.state_dict(), info | {"method": method})
    checkpoint.save(run, final, curves)


def _own_share(scenario: CellScenario) -> float:
    """How much of the way from the bundled weights to the trained ones to keep."""
    if scenario.measured is None and scenario.uploads is None:
        return 1.0
    return float(np.clip(len(blocks(scenario, "train")) * scenario.slots / AMPLE_SLOTS, 0.5, 1.0))


def _network(weights: Mapping[str, Tensor] | None) -> QNetwork:
    network = QNetwork()
    if weights:
        network.load_state_dict(weights)
    return network


def _round(scenario: CellScenario, part: Part, count: int, rng: np.random.Generator) -> Episodes:
    """One round's episodes. A fifth of a family's rounds have days of few slots, as hourly statistics do."""
    if scenario.family and rng.random() < 0.2:
        scenario = scenario.changed(duration_s=rng.choice([24, 24, 48, 96]) * scenario.slot_s)
        count *= 10
    return varied(scenario, part, count, rng)


def _linear(rule: Tuned) -> dict[str, Tensor]:
    """The rule's room, as a linear layer on the last background, its mean and its swing."""
    return {
        "weight": torch.tensor([[rule.blend - 1, -rule.blend, -rule.swings]]),
        "bias": torch.tensor([1 - rule.margin]),
    }
