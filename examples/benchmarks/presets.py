"""The presets against their peers' stored results: python presets.py [accurate|best] [options]

Loss is RMSE or log loss, and time is processor seconds on one thread. A ratio is a geometric mean
over the splits for which preset_peers.py has stored the peer's result.
"""

import argparse
import json
import warnings
from statistics import geometric_mean

from preset_peers import read_stored
from preset_tables import CHOOSING, LARGEST, PLAIN, TEXTS, Trial

import hgbt

GROUPS = {
    "plain": (PLAIN, ["catboost", "portfolio"]),
    "text": (list(TEXTS), ["catboost", "skrub"]),
    "full": (LARGEST, ["catboost"]),
}


def measure(trial, parameters):
    kind = hgbt.HistGBClassifier if trial.classifies else hgbt.HistGBRegressor
    return trial.measure(kind(**parameters, n_jobs=1, random_state=trial.seed))


def mean_ratios(pairs):
    """Given pairs of (loss, seconds), return the mean ratio of each, and the number of pairs."""
    ratios = [
        geometric_mean(ours[i] / theirs[i] for ours, theirs in pairs) for i in (0, 1) if pairs
    ]
    return [*ratios, len(pairs)] if pairs else None


def show(label, cells):
    texts = ["{:.3f} | {:.3f} | {}".format(*each) if each else "| |" for each in cells]
    print(f"| {label} |", " | ".join(texts), "|", flush=True)


def compare(group, parameters, seeds):
    (names, peers), stored, is_full = GROUPS[group], read_stored(), group == "full"
    print("| Table |", " | ".join(f"Loss / {peer} | Time | Splits" for peer in peers), "|")
    print("|---" + "|--:" * 3 * len(peers) + "|")
    rows = {}
    for name in names:
        pairs = {peer: [] for peer in peers}
        for seed in seeds:
            if known := [peer for peer in peers if (peer, name, seed, is_full) in stored]:
                ours = measure(Trial(name, seed, is_full), parameters)
                for peer in known:
                    pairs[peer].append((ours, stored[peer, name, seed, is_full]))
        rows[name] = list(map(mean_ratios, pairs.values()))
        show(name + "\\*" * (name in CHOOSING), rows[name])
    halves = {"Starred": CHOOSING, "Unstarred": set(names) - CHOOSING, "All": names}
    for label, chosen in halves.items():
        columns = zip(*(cells for name, cells in rows.items() if name in chosen), strict=True)
        show(
            f"**{label}**",
            [mean_ratios([(each, (1, 1)) for each in one if each]) for one in columns],
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", choices=["accurate", "best"])
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--change", type=json.loads, default={}, help="to the preset, as JSON")
    options, warning_filter = parser.parse_args(), warnings.catch_warnings(action="ignore")
    parameters = hgbt.preset(options.preset) | options.change
    with warning_filter:
        for name in "sacramento", "uk_vote", "midwest_survey":  # load the kernels before any timing
            measure(Trial(name, 0), parameters | {"max_iter": 2})
        for group in options.groups:
            compare(group, parameters, options.seeds)


if __name__ == "__main__":
    main()
