"""The handset paper's experiments. It printed no figure that survives in its text, so its claims stand in."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from tqdm import trange

from ebbline.arrays import Floats, Ints
from ebbline.handset.policy import HandsetPolicy, save_policy
from ebbline.handset.table import Margins
from ebbline_sdk.handset.baselines import baselines, usual_rates
from ebbline_sdk.handset.charts import draw_actions
from ebbline_sdk.handset.episodes import links_of
from ebbline_sdk.handset.optimum import Chain, expect, listed, solve, tabulate
from ebbline_sdk.handset.scenario import HandsetScenario
from ebbline_sdk.report import Chart, Section, Table, colours, drawing
from ebbline_sdk.scenario import load_scenario
from ebbline_trainer.handset.chains import chain_for, table_of
from ebbline_trainer.handset.paper import DISCOUNT, EPISODES, METHOD, QLearner

Means = Mapping[str, Mapping[str, Floats]]
"""By policy, what `expect` gives."""

AGENT, ANALYTICAL = "Q-agent", "analytical"
RULES = ("no-offload", "always-offload", "on-the-spot")

STAGES = 20
MBIT = 125_000
SHOWN_MBIT = (200, 400, 600)
COMPARED_MBIT = 600

HARD_MBPS = ((1, 2), (2, 0), (2, 1))
"""The cellular and Wi-Fi rates of the three locations that the paper singles out."""

CAVEATS = (
    "The paper's text has lost its equations, its parameter table and its figures. The model and its values "
    "are reconstructed from its prose, so its structure and claims can be compared, and its numbers cannot.",
    "'analytical' is the exact optimum for the paper's discount and permitted actions, and stands for its "
    "policy iteration. Payments and data left are exact expectations, with no guard.",
)


def reproduce(
    folder: Path, *, seed: int, quick: bool, say: Callable[[str], object], progress: bool
) -> Iterator[Section]:
    """Train the paper's learner on `paper-zones`, leave its policy in `folder`, and give its section."""
    say("Training the handset paper's method on paper-zones")
    scenario = load_scenario("paper-zones")
    assert isinstance(scenario, HandsetScenario)
    links = links_of(scenario, "train", seed)
    chain, axes = chain_for(scenario, links)
    best = expect(chain, solve(chain, discount=DISCOUNT, allowed=chain.permitted()).argmin(axis=1))
    learner, stage = QLearner(scenario, chain, seed), EPISODES * (1 if quick else 5) // STAGES

    def above_optimum() -> float:
        costs = (listed(scenario, chain, means["cost"]) for means in (expect(chain, learner.actions()), best))
        return float(np.divide(*(cost.mean() for cost in costs))) - 1

    gaps, outcomes = [above_optimum()], []
    for _ in trange(STAGES, desc="learning", disable=not progress, leave=False):
        outcomes.append(np.array(learner.learn(stage)))
        gaps.append(above_optimum())
    about = {"method": METHOD, "scenario": scenario.name, "seed": seed}
    margins = Margins(1.0, scenario.slot_s, *usual_rates(links))
    policy = HandsetPolicy(table_of(chain, axes, learner.q), margins, scenario.costs, about)
    save_policy(folder / "paper-zones.msgpack", policy)

    rules = baselines(scenario, links)
    means = {AGENT: expect(chain, learner.actions()), ANALYTICAL: best}
    means |= {name: expect(chain, tabulate(chain, rules[name](links))) for name in RULES}
    content = (
        _claims(scenario, chain, means, learner.visits, gaps),
        _visits(chain, learner.visits),
        _maps(chain, learner.actions()),
        _learning(chain, np.array(outcomes), gaps),
        _payment_by_size(chain, means[AGENT]["payment"]),
        _against_deadline(chain, means),
        _figure_6(scenario, chain, means),
    )
    answer = (
        f"The paper's learner goes from {gaps[0]:.1%} above the optimum's cost to {gaps[-1]:.1%} in "
        f"{stage * STAGES:,} episodes; the paper calls it near optimal."
    )
    yield Section("Handset: the zone model (paper-zones)", answer, content, CAVEATS)


