"""Text for a terminal, where names that devices chose must stay text."""

from collections.abc import Iterator, Sequence

MAX_SHOWN_CHARS = 40


def printable(text: str) -> str:
    """`text` with anything that could move the cursor or reorder a line spelled out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def plain(name: object, most_chars: int = MAX_SHOWN_CHARS) -> str:
    """`name` made printable, and cut to fit a column."""
    text = printable(str(name))
    if len(text) <= most_chars:
        return text
    half = most_chars // 2
    return f"{text[: half - 1]}…{text[-half:]}"  # files' names often differ at the end


def table(heads: Sequence[str], rows: Sequence[Sequence[str]], right: Sequence[str] = ()) -> Iterator[str]:
    """The lines of a table. The columns whose heads are in `right` hold figures, and align to the right."""
    widths = [max(map(len, column)) for column in zip(heads, *rows, strict=True)]
    for row in (heads, *rows):
        cells = zip(heads, row, widths, strict=True)
        yield "  ".join(
            text.rjust(width) if head in right else text.ljust(width) for head, text, width in cells
        ).rstrip()
