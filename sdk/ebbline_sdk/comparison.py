"""What an evaluation asks for and what it finds, in one form for cells and handsets.

Each half has a module `ebbline_sdk.<kind>.evaluation` with

    def evaluate(scenario, policies: Mapping[str, Any], options: Options) -> Comparison

A policy there is None for the bundled one, a `str` or path for a file or a rule's name, or an object with
`decide(state)`. Such an object may be a server that remembers earlier evaluations, so each evaluation gives
its cells and devices names that were never used before. Every policy, baseline and bound meets the same
episodes, which makes their figures pairs.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from ebbline.arrays import Floats, Ints
from ebbline.errors import EbblineError
from ebbline.terminal import printable
from ebbline_sdk.intervals import Estimate, mean_of, ratio_of
from ebbline_sdk.tables import Amount, Table, Unit, amount

if TYPE_CHECKING:
    from ebbline_sdk.cell.headline import Headline

JSON_FORMAT = 1


class EvaluationError(EbblineError):
    """A policy cannot be judged as asked."""


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `ebbline_sdk.evaluate`, which describes them. With no `seeds`, the scenario's kind chooses."""

    seeds: int | None = None
    seed: int = 0
    guard: bool = True
    bound: bool = True
    planning: bool | None = False
    progress: bool = False


@dataclass(frozen=True)
class Figure:
    """Something measured in every episode.

    Attributes:
        key: Its name in Python and JSON, which ends in its unit: `late_bytes`.
        label: Its column's heading.
        table: The title of the table that shows it. The main table has none.
    """

    key: str
    label: str
    unit: Unit = "number"
    table: str = ""

    def text(self, value: float) -> str:
        return amount(value, self.unit)


@dataclass(frozen=True)
class Result:
    """How one policy did.

    Attributes:
        role: A `policy` is being judged, a `baseline` is a rule to beat, and a `bound` cannot be beaten.
        episodes: For each figure's key, its value in each episode. A figure that does not apply is left out,
            or NaN in the episodes where it does not. An exact expectation is repeated for each episode.
        info: What the policy's file says of itself, with its learning `curves`.
        days: Where episodes are runs of one trace, each figure for each day, as a mean over the episodes.
            Intervals are then taken over these.
        aside: Whether it needs an enforcer that the site lacks. It is shown, but is never the best.
    """

    role: Literal["policy", "baseline", "bound"]
    episodes: Mapping[str, Floats]
    info: Mapping[str, Any] = field(default_factory=dict)
    days: Mapping[str, Floats] | None = None
    aside: bool = False


