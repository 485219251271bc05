"""Long tables: the columns that tell several series apart, and the rows that only sum others up."""

import shlex
from itertools import combinations

import numpy as np
import polars as pl

from ebbline_sdk.traces.table import LINE, SUMMING, Table, listed, trimmed
from ebbline_sdk.traces.trace import Floats, TraceError, toml

_SAMPLE_ROWS = 20_000
_PAIRED_COLUMNS = 8
_NAMES_A_SERIES = (
    r"(?:.*(?:series|cell|site|sector|host|i(?:nter)?face|device|node|instance|metric|sensor|square)"
    r"|pci|rnti|ue|imsi|if|port|bs|[eg]nb|source|direction|flow|stream|link|)(?:id|name|index)?"
)
_MERGE = "; if they are one, say --merge"
_LABEL = r"^[^\d.+-]|^\d+(?:\.\d+){3}"  # text or an address, and no measurement


def check_known_series(table: Table, rows: pl.DataFrame, keys: list[int], each: list[int]) -> None:
    """Refuse rows that differ in a column by which their format names its series."""
    cell = [*map(str, each)] or pl.lit(0)
    if several := [at for at in keys if rows.select(table.text(at).n_unique().over(cell).max()).item() > 1]:
        raise TraceError(_advice(table, rows, several, bool(each)))


def check_one_series(
    table: Table, rows: pl.DataFrame, time_s: Floats, each: list[int], used: list[int]
) -> pl.Series:
    """Refuse rows that other columns show to be several series, and give the lines that are summaries.

    Args:
        each: The columns that already tell series apart.
        used: The columns of times, values and units.
    """
    if not (others := [at for at in range(len(table.names)) if at not in each + used]):
        return rows[LINE].clear()
    cell = [*dict.fromkeys(map(str, each))]
    first = rows[LINE].head(_SAMPLE_ROWS)
    if not (time_s[1:] > time_s[:-1]).all():
        moments = rows.select(LINE, *cell, time=time_s).drop_nans("time")
        _check_repeats(
            table, moments.select(LINE, moment=pl.struct("time", *cell).hash()), others, bool(each)
        )
        first = moments.bottom_k(_SAMPLE_ROWS, by=[*cell, "time"])[LINE]
    sample = table.at_lines(first)
    if all(sample[str(at)].n_unique() < 2 for at in others):
        return first.clear()
    sample = sample.with_columns(time=time_s[rows[LINE].search_sorted(sample[LINE])]).sort("time", LINE)
    if each:
        sample = sample.filter(pl.struct(cell) == pl.struct(cell).first())
    few = [at for at in others if 1 < sample[str(at)].n_unique() <= len(sample) / 2]
    for at in few:
        if _take_turns(table, sample, at):
            raise TraceError(_advice(table, sample, [at], bool(each)) + _MERGE)
    # A row called "Total" is one only if every such row repeats a time or ends the file.
    apart = pl.col("time").is_duplicated() | (pl.col(LINE) > pl.col(LINE).max() - 6)
    marks = (table.text(at).str.contains(SUMMING).fill_null(False) for at in few)
    return sample.filter(pl.any_horizontal(False, *(mark & (~mark | apart).all() for mark in marks)))[LINE]


def check_unjoined(table: Table, rows: pl.DataFrame) -> None:
    """Where rows are the clock, refuse series that only follow one another in the file."""
    for at in table.named(_NAMES_A_SERIES):
        key = trimmed(rows[str(at)])
        is_label = table.names[at] and key.head(100).str.contains(_LABEL).all()
        if is_label and 1 < len(key.rle()) == key.n_unique() <= len(key) / 2:
            raise TraceError(_advice(table, rows, [at], False) + _MERGE)


def _check_repeats(table: Table, moments: pl.DataFrame, others: list[int], each: bool) -> None:
    """Times also repeat when they are rounded. The difference is that a series' name takes about as many
    values as a time has rows, and never takes one twice at the same time."""
    repeated = moments.filter(pl.col("moment").is_duplicated())
    if repeated["moment"].n_unique() < 5 and 2 * len(repeated) <= len(moments):
        return
    at_once = int(repeated["moment"].unique_counts().to_numpy().max())
    repeated = repeated.sort("moment").head(max(_SAMPLE_ROWS, 3 * at_once))
    sample = table.at_lines(repeated[LINE]).join(repeated, on=LINE)
    most = min(2 * at_once, len(sample) // 2 if sample["moment"].n_unique() > 1 else 0)
    others = [at for at in others if 1 < sample[str(at)].n_unique() <= most]
    for keys in (*combinations(others, 1), *combinations(others[:_PAIRED_COLUMNS], 2)):
        names = [str(at) for at in keys]
        if sample.n_unique(names) <= most and sample.n_unique([*names, "moment"]) >= 0.98 * len(sample):
            raise TraceError(_advice(table, sample.sort(LINE), [*keys], each))


def _take_turns(table: Table, sample: pl.DataFrame, at: int) -> bool:
    """Whether a column names series that are measured in turn. A state, such as a phone's cell, has runs."""
    key = trimmed(sample[str(at)]).fill_null("")
    rows = sample.select(LINE, "time", key=key).with_columns(gap=pl.col("time").diff().over("key"))
    turns, lesser = len(key.rle()) - 1, rows.filter(key != key.mode().sort()[0])
    if turns < max(4, len(lesser) / 2) or lesser["gap"].eq(0).sum() > len(lesser) / 10:
        return False
    if len(rows.sort(LINE)["key"].rle()) == key.n_unique() < turns:  # the file has one after another
        return True
    is_named = table.names[at] and at in table.named(_NAMES_A_SERIES)
    if is_named and turns >= len(rows) / 5:
        return True
    is_label = is_named or not table.names[at] or key.str.contains(_LABEL).all()
    if not is_label and (turns < 0.9 * len(rows) or _are_even(rows["time"].diff()[1:])):
        return (
            False  # a measurement, or a number that cycles with an even clock, as an hour's or a frame's does
        )
    steps = lesser.select("gap", usual=pl.col("gap").median().over("key")).drop_nulls()
    is_calendar = steps["usual"].is_in([86_400.0, 604_800.0]).all()  # as a column of weekdays is
    return len(steps) >= 3 and not is_calendar and _are_even(steps["gap"], steps["usual"])


def _are_even(gaps: pl.Series, usual: pl.Series | None = None) -> bool:
    return bool(np.isclose(gaps, np.nanmedian(gaps) if usual is None else usual, rtol=0.2).mean() >= 0.8)


def _advice(table: Table, sample: pl.DataFrame, keys: list[int], each: bool) -> str:
    values = {
        table.names[at] or str(at + 1): trimmed(sample[str(at)]).drop_nulls().unique(maintain_order=True)
        for at in keys
    }
    seen = " and ".join(f"{name} ({listed(some.to_list(), 3)})" for name, some in values.items())
    if each:
        more = " ".join(f"--each {shlex.quote(name)}" for name in values)
        return f"a cell has several series, told apart by {seen}; add {more}"
    first = {name: some[0][:400] for name, some in values.items()}
    option = " ".join("--where " + shlex.quote(f"{name}={value}") for name, value in first.items())
    if not option.isprintable():
        option = "--where COLUMN=VALUE"
    return (
        f"the file holds several series, told apart by {seen}; "
        f"choose one, as with {option} (in a scenario, where = {toml(first)})"
    )
