import queue
import sys
import threading
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcap.reader import make_reader

import liveoct
from liveoct import Frame, InputError, Pipeline, Recording, RunError
from liveoct.engine import recent_frames, schedule
from liveoct.recording import chunks, index, reader
from support import Witness, adds_up, numbered, scripted, source_settings, system

GOLDEN = Path(__file__).with_name("format-1.mcap")


def record(source, path="case.mcap", **options):
    with liveoct.run(source, Pipeline(), record=path, headless=True, line_rate="max", **options) as running:
        running.wait()
    return Path(path)


def numbers(path):
    frames = [item for item in Recording(path) if isinstance(item, Frame)]
    assert all((frame["spectra"] == frame.header.seq).all() for frame in frames)
    return [frame.header.seq for frame in frames]


def test_three_positions_by_four_repeats_replay_with_no_options():
    record("simulator", settings=source_settings(bscans=3, repeats=4, lines=8), frames=12)
    feed = liveoct.open("case.mcap")
    assert [frame.header.place[1:] for frame in feed] == [(b, r) for b in range(3) for r in range(4)]
    assert feed.description.origin == "SIMULATED REPLAY"
    assert liveoct.open("case.mcap", settings={"system.simulated": False}).description.simulated


def test_skipped_lines_and_decibels_are_not_applied_again_on_replay():
    images = system(content="db", scan={"skip_lines": 1})
    record(numbered(2) + 10, system=images)
    for again in (None, images):
        np.testing.assert_allclose(
            next(iter(liveoct.open("case.mcap", again)))["intensity"], np.full((3, 32), 10), 1e-6
        )


def test_the_mcap_library_reads_and_seeks_in_a_finished_file():
    with record(numbered(5)).open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        messages = [message for *_, message in reader.iter_messages(topics=["/liveoct/frame"])]
        assert [message.sequence for message in messages] == list(range(5))
        assert messages[3].data.endswith(numbered(5)[3].tobytes())
        assert len(list(reader.iter_messages(topics=["/liveoct/frame"], starting_at=messages[3].log_time))) == 2
        assert reader.get_summary().statistics.message_count == 8


def test_a_file_cut_anywhere_gives_every_whole_frame_and_says_so():
    whole = record(numbered(6, 2, 16) + 256).read_bytes()
    ends = [whole.index(frame.tobytes()) + frame.nbytes for frame in numbered(6, 2, 16) + 256]
    for size in range(ends[0], len(whole), 7):
        Path("cut.mcap").write_bytes(whole[:size])
        recording = Recording("cut.mcap")
        assert sum(isinstance(item, Frame) for item in recording) == sum(end <= size for end in ends)
        assert not recording.complete
    for size in (5, 60, ends[0] - 1):
        Path("cut.mcap").write_bytes(whole[:size])
        with pytest.raises(InputError, match=r"cut\.mcap is cut before its first frame"):
            liveoct.open("cut.mcap")


@pytest.mark.parametrize("finished", [True, False])
def test_a_flipped_bit_costs_one_frame_at_most(finished):
    whole, lost = record(numbered(4, 2, 16)).read_bytes()[: None if finished else -1], 0
    for offset in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[offset] ^= 1 << offset % 8
        Path("bit.mcap").write_bytes(damaged)
        found = numbers("bit.mcap")
        assert len(found) >= 3
        lost += len(found) == 3
    assert lost > 100


@pytest.fixture(scope="module")
def twelve_frames(tmp_path_factory):
    feed, path = liveoct.open(numbered(12, 2, 16)), tmp_path_factory.mktemp("recording") / "case.mcap"
    writer = liveoct.RecordingWriter(path)
    writer.describe(feed.description)
    for frame in feed:
        writer.write(frame)
    writer.close()
    return path


