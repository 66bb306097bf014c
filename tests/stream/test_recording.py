from pathlib import Path

import numpy as np
import pytest
from mcap.reader import make_reader

import liveoct
from liveoct import Frame, InputError, Pipeline, Recording, RunError
from support import numbered, source_settings, system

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


def test_a_flipped_bit_costs_one_frame_at_most():
    whole, lost = record(numbered(4, 2, 16)).read_bytes(), 0
    for offset in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[offset] ^= 1 << offset % 8
        Path("bit.mcap").write_bytes(damaged)
        assert len(numbers("bit.mcap")) >= 3
        lost += len(numbers("bit.mcap")) == 3
    assert lost > 100


def test_damage_is_a_gap():
    whole = record(numbered(4) + 256).read_bytes()
    Path("case.mcap").write_bytes(whole.replace((numbered(4) + 256)[2].tobytes(), bytes(256)))
    facts = liveoct.info("case.mcap")
    assert (facts["frames"], facts["gaps"]) == (3, [{"frames": 1, "cause": Recording.DAMAGED, "first_seq": 2}])


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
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
