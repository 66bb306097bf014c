"""Print the accuracy table of docs/methods/attenuation.md. The test scans must be in ../shared/data."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

import liveoct

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
INSTRUMENTS = ("spectral-930", "swept-1310")
EDGE_LINES = 30  # of a strip, left out of the posterior's figures, since they are not homogeneous


def below_um(results: liveoct.Results, surface_px: np.ndarray) -> np.ndarray:
    return (np.arange(results.description.depths) - surface_px[..., None]) * results.description.tissue_pitch_mm() * 1e3


def figures(results: liveoct.Results, surface_px: np.ndarray, truth: float, lines: slice, inner: slice) -> list[float]:
    depth_um, values = below_um(results, surface_px)[:, lines], results["attenuation"][:, lines]
    top, deep = values[(depth_um >= 40) & (depth_um <= 240)], values[depth_um > 240]
    raw, mean, std = (results[name][:, inner] for name in ("attenuation", "attenuation_mean", "attenuation_std"))
    known = np.isfinite(raw)
    error = (mean - truth)[known]
    return [
        100 * (np.nanmean(top) / truth - 1),
        100 * np.isfinite(top).mean(),
        100 * (np.nanmean(deep) / truth - 1),
        np.linalg.norm((raw - truth)[known]) / np.linalg.norm(error),
        100 * np.mean(np.abs(error) <= 1.645 * std[known]),
    ]


def strips(instrument: str) -> Iterator[list[float]]:
    folder = DATA / "phantoms" / instrument
    results = liveoct.process(folder / "strips.npy", "attenuation", system=folder / "system.toml")
    truth = np.load(folder / "strips-truth.npz")
    surface_px = truth["surface_mm"][None] / results.description.depth_pitch_mm
    for first in (0, 200, 600, 800):
        lines, inner = slice(first, first + 200), slice(first + EDGE_LINES, first + 200 - EDGE_LINES)
        yield figures(results, surface_px, truth["attenuation"][first], lines, inner)


def simulated(**values: object) -> liveoct.Results:
    values = {"scene": "phantom", "truth": True, "bscans": 48} | values
    return liveoct.process("simulator", "attenuation", settings={f"source.{k}": v for k, v in values.items()})


def sweep(instrument: str) -> Iterator[list[float]]:
    for snr_db in (20, 30, 45):
        for mu in (2, 4, 7, 10):
            results = simulated(instrument=instrument, snr_db=snr_db, layers_per_mm=[mu])
            yield figures(results, results["true_surface"], mu, slice(None), slice(None))


def main() -> None:
    print("| Phantom | Top, error % | Top, % with a value | Deep, error % | RMS error, raw over posterior | ", end="")
    print("% within 1.645 std |\n|---|---|---|---|---|---|")
    for title, cases in (("Independent, 2.5 to 8.5/mm", strips), ("Simulator, 2 to 10/mm, 20 to 45 dB", sweep)):
        for instrument in INSTRUMENTS:
            ranges = (f"{min(column):.1f} to {max(column):.1f}" for column in zip(*cases(instrument), strict=True))
            print(f"| {title}, {instrument} | {' | '.join(ranges)} |")
    print()
    for instrument in INSTRUMENTS:
        results = simulated(instrument=instrument, inclusion_um=300, bscans=8)
        x_mm = results.description.axis("line").values()
        inclusion = np.nanmean(results["attenuation_mean"][:, np.abs(x_mm - x_mm.mean()) < 0.05])
        results = simulated(instrument=instrument, layers_per_mm=[6.2, 2.5], layer_um=260, bscans=8)
        lower = np.nanmean(results["attenuation"][below_um(results, results["true_surface"]) > 280])
        print(
            f"- Simulated {instrument}: the middle third of a 300 um inclusion of 3.5 in 6.2/mm reads {inclusion:.2f}."
        )
        print(f"  A layer of 2.5/mm under 260 um of 6.2/mm reads {lower:.2f}.")
    results = liveoct.process(DATA / "callisto" / "bois.raw", "attenuation")
    depth_um = below_um(results, results["surface"][0])
    top = np.where((depth_um >= 40) & (depth_um <= 240), results["attenuation"][0], np.nan)
    print(f"- Two blocks of real wood read {np.nanmean(top[:400]):.1f} and {np.nanmean(top[640:]):.1f}/mm, apparent.")


if __name__ == "__main__":
    main()
