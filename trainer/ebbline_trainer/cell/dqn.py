"""The dueling double DQN's training loop."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ebbline_sdk.cell.episodes import Episodes
from ebbline_trainer.cell.actor import Explorer
from ebbline_trainer.cell.experience import Sampling, Transitions, collect
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.replay import Replay
from ebbline_trainer.cell.targets import double_q, regret

METRICS = ("send_loss", "hold_loss", "mean_q")


@dataclass(frozen=True)
class Config:
    rounds: int = 15
    """Each round runs some fresh episodes, and then learns from the replay."""
    epsilons: tuple[float, float] = (0.01, 0.01)
    """The share of rows held at random: at first, and from a quarter of the way on."""
    sampling: Sampling = field(default_factory=Sampling)
    replay_rounds: int = 4
    updates: int = 100
    batch_size: int = 1024
    learning_rate: float = 7e-4
    """At the start; it falls in a line to zero."""
    target_mix: float = 0.02
    """How far the target network moves towards the online one after each update."""
    regret_weight: float = 100.0
    double: bool = True


def learn(
    network: QNetwork, draw: Callable[[np.random.Generator], Episodes], config: Config, seed: int
) -> Iterator[dict[str, float]]:
    """Improve `network` on episodes from `draw`. It is the target network: a moving mean of the online one.

    Yields, after each round:
        cost_share: The round's cost as a share of the bytes offered, exploration included.
        send_loss, hold_loss: Mean cross-entropy between the Q-values and their targets.
        mean_q: The mean Q(hold), which is minus the price that a waiting byte expects to pay.
    """
    rng = np.random.default_rng(seed)
    replay: Replay[Transitions] = Replay(config.replay_rounds, seed)
    online = deepcopy(network)
    optimiser = torch.optim.Adam(online.parameters(), config.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, config.rounds * config.updates)
    weights = list(zip(network.parameters(), online.parameters(), strict=True))

    for epsilon in np.interp(range(config.rounds), (0, config.rounds / 4), config.epsilons):
        transitions, outcome = collect(Explorer(network, epsilon, rng), draw(rng), config.sampling, rng)
        replay.add(transitions)
        totals = torch.zeros(len(METRICS))
        for _ in range(config.updates if len(replay) else 0):
            batch = replay.sample(config.batch_size)
            with torch.no_grad():
                later = _next_q(network, batch)
                choosing = _next_q(online, batch) if config.double else later
                price = -double_q(batch.reward, batch.discount, choosing, later)
                overshoots = (batch.background[:, None] > online.headrooms).float()

            value, send, steps = online.send_logits(batch.cell)
            hold = online.hold_logits(value.detach(), batch.cell, batch.row)
            send_loss, hold_loss = cross_entropy(send, overshoots), cross_entropy(hold[:, 0], price)
            wasted = batch.scale * regret(online.headroom(send, steps, hold)[:, 0], batch.background, price)
            optimiser.zero_grad()
            (send_loss + hold_loss + config.regret_weight * wasted.mean()).backward()  # type: ignore[no-untyped-call]
            torch.nn.utils.clip_grad_norm_(online.parameters(), 1.0)  # the regret is steep where risk is flat
            optimiser.step()
            schedule.step()
            with torch.no_grad():
                for slow, fast in weights:
                    slow.lerp_(fast, config.target_mix)
                totals += torch.stack([send_loss, hold_loss, -hold.sigmoid().mean()])

        cost_share = float(outcome.cost_bytes.sum() / outcome.size_bytes.sum())
        yield {
            "cost_share": cost_share,
            **dict(zip(METRICS, (totals / config.updates).tolist(), strict=True)),
        }


def _next_q(network: QNetwork, batch: Transitions) -> Tensor:
    """(batch, 2): the values of holding and of sending at the next state. A row that cannot end there holds."""
    value, send, _ = network.send_logits(batch.next_cell)
    hold = network.hold_logits(value, batch.next_cell, batch.next_row)[:, 0]
    sending = torch.where(batch.next_can_end > 0, network.send_logit_at(send, batch.next_headroom), hold)
    return -torch.stack([hold, sending], 1).sigmoid()
