from pathlib import Path

import numpy as np
import pytest

import liveoct
from liveoct import Event, Gap, InputError, Pipeline
from support import cli, numbered, scripted

FRAMES = np.random.default_rng(0).integers(1, 999, (12, 4, 32), np.uint16)


@pytest.fixture(params=["npy", "in memory"])
def feed(request):
    np.save("scan.npy", FRAMES)
    return liveoct.open("scan.npy" if request.param == "npy" else FRAMES)


@pytest.mark.parametrize(
    "index",
    [
        3,
        -1,
        np.s_[2:9:3],
        np.s_[::-1, 1],
        np.s_[..., 5],
        np.s_[[7, 2, 7], :, 4:9],
        np.s_[4, 2, 1],
        np.s_[5:5],
        np.s_[[3, 1], [2, 3]],
        np.s_[6, :, [1, 2]],
        np.s_[8:2:-2, [0, 3]],
    ],
)
def test_a_feed_is_sliced_like_an_array(feed, index):
    assert feed.shape == FRAMES.shape and np.array_equal(feed[index], FRAMES[index])


def test_only_the_frames_asked_for_are_read(monkeypatch):
    np.save("scan.npy", FRAMES)
    feed, read = liveoct.open("scan.npy"), []
    frames_from = feed.source.frames_from
    monkeypatch.setattr(feed.source, "frames_from", lambda n: (read.append(1) or frame for frame in frames_from(n)))
    assert np.array_equal(feed[[1, 10]], FRAMES[[1, 10]]) and len(read) == 2
    with pytest.raises(IndexError):
        feed[12]


def recording():
    """Of frames 0 to 9, without 4 and 5, and with bookmarks at 2 and 8."""
    liveoct.process(
        scripted(lambda: iter([*numbered(4), Gap(2, "lost"), *numbered(10)[6:]])), Pipeline(), out="plain.mcap"
    )
    writer = liveoct.RecordingWriter(path := Path("case.mcap"))
    for item in liveoct.Recording("plain.mcap"):
        {liveoct.Description: writer.describe, liveoct.Frame: writer.write, Gap: writer.mark_gap}[type(item)](item)
    for seq in (2, 8):
        writer.add_event(Event("bookmark", {"text": ""}, seq))
    writer.close()
    return path


def test_missing_frames_are_masked_and_keep_the_others_in_their_places():
    assert liveoct.open(recording())[3:8, 0, 0].tolist() == [3, None, None, 6, 7]


def test_ranges_and_bookmarks_choose_frames_and_what_is_left_out_is_not_lost():
    path = recording()
    assert liveoct.process(path, bookmarks=1)["seq"].tolist() == [1, 2, 3, 7, 8, 9]
    ran = cli("process", path, "--range", "0,3-6", "--range", "9-", "--bookmarks", "--out", "part.mcap")
    assert ran.returncode == 0 and "2 lost" in ran.stdout, ran.stderr
    assert [frame["spectra"][0, 0] for frame in liveoct.open("part.mcap")] == [0, 2, 3, 6, 8, 9]
    assert [event["seq"] for event in liveoct.info("part.mcap")["events"] if event["kind"] == "bookmark"] == [2, 8]
    gaps = [(gap["first_seq"], gap["cause"]) for gap in liveoct.info("part.mcap")["gaps"]]
    assert gaps == [(1, "not selected"), (4, "lost"), (7, "not selected")]
    for options, words in (({"ranges": [(10, 20)]}, "go from 0 to 9"), ({"ranges": [(3, 2)]}, "no frames from 3 to 2")):
        with pytest.raises(InputError, match=words):
            liveoct.process(path, **options)
    with pytest.raises(InputError, match="has no bookmarks"):
        liveoct.process("plain.mcap", bookmarks=0)
    with pytest.raises(liveoct.RunError, match="no frame came"):
        liveoct.process(path, ranges=[(4, 5)], out="none.npz")
