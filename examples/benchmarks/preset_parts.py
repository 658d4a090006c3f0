"""What each part of the presets gives: python preset_parts.py

Each line is a preset with one change, over the preset itself, as geometric means on one split.
"""

import warnings

from preset_tables import PLAIN, TEXTS, Trial
from presets import mean_ratios, measure

import hgbt

QUICK = sorted(set(PLAIN) - {"letter", "leaf_flavia"})  # those two would treble the time
DATED = "bird_strikes", "chicago_ridership", "police_stops"


def list_changes():
    """Yield a preset, a label, the change and the tables."""
    accurate = hgbt.preset("accurate")["ensemble"]
    yield "accurate", "No formulas", {"arithmetic_features": False}, QUICK
    yield "accurate", "No linear start", {"linear_start": False}, QUICK
    yield "accurate", "No deep extra trees", {"ensemble": accurate[:2]}, QUICK
    yield "accurate", "One model in place of the ensemble", {"ensemble": None}, QUICK
    yield "accurate", "No target statistics", {"target_statistics": False}, QUICK
    yield "accurate", "Rows sampled", {"sampling": "mvs", "subsample": 0.7}, QUICK
    yield "accurate", "No text scores", {"text_features": False}, list(TEXTS)
    yield "accurate", "No parts of dates", {"date_features": False}, DATED
    yield "accurate", "No shared trees", {"shared_trees": False}, ["letter", "leaf_flavia"]
    yield "best", "No extra trees with formulas", {"ensemble": accurate}, QUICK
    yield "best", "A rate of 0.1", {"learning_rate": 0.1}, QUICK


def main():
    for name in "sacramento", "uk_vote", "midwest_survey":  # load the kernels before any timing
        measure(Trial(name, 0), hgbt.preset("best") | {"max_iter": 2})
    print("| Preset | Change | Loss | Time | Tables |\n|---|---|--:|--:|--:|")
    unchanged = {}
    for preset, label, change, names in list_changes():
        pairs, parameters = [], hgbt.preset(preset)
        for name in names:
            trial = Trial(name, 0)
            if (preset, name) not in unchanged:
                unchanged[preset, name] = measure(trial, parameters)
            pairs.append((measure(trial, parameters | change), unchanged[preset, name]))
        print(
            "| {} | {} | {:.3f} | {:.2f} | {} |".format(preset, label, *mean_ratios(pairs)),
            flush=True,
        )


if __name__ == "__main__":
    with warnings.catch_warnings(action="ignore"):
        main()