@dataclass(frozen=True, kw_only=True, repr=False)
class Comparison:
    """Policies, baselines and a bound on the same episodes. `print` it, or read figures with `mean`.

    Attributes:
        kind: `cell` or `handset`.
        scenario: The scenario's name.
        episode: What one episode is, to follow an amount: "per transfer".
        figures: What was measured. The first is the cost, by which policies are ranked.
        results: By name, in the order in which to show them.
        reference: The baseline that costs are divided by.
        uncontrolled: The baseline that does nothing, if that is not the reference.
        draws: For each episode, the number of the random draw that it belongs to. Intervals are taken over
            draws. None when each episode is a draw of its own.
        notes: What a reader must know of how the figures were made.
        extra_tables: Tables of the kind's own, and `extra_json` the same facts for `to_json`.
        opener: Makes the `headline`. That takes simulations of its own, so it waits until it is wanted.
        detail: Whatever the kind's charts need.
    """

    kind: str
    scenario: str
    episode: str
    figures: Sequence[Figure]
    results: Mapping[str, Result]
    reference: str
    uncontrolled: str = ""
    draws: Ints | None = None
    notes: Sequence[str] = ()
    extra_tables: Sequence[Table] = ()
    extra_json: Mapping[str, Any] = field(default_factory=dict)
    opener: "Callable[[Comparison], Headline | None] | None" = None
    detail: Any = None

    def mean(self, policy: str, figure: str | None = None) -> Estimate:
        """A figure's mean over the episodes, with its 95% interval. The figure is the cost unless named."""
        return mean_of(self._samples(policy, figure))

    def ratio(self, policy: str, to: str, figure: str | None = None) -> Estimate:
        """One policy's mean over another's, with the paired 95% interval."""
        return ratio_of(self._samples(policy, figure), self._samples(to, figure))

    def difference(self, policy: str, to: str, figure: str | None = None) -> Estimate:
        """One policy's mean less another's, with the paired 95% interval."""
        return mean_of(self._samples(policy, figure) - self._samples(to, figure))

    def best(self, role: str) -> str | None:
        """The cheapest result of that role."""
        names = [name for name, result in self.results.items() if result.role == role and not result.aside]
        return min(names, key=lambda name: self.mean(name).mean, default=None)

    @cached_property
    def headline(self) -> "Headline | None":
        """The answer in the user's own terms, which comes before the costs."""
        return self.opener(self) if self.opener else None

    @property
    def answer(self) -> str:
        """The finding in a few sentences: the headline, and then the costs."""
        return f"{self.headline.text} {self.costs}" if self.headline else self.costs

    @property
    def costs(self) -> str:
        """The costs in a sentence: the best policy against no control, the reference and the best baseline."""
        rival = self.best("baseline") or self.reference
        name = self.best("policy") or rival
        cost = self.figures[0].text(self.mean(name).mean)
        others = [other for other in (self.uncontrolled, self.reference) if other]
        clauses = [self._against(name, other) for other in others]
        if rival not in (name, *others):
            clauses.append(f"{self._against(name, rival)}, the best baseline")
        if len(clauses) > 1:
            clauses[-1] = f"and {clauses[-1]}"
        return f"On {self.scenario}, {name} costs {cost} {self.episode}: {', '.join(clauses)}."

    def tables(self) -> list[Table]:
        """The main table, then the others."""
        titles = dict.fromkeys(figure.table for figure in self.figures if figure.table)
        return [self._main_table(), *map(self._table, titles), *self.extra_tables]

    def to_json(self) -> dict[str, Any]:
        """Everything but the single episodes, in plain types. What is unknown is None."""
        results = {
            name: {
                "role": result.role,
                **({"aside": True} if result.aside else {}),
                "figures": {key: self.mean(name, key).to_json() for key in result.episodes},
                "cost_ratio": {
                    other: self.ratio(name, other).to_json() for other in self.results if other != name
                },
            }
            for name, result in self.results.items()
        }
        return {
            "format": JSON_FORMAT,
            "kind": self.kind,
            "scenario": self.scenario,
            "answer": self.answer,
            **({"headline": self.headline.to_json()} if self.headline else {}),
            "episodes": len(self.results[self.reference].episodes[self.figures[0].key]),
            "reference": self.reference,
            "results": results,
            "notes": list(self.notes),
            **self.extra_json,
        }

    def __str__(self) -> str:
        notes = "\n".join(map(printable, self.notes))
        opening = (printable(self.headline.text), str(self.headline.table())) if self.headline else ()
        return "\n\n".join(filter(None, (*opening, printable(self.costs), *map(str, self.tables()), notes)))

    def __repr__(self) -> str:
        return f"<Comparison: {self.costs}>"

    def _samples(self, policy: str, figure: str | None) -> Floats:
        """One value for each independent draw, or each day."""
        if policy not in self.results:
            raise EvaluationError(f"no result is named {policy!r}; there are {', '.join(self.results)}")
        episodes, key = self.results[policy].episodes, figure or self.figures[0].key
        if key not in episodes:
            raise EvaluationError(f"{policy} has no figure {key!r}; it has {', '.join(episodes)}")
        if days := self.results[policy].days:
            return days[key]
        values = np.asarray(episodes[key], np.float64)
        if self.draws is None:
            return values
        known = ~np.isnan(values)
        with np.errstate(invalid="ignore"):
            return np.bincount(self.draws, np.where(known, values, 0)) / np.bincount(self.draws, known)

    def _against(self, name: str, other: str) -> str:
        gap, ratio = self.difference(name, other), self.ratio(name, other)
        if gap.mean == 0:
            return f"the same as {other}"
        if gap.low <= 0 <= gap.high:
            return f"no clear difference from {other}"
        if not ratio.mean < 2:
            return f"{self.figures[0].text(gap.mean)} more than {other}"
        share = amount(abs(ratio.mean - 1), "share")
        return f"{share} {'less' if gap.mean < 0 else 'more'} than {other}"

    def _cells(self, name: str, figures: Sequence[Figure]) -> list[str]:
        known = self.results[name].episodes
        return [f.text(self.mean(name, f.key).mean) if f.key in known else "-" for f in figures]

    def _table(self, title: str) -> Table:
        figures = [figure for figure in self.figures if figure.table == title]
        rows = [[name, *self._cells(name, figures)] for name in self.results]
        return Table(title, ["", *(f.label for f in figures)], [row for row in rows if set(row[1:]) != {"-"}])

    def _main_table(self) -> Table:
        cost, *parts = [figure for figure in self.figures if not figure.table]
        rivals = dict.fromkeys((self.reference, self.best("baseline") or self.reference))
        others = [name for name in rivals if self.mean(name).mean > 0]
        rows = []
        for name in self.results:
            mean = self.mean(name)
            ratios = [
                _ratio_text(self.ratio(name, other)) if other != name else amount(1) for other in others
            ]
            spread = cost.text(float(f"{mean.high - mean.mean:.2g}"))
            rows.append([name, cost.text(mean.mean), spread, *self._cells(name, parts), *ratios])
        columns = ["", cost.label, "±", *(f.label for f in parts), *(f"cost ÷ {other}" for other in others)]
        caption = "Intervals are 95%. Those of ratios are paired: every row met the same episodes."
        return Table(f"Mean {self.episode}", columns, rows, caption)


def _ratio_text(ratio: Estimate) -> Amount:
    if math.isnan(ratio.mean):
        return Amount("-")
    if math.isnan(ratio.low):
        return Amount(f"{ratio.mean:.2f} (no interval)", ratio.mean)
    ends = max(0.0, ratio.low), max(0.0, ratio.high)
    low, high = (f"{end:.2f}" for end in ends)
    return Amount(f"{ratio.mean:.2f}" + (f" ({low} to {high})" if low != high else ""), ratio.mean, ends=ends)
