"""Long tables: the columns that tell several series apart, and the rows that only sum others up."""

import re
import shlex
from itertools import combinations

import numpy as np
import polars as pl

from ebbline.arrays import Floats, Ints
from ebbline.units import DAY_S, WEEK_S
from ebbline_sdk.traces.dates import CLOCK, is_date, names_a_day
from ebbline_sdk.traces.errors import TraceError
from ebbline_sdk.traces.labels import unit_in_name
from ebbline_sdk.traces.table import LINE, SUMMING, Table, floats, listed, trimmed
from ebbline_sdk.writing import toml

_SAMPLE_ROWS = 20_000
_MOST_COLUMNS = 8  # that are tried in pairs, or are read whole
_MERGE = "; if they are one, say --merge"
_LABEL = r"^[^\d.+-]|^\d+(?:\.\d+){3}"  # text or an address, and no measurement

_NAMES_A_CELL = r"(?:.*(?:cell|site|sector|node|square)|pci|rnti|bs|[eg]nb|link)(?:id|name|index)?"
"""A device that moves passes through several of these, and its log is still one series."""
_NAMES_A_SERIES = (
    rf"{_NAMES_A_CELL}|(?:.*(?:series|host|i(?:nter)?face|device|instance|metric|sensor)"
    r"|ue|imsi|if|port|source|direction|flow|stream|)(?:id|name|index)?"
)
_NAMES_NO_SERIES = (
    r".*(?:hour|minute|second|day|week|month|year|date|time|frame|slot|harq|seq"
    r"|rate|load|traffic|throughput|count|users|packets|errors|prb).*"
    r"|hr|min|sec|dow|quarter|period|interval|sfn|tti|cellular|lte|wifi|wlan|up|down|[ud]l|[rt]x"
)
"""A part of the time, or a measurement."""
_DEVICE_STEP_S = 60  # a device logs more often than this, and a network's counters do not


def check_known_series(table: Table, rows: pl.DataFrame, keys: list[int], each: list[int]) -> None:
    """Refuse rows that differ in a column by which their format names its series."""
    cell = [*map(str, each)] or pl.lit(0)
    if several := [at for at in keys if rows.select(table.text(at).n_unique().over(cell).max()).item() > 1]:
        raise TraceError(_advice(table, rows, several, bool(each)))


def check_one_series(
    table: Table, rows: pl.DataFrame, time_s: Floats, each: list[int], used: list[int], rates_at: int | None
) -> pl.Series:
    """Refuse rows that other columns show to be several series, and give the lines that are summaries.

    Args:
        each: The columns that already tell series apart.
        used: The columns of times, values and units.
        rates_at: The column of values, if they are known to be rates.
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
        if _take_turns(table, sample, at, rates_at):
            raise TraceError(_advice(table, sample, [at], bool(each)) + _MERGE)
    # A row called "Total" is one only if every such row repeats a time or ends the file.
    apart = pl.col("time").is_duplicated() | (pl.col(LINE) > pl.col(LINE).max() - 6)
    marks = (table.text(at).str.contains(SUMMING).fill_null(False) for at in few)
    return sample.filter(pl.any_horizontal(False, *(mark & (~mark | apart).all() for mark in marks)))[LINE]


def possible_keys(table: Table, head: pl.DataFrame, others: list[int]) -> list[int]:
    """Those of `others` that may name series which follow one another, going by the first rows."""
    named = _named(table, _NAMES_A_SERIES)
    found = [at for at in others if (key := trimmed(head[str(at)])).count() and _run_lengths(key) is not None]
    return sorted(found, key=lambda at: at not in named)[:_MOST_COLUMNS]


def check_unjoined(table: Table, rows: pl.DataFrame, keys: list[int], time_s: Floats | None) -> None:
    """Refuse series that follow one another in the file, and never overlap.

    Args:
        keys: What `possible_keys` found.
        time_s: None where rows are the clock.
    """
    if (
        keys and time_s is not None and (untimed := np.isnan(time_s)).any()
    ):  # such as a blank line between two
        rows, time_s = rows.filter(~untimed), time_s[~untimed]
    for at in keys:
        lengths = _run_lengths(rows[str(at)])
        if lengths is None or len(lengths) < 2:
            continue
        firsts = np.cumsum(lengths) - lengths
        names = trimmed(rows[str(at)][firsts])
        if names.null_count() or names.n_unique() < len(names):
            continue
        if time_s is None:
            are_series = at in _named(table, _NAMES_A_SERIES) and names.str.contains(_LABEL).all()
        else:
            are_series = _runs_are_series(table, at, names, lengths, time_s)
        if are_series:
            raise TraceError(_advice(table, rows[firsts], [at], each=False) + _MERGE)


def _run_lengths(key: pl.Series) -> Ints | None:
    """The lengths of a column's runs, if they are long and no value comes back after its own."""
    runs = key.rle().struct.unnest()
    if 2 * len(runs) > max(len(key), 2) or runs["value"].is_duplicated().any():
        return None
    return runs["len"].to_numpy().astype(np.int64)


