"""The rules to beat. Each has `decide(state)`, and those with a setting are tuned on the training links."""

import math
from bisect import bisect_right
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ebbline.handset.policy import Decider
from ebbline.handset.state import ACTIONS, HandsetChoice, HandsetState
from ebbline.handset.triage import queue
from ebbline_sdk.handset.episodes import affordable, journeys
from ebbline_sdk.handset.harness import simulate
from ebbline_sdk.handset.links import Links
from ebbline_sdk.handset.optimum import Chain, fitted_chain, solve, zone_chain
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.handset.timetable import Timetable, timetable

USABLE_BPS = 0.5e6
"""Slower Wi-Fi counts as none, unless the scenario's Wi-Fi is seldom faster."""

ENCOUNTERS = 4
"""Wiffler predicts from this many of the last spells of Wi-Fi."""

TUNING_JOURNEYS = 300


class View(NamedTuple):
    """A state as a rule sees it: the demand that needs the highest rate, and a rate for each link."""

    size_bytes: float
    deadline_s: float
    cellular_bps: float
    wifi_bps: float
    state: HandsetState


@dataclass(frozen=True)
class Rule:
    """A function from a view to an action. An unmeasured link is taken to run at its usual rate."""

    act: Callable[[View], str]
    usual_bps: tuple[float, float]

    def decide(self, state: HandsetState) -> HandsetChoice:
        sizes, (rows, demands, _) = state.sizes_bytes, queue(state)
        row, demand = rows[0], max(demands, key=lambda due: due[0] / max(due[1], 1e-3))
        cellular = self.usual_bps[0] if state.cellular_bps is None else state.cellular_bps
        wifi = self.usual_bps[1] if state.wifi_bps is None else state.wifi_bps
        action = self.act(View(*demand, cellular, wifi, state))
        return HandsetChoice(action, None if action == "idle" else row, [False] * len(sizes), "rule", 0.0)


def usual_rates(links: Links) -> tuple[float, float]:
    """The median cellular and Wi-Fi rates while each is up."""
    cellular, wifi = (
        max(float(np.median(rates[rates > 0])), 1.0) if rates.any() else 1e6
        for rates in (links.cellular_bps, links.wifi_bps)
    )
    return cellular, wifi


def baselines(scenario: HandsetScenario, training: Links) -> dict[str, Callable[[Links], Decider]]:
    """By name, a function from the links that a rule will meet, whose past Wiffler may know, to the rule."""
    usual, slot_s = usual_rates(training), scenario.slot_s
    usable_bps = min(USABLE_BPS, usual[1] / 2)
    mean_wifi_bps = float(training.wifi_bps.mean())
    if scenario.zones:
        _, wifi_bps, chances = scenario.zones.locations()
        usable_bps, mean_wifi_bps = min(scenario.zones.rates), float(chances @ wifi_bps)

    def thrifty(view: View, spend: bool) -> str:
        return "wifi" if view.wifi_bps >= usable_bps else "cellular" if spend else "idle"

    def faster(view: View) -> str:
        return "cellular" if view.cellular_bps > view.wifi_bps else "wifi"

    def threshold(view: View) -> str:
        return faster(view) if 8 * view.size_bytes > mean_wifi_bps * view.deadline_s else thrifty(view, True)

    def last_moment(share: float, _: Links) -> Rule:
        def act(view: View) -> str:
            counted_bps = share * max(view.cellular_bps, view.wifi_bps)
            due = 8 * view.size_bytes > counted_bps * (view.deadline_s - slot_s)
            return faster(view) if due else thrifty(view, False)

        return Rule(act, usual)

    def wiffler(caution: float, links: Links) -> Rule:
        predicted_bps = _recent_wifi(links, usable_bps, mean_wifi_bps)

        def act(view: View) -> str:
            now_s = view.state.time_s
            rate_bps = mean_wifi_bps if now_s is None else predicted_bps[links.slot_at(now_s, slot_s)]
            return thrifty(view, rate_bps * view.deadline_s < 8 * view.size_bytes * caution)

        return Rule(act, usual)

    def half_window(_: Links) -> Rule:
        windows_s: dict[tuple[object, int], float] = {}

        def act(view: View) -> str:
            device, now_s, spend = view.state.device, view.state.time_s or 0.0, False
            for deadline_s in view.state.deadlines_s:
                window_s = windows_s.setdefault((device, round((now_s + deadline_s) / slot_s)), deadline_s)
                spend |= deadline_s <= window_s / 2
            return thrifty(view, spend)

        return Rule(act, usual)

    def tuned(make: Callable[[float, Links], Rule], settings: Iterable[float]) -> Callable[[Links], Decider]:
        trips = journeys(scenario, training, affordable(scenario, TUNING_JOURNEYS), np.random.default_rng(0))
        single = scenario.without_budget()
        best = min(
            settings,
            key=lambda each: simulate(single, training, trips, make(each, training))["cost"].mean(),
        )
        return lambda links: make(best, links)

    rules: dict[str, Callable[[Links], Decider]] = {
        "no-offload": lambda _: Rule(lambda _: "cellular", usual),
        "always-offload": lambda _: Rule(lambda _: "wifi", usual),
        "on-the-spot": lambda _: Rule(lambda view: thrifty(view, True), usual),
        "threshold": lambda _: Rule(threshold, usual),
        "half-window": half_window,
        "wiffler": tuned(wiffler, (1, 2, 4, 8, 16)),
        "last-moment": tuned(last_moment, (0.1, 0.2, 0.3, 0.5, 0.7)),
    }
    if not zone_chain(scenario) and (fitted := _fitted(scenario, training, usable_bps)):
        rules["fitted-chain"] = lambda _: Rule(fitted, usual)
    if (week_bps := timetable(scenario, training, usable_bps)) is not None:
        rules["timetable"] = lambda _: Timetable(scenario, week_bps, usual[0], usable_bps)
    return rules