@given(
    st.lists(st.tuples(st.floats(0, 1), st.integers(0, 400), st.binary(max_size=60)), max_size=4), st.integers(0, 12)
)
@settings(max_examples=300)
def test_any_damage_gives_true_frames_in_order_with_the_rest_as_gaps(twelve_frames, edits, first_seq):
    data = twelve_frames.read_bytes()
    for share, removed, inserted in edits:
        at = int(share * len(data))
        data = data[:at] + inserted + data[at + removed :]
    (path := twelve_frames.with_name("damaged.mcap")).write_bytes(data)
    with suppress(InputError):
        seqs, covered = numbers(path), []
        for item in Recording(path):
            covered += [item.header.seq] if isinstance(item, Frame) else []
            covered += range(item.first_seq, item.first_seq + item.frames) if isinstance(item, liveoct.Gap) else []
        assert covered == list(range(len(covered))) and len(seqs) >= 12 - 3 * len(edits)
        sought = [item.header.seq for item in Recording(path).items(first_seq) if isinstance(item, Frame)]
        assert sought == [seq for seq in seqs if seq >= first_seq]


def test_seeking_reads_only_a_few_chunks(monkeypatch):
    reads, read = [], reader.read_chunk
    with liveoct.run(numbered(3000), Pipeline(), record="case.mcap", headless=True, line_rate="max") as running:
        running.wait()
    monkeypatch.setattr(reader, "read_chunk", lambda *arguments: reads.append(1) or read(*arguments))
    monkeypatch.setattr(index, "_walk", None)
    frame = next(iter(liveoct.open("case.mcap", settings={"source.start_frame": 2345})))
    assert (frame.header.seq, frame["spectra"][0, 0]) == (2345, 2345) and len(reads) < 50
    recording = Recording("case.mcap")
    first = next(item for item in recording if isinstance(item, Frame))
    assert recording.seq_at((frame.header.monotonic_ns - first.header.monotonic_ns - 10) / 1e9) == 2345
    with pytest.raises(InputError, match="no frame that late"):
        liveoct.open("case.mcap", settings={"source.start_s": 9999})


def test_recording_takes_in_the_frames_before_it_and_changes_files_with_no_gap(monkeypatch):
    monkeypatch.setattr(recent_frames, "MAX_BYTES", 5 * numbered(1).nbytes)
    witness, feed = Witness(), queue.SimpleQueue()

    def give(*items):
        for item in items:
            feed.put(item if isinstance(item, liveoct.Gap) else numbered(99)[item])
        witness.until(lambda: witness.frames and witness.frames[-1].header.seq == items[-1])

    def script():
        while (item := feed.get()) is not None:
            yield item

    source = scripted(script, self_paced=True)
    with liveoct.run(source, Pipeline().with_sink(witness.sink), headless=True) as running:
        give(*range(18), liveoct.Gap(2, "overrun"), 20, 21)
        running.start_recording("first.mcap")
        give(22)
        running.bookmark("here")
        running.start_recording("second.mcap")
        give(23, 24)
        running.stop_recording()
        assert Recording("second.mcap").complete
        give(25)
        running.start_recording("third.mcap", seconds_before=0)
        give(26)
        feed.put(None)
    assert [numbers(f"{name}.mcap") for name in ("first", "second", "third")] == [
        [15, 16, 17, 20, 21, 22],
        [23, 24],
        [26],
    ]
    facts = liveoct.info("first.mcap")
    assert facts["gaps"] == [{"frames": 2, "cause": "overrun", "first_seq": 18}] and facts["complete"]
    assert [(event["seq"], event["text"]) for event in facts["events"] if event["kind"] == "bookmark"] == [(22, "here")]
    assert [frame.header.seq for frame in liveoct.open("second.mcap")] == [23, 24]
    assert adds_up(running.report()) and running.report()["recorded"] == 9


