"""A real fleet: 1,217 cells judged with one worker and with two, and twenty of them trained.

    python benchmarks/fleet.py SHARED [--cells N] [--trained N] [--effort X] [--workers 1 2] [-o DIR]

SHARED holds traces/itu/CLdata.csv, from the ITU AI/ML in 5G Challenge 2023. The scenario is the one that
`ebbline init` writes for it. Each time is that of a whole command, with its workers' start.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

KEYS = ["BS", "CellName"]
EACH = [word for key in KEYS for word in ("--each", key)]


def ebbline(*arguments: object, workers: int = 2) -> tuple[str, float]:
    """A command's output, and its wall time."""
    environment = os.environ | {"LOKY_MAX_CPU_COUNT": str(workers)}
    start = time.perf_counter()
    command = [sys.executable, "-m", "ebbline", *map(str, arguments)]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, text=True, check=True).stdout
    return output, time.perf_counter() - start


def scenario(table: pl.DataFrame, cells: pl.DataFrame, stem: Path) -> Path:
    """The starter scenario, on these cells' rows."""
    rows, file = stem.with_suffix(".csv"), stem.with_suffix(".toml")
    table.join(cells.select(KEYS), on=KEYS, how="semi", maintain_order="left").write_csv(rows)
    where = [word for key in KEYS for word in ("--where", f"{key}={cells[key][0]}")]
    file.unlink(missing_ok=True)
    ebbline("init", rows, "--column", "load", "--unit", "100 Mbit/s", *where, "-o", file)
    return file


def spread(cells: pl.DataFrame, count: int) -> pl.DataFrame:
    return cells[np.linspace(0, len(cells) - 1, min(count, len(cells))).astype(int)]


def costs(cells: list[dict], name: str) -> np.ndarray:
    return np.array([cell["results"][name]["cost_bytes"] for cell in cells])


def show_records(found: dict, policy: str) -> None:
    count = len(found["cells"])
    held_out = [cell for cell in found["cells"] if cell["held_out"]]
    print(f"\n{policy} against      won   tied   lost   cost ratio   on the {len(held_out):,} held-out cells")
    for rule, record in found["records"][policy].items():
        shares = "".join(f"{record[outcome] / count:7.1%}" for outcome in ("won", "tied", "lost"))
        ratios = [
            costs(cells, policy).sum() / costs(cells, rule).sum() for cells in (found["cells"], held_out)
        ]
        print(f"  {rule:14}{shares}{ratios[0]:13.3f}{ratios[1]:13.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("shared", type=Path)
    parser.add_argument("--cells", type=int, default=sys.maxsize, help="judge only this many")
    parser.add_argument("--trained", type=int, default=20)
    parser.add_argument("--effort", default="1", help="as for ebbline train")
    parser.add_argument("--workers", type=int, nargs="*", default=[2, 1])
    parser.add_argument("-o", "--output", type=Path, help="a new folder, to keep the results")
    options = parser.parse_args()
    table = pl.read_csv(options.shared / "traces/itu/CLdata.csv", infer_schema=False)
    cells = table.group_by(KEYS, maintain_order=True).len()

    with TemporaryDirectory() as scratch:
        os.environ["XDG_CACHE_HOME"] = scratch  # an interrupted run must not shorten this one
        folder = (options.output or Path(scratch) / "results").absolute()
        folder.mkdir(parents=True)
        whole = scenario(table, spread(cells, options.cells), folder / "fleet")
        outputs, times = set(), {}
        for workers in options.workers:
            report = ["--report", folder / "fleet.html"]
            output, times[workers] = ebbline("evaluate", whole, *EACH, "--json", *report, workers=workers)
            outputs.add(output)
            found = json.loads(output)
            counts = f"{len(found['cells']):,} cells judged, {len(found['skipped']):,} skipped"
            print(f"workers: {workers}   {counts}   {times[workers]:.0f} s", flush=True)
        if len(outputs) > 1:
            sys.exit("the results depend on the number of workers")
        if {1, 2} <= times.keys():
            print(f"two workers are {times[1] / times[2]:.2f} times as fast as one, with the same results")
        if outputs:
            (folder / "fleet.json").write_text(output)
            show_records(found, "bundled")

        if options.trained:
            week_long = cells.filter(pl.col("len") > 100)  # the others have one day, and nothing to hold back
            some = scenario(table, spread(week_long, options.trained), folder / "some")
            output, took_s = ebbline(
                "train", some, *EACH, "--effort", options.effort, "-o", folder / "policies"
            )
            print(f"\n{output}Training took {took_s:.0f} s with two workers.")
            own = str(folder / "policies")
            found = json.loads(
                ebbline("evaluate", some, *EACH, "--policy", own, "--policy", "bundled", "--json")[0]
            )
            ours, bundled = costs(found["cells"], own), costs(found["cells"], "bundled")
            print(
                f"On the judged days the folder costs {ours.sum() / bundled.sum():.3f} of the bundled "
                f"policy: less on {(ours < bundled).sum()} cells, more on {(ours > bundled).sum()}."
            )


if __name__ == "__main__":
    main()
