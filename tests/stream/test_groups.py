"""Results for each group of repeats, or each volume."""

import csv
import threading

import av
import h5py
import numpy as np
import pytest
import tifffile

import liveoct
from liveoct import ArraySpec, Description, Header, Pipeline, RunError, sink, stage
from support import Witness, adds_up, write

SCAN = {"content": "intensity", "scan": {"frames_per_volume": 2, "repeats": 3}}


def images(frames=12):
    """Each is full of its own number."""
    return np.arange(frames, dtype="f4")[:, None, None] * np.ones((4, 16), "f4")


@stage(gives={"total": ArraySpec(axes=("line", "depth"), per="group")}, memory="repeat")
class Total:
    def __call__(self, intensity, header: Header, description: Description):
        self.total = intensity + (self.total if header.place.repeat else 0)
        return self.total if description.system.scan.ends_group(header.place) else None


@stage(gives={"last": ArraySpec(axes=("line",), per="volume")})
def last(intensity, header: Header, description: Description):
    return intensity[:, 0] if description.system.scan.ends_volume(header.place) else None


@stage(gives={"doubled": ArraySpec(axes=("line",))})
def doubled(total):
    return 2 * total[:, 0]


def run_through(pipeline, source=None, **options):
    options = options or {"system": SCAN}
    with liveoct.run(
        images() if source is None else source, pipeline, line_rate="max", headless=True, **options
    ) as run:
        run.wait()
    assert adds_up(run.report()) and not run.report()["faults"]
    return run.report()


def test_later_stages_and_sinks_get_a_result_by_group_with_its_own_frame_and_no_gaps():
    @stage(gives="has_total")
    def has_total(intensity, total=None):
        return total is not None

    all_of_it, only_it = Witness(), Witness(takes=("doubled",))
    pipeline = Pipeline().with_stage(Total).with_stage(doubled).with_stage(has_total)
    report = run_through(pipeline.with_sink(all_of_it.sink, "all").with_sink(only_it.sink, "only"))
    assert [(frame.header.seq, frame["doubled"][0]) for frame in only_it.frames] == [(2, 6), (5, 24), (8, 42), (11, 60)]
    assert [("total" in frame, frame["has_total"]) for frame in all_of_it.frames] == 4 * [(0, 0), (0, 0), (1, 1)]
    assert not all_of_it.gaps and not only_it.gaps and report["stages"]["doubled"]["skipped"] == 0
    specs = all_of_it.descriptions[0].arrays
    assert (specs["doubled"].per, specs["has_total"].per) == ("group", "frame")


def test_none_for_a_result_of_each_frame_says_what_to_declare():
    with pytest.raises(RunError, match="per='group'"):
        liveoct.process(images(), Pipeline().with_stage(stage(gives="x")(lambda intensity: None)), system=SCAN)


def test_a_slow_display_gets_the_latest_result_although_later_frames_have_none():
    shown, is_through = [], threading.Event()

    @sink(takes=("intensity", "total"), link="newest")
    class Slow:
        def write(self, frame):
            shown.append((frame.header.seq, "total" in frame))
            is_through.wait(60)

    @sink(takes=("intensity", "total"))
    class Every:
        def write(self, frame):
            if frame.header.seq == 10:
                is_through.set()

    run_through(Pipeline().with_stage(Total).with_sink(Slow).with_sink(Every), images(11))
    assert shown[1:] == [(8, True), (10, False)]


def test_a_display_that_shows_late_results_gets_each_beside_the_live_picture():
    live, late = [], []

    @sink(takes="all", link="newest")
    class Display:
        def write(self, frame):
            live.append("total" in frame)

        def write_aside(self, frame):
            late.append((frame["intensity"][0, 0], frame["total"][0, 0]))

    run_through(Pipeline().with_stage(Total).with_sink(Display))
    assert live and not any(live)
    assert late[-1] == (11, 30) and all(total == 3 * (seq - 1) for seq, total in late)


def test_a_display_gets_only_the_frames_that_have_an_image():
    display = Witness(link="newest")
    run_through(Pipeline().with_stage(Total, outputs={"total": "intensity"}).with_sink(display.sink))
    assert display.frames[-1].header.seq == 11
    assert all(frame["intensity"][0, 0] == 3 * (frame.header.seq - 1) for frame in display.frames)


def totals(groups):
    return [9.0 * group + 3 for group in groups]


def test_results_have_a_row_for_each_group_and_each_volume():
    results = liveoct.process(images(11), Pipeline().with_stage(Total).with_stage(last), system=SCAN)
    np.testing.assert_array_equal(results["total"][:, 0, 0], [*totals(range(3)), np.nan])
    assert (results["group_volume"].tolist(), results["group_bscan"].tolist()) == ([0, 0, 1, 1], [0, 1, 0, 1])
    np.testing.assert_array_equal(results["last"][:, 0], [5, np.nan])
    assert len(results["seq"]) == 11


def test_groups_before_the_first_result_have_unknown_rows():
    @stage(gives={"late": ArraySpec(per="group")})
    def late(intensity, header: Header):
        return np.int16([header.seq]) if header.seq > 6 else None

    results = liveoct.process(images(), Pipeline().with_stage(late), system=SCAN)
    assert results["late"].tolist() == [[-1], [-1], [8], [11]]


def test_a_map_of_results_by_group_has_a_row_for_each():
    @stage(gives="surface")
    def flat(intensity):
        return np.zeros(len(intensity), "f4")

    pipeline = Pipeline().with_stage(Total).with_stage(flat)
    pipeline = pipeline.with_stage("en_face", inputs={"values": "total"}, settings={"top_px": 0, "bottom_px": 8})
    results = liveoct.process(images(), pipeline, system=SCAN)
    assert results["en_face"][..., 0].ravel().tolist() == totals(range(4))