def _units(chain: Chain, size_mbit: float) -> int:
    return round(size_mbit * MBIT / chain.unit_bytes)


def _minutes(chain: Chain) -> Floats:
    return np.arange(1.0, chain.slots + 1) * chain.slot_s / 60


def _places(chain: Chain) -> list[str]:
    return [f"{a / 1e6:g} / {b / 1e6:g}" for a, b in zip(chain.cellular_bps, chain.wifi_bps, strict=True)]


def _claims(scenario: HandsetScenario, chain: Chain, means: Means, visits: Ints, gaps: list[float]) -> Table:
    size, early, late = _units(chain, COMPARED_MBIT), scenario.slots(180) - 1, chain.slots - 1
    pay = {name: each["payment"][:, size] for name, each in means.items()}
    left = {name: each["late_bytes"][:, size] / MBIT for name, each in means.items()}
    none, always, spot = RULES
    small, large = (int(visits[..., _units(chain, mbit)].sum()) for mbit in (SHOWN_MBIT[0], SHOWN_MBIT[-1]))

    def beside(figures: Mapping[str, Floats], row: int, *names: str) -> str:
        return ", ".join(f"{name} {figures[name][row]:.1f}" for name in names)

    claims = [
        ("Small sizes are visited more often", f"{small:,} at 200 Mbit, {large:,} at 600", small > large),
        ("The Q-agent is near optimal (2%)", f"{gaps[-1]:.1%} above", gaps[-1] < 0.02),
        (
            "10 min: no offload pays most",
            beside(pay, late, none, spot),
            max(pay, key=lambda n: pay[n][late]) == none,
        ),
        (
            "10 min: always offload pays least",
            beside(pay, late, always, ANALYTICAL),
            min(pay, key=lambda name: pay[name][late]) == always,
        ),
        (
            "10 min: one link leaves Mbit unsent",
            beside(left, late, none, always),
            min(left[none][late], left[always][late]) > 1,
        ),
        (
            "3 min: the Q-agent pays more",
            beside(pay, early, AGENT, spot),
            pay[AGENT][early] > pay[spot][early],
        ),
        (
            "3 min: and leaves fewer Mbit",
            beside(left, early, AGENT, spot),
            left[AGENT][early] < left[spot][early],
        ),
        (
            "10 min: the Q-agent pays less than analytical",
            beside(pay, late, AGENT, ANALYTICAL),
            pay[AGENT][late] < pay[ANALYTICAL][late],
        ),
    ]
    rows = [[claim, obtained, "yes" if holds else "no"] for claim, obtained, holds in claims]
    caption = f"Payments and data left are for {COMPARED_MBIT} Mbit."
    return Table("The paper's claims", ["printed", "obtained", "holds"], rows, caption)


def _visits(chain: Chain, visits: Ints) -> Chart:
    caption = "How often each state was seen in training. White is never."
    with drawing("Figure 2: visits", caption, columns=len(SHOWN_MBIT), sharey=True, height_in=3.2) as chart:
        norm = LogNorm(1, visits[..., [_units(chain, mbit) for mbit in SHOWN_MBIT]].max())
        for axes, mbit in zip(chart.axes, SHOWN_MBIT, strict=True):
            counts = visits[..., _units(chain, mbit)].T
            mesh = axes.pcolormesh(_minutes(chain), range(len(counts)), counts, norm=norm, cmap="cividis")
            axes.set(title=f"{mbit} Mbit left", xlabel="time left (min)")
        chart.axes[0].set_yticks(range(len(counts)), _places(chain))
        chart.axes[0].set_ylabel("cellular / Wi-Fi (Mbit/s)")
        chart.figure.colorbar(mesh, label="visits", format="{x:,.0f}")
    return chart


