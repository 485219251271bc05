"""Runs a policy through episodes: in the runtime's own core, or by handing it states as a site would."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from ebbline.cell.core import CellPolicy, plan
from ebbline.cell.foreign import Foreign
from ebbline.compiled import warn_if_uncompiled
from ebbline_sdk.cell.episodes import Episodes
from ebbline_sdk.cell.figures import Outcome, joined
from ebbline_sdk.cell.reports import ByStates
from ebbline_sdk.cell.simulator import Queue

_TICK_SLOTS = 100

Tick = Callable[[int], object]
"""Hears how many slots have run, counting each cell's."""


def unguarded(policy: CellPolicy) -> CellPolicy:
    """The same policy with the guards off: deadlines then force only the rows that are overdue."""
    bare = copy(policy)
    bare.guarded = False
    return bare


def enforced(policy: CellPolicy, how: Literal["rate", "yield"]) -> CellPolicy:
    """The same policy with an enforcer of its own, whatever the site's is."""
    own = copy(policy)
    own.info = {**policy.info, "enforces": how}
    return own


def paced(episodes: Episodes) -> Episodes:
    """The episodes at a site that sets rates ahead, if theirs yields. Only then is a network asked."""
    site = episodes.site
    return (
        replace(episodes, site=site.model_copy(update={"enforces": "rate"}))
        if site.enforces == "yield"
        else episodes
    )


def fits_core(episodes: Episodes, policy: Any) -> bool:
    """Whether planning a queue's own slot gives what a controller at this site would."""
    site = episodes.site
    exact = site.reports_managed and not (site.lost_replies or site.load_window or site.load_every)
    return exact and isinstance(policy, CellPolicy) and not isinstance(policy, Foreign)


def simulate(episodes: Episodes, policy: Any, tick: Tick | None = None) -> Outcome:
    """Run `policy`, a `CellPolicy` or any object with `decide(state)`.

    An object without `decide_many` may be keeping one cell's history, so it meets the episodes one by one.
    """
    if not isinstance(policy, CellPolicy) and not hasattr(policy, "decide_many") and len(episodes.each) > 1:
        return joined(episodes, [simulate(episodes.only(episode), policy, tick) for episode in episodes.each])
    if isinstance(policy, CellPolicy) and (how := getattr(policy, "info", {}).get("enforces")):
        episodes = replace(episodes, site=episodes.site.model_copy(update={"enforces": how}))
    warn_if_uncompiled()
    queues = [Queue(episodes, episode) for episode in episodes.each]
    if fits_core(episodes, policy):
        decide: Callable[[], None] = partial(plan, [queue.slot for queue in queues], policy)
    else:
        decide = ByStates(episodes, queues, policy).decide
    for first in range(0, episodes.slots, _TICK_SLOTS):
        slots = min(_TICK_SLOTS, episodes.slots - first)
        for _ in range(slots):
            decide()
            for queue in queues:
                queue.step()
        if tick:
            tick(slots * len(queues))
    return joined(episodes, [queue.outcome() for queue in queues])
