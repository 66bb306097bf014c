"""From a labels file to a model and its report."""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import beta

import liveoct
from liveoct import InputError, Pipeline
from liveoct_plugins.classification.onnx_session import Session
from liveoct_plugins.models.model import Model
from liveoct_plugins.training import samples
from liveoct_plugins.training.api import score, train
from liveoct_plugins.training.labels import END, Row, read_labels
from liveoct_plugins.training.learning import balanced, likeliest_scale
from liveoct_plugins.training.networks import NetworkLearner
from liveoct_plugins.training.scores import scores_of
from support import cli, in_threads, numbered, source_settings, write

HEADING = "file,subject,label,first_frame,last_frame,first_line,last_line\n"


@pytest.fixture(scope="module")
def scans(tmp_path_factory):
    """Six subjects with adipose, carcinoma, and 7 and 3 per mm, 128 lines each. Their brightness and height differ."""
    folder = tmp_path_factory.mktemp("scans")
    for subject in range(6):
        values = {"tissues": ["adipose", "carcinoma"], "subject": subject, "lines": 256, "bscans": 2}
        liveoct.process(
            "simulator", Pipeline(), settings=source_settings(**values), out=folder / f"breast{subject}.mcap"
        )
        values = {
            "scene": "phantom",
            "layers_per_mm": [7],
            "inclusion_per_mm": 3,
            "inclusion_um": 1024,
            "seed": subject,
        }
        values |= {"lines": 384, "bscans": 4, "snr_db": 32 + subject}
        liveoct.process(
            "simulator", Pipeline(), settings=source_settings(**values), out=folder / f"brain{subject}.mcap"
        )
    return folder


def labels(scans, organ, subjects, name="labels.csv", names=("healthy", "tumour")):
    rows = (
        f"{scans}/{organ}{n}.mcap,P{n},{label},,,{128 * i + 4},{128 * i + 123}\n"
        for n in subjects
        for i, label in enumerate(names)
    )
    return write(name, HEADING + "".join(rows))


@pytest.mark.parametrize(
    ("method", "least"), [("fourier", 0.9), ("periodicity", 0.8), ("combined", 0.9), ("optical", 0.95), ("cnn", 0.9)]
)
def test_each_method_learns_and_scores_new_subjects_live_as_it_did_held_out_ones(scans, method, least):
    organ = "brain" if method in ("optical", "cnn") else "breast"
    folds, validation = (2, "each of 2 groups of subjects") if method == "cnn" else (None, "each subject")
    report = train(method, labels(scans, organ, range(4)), "own.model", steps=200, folds=folds)
    assert report["validation"] == f"{validation} left out in turn"
    assert report == json.loads(Path("own.model.report.json").read_text()) and report["simulated"]
    held_out = report["scores"]
    assert list(held_out["by_subject"]) == ["P0", "P1", "P2", "P3"] and held_out["balanced_accuracy"] > least
    assert Model.load(Path("own.model")).scores["by_class"] == held_out["by_class"]
    assert "P0" not in Model.load(Path("own.model")).model_dump_json()
    live = score("own.model", labels(scans, organ, (4, 5), "others.csv", ("Healthy", "TUMOUR")), "others.html")[
        "scores"
    ]
    assert live["balanced_accuracy"] > least and live["unknown_share"] < 0.1 and live["calibration_error"] < 0.12
    assert np.sum(live["confusion"]) == 2 * 2 * 120 * (4 if organ == "brain" else 2)


def test_no_subject_is_scored_by_a_model_that_has_seen_it(scans):
    """With the labels of two of the subjects exchanged, each is outvoted by the rest."""
    text = (
        labels(scans, "breast", (0, 1)).read_text()
        + labels(scans, "breast", (2, 3), names=("tumour", "healthy")).read_text()
    )
    assert train("fourier", write("mixed.csv", text), "own.model")["scores"]["balanced_accuracy"] < 0.25
    assert Model.load(Path("own.model")).scale < 0.01  # and its probabilities say that it knows nothing


def test_a_seed_gives_the_same_file_and_the_exported_network_is_the_trained_one(scans):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train("cnn", labels(scans, "brain", (0, 1)), name, steps=5, seed=seed)
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()

    random = np.random.default_rng(0)
    arrays = {name: random.uniform(1, 2, 8).astype(np.float32) for name in ("patch_attenuation", "patch_contrast")}
    arrays["patches"] = random.standard_normal((8, 21, 9), np.float32)
    for size, weights in (("small", (1e4, 3e4)), ("paper", (7e6, 9e6))):
        learner = NetworkLearner("cnn", size, 2, 0, lambda: None, arrays, np.arange(8) % 2, np.arange(8))
        network = learner.fields()["network"]
        assert weights[0] < len(network) / 4 < weights[1]
        np.testing.assert_allclose(
            Session(network, "cpu", "")(arrays["patches"][:, None]), learner.scores(arrays), atol=1e-4
        )


