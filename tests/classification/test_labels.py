"""Marks and labels keep to their own scans."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import Event, InputError, Pipeline, Review
from liveoct.sources.timeline import timeline_of
from liveoct_plugins.console.labels import labels_csv
from liveoct_plugins.models.model import DEMO_FOLDER
from liveoct_plugins.training.api import score, train
from liveoct_plugins.training.identity import signs_of
from liveoct_plugins.training.labels import read_labels
from support import numbered, source_settings, write


def review_of(path):
    with liveoct.open(path) as feed:
        return Review(timeline_of(feed, Path(path).resolve()))


def labelled_case(subject):
    """As the console leaves it."""
    Path(subject).mkdir(parents=True)
    liveoct.process(numbered(2), Pipeline(), out=f"{subject}/0001.mcap")
    review = review_of(f"{subject}/0001.mcap")
    review.save({"first_frame": 0, "last_frame": 1, "label": "tumour"})
    Path(f"{subject}/labels.csv").write_bytes(labels_csv(review))
    return labels_csv(review)


def files_of(labels):
    return [(row.subject, row.file.relative_to(Path.cwd()).as_posix()) for row in read_labels(Path(labels))]


def test_joined_files_keep_their_paths_wherever_they_lie_and_when_all_is_moved():
    joined = labelled_case("lab/P1") + labelled_case("lab/P2")
    for place in ("all.csv", "lab/all.csv", "lab/P1/all.csv"):
        Path(place).write_bytes(joined)
        assert files_of(place) == [("P1", "lab/P1/0001.mcap"), ("P2", "lab/P2/0001.mcap")]
    Path("lab").rename("moved")
    assert files_of("moved/all.csv") == [("P1", "moved/P1/0001.mcap"), ("P2", "moved/P2/0001.mcap")]
    assert files_of("moved/P2/labels.csv") == [("P2", "moved/P2/0001.mcap")]
    with pytest.raises(InputError, match="there is no file"):
        files_of("moved/P1/all.csv")


def test_a_missing_scan_is_not_replaced_by_another_patients_of_the_same_name():
    labelled_case("P2")
    with pytest.raises(InputError, match="there is no file"):
        files_of(write("P2/joined.csv", "file,subject,label\n/unplugged/P1/0001.mcap,P1,tumour\n"))


def two_subjects(one, other):
    rows = [
        f"{file},{subject},{label},{frame},{frame},{first},{first + 30}"
        for file, subject, frame in ((one, "P", 0), (other, "Q", 1))
        for label, first in (("adipose", 0), ("tumour", 32))
    ]
    return write("labels.csv", "\n".join(["file,subject,label,first_frame,last_frame,first_line,last_line", *rows]))


@pytest.fixture
def scan():
    Path("case").mkdir()
    values = {"tissues": ["adipose", "carcinoma"], "lines": 64, "bscans": 3}
    liveoct.process("simulator", Pipeline(), settings=source_settings(**values), out="case/0001.mcap")
    return "case/0001.mcap"


def test_one_recording_under_two_subjects_is_refused(scan):
    shutil.copy(scan, "copy.mcap")
    Path("hard.mcap").hardlink_to(scan)
    liveoct.process(scan, Pipeline(), frames=2, out="shorter.mcap")
    np.save("converted.npy", liveoct.open(scan)[:])
    liveoct.process("simulator", Pipeline(), settings=source_settings(lines=64, bscans=3), out="other.mcap")

    def signs(path):
        with liveoct.open(path) as feed:
            return set(signs_of(feed))

    assert all(signs(scan) & signs(same) for same in ("hard.mcap", "case", "shorter.mcap", "converted.npy"))
    assert not signs(scan) & signs("other.mcap")
    for other in (f"case/../{scan}", "copy.mcap"):
        with pytest.raises(InputError, match=r"row 4: .* of 'Q' is the recording that row 2 has as .* of 'P'"):
            train("fourier", two_subjects(scan, other), "own.model")
    assert not list(Path().glob("*own.model*"))


def test_neither_labelled_scans_nor_models_nor_systems_are_replaced(scan):
    labels = write(
        "labels.csv", f"file,subject,label,first_line,last_line\n{scan},P,adipose,0,9\n{scan},P,tumour,40,49"
    )
    own = write("own.toml", "refractive_index = 1.4")
    for out in (scan, own, labels):
        with pytest.raises(InputError, match="another input"):
            train("fourier", labels, out, system=own, force=True)
    shutil.copy(DEMO_FOLDER / "breast-swept-1310.model", "model.json")
    with pytest.raises(InputError, match="another input"):
        score("model.json", write("labels.csv", f"file,subject,label\n{scan},P,adipose"), "model.html", force=True)


def test_bookmarks_include_the_marks_of_a_review():
    feed, writer = liveoct.open(numbered(12)), liveoct.RecordingWriter(Path("case.mcap"))
    writer.describe(feed.description)
    for frame in feed:
        writer.write(frame)
    writer.add_event(Event("bookmark", {"text": ""}, 1, 100))
    writer.add_event(Event("bookmark", {"text": ""}, 3, 200))
    writer.close()

    def taken(source, around=0):
        return liveoct.process(source, bookmarks=around)["seq"].tolist()

    def status():
        options = {"bookmarks": 0, "out": "out.npz", "workers": 1}
        return liveoct.process_all(["case.mcap"], **options)[0]["status"]

    assert taken("case.mcap") == [1, 3] and [status(), status()] == ["done", "done earlier"]
    review = review_of("case.mcap")
    review.save({"first_frame": 8, "last_frame": 9})
    review.save({"id": "recorded-200", "first_frame": 4, "last_frame": 4})
    assert taken("case.mcap") == [1, 4, 8, 9] and taken("case.mcap", around=1) == [0, 1, 2, 3, 4, 5, 7, 8, 9, 10]
    assert status() == "failed"  # its old output is of other frames
    np.save("scan.npy", numbered(5))
    review_of("scan.npy").save({"first_frame": 2, "last_frame": 2})
    assert taken("scan.npy") == [2]
