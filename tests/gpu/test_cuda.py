"""The GPU path against the CPU's: on the card if there is one, and else on `cpu_cupy`."""

import os
import shutil
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import liveoct
from gpu import cpu_cupy
from lab_files import fringes, raw_entry, thorlabs
from liveoct import Frame, Header, InputError, Pipeline, sink, stage
from liveoct.engine.card import check_card
from support import scripted, source_settings, system

# Rounding may tip a threshold in a rare line, which then ends a bin sooner or later.
MAX_DIFFERING_SHARE = 0.001
TOLERANCE = 0.001


def has_card():
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount() > 0
    except (ImportError, RuntimeError):
        return False


@pytest.fixture(scope="module", autouse=True)
def _card():
    with pytest.MonkeyPatch.context() as patch:
        if not has_card():
            if sys.platform != "linux" or not shutil.which("c++"):
                (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(
                    "no GPU, and no C++ compiler for Linux"
                )
            for name, module in cpu_cupy.modules().items():
                patch.setitem(sys.modules, name, module)
        yield


def compare(make_source, pipeline="attenuation", **options):
    cpu, cuda = (liveoct.process(make_source(), pipeline, compute=on, **options) for on in ("cpu", "cuda"))
    assert set(cpu) == set(cuda) and any(step["compute"] == "cuda" for step in cuda.description.pipeline.values())
    for name, expected in cpu.items():
        assert (cuda[name].shape, cuda[name].dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind != "f":
            np.testing.assert_array_equal(cuda[name], expected)
            continue
        known = np.isfinite(expected)
        typical = np.median(np.abs(expected[known])) if known.any() else 0
        unknown_differs = np.count_nonzero(known != np.isfinite(cuda[name]))
        value_differs = np.count_nonzero(np.abs(cuda[name] - expected) > TOLERANCE * (np.abs(expected) + typical))
        print(f"{name}: of {known.sum()} known, {unknown_differs} differ in that and {value_differs} in value")
        assert unknown_differs + value_differs <= MAX_DIFFERING_SHARE * known.sum(), name
    return cuda


@pytest.mark.parametrize(("name", "least_share"), [("bois", 0.1), ("LP01_shift", 0.01)])  # the latter is mostly glass
def test_real_scans(data, name, least_share):
    assert np.isfinite(compare(lambda: data / f"callisto/{name}.raw")["attenuation_mean"]).mean() > least_share


@pytest.mark.parametrize("instrument", ["spectral-930", "swept-1310"])
def test_the_independent_phantoms(data, instrument):
    folder = data / "phantoms" / instrument
    compare(lambda: folder / "strips.npy", system=folder / "system.toml")


@pytest.mark.parametrize("background", ["frame-mean", None])
def test_a_volume_with_no_stored_background(data, background):
    compare(lambda: data / "volume/cscan", "structure", system=system(background=background))


@pytest.mark.parametrize(
    "settings",
    [
        source_settings(bscans=70, lines=67, samples=1376),
        source_settings(bscans=12, lines=64, repeats=3),
        source_settings(bscans=4, lines=1),
        source_settings(bscans=2, lines=256, repeats=3, scene="surgery", drift_lines=2),
        source_settings(bscans=2, lines=128, fluid_um=150, fluid_per_mm=0.5, steel_um=300, closer_um=-200),
        source_settings(bscans=2, lines=64) | {"system.multiple_scattering": [[0, 0], [2, 1], [8, 13]]},
        source_settings(bscans=3, lines=200, scene="phantom", layers_per_mm=[6.2, 2.5], instrument="spectral-930"),
        source_settings(bscans=3, lines=64) | {"system.ignore_depths_px": [[90, 99]], "posterior.prior": "layer"},
    ],
)
def test_simulated_scans(settings):
    compare(lambda: "simulator", settings=settings)


@pytest.mark.parametrize("keys", [{}, {"ignore_depths_px": [[170, 175]], "background": "frame-mean"}])
def test_patches_of_a_real_scan_with_a_gap(data, keys):
    pipeline = Pipeline.load("structure").with_stage("patches")
    results = compare(lambda: data / "callisto/bois.raw", pipeline, system=system(**keys))
    assert 0.5 < np.mean(results["patch_of_line"] >= 0) < 0.9


def test_the_brain_presets_classes_and_each_frames_own_reference():
    pipeline = Pipeline.load("brain").with_table("stage", "classifier", {"run_in": "thread"}, "test", Path())
    results = compare(lambda: "simulator", pipeline, settings=source_settings(bscans=3, lines=256))
    assert {0, 1} <= set(results["tissue_class"].ravel().tolist())
    counts, reference = fringes(40)
    entries = {f"Spectral{n}": raw_entry(counts[n] + 99 * n, reference + 99 * n) for n in range(3)}
    assert compare(lambda: thorlabs("scan.oct", entries), "structure")["intensity"][..., :4].max() < 100


def test_the_papers_formula():
    # With no tail it divides by sums of noise near zero. The posterior would spread their rounding over whole cells.
    pipeline = Pipeline.load("structure").with_stage("attenuation", settings={"formula": "first-order", "tail": False})
    compare(lambda: "simulator", pipeline, settings=source_settings(bscans=3, lines=64))


def test_bad_lines_and_the_sources_own_flags():
    feed = liveoct.open("simulator", settings=source_settings(bscans=1, lines=64))
    calibration = feed.description.system.overridden_by(system(background=feed.description.reference_lines))
    spectra = next(iter(feed))["spectra"].astype("f8")
    spectra[3, 5], spectra[9, 5], spectra[20] = np.nan, 4095, 7
    assert compare(lambda: spectra, system=calibration)["line_flags"][0, [3, 9, 20]].tolist() == [4, 1, 2]
    frame = Frame(Header(line_flags=np.uint8(np.arange(64) == 30)), {"spectra": next(iter(feed))["spectra"]})
    assert compare(lambda: scripted(lambda: iter([frame]), 64, 1024), system=calibration)["line_flags"].sum() == 1


def test_clipping_that_nobody_declared(data):
    folder = data / "lab-files/left-aligned-clipping"
    assert compare(lambda: folder / "a.npy", system=folder / "s.toml")["line_flags"].all()


def test_a_cpu_stage_in_the_middle():
    @stage(gives="intensity")
    def blank_a_line(intensity):
        assert type(intensity) is np.ndarray
        return np.where(np.arange(64)[:, None] == 9, np.nan, intensity)

    pipeline = Pipeline.load("attenuation").with_stage(blank_a_line)
    results = compare(lambda: "simulator", pipeline, settings=source_settings(bscans=5, lines=64))
    assert np.isnan(results["surface"]).sum(axis=0).nonzero()[0].tolist() == [9]


def test_images_stay_on_the_card_unless_they_are_wanted(monkeypatch):
    from liveoct.engine import cuda

    downloads, shown, all_through, download = [], [], threading.Event(), cuda._download
    monkeypatch.setattr(cuda, "_download", lambda *arguments: downloads.append(1) or download(*arguments))

    @sink(takes=("surface", "en_face"))
    class Every:
        def write(self, frame):
            if frame.header.seq == 199:
                all_through.set()

    @sink(takes=("intensity",), link="newest")
    class Slow:
        def write(self, frame):
            shown.append(all_through.wait(60))

    pipeline, settings = (
        Pipeline.load("attenuation").with_sink(Every).with_sink(Slow),
        source_settings(bscans=2, lines=64),
    )
    options = {"compute": "cuda", "frames": 200, "line_rate": "max", "headless": True}
    with liveoct.run("simulator", pipeline, settings=settings, **options) as running:
        running.wait()
    assert running.report()["stages"]["en_face"]["processed"] == 200
    assert len(downloads) == len(shown) <= 3


def test_without_a_card_it_is_a_clear_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(InputError, match="needs an NVIDIA card"):
        liveoct.process("simulator", compute="cuda")


def with_card(monkeypatch, capability, cuda, driver):
    modules = cpu_cupy.modules()
    runtime, (major, minor) = modules["cupy.cuda"].runtime, capability
    modules["cupy.cuda"].nvrtc.getVersion, runtime.driverGetVersion = lambda: (cuda, 1), lambda: driver
    runtime.getDeviceProperties = lambda device: {"name": b"Card X", "major": major, "minor": minor}
    monkeypatch.setitem(sys.modules, "cupy", modules["cupy"])


@pytest.mark.parametrize(
    ("capability", "cuda", "driver", "message"),
    [
        ((6, 1), 13, 13_000, r"Card X has compute capability 6\.1, and CUDA 13 needs 7\.5.*gpu-cuda12"),
        ((7, 0), 13, 13_000, r"capability 7\.0.*gpu-cuda12"),
        ((3, 5), 12, 12_000, r"capability 3\.5.*use a newer card"),
        ((8, 6), 13, 12_040, r"driver is for CUDA 12\.4.*update it, or .*gpu-cuda12"),
        ((8, 6), 12, 11_080, r"driver is for CUDA 11\.8.*update it$"),
        ((8, 6), 13, 0, "no NVIDIA driver"),
    ],
)
def test_a_card_or_a_driver_that_is_too_old_is_named_with_the_remedy(monkeypatch, capability, cuda, driver, message):
    with_card(monkeypatch, capability, cuda, driver)
    with pytest.raises(InputError, match=message):
        liveoct.process("simulator", compute="cuda", settings=source_settings(bscans=1, lines=16))


@pytest.mark.parametrize("versions", [((7, 5), 13, 13_000), ((5, 0), 12, 12_000), ((6, 1), 12, 13_000)])
def test_the_oldest_cards_and_drivers_that_will_do_are_taken(monkeypatch, versions):
    with_card(monkeypatch, *versions)
    check_card()
