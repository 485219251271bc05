"""A trace as a scenario names it. Only reading one imports the table library."""

from collections.abc import Sequence
from pathlib import Path

from ebbline_sdk.traces.errors import TraceError, about
from ebbline_sdk.traces.options import TraceOptions
from ebbline_sdk.traces.trace import Trace
from ebbline_sdk.writing import exact_duration, path_from


class TraceSource(TraceOptions):
    """A column of rates, volumes or running totals in a file. What the file itself shows may be left out."""

    def read(self) -> Trace:
        from ebbline_sdk.traces.reading import read_trace

        with about(self.trace):
            return read_trace(self)

    def read_each(self, columns: Sequence[str]) -> dict[tuple[str, ...], Trace | TraceError]:
        """Every series of a long table, by its values in `columns`, or why that series cannot be used.

        `["column"]` asks for every column of a wide table. The file is read once. What `where` says of
        `columns` is set aside.
        """
        from ebbline_sdk.traces.reading import read_each

        with about(self.trace):
            return read_each(self, columns)

    def written(self, folder: Path) -> dict[str, object]:
        """The keys that were given, as a scenario in `folder` has them: the file, its column, and `where` last."""
        keys = self.model_dump(exclude_defaults=True)
        keys |= {key: exact_duration(keys[key]) for key in ("step", "scrape") if key in keys}
        keys["trace"] = path_from(folder, self.trace)
        places = {"trace": 0, "column": 1, "where": 3}
        return dict(sorted(keys.items(), key=lambda item: places.get(item[0], 2)))
