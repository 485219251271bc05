"""Training a cell's policy, and keeping whichever of it, the bundled policy and the tuned rule does best."""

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
from ebbline_sdk.cell.baselines import Tuned, tuned_rule
from ebbline_sdk.cell.episodes import Episodes, Part, blocks, trained_on
from ebbline_sdk.cell.harness import simulate
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_trainer.cell import checkpoint, paper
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

NEGLIGIBLE = 1e-4
"""A cost below this share of the bytes offered is as good as none."""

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
    network, rivals = QNetwork(), {}
    if not scenario.family:
        rivals["bundled"] = QNetwork()
        for model in (network, rivals["bundled"]):
            model.load_state_dict(weights_in(BUNDLED / "cell.onnx"))
    config = FROM_NOTHING if scenario.family else FROM_BUNDLED
    config = replace(config, rounds=max(1, round(config.rounds * effort)))
    count = int(np.clip(ROUND_SLOTS // scenario.slots, 2, 128)) * (4 if scenario.family else 1)

    curves: list[dict[str, float]] = []
    rounds = learn(network, lambda rng: _round(scenario, count, rng), config, seed)
    for metrics in tqdm(rounds, "training", config.rounds, unit="round", disable=not progress, leave=False):
        curves.append(metrics)
        checkpoint.save(run, Checkpoint(network.state_dict(), info), curves)

    rule = tuned_rule(scenario, "fit")
    rule.guarded = True  # as it would be served
    policies = {
        "trained": Greedy(network),
        **{name: Greedy(rival) for name, rival in rivals.items()},
        rule.name: rule,
    }
    data, (scores, telling) = "validation data", _scores(scenario, "validate", policies, count, seed)
    if not telling and blocks(scenario, "train") != blocks(scenario, "validate"):
        data = "all the training blocks, since those for validation are too quiet to tell"
        scores, _ = _scores(scenario, "train", policies, count, seed)
    best = min(scores, key=lambda name: scores[name])
    info |= {"scores": {"policy": scores[best], **scores}, "verdict": _verdict(data, scores, best)}
    if best == rule.name:
        method = f"tuned rule (margin {rule.margin:g}, swings {rule.swings:g}, blend {rule.blend:g})"
        final = Checkpoint(_linear(rule), info | {"design": "headroom", "method": method})
    elif best == "bundled":
        final = Checkpoint(rivals[best].state_dict(), info | {"method": f"the bundled {LEARNED}, unchanged"})
    else:
        final = Checkpoint(network.state_dict(), info)
    checkpoint.save(run, final, curves)


def _round(scenario: CellScenario, count: int, rng: np.random.Generator) -> Episodes:
    """One round's episodes. A fifth of a family's rounds have days of few slots, as hourly statistics do."""
    if scenario.family and rng.random() < 0.2:
        scenario, count = (
            scenario.changed(duration_s=rng.choice([24, 24, 48, 96]) * scenario.slot_s),
            10 * count,
        )
    return varied(scenario, "fit", count, rng)


def _scores(
    scenario: CellScenario, part: Part, policies: Mapping[str, CellPolicy], count: int, seed: int
) -> tuple[dict[str, float], bool]:
    """Each policy's mean cost on the same episodes, and whether even the least is large enough to mean anything."""
    trials = varied(scenario, part, count, np.random.default_rng(seed), jump=0.0)
    scores = {name: float(simulate(trials, policy).cost_bytes.mean()) for name, policy in policies.items()}
    offered_bytes = np.mean([episode.workload.size_bytes.sum() for episode in trials.each])
    return scores, bool(min(scores.values()) > NEGLIGIBLE * offered_bytes)


def _linear(rule: Tuned) -> dict[str, Tensor]:
    """The rule's room, as a linear layer on the last background, its mean and its swing."""
    return {
        "weight": torch.tensor([[rule.blend - 1, -rule.blend, -rule.swings]]),
        "bias": torch.tensor([1 - rule.margin]),
    }


def _verdict(data: str, scores: dict[str, float], best: str) -> str:
    names = {"trained": "the trained policy", "bundled": "the bundled policy", Tuned.name: "the tuned rule"}
    costs = ", ".join(f"{names[name]} {cost / 1e6:,.1f} MB" for name, cost in scores.items())
    return f"Mean cost on {data}: {costs}. The file holds {names[best]}."
