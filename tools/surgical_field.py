"""Print the table of random scenes in docs/methods/surgical-field.md."""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import scenes

FIRST_SEED = 3000  # beyond those of the tests


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=20, help="of each kind, on each instrument")
    seeds = range(FIRST_SEED, FIRST_SEED + parser.parse_args().draws)
    print("| Kind | Scenes that pass | Most lines wrong, % | Fewest owed lines right, % |\n|---|---|---|---|")
    for kind in scenes.KINDS:
        drawn = ((scenes.draw(kind, instrument, seed), seed % 2) for instrument in scenes.INSTRUMENTS for seed in seeds)
        wrong, right = np.array([scenes.score(*scene) for scene in drawn]).T
        passed, owed = np.count_nonzero((wrong <= 0.03) & ~(right < 0.9)), right[np.isfinite(right)]
        fewest = f"{100 * owed.min():.0f}" if owed.size else "None is owed"
        print(f"| {kind.capitalize()} | {passed} of {len(wrong)} | {100 * wrong.max():.1f} | {fewest} |", flush=True)


if __name__ == "__main__":
    main()
