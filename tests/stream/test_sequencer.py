"""Numbers, places, trimming and assembly. Each line's values say which line of the source it was."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import liveoct
from liveoct import ArraySpec, Axis, Description, Frame, Gap, Header, InputError, Place
from support import system

SAMPLES = 32
POSE = ArraySpec(axes=(Axis(name="row", size=4), Axis(name="column", size=4)), unit="mm")
PHOTO = ArraySpec(axes=(Axis(name="y", size=6), Axis(name="x", size=5), Axis(name="colour", size=3)), dtype="uint8")
SIDE = {"second": ArraySpec(axes=("line", "sample")), "pose": POSE, "photo": PHOTO}
BOTH_WAYS = {"pattern": "bidirectional", "lines": 6, "flyback_lines": 2, "frames_per_volume": 2}


def source(items, lines=4, **described):
    @liveoct.source()
    class Listed:
        def open(self, system):
            return Description(lines=lines, samples=SAMPLES, dtype="uint16", **described)

        def frames(self):
            return iter(items)

    return Listed()


def frames_of(items, lines=4, arrays=None, **keys):
    with liveoct.open(source(items, lines, arrays=arrays or {}), system(check_plausibility=False, **keys)) as feed:
        return list(feed)


def buffer(number, lines=4):
    """Its lines are the triggers from `number * lines` on."""
    triggers = np.arange(number * lines, (number + 1) * lines)
    spectra = (100 * triggers[:, None] + np.arange(SAMPLES)).astype(np.uint16)
    return SimpleNamespace(
        spectra=spectra,
        arrays={
            "spectra": spectra,
            "second": spectra + 10_000,
            "pose": np.arange(16.0).reshape(4, 4) + 100 * number,
            "photo": np.full((6, 5, 3), number, np.uint8),
        },
        header=Header(
            utc_ns=1_000 + number,
            line_flags=(triggers % 3).astype(np.uint8),
            line_positions_mm=np.column_stack([triggers / 10, -triggers / 10]),
            reference=np.full(SAMPLES, number, np.float32),
        ),
    )


@pytest.mark.parametrize("header", [Header(line_flags=np.zeros(4, np.uint8)), Header(reference=np.ones(SAMPLES, "f4"))])
def test_a_frame_with_only_flags_or_a_reference_keeps_its_place(header):
    frame = Frame(header, {"spectra": buffer(0).spectra})
    own = source([frame, frame, Gap(1, "lost"), frame, frame], system=system(scan={"frames_per_volume": 3}))
    assert [f.header.place for f in liveoct.open(own)] == [(0, 0, 0), (0, 1, 0), (1, 0, 0), (1, 1, 0)]


def test_a_drivers_own_places_hold_also_when_lines_are_skipped():
    places = [Place(0, 0, 0), Place(0, 5, 0), Place(0, 0, 0)]
    items = [Gap(2, "lost"), *(Frame(Header(place=place), {"spectra": buffer(0).spectra}) for place in places)]
    assert [frame.header.place for frame in frames_of(items, scan={"skip_lines": 1})] == places


@pytest.mark.parametrize("lines", [4, 6, 9])
def test_trimming_takes_lines_from_a_second_channel_and_none_from_a_pose_or_a_photo(lines):
    given = buffer(1, lines)
    (frame,) = frames_of([Frame(given.header, given.arrays)], lines, SIDE, scan={"skip_lines": 2})
    for name in ("spectra", "second"):
        assert_array_equal(frame[name], given.arrays[name][2:])
    for name in ("pose", "photo"):
        assert_array_equal(frame[name], given.arrays[name])
    assert_array_equal(frame.header.line_flags, given.header.line_flags[2:])
    assert_array_equal(frame.header.line_positions_mm, given.header.line_positions_mm[2:])


def test_an_array_with_no_axes_declared_is_trimmed_if_it_has_a_row_for_each_line():
    arrays = {"spectra": buffer(0).spectra, "force": np.arange(4), "gains": np.arange(3), "pose": np.eye(4)}
    specs = dict.fromkeys(("force", "gains", "pose"), ArraySpec())
    (frame,) = frames_of([arrays], 4, specs, scan={"skip_lines": 1})
    assert (frame["force"].tolist(), frame["gains"].tolist(), frame["pose"].shape) == ([1, 2, 3], [0, 1, 2], (4, 4))


def test_a_second_channels_sweeps_are_turned_too():
    given = buffer(0)
    (frame,) = frames_of([given.arrays], 4, SIDE, alternating_sweeps=True)
    assert frame["second"][:, 0].tolist() == [10_000, 10_131, 10_200, 10_331]
    assert_array_equal(frame["second"], frame["spectra"] + 10_000)
    assert_array_equal(frame["pose"], given.arrays["pose"])


def test_assembly_keeps_side_arrays_times_references_flags_and_positions():
    buffers = [buffer(number) for number in range(4)]
    frames = frames_of([Frame(own.header, own.arrays) for own in buffers], 4, SIDE, scan=BOTH_WAYS)
    sweeps = [(np.arange(6), buffers[0]), (np.arange(13, 7, -1), buffers[2])]
    for frame, (triggers, first) in zip(frames, sweeps, strict=True):
        assert_array_equal(frame["spectra"][:, 0], 100 * triggers)
        assert_array_equal(frame["second"], frame["spectra"] + 10_000)
        assert_array_equal(frame.header.line_flags, triggers % 3)
        assert_array_equal(frame.header.line_positions_mm[:, 0], triggers / 10)
        assert_array_equal(frame["pose"], first.arrays["pose"])
        assert_array_equal(frame["photo"], first.arrays["photo"])
        assert_array_equal(frame.header.reference, first.header.reference)
        assert frame.header.utc_ns == first.header.utc_ns


def test_flags_in_only_one_buffer_mark_only_its_lines():
    flagged = Frame(Header(line_flags=np.array([0, 1, 0, 0], np.uint8)), {"spectra": buffer(1).spectra})
    (frame,) = frames_of([buffer(0).spectra, flagged], scan=BOTH_WAYS)
    assert frame.header.line_flags.tolist() == [0, 0, 0, 0, 0, 1]


def test_a_photo_that_comes_in_the_flyback_goes_with_the_next_b_scan_alone():
    items = [{"spectra": buffer(number, 2).spectra} for number in range(12)]
    items[3]["photo"] = np.full((6, 5, 3), 7, np.uint8)
    frames = frames_of(items, 2, SIDE, scan=BOTH_WAYS)
    assert ["photo" in frame for frame in frames] == [False, True, False] and frames[1]["photo"].max() == 7


@pytest.mark.parametrize("scan", [{}, BOTH_WAYS])
@pytest.mark.parametrize(
    ("item", "message"),
    [
        ({"needle": np.zeros(3)}, r"'needle'.*Description\.arrays"),
        ({"pose": np.eye(3)}, r"'pose' is \(3, 3\).*\(4, 4\)"),
        ({"second": np.zeros((3, SAMPLES))}, r"'second' is \(3, 32\).*\(4, 32\)"),
        ({"pose": np.full((4, 4), "a")}, "'pose'.*numbers"),
        ({"spectra": np.zeros(SAMPLES)}, r"'spectra' is \(32,\).*\(lines, samples\)"),
        (Header(line_flags=np.zeros(3, np.uint8)), "line_flags must have a row for each line"),
    ],
)
def test_an_undeclared_or_misshapen_array_is_named(item, message, scan):
    arrays = {"spectra": buffer(0).spectra}
    with pytest.raises(InputError, match=message):
        frames_of([Frame(item, arrays) if isinstance(item, Header) else arrays | item], 4, SIDE, scan=scan)


def test_side_arrays_follow_a_change_of_size():
    specs = {"second": ArraySpec(axes=(Axis(name="line", size=4), "sample"))}
    items = [{name: buffer(0, lines).arrays[name] for name in ("spectra", "second")} for lines in (4, 6)]
    feed = liveoct.open(source(items, arrays=specs), system(check_plausibility=False, scan={"skip_lines": 1}))
    (later,) = (item for item in feed.events() if isinstance(item, Description))
    assert [own.arrays["second"].shape for own in (feed.description, later)] == [(3, SAMPLES), (5, SAMPLES)]
