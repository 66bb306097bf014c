"""The `spectroscopy` preset: its clusters, its fit during a run, and the SVM."""

import miepython
import numpy as np
import pytest
from PIL import Image

import liveoct
from liveoct import InputError, Pipeline
from liveoct.testing import check_stage
from liveoct_plugins.training.api import score, train
from support import Witness, cli, in_threads, source_settings, write

PRESET = Pipeline.load("spectroscopy")
IN_THREADS = in_threads("spectroscopy")


def stained(settings=None, pipeline=IN_THREADS, **source):
    source = source_settings(**{"truth": True, "bscans": 3} | source)
    return liveoct.process("simulator", pipeline, settings=source | (settings or {}))


def accuracy(results):
    truth = results["true_material"]
    return np.mean(results["spectral_cluster"][truth >= 0] == truth[truth >= 0])


def test_the_simulated_foils_are_equally_bright_and_have_mies_colours():
    results = stained({"depth_spectra.method": "stft"}, scene="spheres-4", layer_um=200, bscans=4)
    truth, band = results["true_material"], results.description.arrays["depth_spectra"][2]
    assert np.divide(*(results["intensity"][truth == material].mean() for material in (0, 1))) == pytest.approx(
        1, abs=0.05
    )
    for material, diameter_um in enumerate((1.0, 3.0)):
        measured = np.nanmean(results["depth_spectra"][truth[:, 2::4, 2::4] == material], axis=0)
        assert (
            np.corrcoef(measured, miepython.efficiencies(1.57, diameter_um, band.values() / 1000, 1.41)[2])[0, 1] > 0.95
        )


def test_the_four_phantoms_reach_the_papers_accuracy_each_with_the_same_colour_for_a_material():
    scans = [stained(scene=f"spheres-{phantom}", subject=phantom) for phantom in (1, 2, 3, 4)]
    assert np.mean([accuracy(scan) for scan in scans]) >= 0.937
    assert all(np.unique(scan["spectral_cluster"]).tolist() == [-1, 0, 1] for scan in scans)


@pytest.mark.parametrize("settings", [{"metric": "phasor"}, {"metric": "acf"}, {"metric": "sub"}, {"method": "som"}])
def test_the_other_metrics_and_the_map_find_them_too(settings):
    settings = {f"clusters.{key}": value for key, value in (settings | {"clusters": 2, "shrink": 0}).items()}
    share = accuracy(stained(settings, scene="spheres-4", bscans=1))
    assert max(share, 1 - share) > 0.8


@pytest.mark.parametrize("material", ["spheres-1um", "spheres-3um"])
def test_one_material_at_all_depths_is_one_cluster_and_air_and_noise_have_no_colour(material):
    results = stained(tissues=[material], layer_um=2000, snr_db=15, bscans=2)
    cluster, depth_px = results["spectral_cluster"], np.arange(512) - results["true_surface"][..., None]
    assert np.unique(cluster).tolist() == [-1, 0] and (cluster[(depth_px > 5) & (depth_px < 150)] == 0).mean() > 0.99
    assert (cluster[depth_px < -8] == -1).all() and (cluster[..., 480:] == -1).all()
    unknown = np.isnan(results["depth_spectra"][..., 0])
    assert (np.isnan(results["spectral_rgb"][..., 0]) == unknown).all()
    assert (np.isnan(results["spectral_metric"]) == unknown).all()


@pytest.mark.parametrize("method", ["pca", "sub", "som"])
def test_colours_are_the_same_from_run_to_run_and_from_frame_to_frame(method):
    settings = source_settings(scene="spheres-4", bscans=2) | {"rgb.method": method}
    one, other = (liveoct.process("simulator", IN_THREADS, settings=settings, frames=3) for _ in range(2))
    for name in ("spectral_cluster", "spectral_rgb"):
        np.testing.assert_array_equal(one[name], other[name])
        np.testing.assert_array_equal(one[name][0], one[name][2])
    left, right = (np.nanmean(half, axis=(0, 1, 2)) for half in np.split(one["spectral_rgb"], 2, axis=1))
    assert np.abs(left - right).max() > 0.1


def test_the_fit_waits_for_tissue_and_a_material_that_it_has_not_seen_is_unknown():
    kinds = ({"scene": "blocked", "instrument": "spectral-930"}, {"tissues": ["spheres-1um"]}, {"scene": "spheres-4"})
    feeds = [liveoct.open("simulator", settings=source_settings(bscans=1, **kind)) for kind in kinds]
    calibration = feeds[1].description.system.model_copy(update={"background": feeds[1].description.reference_lines})
    frames = np.array([next(iter(feed))["spectra"] for feed in feeds])
    air, first, both = liveoct.process(frames, IN_THREADS, system=calibration)["spectral_cluster"]
    assert (air == -1).all() and first.max() == 0
    assert (both[:230] == 0).sum() > 8000 and (both[280:] == 0).sum() < 500


def test_narrow_stripes_are_not_taken_for_speckle():
    assert accuracy(stained(tissues=["spheres-1um", "spheres-3um"] * 4, layer_um=300, bscans=1)) > 0.95


def test_a_fit_that_has_to_wait_says_so(caplog):
    results = stained({"clusters.fit_frames": 2}, scene="spheres-4", bscans=2)
    assert results["spectral_cluster"].max(axis=(1, 2)).tolist() == [-1, 1] and "fit_frames is 2" in caplog.text


