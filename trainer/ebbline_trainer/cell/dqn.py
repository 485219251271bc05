"""The dueling double DQN's training loop."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from ebbline_sdk.cell.episodes import Episodes
from ebbline_trainer.cell.experience import Replay, Transitions, collect
from ebbline_trainer.cell.network import QNetwork
from ebbline_trainer.cell.targets import double_q


@dataclass(frozen=True)
class Config:
    rounds: int = 16
    """Each round runs some fresh episodes, and then learns from the replay."""
    transitions: int = 100_000
    """Kept from each round."""
    replay_rounds: int = 4
    updates: int = 200
    batch_size: int = 1024
    learning_rate: float = 2e-3
    """At the start; it falls in a line to zero."""
    send_rate: float = 1.0
    steps: int = 24
    """Slots that a transition spans before it bootstraps."""
    epsilon: float = 0.03
    target_mix: float = 0.01
    """How far the target network moves towards the online one after each update."""
    double: bool = True


def learn(
    network: QNetwork, draw: Callable[[np.random.Generator], Episodes], config: Config, seed: int
) -> Iterator[dict[str, float]]:
    """Improve `network` on episodes from `draw`. It is the target network, so it averages the online one's steps.

    Yields, after each round:
        cost_share: The round's cost as a share of the bytes offered, exploration included.
        send_loss, hold_loss: Mean cross-entropy between the Q-values and their targets.
        mean_q: The mean Q(hold), which is minus the price that a waiting byte expects to pay.
    """
    rng = np.random.default_rng(seed)
    replay = Replay(config.replay_rounds, torch.Generator().manual_seed(seed))
    online = deepcopy(network)
    send = [p for n, p in online.named_parameters() if n.startswith(("background", "value", "steps"))]
    rest = [p for n, p in online.named_parameters() if not n.startswith(("background", "value", "steps"))]
    optimiser = torch.optim.Adam(
        [{"params": send, "lr": config.learning_rate * config.send_rate}, {"params": rest}],
        config.learning_rate,
        fused=True,
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, config.rounds * config.updates)
    target_weights, online_weights = list(network.parameters()), list(online.parameters())

    for _ in range(config.rounds):
        transitions, outcome = collect(
            network, draw(rng), epsilon=config.epsilon, steps=config.steps, count=config.transitions, rng=rng
        )
        replay.add(transitions)
        totals = torch.zeros(3)
        for _ in range(config.updates if len(replay) else 0):
            batch = replay.sample(config.batch_size)
            with torch.no_grad():
                later = _next_q(network, batch)
                choosing = _next_q(online, batch) if config.double else later
                hold_target = double_q(batch.reward, batch.discount, choosing, later)
                send_target = -(batch.background[:, None] > online.headrooms).float()

            value, send, _ = online.send_logits(batch.cell)
            hold = online.hold_logits(value.detach(), batch.cell, batch.row).squeeze(1)
            send_loss, hold_loss = cross_entropy(send, -send_target), cross_entropy(hold, -hold_target)
            optimiser.zero_grad()
            (send_loss + hold_loss).backward()  # type: ignore[no-untyped-call]
            optimiser.step()
            schedule.step()
            with torch.no_grad():
                for slow, fast in zip(target_weights, online_weights, strict=True):
                    slow.lerp_(fast, config.target_mix)
                totals += torch.stack([send_loss, hold_loss, -hold.sigmoid().mean()])

        metrics = dict(
            zip(("send_loss", "hold_loss", "mean_q"), (totals / config.updates).tolist(), strict=True)
        )
        yield {"cost_share": float(outcome.cost_bytes.sum() / outcome.size_bytes.sum()), **metrics}


def _next_q(network: QNetwork, batch: Transitions) -> Tensor:
    """(batch, 2): the values of holding and of sending at the next state. A row that cannot end there holds."""
    value, send, _ = network.send_logits(batch.next_cell)
    hold = network.hold_logits(value, batch.next_cell, batch.next_row).squeeze(1)
    sending = torch.where(batch.next_can_end > 0, network.send_logit_at(send, batch.next_headroom), hold)
    return -torch.stack([hold, sending], 1).sigmoid()
