"""The cell's baselines and bound, beside the figures of an independent implementation.

Usage: python benchmarks/cell_baselines.py FOLDER

FOLDER holds the six Barcelona scenarios. Figures are mean MB a day over 20 draws on the held-out blocks. The
script fails if a figure is more than 10% from the reference. Late bytes and bounds come from a few bad hours,
and where they are small they vary by half from seed to seed, so they get 10% of the tuned rule's cost too.
"""

import sys
from pathlib import Path

import numpy as np

import ebbline_sdk
from ebbline_sdk.tables import Table

COLUMNS = {
    "no control": ("no control", "cost_bytes"),
    "MDOP excess": ("MDOP", "excess_bytes"),
    "MDOP late": ("MDOP", "late_bytes"),
    "laxity": ("laxity", "cost_bytes"),
    "tuned rule": ("tuned rule", "cost_bytes"),
    "bound": ("bound", "cost_bytes"),
}
REFERENCE_MB = {
    "elborn-light": (5617, 3529, 2476, 3591, 3591, 1870),
    "elborn-heavy": (9748, 5586, 5761, 5868, 5764, 3567),
    "poblesec-light": (1053, 721, 44, 696, 529, 2),
    "poblesec-heavy": (2056, 1129, 654, 1092, 1012, 169),
    "lescorts-light": (405, 175, 9, 169, 82, 0),
    "lescorts-heavy": (1102, 399, 359, 380, 314, 27),
}
REFERENCE_RATIOS = {"no control": 0.97, "laxity": 0.51, "tuned rule": 0.41}


def main(folder: Path) -> None:
    rows, ratios, apart = [], [], []
    for name, reference in REFERENCE_MB.items():
        comparison = ebbline_sdk.evaluate(folder / f"{name}.toml", {}, seeds=20)
        rows.append([name])
        for (label, column), expected in zip(COLUMNS.items(), reference, strict=True):
            mean, _, high = np.array(comparison.mean(*column)) / 1e6
            rows[-1].append(f"{mean:,.0f} ± {high - mean:,.0f} ({expected:,})")
            if abs(mean - expected) > 0.1 * max(expected, reference[-2]):
                apart.append(f"{name}, {label}")
        ratios.append([comparison.ratio(rule, "MDOP").mean for rule in REFERENCE_RATIOS])

    print(Table("MB a day, with the reference in brackets", ["", *COLUMNS], rows))
    for (rule, expected), ratio in zip(REFERENCE_RATIOS.items(), np.exp(np.log(ratios).mean(0)), strict=True):
        print(f"{rule} ÷ MDOP, geometric mean: {ratio:.2f} ({expected})")
    if apart:
        sys.exit(f"More than 10% apart: {'; '.join(apart)}")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
