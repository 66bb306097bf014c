"""Real threads, processes and sockets."""

import itertools
import threading

import numpy as np
import psutil
import pytest

import liveoct
from liveoct import Gap, InputError, Pipeline, RunError, sink, stage
from support import adds_up, counts, numbered, scripted, system, write


@stage(gives="level")
def level(spectra):
    return spectra[:, 0]


def keeper(frames, **declared):
    @sink(**declared)
    class Keep:
        def write(self, frame):
            frames.append(frame)

    return Keep


def finished(source, pipeline, **options):
    with liveoct.run(source, pipeline, headless=True, **options) as running:
        running.wait()
    return running.report()


def test_the_first_frame_is_always_recorded():
    for attempt in range(20):
        report = finished(numbered(15), Pipeline(), record=f"{attempt}.mcap", line_rate=1e6)
        assert (report["acquired"], report["recorded"], report["lost"]) == (15, 15, 0)
        assert [frame["spectra"][0, 0] for frame in liveoct.open(f"{attempt}.mcap")] == list(range(15))


def test_frames_that_are_kept_stay_intact_though_source_and_stage_reuse_their_buffers():
    buffer, scratch, kept = np.zeros((256, 512), np.uint16), np.zeros((256, 512)), []

    def script():
        for number in range(100):
            buffer[:] = number
            yield buffer

    @stage(gives="same")
    def same(spectra):
        scratch[:] = spectra
        return scratch.T  # not in C order either

    pipeline = Pipeline().with_stage(same).with_sink(keeper(kept, takes="all"))
    finished(scripted(script, 256, 512), pipeline, line_rate="max")
    assert len(kept) == 100
    assert all((frame["spectra"] == n).all() and (frame["same"] == n).all() for n, frame in enumerate(kept))


def test_a_pooled_buffer_returns_only_when_its_last_view_is_gone():
    view = liveoct.empty((300, 700))[5:, ::2]
    address = view.ctypes.data - 5 * 700 * 4
    other = liveoct.empty((300, 700))
    assert other.ctypes.data != address
    del view
    assert liveoct.empty((300, 700)).ctypes.data == address


def test_order_is_restored_after_copies():
    second_is_done = threading.Event()

    @stage(gives="number")
    def overtaken(spectra):
        if spectra[0, 0] == 0:
            assert second_is_done.wait(60)
        second_is_done.set()
        return spectra[0, 0]

    results = liveoct.process(numbered(30), Pipeline().with_stage(overtaken, copies=2))
    assert results["number"].tolist() == results["seq"].tolist() == list(range(30))


def test_a_scanner_does_not_wait_for_a_blocked_stage_and_the_counts_add_up():
    recorded_all, gaps = threading.Event(), []

    @stage(gives="x", memory="run")
    class Blocked:
        def __call__(self, spectra):
            return recorded_all.wait(60)

        def on_gap(self, gap):
            gaps.append(gap)

    @sink(takes="raw")
    class Count:
        def write(self, frame):
            if frame.header.seq == 199:
                recorded_all.set()

    pipeline = Pipeline().with_stage(Blocked, link="newest").with_sink(Count)
    report = finished(numbered(200), pipeline, line_rate=40_000, record="case.mcap")
    assert counts(report, "blocked") == (2, 198, 0)
    assert sum(gap.frames for gap in gaps) == 198
    assert (report["recorded"], report["lost"]) == (200, 0)


def test_gaps_keep_their_cause_and_later_frames_their_place():
    frames = numbered(3)
    source = scripted(lambda: iter([frames[0], Gap(4, "overrun"), frames[1], None, frames[2], Gap(2, "unplugged")]))
    report = finished(source, Pipeline(), record="case.mcap", system=system(scan={"frames_per_volume": 3}))
    assert (report["acquired"], report["lost"]) == (3, 6)
    replayed = [(f.header.seq, f.header.place[:2], f.header.gaps) for f in liveoct.open("case.mcap")]
    assert replayed == [(0, (0, 0), ()), (5, (1, 2), (Gap(4, "overrun", 1),)), (6, (2, 0), ())]
    assert [gap["cause"] for gap in liveoct.info("case.mcap")["gaps"]] == ["overrun", "unplugged"]