def test_a_live_fit_holds_through_changes_is_recorded_and_is_made_anew_on_request():
    witness, source = Witness(), source_settings(scene="spheres-4", bscans=7, lines=256)

    def fit_from_now_on():
        version = running.status()["config_version"]
        witness.until(
            lambda: version in witness.descriptions and "fit" in witness.descriptions[version].pipeline["clusters"]
        )
        witness.next_frame(lambda frame: "spectral_cluster" in frame)
        return witness.descriptions[version].pipeline["clusters"]["fit"]

    with liveoct.run(
        "simulator", PRESET.with_sink(witness.sink), settings=source, line_rate=1500, headless=True
    ) as running:
        first = fit_from_now_on()
        running.set({"rgb.method": "sub", "system.refractive_index": 1.4})
        running.lock()
        running.restart("clusters")
        with pytest.raises(InputError, match="locked"):
            running.refit()
        running.start_recording("case.mcap", seconds_before=0)
        assert fit_from_now_on() == first and len(first["centres"]) == 2
        running.stop_recording()
        running.unlock()
        running.set({"depth_spectra.width_um": 120})
        assert fit_from_now_on() == first
        assert cli("ctl", "refit").stdout.startswith("refit clusters")
        assert fit_from_now_on() != first
    replay = liveoct.process("case.mcap", "recorded")
    assert replay.description.pipeline["clusters"]["fit"] == first
    live = {frame.header.seq: frame["spectral_cluster"] for frame in witness.frames if "spectral_cluster" in frame}
    assert (common := live.keys() & replay["seq"].tolist())
    assert all((replay["spectral_cluster"][replay["seq"] == seq] == live[seq]).all() for seq in common)


def test_real_wood_is_one_material_with_an_empty_gap_and_the_picture_says_what_is_assumed(data):
    results = liveoct.process(data / "callisto/bois.raw", IN_THREADS)
    cluster, spec = results["spectral_cluster"][0], results.description.arrays["depth_spectra"]
    assert (cluster[490:590] == -1).all() and (cluster[:, 350:] == -1).all() and (cluster[100, 165:200] == 0).all()
    assert spec[2].values()[[0, -1]] == pytest.approx([874.2, 985.8]) and "assumed" in spec.notes[0]
    liveoct.process(data / "callisto/bois.raw", IN_THREADS, out="wood.png")
    with Image.open("wood.png") as image:
        red, green, blue = np.asarray(image.convert("RGB"), float).reshape(-1, 3).T + 1
    assert np.count_nonzero((abs(red / blue - 0x56 / 0xE9) < 0.03) & (abs(green / blue - 0xB4 / 0xE9) < 0.03)) > 30_000


@pytest.mark.parametrize("name", ["depth_spectra", "metric", "clusters", "rgb"])
def test_the_stages_keep_the_contract(name):
    step = PRESET.steps[name]
    assert check_stage(step.use, name, pipeline=IN_THREADS.pruned_to(step.gives.values())).checks


def labelled(name, subjects):
    """Boxes within each foil of phantom 3, as someone would draw them."""
    rows = ["File;Subject;Label;First line;Last line;Depth from (px);Depth to (px)"]
    for subject in subjects:
        source = source_settings(scene="spheres-3", bscans=1, subject=subject)
        liveoct.process("simulator", Pipeline(), settings=source, out=f"{subject}.mcap")
        truth = next(iter(liveoct.open("simulator", settings=source | {"source.truth": True})))["true_material"]
        for first in range(0, 512, 64):
            for material, label in enumerate(("small", "large")):
                depths = np.flatnonzero((truth[first : first + 40] == material).all(axis=0))
                rows.append(f"{subject}.mcap;{subject};{label};{first};{first + 39};{depths[0] + 4};{depths[-1] - 4}")
    return write(name, "\n".join(rows))


def test_the_svm_learns_from_depth_ranges_and_is_scored_on_phantoms_that_it_has_not_seen():
    report = train("svm", labelled("labels.csv", (1, 2, 3)), "svm.model")
    assert report["validation"] == "each subject left out in turn" and report["scores"]["balanced_accuracy"] > 0.95
    assert score("svm.model", labelled("others.csv", (4,)))["scores"]["balanced_accuracy_with_unknown_as_wrong"] > 0.95
    results = stained(pipeline=IN_THREADS.with_model("svm.model"), scene="spheres-2", subject=5)
    assert results["class_names"].tolist() == ["large", "small"]
    assert np.mean((1 - results["spectral_cluster"] == results["true_material"])[results["true_material"] >= 0]) > 0.93
    with pytest.raises(InputError, match=r"depth_spectra\.bands is 32, but this run's is 16"):
        stained({"depth_spectra.bands": 16}, IN_THREADS.with_model("svm.model"), scene="spheres-2")
    with pytest.raises(InputError, match="depth range, which only the method svm takes"):
        train(
            "fourier", write("deep.csv", "file,subject,label,last_line,first_depth\n1.mcap,1,a,9,5\n2.mcap,1,b,,"), "x"
        )
    for heading, words in (
        ("depth_from_mm", "column 'depth_from_mm' is unknown"),
        ("first_depth", "depths are not in"),
    ):
        with pytest.raises(InputError, match=words):
            train("svm", write("deep.csv", f"file,subject,label,{heading}\n1.mcap,1,a,600\n2.mcap,1,b,"), "x")
