"""Each control's load, and its foreground's delay, over time."""

import numpy as np
from controls import CONTROLS
from matplotlib.figure import Figure
from trial import BIN_S

LAYERS = (("foreground", "#9aa5b1"), ("clips", "#e8871e"), ("backups", "#a9cce8"))


def draw(results, target_bps, path):
    figure = Figure(figsize=(10, 0.7 + 1.0 * len(results)), layout="constrained")
    panels = figure.subplots(len(results), 2, sharex=True, sharey="col", squeeze=False, width_ratios=(3, 2))
    for (load, delay), result in zip(panels, results, strict=True):
        series = result["series"]
        times_s = BIN_S * (np.arange(len(series["delay_ms"])) + 0.5)
        rates = [np.array(series[f"{name}_bps"]) / 1e6 for name, _ in LAYERS]
        names, colours = zip(*LAYERS, strict=True)
        load.stackplot(times_s, *rates, labels=names, colors=colours, linewidth=0)
        load.axhline(target_bps / 1e6, color="black", linestyle="--", linewidth=0.8, label="target")
        late_s = series["late_s"]
        load.plot(late_s, [22.5] * len(late_s), "x", color="#c0392b", label="a clip misses its deadline")
        delay.fill_between(times_s, series["delay_ms"], color="#c0392b", linewidth=0, alpha=0.8)
        weight = "bold" if result["control"] == "shaper" else "normal"
        style = {"loc": "left", "fontsize": 10, "fontweight": weight}
        load.set_title(
            f"{CONTROLS[result['control']][0]}: {result['in_time']} of {result['clips']} clips in time",
            **style,
        )
        delay.set_title(f"{result['over_50_ms']:.1%} of foreground packets over 50 ms", **style)
        load.set(ylim=(0, 25), xlim=(0, times_s[-1]), ylabel="Mbit/s")
        delay.set(ylim=(0, 220), ylabel="worst, ms")
        for panel in (load, delay):
            panel.spines[["top", "right"]].set_visible(False)
    for panel in panels[-1]:
        panel.set_xlabel("seconds")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside upper left", ncols=5, frameon=False)
    figure.savefig(path, dpi=110)
