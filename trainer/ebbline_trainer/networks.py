"""From a network that was trained on one of the Gymnasium environments to a policy file."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ebbline.checks import shown
from ebbline.files import StrPath
from ebbline_trainer.runs import TrainingError, check_output

if TYPE_CHECKING:
    import torch


def export_network(network: Any, env: Any, output: StrPath) -> dict[str, Any]:
    """Write a policy file that `serve` opens, and return what `ebbline inspect` shows of it.

    Args:
        network: A PPO, A2C or DQN of Stable-Baselines3, or a torch module from a batch of observations to a
            score for each action. The highest score is taken.
        env: The environment that it was trained on. No wrapper may have changed its observations.
        output: `.onnx` for a cell, `.msgpack` for a handset.
    """
    bare = getattr(env, "unwrapped", env)
    if not hasattr(bare, "scenario"):
        raise TrainingError(f"env is {shown(env)}; it must be ebbline/Cell-v0 or ebbline/Handset-v0")
    _refuse_changed_observations(network, env)
    check_output(output, bare.scenario.kind)
    half = import_module(f"ebbline_trainer.{bare.scenario.kind}.export")
    info: dict[str, Any] = half.export_network(_scores(network), bare, Path(output))
    return info


@contextmanager
def scoring(observations: int) -> Iterator[None]:
    """Round a call of a user's network on a batch of so many observations, which it may not fit."""
    import torch

    try:
        with torch.no_grad():
            yield
    except (AttributeError, RuntimeError, TypeError) as error:
        raise TrainingError(
            f"the network fails on a batch of {observations} observations: {error}"
        ) from error


def _refuse_changed_observations(network: Any, env: Any) -> None:
    """A policy file is given the bare environment's observations, and would misread any others."""
    from gymnasium import ObservationWrapper, Wrapper

    normalizer = network.get_vec_normalize_env() if hasattr(network, "get_vec_normalize_env") else None
    changers = [normalizer] if normalizer and normalizer.norm_obs else []
    while isinstance(env, Wrapper):
        if isinstance(env, ObservationWrapper):
            changers.append(env)
        env = env.env
    if changers:
        raise TrainingError(
            f"{type(changers[0]).__name__} changes the observations, which a policy file cannot do; "
            "train without it, or make the change the network's first layer"
        )


def _scores(network: Any) -> "torch.nn.Module":
    """A copy of the part of `network` that scores the actions."""
    import torch

    policy = getattr(network, "policy", network)
    stock = hasattr(policy, "features_extractor_class")  # a user's own module may have a `q_net` too
    if stock and hasattr(policy, "q_net"):
        layers = [policy.q_net.features_extractor, policy.q_net.q_net]
    elif stock and hasattr(policy, "action_net"):
        layers = [policy.pi_features_extractor, policy.mlp_extractor.policy_net, policy.action_net]
    elif isinstance(network, torch.nn.Module):
        layers = [network]
    else:
        raise TrainingError(f"network is {shown(network)}; it must be a torch module, or a PPO, A2C or DQN")
    return deepcopy(torch.nn.Sequential(*layers)).cpu().eval()
