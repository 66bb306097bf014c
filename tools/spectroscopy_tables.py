"""Tables 1 to 4 and Figures 3 to 5 of the spectroscopy paper, on simulated phantoms.

Every pixel of a foil is scored, borders too, and an unknown one is wrong. Positive means spheres of 3 um.
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import liveoct
from liveoct_plugins.render.blending import painted
from liveoct_plugins.render.stream import Stream
from liveoct_plugins.render.view import View
from liveoct_plugins.spectroscopy import patterns
from liveoct_plugins.spectroscopy.cells import Cells
from liveoct_plugins.spectroscopy.clusters_stage import SpectralClusters
from liveoct_plugins.training.svm import SvmLearner

PHANTOMS, FRAMES = (1, 2, 3, 4), 8
TWO = {"clusters": 2, "shrink": 0}
METHODS = {
    "ACF": (TWO | {"metric": "acf"}, (62.4, 76.7, 69.3, 87.4), (73.9, 93.0, 64.1)),
    "PHA": (TWO | {"metric": "phasor"}, (81.4, 89.5, 95.6, 94.0), (90.2, 97.1, 82.6)),
    "SUB": (TWO | {"metric": "sub"}, (88.7, 92.3, 86.2, 93.4), (90.2, 96.2, 83.4)),
    "COM": (TWO | {"metric": "com"}, (90.7, 92.4, 91.0, 95.1), (92.3, 95.6, 87.4)),
    "PCA": (TWO, (87.4, 93.4, 95.4, 98.6), (93.7, 98.4, 87.6)),
    "PCA, SOM": (TWO | {"method": "som"}, (79.4, 90.1, 91.6, 98.6), (89.9, 97.6, 82.4)),
    "PCA, shrinking from 5": ({}, None, None),
    "Intensity alone": (None, None, None),
}
"""Settings, then the paper's Table 1 (accuracy) and Table 2."""
SVMS = {3: ((85.7, 72.0, 76.4, 84.4), (84.8, 76.9, 94.0)), 11: ((100, 99.8, 100, 100), (99.4, 99.6, 99.2))}
SVMS |= {22: ((100, 100, 100, 100), (99.9, 100, 99.9))}


def scanned(phantom, subject=0, **settings):
    source = {"scene": f"spheres-{phantom}", "bscans": FRAMES, "truth": True, "subject": subject}
    return liveoct.process(
        "simulator", "spectroscopy", settings={f"source.{k}": v for k, v in source.items()} | settings
    )


def as_pixels(cells, scan):
    across, down = scan.description.arrays["depth_spectra"].attrs["cell_px"]
    return cells.repeat(across, axis=1).repeat(down, axis=2)


def scores(found, scan, is_named):
    """Accuracy, sensitivity and specificity in per cent. Clusters get their better pair of names."""
    truth = scan["true_material"]
    found, truth = found[truth >= 0], truth[truth >= 0]
    right = max([found == truth, found == 1 - truth][: 2 - is_named], key=np.mean)
    return 100 * np.array([right.mean(), right[truth == 1].mean(), right[truth == 0].mean()])


def clustered(scan, settings):
    """Fitted on the first frame, and applied to all."""
    if settings is None:
        return by_intensity(scan)
    stage = SpectralClusters(**settings)
    stage.prepare(scan.description)
    return np.array(
        [
            stage(*arrays)
            for arrays in zip(scan["depth_spectra"], scan["spectral_contrast"], scan["surface"], strict=True)
        ]
    )


def by_intensity(scan):
    """In dB, with the cells, the mask and the smoothing that the spectra have."""
    description, known = scan.description, np.isfinite(scan["depth_spectra"][..., 0])
    cells = Cells.for_smoothing(169 / description.system.line_pitch_um, 0.123 / description.depth_pitch_mm)
    power = scan["intensity"].reshape(FRAMES, known.shape[1], cells.size_px[0], known.shape[2], -1).mean(axis=(2, 4))
    sums = np.array([cells.smoothed(pair) for pair in np.stack([power * known, known], axis=-1, dtype="f4")])[known]
    levels, found = np.log(sums[:, :1] / sums[:, 1:]), np.full(known.shape, -1)
    found[known] = patterns.nearest(levels, patterns.k_means(levels, 2))
    return as_pixels(found, scan)


