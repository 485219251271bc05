"""What the networks learn towards, as pure functions."""

import torch
from torch import Tensor


def double_q(reward: Tensor, discount: Tensor, online: Tensor, target: Tensor) -> Tensor:
    """reward + discount · Q_target(s′, argmax over a of Q_online(s′, a))   (van Hasselt et al., 2016).

    Args:
        reward, discount: (batch,). The discount is zero where the transition ends the task.
        online, target: (batch, actions). Both networks' values at the next state.
    """
    chosen = online.argmax(1, keepdim=True)
    return reward + discount * torch.gather(target, 1, chosen).squeeze(1)
