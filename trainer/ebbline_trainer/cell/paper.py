"""The cell paper's learner: its network, its reward, and a double DQN in which each UE picks a QoS level."""

from collections.abc import Iterator
from copy import deepcopy
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from tqdm import tqdm

from ebbline.arrays import Flags, Floats, Ints
from ebbline.cell.allocator import HOLD
from ebbline.cell.core import plan
from ebbline.cell.paper import INPUTS, PaperByUe, Scaling, available_bps
from ebbline.cell.policy import load_policy
from ebbline.cell.slot import Slot
from ebbline_sdk.cell.baselines import tuned_rule, tuning_episodes
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import joined
from ebbline_sdk.cell.harness import paced, simulate, unguarded
from ebbline_sdk.cell.parts import Part, trained_on
from ebbline_sdk.cell.scenario import CellScenario
from ebbline_sdk.cell.simulator import Queue
from ebbline_trainer.cell import checkpoint
from ebbline_trainer.cell.augment import drawn
from ebbline_trainer.cell.checkpoint import Checkpoint
from ebbline_trainer.cell.experience import successors
from ebbline_trainer.cell.replay import Replay
from ebbline_trainer.cell.targets import double_q

METHOD = "the cell paper's dueling double DQN"

# What the paper states.
GAMMA, LEARNING_RATE, BETA, LAST_EPSILON = 0.96, 0.01, 1000.0, 0.01

# What it leaves open.
ROUNDS = 25
"""Each round runs some fresh episodes, and then learns from the replay."""
ROUND_SLOTS, MAX_EPISODES = 4800, 8
"""A round runs as many episodes as make about this many slots."""
REPLAY_ROUNDS, UPDATES, BATCH_SIZE = 8, 160, 64
TARGET_EVERY = 20
"""Updates between copies of the online network to the target network."""


class PaperNetwork(nn.Module):
    """Q = V + A, from two separate towers (the paper's Figure 3 and Equation 3)."""

    def __init__(self) -> None:
        super().__init__()
        self.value, self.advantage = _tower(1), _tower(HOLD)

    def forward(self, row: Tensor) -> Tensor:
        q: Tensor = self.value(row) + self.advantage(row)
        return q


def _tower(outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for before, after in ((len(INPUTS), 400), (400, 200), (200, 100)):
        layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.Tanh()]
    return nn.Sequential(*layers, nn.Linear(100, outputs))


def reward(load: Floats, excused: Flags | bool, slot: Ints, slots: int) -> Floats:
    """The paper's Algorithm 1.

    Args:
        load: The load that followed the action, as a share of the target.
        excused: Whether no bandwidth was available and the row held.
        slot, slots: The paper's t and t_end.
    """
    penalty = np.where(excused, 0.0, -(load - 1 + (slots - slot) / BETA))
    return np.where(load <= 1 + 1e-9, 1 + slot / BETA, penalty)


class Transitions(NamedTuple):
    row: Tensor
    action: Tensor
    """The QoS level, less one."""
    reward: Tensor
    discount: Tensor
    next_row: Tensor


class _Actor(PaperByUe):
    """The runtime's policy on a network that is still in torch, acting at random with chance `epsilon`."""

    def __init__(
        self, network: PaperNetwork, scaling: Scaling, epsilon: float, rng: np.random.Generator
    ) -> None:
        super().__init__(self._run, **scaling._asdict())
        self._model, self._epsilon, self._rng = network, epsilon, rng

    def _run(self, inputs: dict[str, NDArray[Any]]) -> list[NDArray[np.float32]]:
        self.row = inputs["row"]
        with torch.inference_mode():
            self.q = self._model(torch.from_numpy(self.row)).numpy()
        return [self.q]

    def choose(self, slots: list[Slot]) -> list[int]:
        qos = np.array(super().choose(slots))
        exploring = self._rng.random(len(qos)) < self._epsilon
        qos[exploring] = self._rng.integers(1, HOLD + 1, np.count_nonzero(exploring))
        self.action = qos - 1
        self.excused = (qos == HOLD) & [available_bps(slot) == 0 for slot in slots for _ in self.agents(slot)]
        return list(qos.tolist())


