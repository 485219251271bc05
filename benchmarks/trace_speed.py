"""How long `ebbline trace` takes on large files, and how much memory, beside pandas on the same job.

    python benchmarks/trace_speed.py [--rows 10000000]

Each figure is one fresh process, imports included. pandas is told the separator, the decimal mark and the
date's format, which Ebbline has to find, and does no more than parse the two columns and take the mean.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

WRITE = """
import sys, numpy as np, polars as pl
rows, folder = int(sys.argv[1]), sys.argv[2]
seconds = 1_700_000_000 + np.arange(rows)
rates = np.random.default_rng(0).gamma(2, 5, rows).round(3)
table = pl.DataFrame({"time": seconds, "cell": "A7", "uplink_mbps": rates})
dated = table.with_columns(pl.from_epoch("time"))
table.write_csv(f"{folder}/epochs.csv")
dated.write_csv(f"{folder}/iso.csv", datetime_format="%Y-%m-%d %H:%M:%S")
european = {"separator": ";", "decimal_comma": True, "datetime_format": "%d/%m/%Y %H:%M:%S"}
dated.write_csv(f"{folder}/european.csv", **european)
dated.write_parquet(f"{folder}/table.parquet")
"""
PANDAS = {
    "epochs.csv": "",
    "iso.csv": "parse_dates=['time'], date_format='ISO8601'",
    "european.csv": "sep=';', decimal=',', parse_dates=['time'], date_format='%d/%m/%Y %H:%M:%S'",
}


def measure(*arguments: str) -> tuple[str, str]:
    """What a Python process prints, and what it took."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    wall_s, cpu_s = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    return output, f"{wall_s:5.1f} s ({cpu_s:4.1f} s of CPU) {usage.ru_maxrss / 1024:5.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with TemporaryDirectory() as folder:
        measure("-c", WRITE, str(rows), folder)
        for file in sorted(Path(folder).iterdir()):
            output, took = measure("-m", "ebbline", "trace", str(file), "--column", "uplink_mbps", "--json")
            read = json.loads(output)
            assert (read["samples"], read["step_s"], read["start_s"]) == (rows, 1, 1_700_000_000), read
            line = f"{file.name:14}{file.stat().st_size / 1e6:5.0f} MB   ebbline {took}"
            if file.name in PANDAS and find_spec("pandas"):
                table = (
                    f"pandas.read_csv({str(file)!r}, usecols=['time', 'uplink_mbps'], {PANDAS[file.name]})"
                )
                mean, took = measure("-c", f"import pandas; print({table}.uplink_mbps.mean() * 1e6)")
                assert abs(float(mean) / read["mean_bps"] - 1) < 1e-9
                line += f"   pandas {took}"
            print(line, flush=True)


if __name__ == "__main__":
    main()
