"""Draws the README's picture: a day of the demo's cell, with no control and with the bundled policy.

Usage: python benchmarks/load_picture.py docs/load.png
"""

import sys

import ebbline_sdk
from ebbline.files import write_atomically
from ebbline_sdk.cell.charts import load_chart

comparison = ebbline_sdk.evaluate("demo-cell", {"Ebbline": None}, seeds=1, bound=False)
write_atomically(sys.argv[1], load_chart(comparison, ["no control", "Ebbline"]).png)