def test_real_scans_of_one_subject_give_a_model_that_runs_live_and_says_that_it_is_not_validated(data):
    wood, film = data / "callisto/bois.raw", data / "callisto/LP01_shift.raw"
    write("labels.csv", f"{HEADING}{wood},bench,<b>$left,,,0,400\n{wood},bench,right,,,640,\n{film},bench,film,,,,\n")
    shallow = {"patches.depth_um": 150}  # the film lies under glass, near the end of the range
    for method, preset, settings in (("combined", "breast", {}), ("optical", "brain", shallow)):
        changes = [f"--set={key}={value}" for key, value in settings.items()]
        ran = cli("train", method.upper(), "labels.csv", "--out", method, *changes)
        assert ran.returncode == 0 and "Nothing was validated" in ran.stdout and "Training: 100%" in ran.stderr, (
            ran.stderr
        )
        assert "Nothing was validated" in Path(f"{method}.report.html").read_text()
        options = (
            "--pipeline",
            preset,
            "--model",
            method,
            "--loop",
            "--frames",
            3,
            "--headless",
            "--report",
            f"{preset}.json",
        )
        assert cli("run", wood, *options, *changes).returncode == 0
        assert json.loads(Path(f"{preset}.json").read_text())["stages"]["classifier"]["processed"] > 0
        results = liveoct.process(wood, in_threads(preset).with_model(method), settings=settings)
        assert (results["tissue_class"][0, 490:590] == -1).all() and np.isin(
            results["tissue_class"][0, :400], (0, 2)
        ).mean() > 0.7
        assert "not validated" in results.description.arrays["tissue_class"].label


def test_the_report_has_its_parts_and_names_stay_text(scans):
    train("combined", labels(scans, "breast", range(3), names=("<script>$a_$", "_b")), "own.model")
    page = Path("own.model.report.html").read_text()
    assert "<script>" not in page and "&lt;script&gt;" in page
    for words in (
        "sensitivity",
        "specificity",
        "Confusion matrix",
        "data:image/png",
        "unknown",
        "P2",
        "SIMULATED",
        "medical",
    ):
        assert words in page
    with pytest.raises(InputError, match=r"own\.model exists"):
        train("combined", "labels.csv", "own.model")


def test_running_a_model_needs_no_torch_and_training_a_network_asks_for_it(scans):
    code = """import sys; sys.modules["torch"] = sys.modules["onnx"] = None
import liveoct
from liveoct_plugins.training.api import train
pipeline = liveoct.Pipeline.load("brain").with_stage("brain", "classifier", run_in="thread")
print(liveoct.process("simulator", pipeline, frames=1)["tissue_class"].max())
train("cnn", "labels.csv", "own.model")"""
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ran.stdout == "0\n" and "needs torch" in ran.stderr and "liveoct[train]" in ran.stderr


def test_only_labelled_frames_are_read_and_a_long_row_keeps_an_even_share(scans, monkeypatch):
    monkeypatch.setattr(samples, "MAX_SAMPLES", 100)
    path = scans / "brain0.mcap"
    text = f"{HEADING}{path},P,healthy,3,3,0,99\n{path},P,tumour,0,1,150,229\n"
    path = scans / "brain1.mcap"
    text += f"{path},Q,healthy,2,2,,99\n{path},Q,tumour,2,,150,229"
    report = train("fourier", write("labels.csv", text + f"\n{path},Q,healthy,0,0,300,300"), "own.model")
    scores = report["scores"]
    assert np.sum(scores["confusion"], axis=1).tolist() == pytest.approx([201, 320], abs=1)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ("a.npy,P,x,,,0,1\nb.npy,P,y", "row 3: there is no file b.npy"),
        ("a.npy,P,x,0,1,0,2\n\na.npy,P,y,1,1,2,3", "row 4 overlaps row 2 in a.npy"),
        ("a.npy,P,x,0,0\na.npy,Q,x,1,1\na.npy,P,y,2,2", "row 4: the class 'y' has one subject, 'P'"),
        ("a.npy,P,x,0,0\na.npy,P,X,1,1", "the column label has 1 different names"),
        ("a.npy,P,x,0,0\na.npy,,y,1,1", "row 3: subject is empty"),
        ("a.npy,P,x,2,1", "row 2: first_frame is 2 and last_frame is 1"),
        ("a.npy,P,x,-1,1", "row 2: first_frame is '-1'"),
        ("a.npy,P,x,1.5,2", "row 2: first_frame is '1.5'"),
        ("a.npy,P,x,0,1.000", "row 2: last_frame is '1.000', which may be 1 or 1000"),
        ("a.npy,P,x,0,0,0,1,7", "row 2 has more cells"),
        ("a.npy,P,x,0,0\na.npy,P,y,1,3", "row 3: its frames are not in a.npy, which has 0 to 2"),
        ("a.npy,P,x,0,0\na.npy,P,y,1,1,0,4", "row 3: its lines are not in a.npy, which has 0 to 3"),
        ("a.npy,P,x,0,0\na.npy,P,y,1,1", "row 2: the class 'x' has no usable tissue"),
        ('a.npy,P,x,0,0\na.npy,P,"y,1,1\na.npy,Q,z', "check its quotes"),
        ("a.npy,P,Unknown", "row 2: label is 'Unknown'"),
        ("a.npy,P,x\nlabels.csv,P,y", "row 3: .*no format that liveoct knows"),
    ],
)
def test_a_wrong_row_is_named(rows, words):
    np.save("a.npy", numbered(3, samples=512))
    with pytest.raises(InputError, match=words):
        train("fourier", write("labels.csv", HEADING + rows), "own.model", settings={"system.depth_pitch_um": 5})
    assert not Path("own.model").exists()


