"""The demo models at work, and where a model may run."""

import hashlib
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import liveoct
from liveoct import InputError, Pipeline, stage
from liveoct_plugins.models.model import DEMO_FOLDER
from support import cli, in_threads, source_settings

BRAIN, BREAST = (DEMO_FOLDER / f"{preset}-swept-1310.model" for preset in ("brain", "breast"))
VERSION_1 = Path(__file__).with_name("version-1")


def classes_of(preset, arrays=("tissue_class",), settings=None, load=in_threads, **values):
    pipeline = load(preset).pruned_to(arrays)
    return liveoct.process("simulator", pipeline, settings=source_settings(**{"bscans": 1} | values) | (settings or {}))


@pytest.mark.parametrize("instrument", ["swept-1310", "spectral-930"])
def test_the_demo_finds_the_tumour_and_says_that_it_is_a_demo(instrument):
    results = classes_of("brain", ["en_face_class"], load=Pipeline.load, instrument=instrument, bscans=16, truth=True)
    truth = np.take_along_axis(results["true_attenuation"], results["true_surface"].astype(int)[..., None] + 30, 2)[
        ..., 0
    ]
    found = results["class_names"][results["en_face_class"][0]]
    assert (found[truth < 3.6] == "tumour").mean() > 0.95 and (found[truth > 6.1] == "healthy").mean() > 0.95
    np.testing.assert_allclose(results["tissue_probability"].sum(axis=2), 1, rtol=1e-5)
    np.testing.assert_allclose(results["tissue_confidence"], np.ptp(results["tissue_probability"], axis=2), atol=1e-6)
    assert "demo model" in results.description.arrays["en_face_class"].label


def test_breast_tissues_side_by_side_and_in_layers():
    results = classes_of(
        "breast", ["tissue_class", "tissue_layers"], instrument="spectral-930", scene="breast", truth=True
    )
    found = results["class_names"][results["tissue_class"][0]].reshape(4, 128)
    assert min((found[index] == name).mean() for index, name in enumerate(("adipose", "stroma", "tumour"))) > 0.8
    depth_um = (np.arange(512) - results["true_surface"][0, 384:, None]) * 1000 * results.description.tissue_pitch_mm()
    layers = results["tissue_layers"][0, 384:]
    assert (layers[depth_um < 0] == -1).all()
    assert (layers[(depth_um > 30) & (depth_um < 200)] == 0).mean() > 0.7
    assert (layers[(depth_um > 400) & (depth_um < 550)] == 2).mean() > 0.7


def test_a_needle_probes_one_line_gets_the_class_that_it_has_in_a_frame():
    feed = liveoct.open("simulator", settings=source_settings(scene="breast", bscans=1, lines=64))
    spectra, described = next(iter(feed))["spectra"], feed.description
    known = described.system.model_copy(update={"background": described.reference_lines, "line_pitch_um": None})
    known = liveoct.System(**known.model_dump(exclude={"scan"}))
    whole, single = (liveoct.process(scans, "breast", system=known) for scans in (spectra, spectra[:, None]))
    assert single["tissue_class"].shape == (64, 1) and single["tissue_layers"].max() >= 0
    same_surface = whole["surface"][0] == single["surface"][:, 0]
    assert same_surface.mean() > 0.4 and (single["tissue_class"] >= 0).mean() > 0.9
    np.testing.assert_array_equal(single["tissue_class"][same_surface, 0], whole["tissue_class"][0, same_surface])


@pytest.mark.parametrize(
    ("preset", "values"),
    [
        ("brain", {"snr_db": 5}),
        ("breast", {"snr_db": 8, "scene": "breast"}),
        ("brain", {"scene": "phantom", "layers_per_mm": [16], "snr_db": 50}),
        ("brain", {"tissues": ["adipose"]}),
        ("breast", {"scene": "phantom", "layers_per_mm": [14], "snr_db": 50}),
    ],
)
def test_too_little_signal_and_unfamiliar_tissue_are_unknown(preset, values):
    results = classes_of(preset, **values)
    assert (results["tissue_class"] == -1).mean() > 0.9
    assert (np.isnan(results["tissue_probability"]).all(axis=2) == (results["tissue_class"] == -1)).all()


@stage(gives="intensity")
def calm(intensity):
    return intensity


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"source.instrument": "spectral-930"}, "instrument is 'swept-1310', but this run's is 'spectral-930'"),
        ({"system.depth_pitch_um": 7}, "depth_pitch_um is 7.779, but this run's is 7;"),
        ({"system.line_pitch_um": 10}, "line_pitch_um is 8, but this run's is 10"),
        ({"system.refractive_index": 1.45}, "refractive_index is 1.36, but this run's is 1.45"),
        ({"reconstruct.window": "none"}, "reconstruct.window is 'hann', but this run's is 'none'"),
        ({"patches.top_um": 80}, "patches.top_um is 40.0, but this run's is 80.0"),
        ({"classifier.model": BREAST}, "has the method combined; use it with --pipeline breast"),
        ({"classifier.provider": "cuda"}, "provider is 'cuda', which this ONNX Runtime lacks.*choose from cpu"),
    ],
)
def test_a_mismatch_is_refused_with_both_values(settings, words):
    with pytest.raises(InputError, match=words):
        classes_of("brain", settings={"classifier.model": BRAIN} | settings)


