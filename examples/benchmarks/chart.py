"""Draws docs/speed.png from the first table in docs/benchmarks.md: python chart.py"""

from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[2] / "docs"
SHOWN = {
    "1000x20": "1,000 x 20",
    "20000x30": "20,000 x 30",
    "1000000x28": "1,000,000 x 28",
    "50000x500": "50,000 x 500",
    "one-hot CSR 500000x4000": "500,000 x 4,000, sparse",
    "flights_delay": "flights, with categories",
    "letter": "letter, 26 classes",
}

lines = (DOCS / "benchmarks.md").read_text("utf-8").splitlines()
rows = {cells[0]: cells for line in lines if (cells := line.strip("| ").split(" | "))}
figure, axes = plt.subplots(1, 2, sharey=True, figsize=(8, 2.6), layout="constrained")
for ax, title in zip(axes, ("Fit", "Predict"), strict=True):
    ratios = [float(rows[case][rows["Case"].index(title)].rstrip("x")) for case in SHOWN]
    ax.bar_label(ax.barh(list(SHOWN.values()), ratios, color="#2b6cb0"), fmt="%.1fx", padding=3)
    ax.axvline(1, color="#c53030", linewidth=1)
    ax.set(title=title, xticks=[], xlim=(0, 1.15 * max(ratios)))
    ax.spines[["top", "right", "bottom"]].set_visible(False)
axes[0].invert_yaxis()
figure.supxlabel("Speed beside the fastest of LightGBM, XGBoost and scikit-learn (red)", size=10)
figure.savefig(DOCS / "speed.png", dpi=110)