def test_the_frame_size_may_change_in_consecutive_frames():
    shapes, kept = [(8, 64), (9, 128), (5, 96), (5, 96)], []
    source = scripted(lambda: (np.random.default_rng(0).integers(9, 99, s, np.uint16) for s in shapes), 8, 64)
    finished(source, Pipeline.load("structure").with_sink(keeper(kept)), line_rate="max", record="case.mcap")
    assert [frame["intensity"].shape for frame in kept] == [(lines, samples // 2) for lines, samples in shapes]
    assert [frame.header.description_version for frame in kept] == [0, 1, 2, 2]
    assert [frame["spectra"].shape for frame in liveoct.open("case.mcap")] == shapes
    with pytest.raises(RunError, match="can't be stacked"):
        liveoct.process("case.mcap")


def test_looping_counts_on_and_starts_new_volumes():
    kept = []
    pipeline, scan = Pipeline().with_sink(keeper(kept, takes="raw")), system(scan={"frames_per_volume": 2})
    finished(numbered(3), pipeline, system=scan, loop=True, frames=5, line_rate="max")
    assert [(f.header.seq, *f.header.place[:2]) for f in kept] == [
        (0, 0, 0),
        (1, 0, 1),
        (2, 1, 0),
        (3, 2, 0),
        (4, 2, 1),
    ]


def test_a_paced_source_is_never_early_and_a_replay_keeps_its_timing():
    live, replayed = [], []
    finished(numbered(6), Pipeline().with_sink(keeper(live, takes="raw")), line_rate=4 / 0.06, record="case.mcap")
    finished("case.mcap", Pipeline().with_sink(keeper(replayed, takes="raw")))
    assert live[-1].header.monotonic_ns < replayed[0].header.monotonic_ns
    assert [frame.header.utc_ns for frame in live] == [frame.header.utc_ns for frame in replayed]
    for frames in (live, replayed):  # at the default pace they would span 0.17 s
        assert frames[-1].header.monotonic_ns - frames[0].header.monotonic_ns > 0.2e9


def test_a_failing_source_ends_the_run_with_its_frames_recorded():
    def script():
        yield from numbered(3)
        raise OSError("the cable is out")

    with pytest.raises(RunError, match="the cable is out"):
        finished(scripted(script), Pipeline(), record="case.mcap", line_rate=1e6)
    assert (liveoct.info("case.mcap")["frames"], liveoct.info("case.mcap")["complete"]) == (3, True)


def test_closing_does_not_wait_for_a_hung_stage_or_source():
    entered, release = threading.Event(), threading.Event()

    def script():
        yield numbered(1)[0]
        release.wait()

    @stage(gives="x")
    def hang(spectra):
        entered.set()
        return release.wait()

    with liveoct.run(scripted(script), Pipeline().with_stage(hang), headless=True, record="case.mcap") as running:
        assert entered.wait(60)
    release.set()
    assert counts(running.report(), "hang") == (0, 1, 0)
    assert liveoct.info("case.mcap")["complete"]


def test_a_run_that_cannot_start_leaves_an_old_recording_alone():
    old = write("case.mcap", "precious")
    with pytest.raises(InputError, match="no pixel size"):
        liveoct.run(numbered(1), "attenuation", record=old, force=True, headless=True)
    assert old.read_text() == "precious"


def test_a_run_leaves_no_process_behind():
    with liveoct.run(numbered(2), Pipeline().with_stage(level)):
        children = psutil.Process().children()
    assert children and not any(child.is_running() for child in children)


def test_frames_that_wait_for_a_hung_stage_are_counted_when_a_stop_gives_up_on_it():
    has_many, may_return = threading.Event(), threading.Event()

    @liveoct.stage(gives="never")
    def hangs(spectra):
        may_return.wait()
        return 0

    def script():
        for number in itertools.count():
            yield numbered(1)[0]
            if number == 30:
                has_many.set()

    pipeline = Pipeline().with_stage(hangs)
    with liveoct.run(scripted(script), pipeline, line_rate=800, headless=True) as running:
        assert has_many.wait(60)
    may_return.set()
    assert running.report()["acquired"] > 1 and adds_up(running.report())


@pytest.mark.parametrize("suffix", ["npz", "h5", "tif"])
def test_a_live_export_keeps_its_frames_when_later_ones_no_longer_fit(suffix):
    def described(pitch_um):
        scale = system(content="intensity", depth_pitch_um=pitch_um)
        return liveoct.Description(lines=4, samples=32, dtype="uint16", system=scale)

    @liveoct.source()
    class Zooming:
        def open(self, system):
            return described(5)

        def frames(self):
            yield from numbered(2)
            yield described(9)
            yield from numbered(2)

    pipeline = Pipeline().with_sink(suffix, settings={"path": f"out.{suffix}"})
    with pytest.raises(RunError, match="changes"), liveoct.run(Zooming(), pipeline, headless=True) as running:
        running.wait()
    with liveoct.open(f"out.{suffix}") as feed:
        assert [frame["intensity"].max() for frame in feed] == [0, 1]
        assert feed.description.depth_pitch_mm == pytest.approx(0.005)