def _runs_are_series(table: Table, at: int, names: pl.Series, lengths: Ints, time_s: Floats) -> bool:
    """Whether runs are series of their own, or states that one series passes through.

    A state changes when it likes, while the clock runs on. Series are alike in length, or lie apart in time.
    """
    firsts, gaps_s = np.cumsum(lengths) - lengths, np.abs(np.diff(time_s))
    step_s, long_s = np.quantile(gaps_s, [0.5, 0.9], method="lower")
    is_named = at in _named(table, _NAMES_A_SERIES)
    if is_named and (at not in _named(table, _NAMES_A_CELL) or step_s >= _DEVICE_STEP_S):
        return True
    if not is_named and not _may_be_names(table, at, names, time_s[firsts]):
        return False
    lie_apart = (gaps_s[firsts[1:] - 1] > max(1.5 * step_s, long_s)).all()
    return bool(lie_apart or np.ptp(lengths) == 0)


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
    for keys in (*combinations(others, 1), *combinations(others[:_MOST_COLUMNS], 2)):
        names = [str(at) for at in keys]
        if sample.n_unique(names) <= most and sample.n_unique([*names, "moment"]) >= 0.98 * len(sample):
            raise TraceError(_advice(table, sample.sort(LINE), [*keys], each))


def _take_turns(table: Table, sample: pl.DataFrame, at: int, rates_at: int | None) -> bool:
    """Whether a column names series that are measured in turn. A state, such as a phone's cell, has runs."""
    key = trimmed(sample[str(at)]).fill_null("")
    rows = sample.select(LINE, "time", key=key).with_columns(gap=pl.col("time").diff().over("key"))
    turns, lesser = len(key.rle()) - 1, rows.filter(key != key.mode().sort()[0])
    if turns < max(4, len(lesser) / 2) or lesser["gap"].eq(0).sum() > len(lesser) / 10:
        return False
    if len(rows.sort(LINE)["key"].rle()) == key.n_unique() < turns:  # the file has one after another
        return True
    is_named = at in _named(table, _NAMES_A_SERIES)
    if is_named and turns >= len(rows) / 5:
        return True
    if not (is_named or not table.names[at] or key.str.contains(_LABEL).all()):  # numbers of no known kind
        if turns < 0.9 * len(rows):  # a measurement often stays as it was
            return False
        if _are_even(rows["time"].diff()[1:]):  # the rows would also pass for one series
            is_harmless = rates_at is not None and _are_alike(sample[str(rates_at)], key)
            if is_harmless or not _may_be_names(table, at, key, floats(rows["time"])):
                return False
    steps = lesser.select("gap", usual=pl.col("gap").median().over("key")).drop_nulls()
    is_calendar = steps["usual"].is_in([DAY_S, WEEK_S]).all()  # as a column of weekdays is
    return len(steps) >= 3 and not is_calendar and _are_even(steps["gap"], steps["usual"])


def _may_be_names(table: Table, at: int, values: pl.Series, time_s: Floats) -> bool:
    """Whether a column of no known kind could name series. One that measures, or tells the time, could not."""
    if at in table.named(_NAMES_NO_SERIES) or unit_in_name(table.names[at], "rate", "size", "time"):
        return False
    if is_date(values[0]) or names_a_day(values[0]) or re.match(CLOCK, values[0]):
        return False
    if values.str.contains(_LABEL).all():
        return True
    numbers = floats(values.cast(float, strict=False))
    if not (numbers % 1 == 0).all() or numbers.min() < 0:
        return False
    # A second, a minute or an hour, under a name in any language, keeps the same distance from the clock's.
    return not any(
        numbers.max() <= cycle and np.ptp((time_s // unit_s - numbers) % cycle) == 0
        for unit_s, cycle in ((1, 60), (60, 60), (3600, 24))
    )


def _are_alike(cells: pl.Series, key: pl.Series) -> bool:
    """Whether the key explains no more of the values' variance than chance would."""
    values = trimmed(cells).str.replace(",", ".").cast(float, strict=False)
    rows = pl.DataFrame({"key": key, "value": values}).drop_nulls()
    if len(rows) < len(cells) / 2:
        return False
    between, total = rows.select(
        between=pl.col("value").mean().over("key").var(), total=pl.col("value").var()
    ).row(0)
    return bool(between <= total * min(5 * key.n_unique() / len(rows), 0.5) + 1e-12)


def _named(table: Table, pattern: str) -> list[int]:
    return [at for at in table.named(pattern) if table.names[at]]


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
