"""Draw our versions of Fig. 1, 4, 5 and 6 of "Bayesian analysis of depth resolved OCT attenuation coefficients".

All data are simulated as in the paper: Eq. 2, times independent exponential speckle.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import liveoct
from liveoct_plugins.attenuation.layer_prior import layer_posterior

PITCH_MM, LINE_PITCH_MM, KEPT = 0.0068, 0.022, 0.7
RANDOM = np.random.default_rng(0)


def speckled(mu: np.ndarray) -> np.ndarray:
    return 0.3e7 * mu * np.exp(-2 * PITCH_MM * np.cumsum(mu, axis=1)) * RANDOM.exponential(size=mu.shape)


def estimates(intensity: np.ndarray) -> np.ndarray:
    """The `attenuation` stage, set to the paper's Eq. 8."""

    @liveoct.stage(gives="surface")
    def surface(intensity: np.ndarray) -> np.ndarray:
        return np.zeros(len(intensity))

    as_in_paper = {"formula": "first-order", "tail": False, "skip_um": 0}
    pipeline = liveoct.Pipeline().with_stage(surface).with_stage("attenuation", settings=as_in_paper)
    system = {"content": "intensity", "depth_pitch_um": PITCH_MM * 1000, "refractive_index": 1, "noise_db": -300}
    return liveoct.process(intensity, pipeline, system=liveoct.make_system(system))["attenuation"][0]


def posterior(mu: np.ndarray, layer_mean: float, zeta: float) -> tuple[np.ndarray, np.ndarray]:
    mean, std = np.empty((2, *mu.shape), np.float32)
    layer_posterior(mu.astype(np.float32), np.zeros_like(mean), 1, layer_mean, zeta, mean, std)
    return mean, std


def recovered(layer_mean: float, zeta: float, lines: int, depths: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Truth drawn from the prior, its estimates and their posterior means, without the bottom 30%."""
    truth = RANDOM.normal(layer_mean, np.sqrt(zeta * layer_mean), (lines, depths)).clip(1e-3)
    raw = estimates(speckled(truth))[:, : int(KEPT * depths)]
    return truth[:, : raw.shape[1]], raw, posterior(raw, float(np.nanmean(raw)), zeta)[0]


def show(figure: Figure, pane, values: np.ndarray, title: str, **style) -> None:
    extent = (0, len(values) * LINE_PITCH_MM, values.shape[1] * PITCH_MM, 0)
    figure.colorbar(pane.imshow(values.T, extent=extent, aspect="auto", interpolation="nearest", **style), ax=pane)
    pane.set(title=title, xlabel="position (mm)", ylabel="depth (mm)")


def figure_1(figure: Figure) -> None:
    mu = np.linspace(1e-4, 1.1, 4000)
    for pane, values in zip(figure.subplots(1, 2), ((0.08, 1.3), (0.015,)), strict=True):
        for estimate in values:
            density = np.exp(-estimate / mu - (mu - 0.4) ** 2 / (2 * 0.0687 * 0.4)) / mu
            mean, std = (moment.item() for moment in posterior(np.array([[estimate]]), 0.4, 0.0687))
            label = f"estimate {estimate}: {mean:.4f} ± {std:.4f}"
            (curve,) = pane.plot(mu, density / np.trapezoid(density, mu), label=label)
            pane.axvline(mean, color=curve.get_color(), linestyle=":")
        pane.set(xlabel="attenuation (1/mm)", ylabel="posterior density")
        pane.legend()


def figure_4(figure: Figure) -> None:
    panes = figure.subplots(1, 4)
    intensity = speckled(np.full((500, 500), 2.0))
    raw, kept = estimates(intensity), int(KEPT * 500)
    show(figure, panes[0], 10 * np.log10(intensity), "B-scan (dB)", cmap="gray", vmin=0)
    show(figure, panes[1], raw, "Eq. 8 (1/mm)", vmin=0, vmax=10)
    panes[1].axhline(kept * PITCH_MM, color="red")
    top, x = raw[:, :kept].ravel(), np.linspace(0, 12, 100)
    panes[2].hist(top, x, density=True)
    panes[2].plot(x, np.exp(-x / 2) / 2)
    panes[2].set(title=f"mean {top.mean():.2f}, std/mean {top.std() / top.mean():.2f}", xlabel="estimate (1/mm)")
    below = np.cumsum(intensity[:, ::-1], axis=1)[:, ::-1][:, 1:kept]
    panes[3].plot(np.arange(kept - 1) * PITCH_MM, below.std(axis=0) / below.mean(axis=0))
    panes[3].set(title="variation of the denominator", xlabel="depth (mm)", ylim=(0, 0.2))


def figure_5(figure: Figure) -> None:
    zeta = 1e-6 / (0.02**2 * PITCH_MM)
    truth, raw, mean = recovered(2.0, zeta, 200, 2000)
    titles = ["truth (1/mm)"] + [
        f"{name}: RMS error {np.sqrt(np.nanmean((values - truth) ** 2)):.2f}"
        for name, values in (("Eq. 8", raw), ("posterior mean", mean))
    ]
    for pane, values, title in zip(figure.subplots(1, 3), (truth, raw, mean), titles, strict=True):
        show(figure, pane, values, title, vmin=0, vmax=6)


def figure_6(figure: Figure) -> None:
    panes, layer_means = figure.subplots(1, 2, sharey=True), np.linspace(0.4, 3.0, 8)
    for zeta in (0.001, 0.01, 0.1):
        runs = [recovered(layer_mean, zeta, 8, 2000) for layer_mean in layer_means]
        for index, pane in enumerate(panes, 1):
            errors = [np.sqrt(np.nanmean((run[index] - run[0]) ** 2)) for run in runs]
            pane.semilogy(layer_means, errors, "o-", label=f"zeta {zeta}/mm")
    for pane, title in zip(panes, ("Eq. 8", "posterior mean"), strict=True):
        pane.set(title=title, xlabel="layer mean (1/mm)", ylabel="RMS error (1/mm)")
    panes[0].legend()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path(__file__).parents[1] / "docs" / "images")
    folder = parser.parse_args().folder
    for number, draw, width in ((1, figure_1, 9), (4, figure_4, 14), (5, figure_5, 12), (6, figure_6, 9)):
        figure = Figure((width, 3.4), layout="constrained")
        draw(figure)
        figure.savefig(folder / f"bayesian-fig{number}.png", dpi=80)


if __name__ == "__main__":
    main()
