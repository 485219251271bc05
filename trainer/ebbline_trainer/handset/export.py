"""From a run's checkpoint, or from a user's network, to a policy file."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ebbline.files import write_atomically
from ebbline.handset.policy import HandsetPolicy, load_policy, pack_policy, parse_policy, save_policy
from ebbline.handset.state import ACTIONS, HandsetState
from ebbline.handset.table import Margins
from ebbline_sdk.handset.baselines import usual_rates
from ebbline_sdk.handset.environment import HandsetEnv, observation
from ebbline_sdk.handset.links import Recording
from ebbline_trainer.handset import checkpoint
from ebbline_trainer.handset.axes import axes_for, tabulated
from ebbline_trainer.handset.training import SHARES
from ebbline_trainer.networks import scoring
from ebbline_trainer.runs import TrainingError

if TYPE_CHECKING:
    import torch


def export(run: Path, output: Path) -> dict[str, Any]:
    """Write the run's policy, once its bytes are seen to give the trained Q-values."""
    trained = checkpoint.load(run)
    data = pack_policy(trained)
    exported = parse_policy(data, str(output))
    if exported.table != trained.table:
        raise TrainingError(f"{output} would not give the trained table's Q-values, so it was not written")
    write_atomically(output, data)
    return exported.info


def export_network(scores: "torch.nn.Module", env: HandsetEnv, output: Path) -> dict[str, Any]:
    """Write a table that takes cellular wherever the network does, since a device runs no network."""
    import torch

    def act(states: list[HandsetState]) -> list[str]:
        batch = torch.from_numpy(np.array([observation(state) for state in states]))
        with scoring(len(states)):
            values = scores(batch)
        if getattr(values, "shape", None) != (len(states), len(ACTIONS)) or not values.isfinite().all():
            raise TrainingError("the network must give three finite scores for each observation")
        return [ACTIONS[action] for action in values.argmax(dim=1).tolist()]

    scenario = env.scenario
    margins = Margins(min(SHARES), scenario.slot_s, *usual_rates(env.links))
    about: dict[str, Any] = {"method": "a network's choices, written as a table", "scenario": scenario.name}
    if scenario.recorded:
        about["trained_on"] = Recording(scenario).trained_on(whole=env.part == "evaluate")
    table = tabulated(scenario, axes_for(scenario, env.links), act)
    save_policy(output, HandsetPolicy(table, margins, scenario.costs, about))
    return load_policy(output).info