def svm_scores(components, trained_on, scan):
    across, down = scan.description.arrays["depth_spectra"].attrs["cell_px"]
    spectra = np.concatenate([one["depth_spectra"] for one in trained_on])
    labels = np.concatenate([one["true_material"][:, across // 2 :: across, down // 2 :: down] for one in trained_on])
    used = np.isfinite(spectra[..., 0]) & (labels >= 0)
    learner = SvmLearner(
        components, 0, {"depth_spectra": spectra[used]}, labels[used].astype(int), np.zeros(used.sum(), int)
    )
    known = np.isfinite(scan["depth_spectra"][..., 0])
    found, odds = np.full(known.shape, -1), learner.scores({"depth_spectra": scan["depth_spectra"][known]})
    found[known] = np.where(np.isnan(odds[:, 0]), -1, odds.argmax(axis=1))
    return scores(as_pixels(found, scan), scan, is_named=True)


def print_table(title, columns, rows):
    print(f"\n{title}. SIMULATED; the paper's figure is in brackets.\n\n| | {' | '.join(columns)} |")
    print("|---" * (len(columns) + 1) + "|")
    for name, (ours, theirs) in rows.items():
        cells = (f"{own:.1f}" + (f" ({theirs[index]:g})" if theirs else "") for index, own in enumerate(ours))
        print(f"| {name} | {' | '.join(cells)} |")


def figure(scans):
    """Figures 3 and 5 for each phantom, and Figure 4's four stains of phantom 3."""
    result = Figure((12, 3.4), layout="constrained")
    sub, som = (scanned(3, **{"rgb.method": method}) for method in ("sub", "som"))
    pictures = [(scan, "", f"Phantom {n}") for n, scan in scans.items()]
    pictures += [(scan, "spectral_cluster", f"Phantom {n}, PCA and K-means") for n, scan in scans.items()]
    pictures += [(scans[3], "spectral_metric", "Phantom 3, COM"), (sub, "spectral_rgb", "Phantom 3, SUB")]
    pictures += [(scans[3], "spectral_rgb", "Phantom 3, PCA-RGB"), (som, "spectral_rgb", "Phantom 3, SOM-RGB")]
    for pane, (scan, overlay, title) in zip(result.subplots(3, 4).ravel(), pictures, strict=True):
        arrays = {name: scan[name][FRAMES // 2] for name in ("intensity", overlay) if name}
        pixels = painted(Stream(scan.description), liveoct.Frame(liveoct.Header(), arrays), View(overlay=overlay))
        pane.imshow(
            pixels[90:290], aspect=1000 * scan.description.depth_pitch_mm / scan.description.system.line_pitch_um
        )
        pane.set_title(title, fontsize=9, loc="left")
        pane.set_axis_off()
    result.suptitle("SIMULATED phantoms of 1 and 3 µm spheres, 2 mm wide", fontsize=10)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, default=Path("docs/images/spectroscopy.jpg"))
    path, scans = parser.parse_args().figure, {phantom: scanned(phantom) for phantom in PHANTOMS}
    each, means = [f"Phantom {n}" for n in PHANTOMS], ("Accuracy", "Sensitivity", "Specificity")

    found = {n: np.array([scores(clustered(s, m[0]), s, False) for s in scans.values()]) for n, m in METHODS.items()}
    print_table("Table 1: accuracy of clusters", each, {n: (found[n][:, 0], m[1]) for n, m in METHODS.items()})
    print_table("Table 2: their means", means, {n: (found[n].mean(axis=0), m[2]) for n, m in METHODS.items()})

    others = {phantom: [scan for n, scan in scans.items() if n != phantom] for phantom in PHANTOMS}
    rows = {f"{n} PCs": ([svm_scores(n, others[p], scans[p])[0] for p in PHANTOMS], t[0]) for n, t in SVMS.items()}
    print_table("Table 3: accuracy of the SVM, trained on the other three", each, rows)
    new, old = [scanned(phantom, subject=phantom) for phantom in PHANTOMS], list(scans.values())
    rows = {f"{n} PCs": (np.mean([svm_scores(n, old, scan) for scan in new], axis=0), t[1]) for n, t in SVMS.items()}
    print_table("Table 4: the SVM, trained on all four, on four new ones", means, rows)
    figure(scans).savefig(path, dpi=110)


if __name__ == "__main__":
    main()
