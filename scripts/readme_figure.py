"""Draw the README's picture from the folder that examples/planck_lensing.py fills.

Usage: python scripts/readme_figure.py FOLDER
"""

import sys
from pathlib import Path

from matplotlib.figure import Figure

import isw

PUBLISHED = (0.91, 0.22)  # Carron, Lewis & Fabbian (2022)

narrowed, own = (isw.load_result(Path(sys.argv[1], f"{name}.json")) for name in ("narrowed", "own"))
amplitudes = {
    "isw, narrowed mask": (narrowed.exact.value, narrowed.exact.total_error),
    "isw, the map's own mask": (own.exact.value, own.exact.total_error),
    "Planck PR4, published": PUBLISHED,
}

figure = Figure(figsize=(8.4, 2.35), layout="constrained")
left, right = figure.subplots(1, 2, width_ratios=(1.2, 1))
isw.plots.isw_map(narrowed, ax=left)
left.set_title("The ISW field that Planck's lensing map predicts", fontsize=10)

for row, (label, (value, error)) in enumerate(amplitudes.items()):
    colour = "0.25" if (value, error) == PUBLISHED else "#0072b2"
    right.errorbar(value, -row, xerr=error, fmt="o", color=colour, capsize=3)
    box = {"color": "white", "pad": 0}
    right.text(0.05, 0.25 - row, f"{label}: {value:.2f} ± {error:.2f}", fontsize=9, color=colour, bbox=box)
right.axvline(1, color="0.7", linestyle="--", zorder=0)
right.set(xlim=(0, 1.45), ylim=(-2.4, 0.7), yticks=[])
right.set_xticks([0, 0.5, 1], ["0\nno ISW effect", "0.5", "1\nΛCDM"])
right.set_title("Its amplitude in Planck's temperature map", fontsize=10)
figure.get_layout_engine().set(wspace=0.08)
figure.savefig(Path(__file__).parents[1] / "docs/static/planck_lensing.png", dpi=100)