def test_scans_of_two_instruments_are_refused(scans):
    liveoct.process(
        "simulator", Pipeline(), settings=source_settings(instrument="spectral-930", bscans=1), out="other.mcap"
    )
    with pytest.raises(InputError, match=r"row 3: the instrument of other\.mcap is 'spectral-930', but that of brain0"):
        train("fourier", write("labels.csv", f"{HEADING}{scans}/brain0.mcap,P,x\nother.mcap,P,y"), "own.model")


@pytest.mark.parametrize(
    "text",
    [
        'file,subject,label,first_line,last_line\nscans/a.npy,P 1,Großhirn,0,1023\nscans/a.npy,P2,"fat, brown",1024,',
        "\ufeffsep=;\r\nStudy 7;;;;\r\n;;;;\r\nFile;Subject;Label;First line;Last Line;Baseline\r\n"
        'scans\\a.npy;P 1;Großhirn;0,0;1.023;\r\n;;;;\r\nscans\\a.npy;P2;fat, brown;1.024;;"a;b"\r\n',
        "LABEL\tsubject \t file\tlineEnd\tstart-line\n Großhirn\tP\xa01\tscans/a.npy\t1\u202f023\t\n"
        "fat, brown\tP2\tscans/a.npy\t\t1'024",
        '# made by hand\n"file", "subject", "label", "from line", "to line"\n'
        '"scans/a.npy", "P 1", "Großhirn", 0.0, "1,023"\n'
        'scans/a.npy, P2, "fat, brown", 1024.00',
    ],
)
def test_a_labels_file_as_people_save_it(text):
    file = write("scans/a.npy", "").resolve()
    Path("labels.csv").write_bytes(text.encode())
    assert [tuple(vars(row).values())[1:8] for row in read_labels(Path("labels.csv"))] == [
        (file, "P 1", "Großhirn", 0, END, 0, 1023),
        (file, "P2", "fat, brown", 0, END, 1024, END),
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"file,subject,label,lines\n", "the column 'lines' is unknown"),
        (b"file,patient,label\n", "no heading with the columns file, subject and label"),
        (b"file,subject,label\n", "no row below"),
        ("file;subject;label\na;b;Großhirn".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_an_unclear_labels_file_names_the_cause(content, words):
    Path("labels.csv").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_labels(Path("labels.csv"))


def test_weights_are_equal_for_labels_and_within_one_for_its_samples():
    weights = balanced(np.array([0, 0, 0, 0, 1]), np.array([0, 0, 0, 1, 1]))
    np.testing.assert_allclose(weights, [1 / 12, 1 / 12, 1 / 12, 1 / 4, 1 / 2])


def test_the_scale_makes_overconfident_scores_come_true():
    random = np.random.default_rng(0)
    log_odds = random.normal(0, 2, 20_000)
    truth = (random.random(20_000) < 1 / (1 + np.exp(-log_odds))).astype(int)
    scores = np.column_stack([np.zeros(20_000), 5 * log_odds])
    assert likeliest_scale(scores, truth, np.full(20_000, 1 / 20_000), 2) == pytest.approx(0.2, rel=0.05)


def test_scores_count_subjects_and_not_lines():
    """Ten subjects, of which two have all their tumour missed. One has a hundred times the lines."""
    rows = [Row("", Path(), f"P{n}", label, 0, 0, 0, 0) for n in range(10) for label in ("healthy", "tumour")]
    probability = np.array(
        [[0.9, 0.1] if row.label == "healthy" or n < 4 else [0.1, 0.9] for n, row in enumerate(rows)]
    )
    usable = Counter({row: 1000 if row.subject == "P0" else 10 for row in rows})
    scores = scores_of(
        probability, np.arange(20), rows, ["healthy", "tumour"], usable + Counter({rows[0]: 220}), usable
    )
    tumour = scores["by_class"]["tumour"]
    assert (tumour["sensitivity"]["value"], tumour["specificity"]["value"], tumour["auc"]) == (0.8, 1, 0.9)
    assert tumour["sensitivity"]["interval"] == pytest.approx(beta.ppf([0.025, 0.975], 8.5, 2.5), abs=0.015)
    assert tumour["specificity"]["interval"] == pytest.approx([beta.ppf(0.025, 10.5, 0.5), 1], abs=0.015)
    assert scores["confusion"] == [[1090, 0, 220], [1010, 80, 0]] and scores["unknown_share"] == pytest.approx(
        220 / 2400, abs=1e-4
    )
    assert scores["balanced_accuracy"] == 0.9 and scores["calibration_error"] == pytest.approx(0, abs=1e-4)
    probability[1::2] = np.nan
    assert (
        scores_of(probability, np.arange(20), rows, ["healthy", "tumour"], usable, usable)["balanced_accuracy"] == 0.5
    )
