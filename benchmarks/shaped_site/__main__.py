"""Six cameras and a bursty foreground behind a 20 Mbit/s radio, under each way to control uploads.

It needs root, iproute2, nginx and curl. Every figure is what the store's host measured. The picture shows the
first congestion control and seed.
"""

import argparse
import json
import shutil
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import trial
from controls import CONTROLS

from ebbline.units import parse_rate
from ebbline_sdk import namespaces


def main():
    parser = argparse.ArgumentParser(prog="make site ARGS=", description=__doc__)
    parser.add_argument("--controls", nargs="+", choices=CONTROLS, default=list(CONTROLS)[:-1])
    parser.add_argument(
        "--congestion", nargs="+", default=["cubic", "bbr", "reno"], help="TCP's, on the cameras"
    )
    parser.add_argument("--seeds", nargs="+", type=int, default=[1])
    parser.add_argument("--seconds", type=float, default=100, help="of each run; uploads are scaled to it")
    parser.add_argument("--target", type=parse_rate, default="16 Mbit/s")
    parser.add_argument("--jobs", type=int, default=3, help="sites that run at once")
    parser.add_argument("--out", type=Path, default=Path("out"), help="for site.json and site.png")
    options = parser.parse_args()
    if not (namespaces.available() and shutil.which("nginx") and shutil.which("curl")):
        raise SystemExit("this needs root, and the programs ip, tc, nginx and curl")

    runs = product(options.congestion, options.seeds, options.controls)
    print(f"{'':32}{'':12}{'foreground delay':>22}{'clips':>19}{'room':>7}")
    print(
        f"{'control':32}{'TCP':7}{'seed':>5}{'p99, ms':>11}{'over 50':>11}{'in time':>10}{'spare, s':>9}{'used':>7}"
    )
    results = []
    with ProcessPoolExecutor(options.jobs) as pool:
        jobs = [
            pool.submit(trial.run, name, tcp, seed, options.seconds, options.target)
            for tcp, seed, name in runs
        ]
        for job in jobs:
            results.append(result := job.result())
            print(
                f"{CONTROLS[result['control']][0]:32}"
                "{congestion:7}{seed:5}{p99_ms:11.1f}{over_50_ms:11.2%}{in_time:7}/{clips}{least_spare_s:9.1f}"
                "{room_used:7.0%}".format(**result)
                .replace(" -inf", "never")
                .replace(" inf", "lost"),
                flush=True,
            )
            if result["unsent"] > 0.02:
                print(f"  {result['unsent']:.0%} of its foreground was not sent: the machine is too busy")
    from picture import draw

    options.out.mkdir(parents=True, exist_ok=True)
    (options.out / "site.json").write_text(json.dumps(results))
    draw(results[: len(options.controls)], options.target, options.out / "site.png")
    print(f"The picture is {options.out / 'site.png'}")


if __name__ == "__main__":
    main()
