"""Charts in one style, drawn without pyplot, so that the host's backend and open figures are left alone."""

import io
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ebbline.terminal import plain
from ebbline.units import bps_in, bytes_in, format_duration, format_rate, format_size, seconds_in

# Okabe and Ito's palette, then Paul Tol's muted one. Both are safe for the common kinds of colour blindness.
PALETTE = (
    *("#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"),
    *("#332288", "#999933", "#882255", "#44aa99", "#117733", "#aa4499"),
)
WIDTH_IN = 9.6
DPI = 150

_STYLE: dict[str, Any] = {
    "text.parse_math": False,  # a name with two $ in it is not an equation
    "font.size": 9.5,
    "axes.titlesize": 10,
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.prop_cycle": f"cycler(color={PALETTE})",
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.fonttype": "none",  # text stays text, which can be edited
    "svg.hashsalt": "ebbline",
}
_UNDATED = {"png": {"Software": None}, "svg": {"Date": None}, "pdf": {"CreationDate": None}}


@dataclass
class Chart:
    """A picture with its words. `axes` go row by row, and `png` is filled when the drawing ends."""

    title: str
    caption: str
    figure: Figure
    axes: list[Axes]
    png: bytes = b""

    def rendered(self, suffix: str) -> bytes:
        """The picture as a `png`, an `svg` or a `pdf`."""
        picture = io.BytesIO()
        with _styled():
            self.figure.savefig(picture, format=suffix, dpi=DPI, metadata=_UNDATED[suffix])
        return picture.getvalue()

    def legend(self) -> None:
        """One legend above all the axes, with each label once."""
        # matplotlib would hide a label that starts with "_", as a user's name may. Its own start "_child".
        artists: list[Any] = [
            artist
            for axes in self.axes
            for artist in (*axes.lines, *axes.collections, *axes.patches, *axes.containers)
        ]
        handles = {
            label: artist
            for artist in artists
            if (label := str(artist.get_label() or ""))
            and not label.startswith(("_child", "_container", "_nolegend_"))
        }
        legend = self.figure.legend(
            list(handles.values()),
            ["-"] * len(handles),
            loc="outside upper left",
            ncols=len(handles) if sum(len(short(label)) + 8 for label in handles) < 120 else 4,
        )
        for text, label in zip(legend.get_texts(), handles, strict=True):
            text.set_text(short(label))


@contextmanager
def drawing(
    title: str, caption: str = "", *, rows: int = 1, columns: int = 1, height_in: float = 0, **layout: Any
) -> Iterator[Chart]:
    """A chart to draw on, rendered when the block ends. `layout` goes to matplotlib's `subplots`."""
    with _styled():
        figure = Figure(figsize=(WIDTH_IN, height_in or 1.2 + 2 * rows), layout="constrained")
        axes = figure.subplots(rows, columns, squeeze=False, **layout)
        chart = Chart(title, caption, figure, list(axes.flat))
        yield chart
    chart.png = chart.rendered("png")


@contextmanager
def _styled() -> Iterator[None]:
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")  # the tables still show such a name
        yield


def colours(names: Iterable[str]) -> dict[str, str]:
    """A colour for each name. Give every chart the same names, and a policy keeps its colour throughout."""
    return dict(zip(names, cycle(PALETTE)))


def short(name: str) -> str:
    """A name cut to fit a legend or an axis."""
    return plain(name, 28)


def time_unit(span_s: float) -> tuple[float, str]:
    """The unit that suits an axis of this length, as its seconds and its name: `(3600.0, "h")`."""
    name = format_duration(span_s).split()[1]
    return seconds_in(name) or 1, name


def size_unit(size_bytes: float) -> tuple[float, str]:
    """As `time_unit`, for bytes."""
    name = format_size(size_bytes).split()[1]
    return bytes_in(name) or 1, name


def rate_unit(rate_bps: float) -> tuple[float, str]:
    """As `time_unit`, for bits per second."""
    name = format_rate(rate_bps).split()[1]
    return bps_in(name) or 1, name
