"""The dueling double DQN's training loop."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ebbline_sdk.cell.episodes import Episodes
from ebbline_trainer.cell.actor import Explorer
from ebbline_trainer.cell.experience import Transitions, collect
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.replay import Replay
from ebbline_trainer.cell.targets import double_q

METRICS = ("send_loss", "hold_loss", "mean_q")


@dataclass(frozen=True)
class Config:
    rounds: int = 16
    """Each round runs some fresh episodes, and then learns from the replay."""
    epsilons: tuple[float, float] = (0.005, 0.005)
    """The share of rows held at random: at first, and from a quarter of the way on."""
    steps: int = 100
    """Slots that a transition spans at most."""
    replay_rounds: int = 6
    updates: int = 30
    batch_size: int = 1024
    learning_rates: tuple[float, float] = (1e-3, 1e-3)
    """At the start and at the end."""
    weight_decay: float = 0.0
    noise: float = 0.0
    """The spread of the noise that is added to a cell's features, so that the network leans on no fine detail."""
    target_mix: float = 0.02
    """How far the target network moves towards the online one after each update."""
    averaged: float = 0.7
    """The result is the mean of the weights over this last share of the rounds, since one round's fit its luck."""
    double: bool = True


def learn(
    network: QNetwork, draw: Callable[[np.random.Generator], Episodes], config: Config, seed: int
) -> Iterator[dict[str, float]]:
    """Improve `network` on episodes from `draw`.

    Yields, after each round:
        cost_share: The round's cost as a share of the bytes offered, exploration included.
        send_loss, hold_loss: Mean cross-entropy between the Q-values and their targets.
        mean_q: The mean Q(hold), which is minus the price that a waiting byte expects to pay.
    """
    rng = np.random.default_rng(seed)
    replay: Replay[Transitions] = Replay(config.replay_rounds, seed)
    online, target = deepcopy(network), deepcopy(network)
    optimiser = torch.optim.AdamW(online.parameters(), weight_decay=config.weight_decay, fused=True)
    no_reward, no_discount = torch.zeros(1), torch.ones(1)  # waiting itself costs nothing

    for done in range(config.rounds):
        epsilon = float(np.interp(done, (0, config.rounds / 4), config.epsilons))
        optimiser.param_groups[0]["lr"] = float(np.interp(done, (0, config.rounds), config.learning_rates))
        transitions, outcome = collect(Explorer(target, epsilon, rng), draw(rng), config.steps, rng)
        replay.add(transitions)
        totals = torch.zeros(len(METRICS))
        for batch in replay.batches(config.updates, config.batch_size) if len(replay) else []:
            with torch.no_grad():
                later = _next_q(target, batch)
                choosing = _next_q(online, batch) if config.double else later
                price = -double_q(no_reward, no_discount, choosing, later)
                overshoots = (batch.background[:, None] > online.headrooms).float()

            cell = batch.cell
            if config.noise:
                cell = cell + config.noise * torch.randn_like(cell) * (cell != 0)  # zero means unknown
            value, send = online.send_logits(cell)
            hold = online.hold_logits(value.detach(), cell, batch.row)[:, 0]
            send_loss, hold_loss = cross_entropy(send, overshoots), cross_entropy(hold, price)
            optimiser.zero_grad()
            (send_loss + hold_loss).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            _move(target, online, config.target_mix)
            totals += torch.stack([send_loss, hold_loss, -hold.sigmoid().mean()]).detach()

        _move(network, target, 1 / max(done + 1 - (1 - config.averaged) * config.rounds, 1))
        cost_share = float(outcome.cost_bytes.sum() / outcome.size_bytes.sum())
        yield {
            "cost_share": cost_share,
            **dict(zip(METRICS, (totals / config.updates).tolist(), strict=True)),
        }


def _next_q(network: QNetwork, batch: Transitions) -> Tensor:
    """(batch, 2): the values of holding and of sending at the next state. Where only one is open, both are its."""
    value, sends = network.send_logits(batch.next_cell)
    hold = network.hold_logits(value, batch.next_cell, batch.next_row)[:, 0]
    send = network.send_logit_at(sends, batch.next_headroom)
    hold = torch.where(batch.next_must_send > 0, send, hold)
    return -torch.stack([hold, torch.where(batch.next_can_send > 0, send, hold)], 1).sigmoid()


@torch.no_grad()
def _move(network: QNetwork, towards: QNetwork, share: float) -> None:
    for weights, other in zip(network.parameters(), towards.parameters(), strict=True):
        weights.lerp_(other, share)
