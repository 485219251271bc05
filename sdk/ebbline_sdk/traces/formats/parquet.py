"""Parquet."""

import polars as pl

from ebbline_sdk.traces.formats.file import File, Format
from ebbline_sdk.traces.table import Table


def read(file: File) -> Table:
    return Table.of(pl.scan_parquet(file.path, glob=False, hive_partitioning=False))


FORMAT = Format("Parquet", lambda file: file.start.startswith(b"PAR1"), read)