def optimum(chain: Chain) -> Rule:
    """The policy that backward induction gives on a chain with foresight."""
    rates = zip(chain.cellular_bps.tolist(), chain.wifi_bps.tolist(), strict=True)
    locations = {pair: location for location, pair in enumerate(rates)}
    return Rule(_solved(chain, lambda view: locations[view.cellular_bps, view.wifi_bps]), (0.0, 0.0))


def _fitted(scenario: HandsetScenario, links: Links, usable_bps: float) -> Callable[[View], str] | None:
    """Backward induction on a first-order chain of five cellular and three Wi-Fi rate bands."""
    cellular_edges = np.quantile(links.cellular_bps, [0.2, 0.4, 0.6, 0.8]).tolist()
    wifi_edges = [usable_bps, max(usable_bps, 0.9 * usual_rates(links)[1])]
    locations = 3 * np.digitize(links.cellular_bps, cellular_edges) + np.digitize(links.wifi_bps, wifi_edges)
    chain = fitted_chain(scenario, links, locations, 15)

    def locate(view: View) -> int:
        return 3 * bisect_right(cellular_edges, view.cellular_bps) + bisect_right(wifi_edges, view.wifi_bps)

    return None if chain is None else _solved(chain, locate)


def _solved(chain: Chain, locate: Callable[[View], int]) -> Callable[[View], str]:
    actions = solve(chain).argmin(axis=1).astype(np.uint8)

    def act(view: View) -> str:
        units = min(math.ceil(view.size_bytes / chain.unit_bytes - 1e-6), chain.units)
        slots = min(max(round(view.deadline_s / chain.slot_s), 1), chain.slots)
        return ACTIONS[actions.item(slots - 1, locate(view), units)]

    return act


def _recent_wifi(links: Links, usable_bps: float, mean_bps: float) -> list[float]:
    """For each slot, the mean Wi-Fi rate since the start of the last `ENCOUNTERS` spells before it."""
    up = links.wifi_bps >= usable_bps
    starts, now = np.flatnonzero(up & ~np.roll(up, 1)), np.arange(len(links))
    if not len(starts):
        return [mean_bps] * len(links)
    oldest = np.searchsorted(starts, now) - ENCOUNTERS
    since = starts[oldest.clip(0)]
    sums = np.concatenate([[0.0], links.wifi_bps.cumsum()])
    rates = (sums[now] - sums[since]) / np.maximum(now - since, 1)
    predicted: list[float] = np.where(oldest >= 0, rates, mean_bps).tolist()
    return predicted
