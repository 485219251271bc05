"""Long tables, in which each time comes once for each of several series."""

import shlex
from itertools import combinations

import polars as pl

from ebbline_sdk.traces.table import LINE, Table, listed, trimmed
from ebbline_sdk.traces.trace import Floats, TraceError, toml

_SAMPLE_ROWS = 20_000
_PAIRED_COLUMNS = 8


def check_one_series(
    table: Table, rows: pl.DataFrame, time_s: Floats, each: list[int], used: list[int]
) -> None:
    """Refuse rows whose times repeat because other columns tell several series apart.

    Times also repeat when they are rounded. The difference is that a series' name takes about as many
    values as a time has rows, and never takes one twice at the same time.

    Args:
        each: The columns that already tell series apart.
        used: The columns of times, values and units.
    """
    if (time_s[1:] > time_s[:-1]).all():
        return
    moment = pl.struct(pl.Series("time", time_s, nan_to_null=True), *map(str, each)).hash()
    moments = rows.select(LINE, moment=moment).filter(pl.Series(time_s).is_not_nan())
    repeated = moments.filter(pl.col("moment").is_duplicated())
    if repeated["moment"].n_unique() < 5 and 2 * len(repeated) <= len(moments):
        return
    repeated = repeated.sort("moment").head(_SAMPLE_ROWS)
    sample = table.at_lines(repeated[LINE]).join(repeated, on=LINE)
    most = 2 * int(repeated["moment"].unique_counts().to_numpy().max())
    most = min(most, len(sample) // 2)
    others = [
        at
        for at in range(len(table.names))
        if at not in each + used and 1 < sample[str(at)].n_unique() <= most
    ]
    for keys in (*combinations(others, 1), *combinations(others[:_PAIRED_COLUMNS], 2)):
        names = [str(at) for at in keys]
        if sample.n_unique(names) <= most and sample.n_unique([*names, "moment"]) >= 0.98 * len(sample):
            raise TraceError(_advice(table, sample.sort(LINE), keys, bool(each)))


def _advice(table: Table, sample: pl.DataFrame, keys: tuple[int, ...], each: bool) -> str:
    values = {
        table.names[at] or str(at + 1): trimmed(sample[str(at)])
        .drop_nulls()
        .unique(maintain_order=True)
        .to_list()
        for at in keys
    }
    seen = " and ".join(f"{name} ({listed(some, 3)})" for name, some in values.items())
    if each:
        more = " ".join(f"--each {shlex.quote(name)}" for name in values)
        return f"a cell has several series, told apart by {seen}; add {more}"
    option = " ".join("--where " + shlex.quote(f"{name}={some[0][:80]}") for name, some in values.items())
    key = toml({name: some[0][:80] for name, some in values.items()})
    return (
        f"the file holds several series, told apart by {seen}; "
        f"choose one, as with {option} (in a scenario, where = {key})"
    )
