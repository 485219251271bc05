"""Judging policies beside the baselines and the bound, for a scenario of either kind."""

from collections.abc import Mapping
from importlib import import_module
from numbers import Integral
from os import PathLike
from typing import Any

from ebbline import CellController, Client, HandsetAgent
from ebbline.cell.core import CellPolicy
from ebbline.checks import shown
from ebbline.files import StrPath
from ebbline.handset.policy import HandsetPolicy
from ebbline.importing import imported, is_importable
from ebbline_sdk.comparison import Comparison, EvaluationError, Options
from ebbline_sdk.deciders import Foreign, Served
from ebbline_sdk.scenario import Scenario, load_scenario

MAX_SEEDS = 1_000
"""More draws than this narrow no interval by enough to matter."""

_OWN = {"cell": (CellPolicy, CellController), "handset": (HandsetPolicy, HandsetAgent)}


def evaluate(
    scenario: "StrPath | Scenario",
    policies: Mapping[str, Any] | None = None,
    *,
    seeds: int | None = None,
    seed: int = 0,
    guard: bool = True,
    bound: bool = True,
    planning: bool | None = False,
    progress: bool = False,
) -> Comparison:
    """Run policies, the baselines and the bound on the same held-out episodes.

    Args:
        scenario: A TOML file, a bundled scenario's name, or a loaded scenario.
        policies: By the name to show. Each is an object with `decide(state)`, such as a `Client`; a policy
            file; a rule's name; `"module:name"`; or `"bundled"` or None for the bundled policy, the default.
        seeds: How many independent draws of the episodes to run. The intervals are taken over these.
        seed: Chooses the draws.
        guard: False switches off the guards of policies given as files, rules or None. An object with
            `decide` is always judged as it answers.
        bound: False leaves out the bound.
        planning: True also searches for the lowest target that a cell could keep; None does so only
            where it is quick.
        progress: Whether to show progress on standard error.
    """
    loaded = load_scenario(scenario)
    if seeds is not None and not (isinstance(seeds, Integral) and 1 <= seeds <= MAX_SEEDS):
        raise EvaluationError(f"seeds is {shown(seeds)}; it must be a count from 1 to {MAX_SEEDS:,}")
    if not isinstance(seed, Integral) or seed < 0:
        raise EvaluationError(f"seed is {shown(seed)}; it must be a whole number, 0 or more")
    if policies is None:
        policies = {"bundled": None}
    if not isinstance(policies, Mapping) or not all(isinstance(name, str) for name in policies):
        raise EvaluationError(f'policies is {shown(policies)}; it must be a map such as {{"mine": policy}}')
    options = Options(seeds=seeds, seed=seed, guard=guard, bound=bound, planning=planning, progress=progress)
    ready = {name: _ready(name, policy, loaded.kind, guard) for name, policy in policies.items()}
    half = import_module(f"ebbline_sdk.{loaded.kind}.evaluation")
    comparison: Comparison = half.evaluate(loaded, ready, options)
    for policy in ready.values():
        if isinstance(policy, Served):
            policy.check_unchanged()
    return comparison


def _ready(name: str, policy: Any, kind: str, guard: bool) -> Any:
    """The policy in one of the forms that a half takes."""
    if is_importable(policy, EvaluationError):
        policy = imported(policy, EvaluationError)
    if policy is None or isinstance(policy, (str, PathLike, *_OWN[kind])):
        return policy
    if any(isinstance(policy, classes) for classes in _OWN.values()):
        raise EvaluationError(f"{name} is a {type(policy).__name__}, and the scenario is a {kind}'s")
    if isinstance(policy, Client):
        if not guard:
            raise EvaluationError(
                f"a server's guards cannot be switched off; judge the file that {name} serves"
            )
        return Served(name, policy, kind)
    if isinstance(policy, type) or not callable(getattr(policy, "decide", None)):
        raise EvaluationError(
            f"{name} is {shown(policy)}; expected an object with decide(state), a file or module:name"
        )
    return Foreign(name, policy)