def test_a_slow_disk_costs_marked_frames_and_holds_up_nothing(monkeypatch):
    disk_is_free, witness, write = threading.Event(), Witness(link="newest"), chunks.ChunkFile.write
    monkeypatch.setattr(chunks.ChunkFile, "write", lambda *arguments: disk_is_free.wait() and write(*arguments))
    monkeypatch.setattr(schedule, "MAX_LINK_BYTES", 30_000)
    options = {"record": "case.mcap", "loop": True, "line_rate": 1000, "headless": True}
    with pytest.raises(RunError, match="missing from the recording"):  # noqa: SIM117
        with liveoct.run(numbered(9), Pipeline().with_sink(witness.sink), **options) as running:
            witness.until(lambda: witness.status.get("recording") == "failed" and len(witness.frames) > 50)
            assert "missing from the recording" in witness.status["alarms"][0]
            disk_is_free.set()
            witness.until(lambda: running.report()["recorded"] > 50)
    report, facts = running.report(), liveoct.info("case.mcap")
    assert facts["frames"] == report["recorded"] == report["acquired"] - report["lost"]
    assert sum(gap["frames"] for gap in facts["gaps"]) == report["lost"] > 0


def test_a_case_goes_on_in_the_next_file_and_replays_as_one():
    for frames in (3, 2):
        with liveoct.run(numbered(frames), Pipeline(), case="P 1", headless=True, force=True) as running:
            running.wait()
    Path("P 1/0003.mcap").touch()  # as a crash at the very start leaves it
    with liveoct.run(numbered(1), Pipeline(), case="P 1", headless=True) as running:
        running.wait()
    assert [numbers(f"P 1/000{number}.mcap") for number in (1, 2, 4)] == [[0, 1, 2], [0, 1], [0]]
    replayed = [(f.header.seq, f.header.place.volume, f["spectra"][0, 0]) for f in liveoct.open("P 1")]
    assert replayed == [(0, 0, 0), (1, 1, 1), (2, 2, 2), (3, 3, 0), (4, 4, 1), (5, 5, 0)]


def test_damage_is_a_gap():
    whole = record(numbered(4) + 256).read_bytes()
    Path("case.mcap").write_bytes(whole.replace((numbered(4) + 256)[2].tobytes(), bytes(256)))
    facts = liveoct.info("case.mcap")
    assert (facts["frames"], facts["gaps"]) == (3, [{"frames": 1, "cause": Recording.DAMAGED, "first_seq": 2}])


@pytest.mark.skipif(sys.platform != "linux", reason="needs a device that is always full")
def test_a_full_disk_is_an_error_that_names_the_file():
    with pytest.raises((InputError, RunError), match="/dev/full: No space left"):
        record(numbered(3), "/dev/full", force=True)


def test_a_recording_of_format_1_opens_whole():
    feed = liveoct.open(GOLDEN)
    frames = list(feed)
    assert [(f.header.seq, f.header.place, int(f["spectra"][1, 2])) for f in frames] == [
        (0, (0, 0, 0), 0),
        (1, (0, 0, 1), 1),
        (4, (1, 0, 0), 2),
    ]
    assert frames[2].header.gaps == (liveoct.Gap(2, "overrun", 2),)
    assert feed.description.system.wavelengths_nm.tolist() == list(range(800, 832))
    assert feed.description.pipeline["reconstruct"]["settings"]["window"] == "hann"
    assert liveoct.info(GOLDEN)["complete"]
    assert liveoct.process(GOLDEN, "attenuation")["intensity"].shape == (3, 4, 16)
    events = Recording(GOLDEN).events()
    assert [(event.kind, event.seq) for event in events] == [("bookmark", 1), ("change", 1)]
    assert liveoct.process(GOLDEN, "recorded")["config_version"].tolist() == [0, 0, 1]
    shown = liveoct.process(GOLDEN, "shown")
    np.testing.assert_allclose(shown["intensity"][0, 0, :3], [np.nan, 1, 1000], rtol=1e-5)
    assert shown["seq"].tolist() == [1] and shown["surface"].tolist() == [[3, 4, 5, 6]]


@pytest.mark.skipif(sys.platform == "win32", reason="an open file can't be deleted there")
def test_deleting_the_file_under_the_recorder_is_an_alarm():
    witness = Witness()
    running = liveoct.run(numbered(9), Pipeline().with_sink(witness.sink), record="case.mcap", loop=True, headless=True)
    Path("case.mcap").unlink()
    witness.until(lambda: witness.status.get("recording") == "failed")
    with pytest.raises(RunError, match="was deleted"):
        running.close()