def exported(path, **settings):
    pipeline = Pipeline().with_stage(Total).with_stage(doubled)
    liveoct.process(images(), pipeline.with_sink(path.suffix[1:], settings={"path": path, **settings}), system=SCAN)
    return path


def test_npz_and_hdf5_files_have_a_row_for_each_group(tmp_path):
    with np.load(exported(tmp_path / "a.npz")) as npz, h5py.File(exported(tmp_path / "a.h5")) as hdf5:
        assert npz["total"][:, 0, 0].tolist() == hdf5["total"][:, 0, 0].tolist() == totals(range(4))
        assert list(hdf5["total"].attrs["axes"]) == ["group", "line", "depth"]


def test_a_table_has_a_groups_result_in_the_rows_of_its_own_frame(tmp_path):
    with exported(tmp_path / "a.csv").open() as file:
        cells = [row["doubled"] for row in csv.DictReader(file) if row["line"] == "0"]
    assert cells[:6] == ["", "", "6.0", "", "", "24.0"]


def test_a_volume_has_a_groups_result_beside_each_repeat_or_alone_once(tmp_path):
    beside = tifffile.imread(exported(tmp_path / "both.tif"))[:, ::-1]  # time, B-scan, channel, depth, line
    assert beside[:, :, 0, 0, 0].tolist() == [[0, 3], [1, 4], [2, 5], [6, 9], [7, 10], [8, 11]]
    assert beside[:, :, 1, 0, 0].tolist() == 3 * [totals([0, 1])] + 3 * [totals([2, 3])]
    alone = tifffile.imread(exported(tmp_path / "one.tif", arrays=["total"]))[:, ::-1]
    assert alone[..., 0, 0].tolist() == [totals([0, 1]), totals([2, 3])]


def test_a_video_never_shows_a_later_frame_without_its_groups_result(tmp_path):
    @stage(gives={"half": ArraySpec(axes=("line", "depth"), per="group", range=(0, 1))})
    def half(intensity, header: Header):
        return np.full(intensity.shape, 0.5) if header.place.repeat == 2 else None

    settings = {"path": tmp_path / "a.mp4", "overlay": "half"}
    liveoct.process(1 + images(6), Pipeline().with_stage(half).with_sink("mp4", settings=settings), system=SCAN)
    with av.open(tmp_path / "a.mp4") as video:
        middles = [frame.to_ndarray(format="rgb24")[360, 550].astype(int) for frame in video.decode(video=0)]
    assert [np.ptp(colour) > 20 for colour in middles] == [False, False, True, True, True, True]


def test_a_recording_gives_results_by_group_back_with_their_own_frames(tmp_path):
    liveoct.process(images(6), Pipeline().with_stage(Total), system=SCAN, out=tmp_path / "a.mcap")
    frames = [item for item in liveoct.Recording(tmp_path / "a.mcap") if isinstance(item, liveoct.Frame)]
    assert [frame["total"][0, 0] if "total" in frame else None for frame in frames] == [None, None, 3, None, None, 12]


def test_a_stream_and_a_dataset_have_results_by_group():
    pipeline = Pipeline().with_stage(Total)
    assert ["total" in frame for frame in liveoct.stream(images(3), pipeline, system=SCAN)] == [False, False, True]
    total = liveoct.process(images(), pipeline, system=SCAN).to_xarray()["total"]
    assert total.dims == ("group", "line", "depth") and total["group_bscan"].values.tolist() == [0, 1, 0, 1]


def test_a_stage_after_a_result_by_volume_is_unknown_in_the_other_frames():
    @stage(gives="next")
    def following(last):
        return last + 1

    results = liveoct.process(images(7), Pipeline().with_stage(last).with_stage(following), system=SCAN)
    np.testing.assert_array_equal(results["next"][:, 0], [*5 * [np.nan], 6, np.nan])


def test_a_filter_that_leaves_no_repeats_to_find_blood_in_is_refused():
    pipeline = Pipeline.load("structure").with_stage(Total, outputs={"total": "intensity"})
    with pytest.raises(liveoct.InputError, match="'total' gives one image for each group"):
        liveoct.process(images(), pipeline, system=SCAN)


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_a_side_array_that_only_some_frames_have_costs_no_frame_and_is_no_failure(run_in):
    @liveoct.source()
    class Photographing:
        def open(self, system):
            arrays = {"photo": ArraySpec(axes=(liveoct.Axis(name="x", size=1),), dtype="float32")}
            return Description(lines=4, samples=16, dtype="float32", arrays=arrays)

        def frames(self):
            for seq, image in enumerate(images(4)):
                yield {"spectra": image, "photo": image[0, :1]} if seq % 2 else {"spectra": image}

    code = "import liveoct\n@liveoct.stage(gives='needed')\ndef needs(photo):\n    return photo[0]"

    @stage(gives="seen", memory="run")
    class Optional:
        def on_gap(self, gap):
            raise AssertionError(gap)

        def __call__(self, spectra, photo=None, needed=None):
            return [photo is not None, needed is not None]

    pipeline = Pipeline().with_stage(f"{write('needs_photo.py', code)}:needs", run_in=run_in).with_stage(Optional)
    results = liveoct.process(Photographing(), pipeline)
    np.testing.assert_array_equal(results["needed"], [np.nan, 1, np.nan, 3])
    assert results["seen"].tolist() == 2 * [[False, False], [True, True]]
