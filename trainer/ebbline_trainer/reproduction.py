"""Both papers' experiments, as one report."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from ebbline_sdk.report import Section, Table, write_report
from ebbline_trainer.cell import reproduction as cell
from ebbline_trainer.handset import reproduction as handset

REPORT = "reproduction.html"
TITLE = "The two papers, reproduced"
QUICK = "This is a quick run, with a fraction of the full run's training."


def run_experiments(
    folder: Path, *, seed: int, quick: bool, say: Callable[[str], object], progress: bool
) -> Iterator[Section]:
    """Give each experiment's section as it ends. The report in `folder` always holds those given so far."""
    sections = []
    for half in (cell, handset):
        for section in half.reproduce(folder, seed=seed, quick=quick, say=say, progress=progress):
            sections.append(replace(section, notes=[QUICK, *section.notes]) if quick else section)
            write_report(folder / REPORT, TITLE, sections)
            yield sections[-1]


def as_text(section: Section) -> str:
    """A section for the terminal: all but its charts."""
    tables = [str(item) for item in section.content if isinstance(item, Table)]
    notes = "\n".join(f"- {note}" for note in section.notes)
    return "\n\n".join((f"{section.title}\n{'=' * len(section.title)}", section.answer, *tables, notes))