def _maps(chain: Chain, actions: Ints) -> Chart:
    caption = (
        "The learned action at the three locations that the paper shows. Where it has not been, it is random."
    )
    with drawing(
        "Figure 3: the policy", caption, columns=len(HARD_MBPS), sharey=True, height_in=3.6
    ) as chart:
        for axes, (cellular, wifi) in zip(chart.axes, HARD_MBPS, strict=True):
            location = _places(chain).index(f"{cellular} / {wifi}")
            draw_actions(axes, _minutes(chain), chain.sizes_bytes[1:] / MBIT, actions[:, location, 1:].T)
            axes.set(title=f"cellular {cellular}, Wi-Fi {wifi} Mbit/s", xlabel="time left (min)")
        chart.axes[0].set_ylabel("left to send (Mbit)")
        chart.legend()
    return chart


def _learning(chain: Chain, outcomes: Ints, gaps: list[float]) -> Chart:
    slots, units, left = np.moveaxis(outcomes, -1, 0)
    thousands = np.arange(len(gaps)) * slots.shape[1] / 1000
    caption = (
        "Left: the exact cost of the policy so far. Right: what its episodes left unsent at the deadline."
    )
    with drawing("Figure 4: learning", caption, columns=2) as chart:
        cost, unsent = chart.axes
        cost.plot(thousands, 100 * np.array(gaps), color="black")
        cost.set(xlabel="episodes (thousands)", ylabel="above the optimum (%)", ylim=(0, None))
        for mbit, minutes in ((200, 3), (400, 5), (600, 7), (800, 10)):
            chosen = (units == _units(chain, mbit)) & (slots == round(minutes * 60 / chain.slot_s))
            mean = (left * chosen).sum(axis=1) / np.maximum(chosen.sum(axis=1), 1) * chain.unit_bytes / MBIT
            unsent.plot(thousands[1:], mean, label=f"{mbit} Mbit in {minutes} min")
        unsent.set(xlabel="episodes (thousands)", ylabel="left (Mbit)", ylim=(0, None))
        chart.legend()
    return chart


def _payment_by_size(chain: Chain, payment: Floats) -> Chart:
    sizes = chain.sizes_bytes
    caption = "The Q-agent's mean payment. It falls below the Wi-Fi line where a file cannot be finished."
    with drawing("Figure 5: payment against size", caption, columns=2, sharey=True) as chart:
        for axes, minutes in zip(chart.axes, (3, 10), strict=True):
            axes.plot(sizes / MBIT, payment[round(minutes * 60 / chain.slot_s) - 1], label=AGENT)
            axes.plot(sizes / MBIT, sizes * chain.costs.cellular, "-.", color="grey", label="all on cellular")
            axes.plot(sizes / MBIT, sizes * chain.costs.wifi, "--", color="grey", label="all on Wi-Fi")
            axes.set(title=f"within {minutes} min", xlabel="size (Mbit)", ylabel="payment")
        chart.legend()
    return chart


def _against_deadline(chain: Chain, means: Means) -> Chart:
    size, colour = _units(chain, COMPARED_MBIT), colours(means)
    with drawing("Figure 6: against the deadline", f"For {COMPARED_MBIT} Mbit.", columns=2) as chart:
        for axes, key, scale, label in zip(
            chart.axes, ("payment", "late_bytes"), (1, MBIT), ("payment", "left (Mbit)"), strict=True
        ):
            for name, each in means.items():
                axes.plot(_minutes(chain), each[key][:, size] / scale, color=colour[name], label=name)
            axes.set(xlabel="deadline (min)", ylabel=label)
        chart.legend()
    return chart


def _figure_6(scenario: HandsetScenario, chain: Chain, means: Means) -> Table:
    size, rows = _units(chain, COMPARED_MBIT), []
    for deadline_s in scenario.deadlines_s:
        at = scenario.slots(deadline_s) - 1, size
        cells = [
            f"{each['payment'][at]:.2f} / {each['late_bytes'][at] / MBIT:.2f}" for each in means.values()
        ]
        rows.append([f"{deadline_s / 60:g} min", *cells])
    return Table(
        "Figure 6 as numbers", ["deadline", *means], rows, f"Payment / Mbit left, of {COMPARED_MBIT}."
    )