def collect(
    network: PaperNetwork, scaling: Scaling, trials: Episodes, epsilon: float, rng: np.random.Generator
) -> tuple[Transitions, dict[str, float]]:
    """Run the episodes without the guard, and keep a transition for every waiting UE in every slot.

    In the paper a UE that has finished goes on earning the cell's reward. So the transition with which it finishes
    is paid the rest of the episode's discounted rewards: otherwise it would do best by never finishing.
    """
    queues, actor = (
        [Queue(trials, episode) for episode in trials.each],
        _Actor(network, scaling, epsilon, rng),
    )
    actor.guarded = False
    firsts = np.cumsum([0, *(len(episode.workload.link_bps) for episode in trials.each)])
    record = []
    for now in range(trials.slots):
        plan([queue.slot for queue in queues], actor)
        ues = [
            first + int(rows[0].link.ue)
            for first, queue in zip(firsts, queues, strict=False)
            for rows in actor.agents(queue.slot)
        ]
        if ues:
            record.append((ues, [now] * len(ues), actor.row, actor.action, actor.excused, actor.q.max(1)))
        for queue in queues:
            queue.step()
    ue, slot, row, action, excused, q = map(np.concatenate, zip(*record, strict=True))
    outcome = joined(trials, [queue.outcome() for queue in queues])
    episode = firsts.searchsorted(ue, "right") - 1

    load = (outcome.background_bps + outcome.managed_bps) / trials.target_bps
    cell_reward = reward(load, False, np.arange(trials.slots), trials.slots)
    rest = np.zeros_like(cell_reward)
    for before in reversed(range(trials.slots - 1)):
        rest[:, before] = GAMMA * (cell_reward[:, before + 1] + rest[:, before + 1])

    following = successors(ue)
    waiting = (following >= 0) & (slot[following] == slot + 1)
    earned = reward(load[episode, slot], excused, slot, trials.slots) + ~waiting * rest[episode, slot]
    columns = row, action, earned.astype(np.float32), np.float32(GAMMA) * waiting, row[following]
    return Transitions(*map(torch.from_numpy, columns)), {
        "total_reward": float(cell_reward.sum(1).mean()),
        "mean_q": float(q.mean()),
        "cost_share": float(outcome.cost_bytes.sum() / outcome.size_bytes.sum()),
    }


def learn(
    network: PaperNetwork, scaling: Scaling, scenario: CellScenario, rounds: int, rng: np.random.Generator
) -> Iterator[dict[str, float]]:
    """Improve `network`, which is left in evaluation mode whenever this yields.

    Yields, after each round:
        total_reward: The cell's reward, summed over an episode.
        mean_q: The mean of each UE's largest Q-value.
        cost_share: The round's cost as a share of the bytes offered, exploration included.
        loss: The mean of the paper's Equation 2.
    """
    target = deepcopy(network.eval())
    optimiser = torch.optim.Adam(network.parameters(), LEARNING_RATE, eps=1e-2, fused=True)
    replay: Replay[Transitions] = Replay(REPLAY_ROUNDS, torch.initial_seed())
    for epsilon in np.linspace(1.0, LAST_EPSILON, rounds):
        transitions, metrics = collect(network, scaling, _some(scenario, "fit", rng), epsilon, rng)
        replay.add(transitions)
        total = 0.0
        for update, batch in enumerate(replay.batches(UPDATES, BATCH_SIZE)):
            if update % TARGET_EVERY == 0:
                target.load_state_dict(network.state_dict())
            with torch.no_grad():
                goal = double_q(batch.reward, batch.discount, network(batch.next_row), target(batch.next_row))
            q = network.train()(batch.row).gather(1, batch.action[:, None]).squeeze(1)
            loss = 0.5 * (goal - q).square().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            network.eval()
            total += loss.item()
        yield metrics | {"loss": total / UPDATES}


def train(scenario: CellScenario, run: Path, *, seed: int, effort: float, progress: bool) -> None:
    """Leave the last network in `run`, however it scores: the preset is there to be compared with."""
    rng, network = np.random.default_rng(seed), PaperNetwork()
    scaling = scaling_for(_some(scenario, "fit", rng))
    info: dict[str, Any] = {
        "design": "paper-ue",
        "scaling": scaling._asdict(),
        "method": METHOD,
        "scenario": scenario.name,
        "seed": seed,
        "scores": {},
        "verdict": "Training stopped before this policy was validated.",
        "trained_on": trained_on(scenario),
    }
    rounds, curves = max(2, round(ROUNDS * effort)), []
    learning = learn(network, scaling, scenario, rounds, rng)
    for metrics in tqdm(learning, "training", rounds, unit="round", disable=not progress, leave=False):
        curves.append(metrics)
        checkpoint.save(run, Checkpoint(network.state_dict(), info), curves)

    policy, rule = _Actor(network, scaling, 0.0, rng), tuned_rule(tuning_episodes(scenario, "fit"))
    rivals = {"policy": policy, "unguarded": unguarded(policy), "bundled": load_policy(), rule.name: rule}
    trials = _some(scenario, "validate", rng)
    scores = {name: float(simulate(trials, rival).cost_bytes.mean()) for name, rival in rivals.items()}
    verdict = (
        "Mean cost on validation data: the paper's learner {:,.1f} MB ({:,.1f} MB without the guard), the "
        "bundled policy {:,.1f} MB, the tuned rule {:,.1f} MB. The file holds the paper's learner."
    ).format(*(cost / 1e6 for cost in scores.values()))
    final = info | {"scores": scores, "verdict": verdict}
    checkpoint.save(run, Checkpoint(network.state_dict(), final), curves)


def scaling_for(trials: Episodes) -> Scaling:
    """The largest content, the longest tolerance, the target and the episode's length."""
    loads = [episode.workload for episode in trials.each]
    return Scaling(
        size_bytes=max(float(load.size_bytes.max(initial=1.0)) for load in loads),
        deadline_s=max(float(load.tolerance_s.max(initial=trials.slot_s)) for load in loads),
        rate_bps=trials.target_bps,
        period_s=trials.slots * trials.slot_s,
    )


def _some(scenario: CellScenario, part: Part, rng: np.random.Generator) -> Episodes:
    """One round's episodes, from blocks of the part that have uploads."""
    count = int(np.clip(ROUND_SLOTS // scenario.slots, 1, MAX_EPISODES))
    return paced(drawn(scenario, part, count, rng))