def test_a_filter_that_the_model_never_saw_is_refused_also_during_a_run():
    with liveoct.run("simulator", "breast", settings=source_settings(bscans=1, lines=32), headless=True) as running:
        with pytest.raises(
            InputError, match=r"'reconstruct, cell_surface, a_line.*', but this run's is 'reconstruct, object:calm"
        ):
            running.add(calm)
        running.set({"system.depth_pitch_um": 7.85})  # as after a new calibration
        assert running.status()["config_version"] == 1


@pytest.mark.parametrize(("preset", "model"), [("brain", BRAIN), ("breast", BREAST)])
def test_real_scans_need_a_model_of_their_own(data, preset, model):
    ran = cli("run", data / "callisto/bois.raw", "--pipeline", preset, "--headless")
    assert ran.returncode == 1 and "liveoct train" in ran.stderr and ran.stderr.count("\n") == 1
    with pytest.raises(InputError, match="kind of data is 'simulated', but this run's is 'real'"):
        liveoct.process(data / "callisto/bois.raw", in_threads(preset).with_model(model))


def edited(source, change=lambda fields: None, network=None):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile("edited.model", "w") as new:
        fields = json.loads(old.read("model.json"))
        change(fields)
        new.writestr("model.json", json.dumps(fields))
        if "network.onnx" in old.namelist():
            new.writestr("network.onnx", network or old.read("network.onnx"))
    return "edited.model"


def damaged(content):
    Path("damaged.model").write_bytes(content(BREAST.read_bytes()))
    return "damaged.model"


@pytest.mark.parametrize(
    ("preset", "make", "words"),
    [
        ("breast", lambda: "absent.model", "no such model"),
        ("breast", lambda: damaged(lambda data: data[:3000]), "is damaged"),
        ("breast", lambda: damaged(lambda data: data[:900] + b"x" * 8 + data[908:]), "is damaged"),
        ("breast", lambda: edited(BREAST, lambda f: f.update(format=2)), "format 2, from a later liveoct"),
        ("breast", lambda: edited(BREAST, lambda f: f.pop("classes")), "field classes: Field required"),
        ("breast", lambda: edited(BREAST, lambda f: f["classes"].pop()), "classes and templates"),
        ("breast", lambda: edited(BREAST, lambda f: f["templates"]["line"]["signatures"][0].pop()), "templates.line"),
        (
            "breast",
            lambda: edited(BREAST, lambda f: f["setups"]["line_signature"].update(refractive_index="x")),
            "index",
        ),
        ("brain", lambda: edited(BRAIN, network=b"junk"), "can't be loaded"),
        ("brain", lambda: edited(BRAIN, lambda f: f["classes"].append("more")), "limits and classes"),
    ],
)
def test_a_corrupt_model_names_its_fault(preset, make, words):
    with pytest.raises(InputError, match=words) as refusal:
        classes_of(preset, settings={"classifier.model": make()}, load=Pipeline.load, lines=64)
    assert "Traceback" not in str(refusal.value)


def test_a_recording_has_its_models_hash_and_a_replay_notices_another(caplog):
    shutil.copy(BREAST, "own.model")
    options = {"settings": source_settings(bscans=1, lines=16), "out": "case.mcap"}
    liveoct.process("simulator", Pipeline.load("breast").with_model("own.model"), **options)
    digests = liveoct.info("case.mcap")["pipeline"]["classifier"]["digests"]
    assert digests == {"model": hashlib.sha256(BREAST.read_bytes()).hexdigest()}
    shutil.copy(edited(BREAST), "own.model")
    liveoct.process("case.mcap", "recorded")
    assert "its model is not the file that was used then" in caplog.text


@pytest.mark.parametrize(("method", "preset"), [("optical", "brain"), ("combined", "breast")])
def test_models_of_version_1_open_and_work(method, preset):
    tissues = {"brain": ["white-matter", "infiltrated-60"], "breast": ["adipose", "carcinoma"]}[preset]
    trained_with = {"surface.min_snr_db": 8} if preset == "brain" else {}
    results = classes_of(
        preset, settings={"classifier.model": VERSION_1 / f"{method}.model", **trained_with}, tissues=tissues
    )
    assert (results["tissue_class"][0].reshape(2, -1) == [[0], [1]]).mean() > 0.85


def test_a_picture_shows_the_classes():
    liveoct.process("simulator", in_threads("brain"), settings=source_settings(bscans=3, lines=256), out="classes.png")
    pixels = np.rint(imread("classes.png")[..., :3] * 255)
    assert all((pixels == colour).all(axis=2).mean() > 0.005 for colour in ((0x56, 0xB4, 0xE9), (0xE6, 0x9F, 0x00)))
