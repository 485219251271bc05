"""A trace as a scenario names it. Only reading one imports the table library."""

from collections.abc import Sequence

from ebbline_sdk.traces.options import TraceOptions
from ebbline_sdk.traces.trace import Trace, TraceError, about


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
