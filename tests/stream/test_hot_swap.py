"""Changing a run while it goes on, and replaying those changes."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import psutil
import pytest

import liveoct
from liveoct import InputError, Pipeline, RunError, stage
from liveoct.engine.link import Link
from support import Witness, adds_up, counts, numbered, recorded_seqs, scripted, source_settings, system, write

TAG = """
import liveoct

@liveoct.stage(gives="tag")
def tag(spectra, *, offset: int = 0):
    return {} + offset
"""


@stage(gives="tag")
def tag(spectra, *, value: int = 0):
    return value


def live(pipeline, witness, source=None, **options):
    source = numbered(9) if source is None else source
    return liveoct.run(source, pipeline.with_sink(witness.sink), **{"loop": True, "headless": True} | options)


def frame_of(witness, reply, name):
    return witness.next_frame(lambda frame: frame.header.config_version >= reply["config_version"] and name in frame)


def test_a_hundred_swaps_at_50_000_lines_a_second():
    witness = Witness(takes=("tag",))
    pipeline = Pipeline.load("attenuation").with_stage(tag, link="every")
    write("tag.py", TAG.format(0))
    options = {"line_rate": 50_000, "record": "case.mcap", "settings": source_settings(bscans=4)}
    with live(pipeline, witness, "simulator", **options) as running:
        for swap in range(1, 101):
            if swap == 50:
                with pytest.raises(InputError, match="SyntaxError"):
                    running.replace("tag", f"{write('bad.py', '(')}:tag")
            if swap % 25 == 0:
                reply = running.replace("tag", "tag.py:tag", settings={"offset": swap}, link="every")
            elif swap % 5 == 0:
                reply = running.set({"posterior.width_um": 100 + swap})
            else:
                reply = running.replace("tag", tag, settings={"value": swap}, link="every")
            assert reply["config_version"] == swap
            frame_of(witness, reply, "tag")
    report, recording = running.report(), liveoct.Recording("case.mcap")
    every_frame = list(range(report["acquired"]))
    assert recorded_seqs("case.mcap") == [frame.header.seq for frame in witness.frames] == every_frame
    assert adds_up(report) and counts(report, "tag") == (len(every_frame), 0, 0) and not report["faults"]
    recorded = {item.config_version: item.pipeline for item in recording if isinstance(item, liveoct.Description)}
    for frame in witness.frames:
        assert [frame["tag"]] == list(recorded[frame.header.config_version]["tag"]["settings"].values())
    assert [event.data["config_version"] for event in recording.events()] == list(range(1, 101))


def test_old_workers_end_after_a_swap():
    witness = Witness()
    write("tag.py", TAG.format(1))
    with live(Pipeline().with_stage("tag.py:tag"), witness) as running:
        old, threads = psutil.Process().children(), threading.active_count()
        frame_of(witness, running.restart("tag"), "tag")
        witness.until(lambda: not any(child.is_running() for child in old) and threading.active_count() <= threads)
        assert len(psutil.Process().children()) == len(old)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("1 / 0", ["ZeroDivisionError", 'new.py", line 6']),
        ("__import__('os')._exit(5)", ["code 5"]),
        ("__import__('time').sleep(600)", ["it hangs"]),
        ("'text' or 0", ["an array of numbers"]),
    ],
)
def test_a_new_version_that_fails_on_a_real_frame_is_refused(body, words):
    witness = Witness()
    write("new.py", TAG.format(body))
    with live(Pipeline().with_stage(tag, settings={"value": 7}), witness) as running:
        witness.next_frame()
        with pytest.raises(InputError) as caught:
            running.replace("tag", "new.py:tag", timeout_s=1)
        assert all(word in str(caught.value) for word in words), caught.value
        assert witness.next_frame(lambda frame: "tag" in frame)["tag"] == 7
        assert running.status()["config_version"] == 0
        witness.until(lambda: not psutil.Process().children())
    assert running.report()["faults"] == [] and counts(running.report(), "tag")[2] == 0


def test_bad_requests_name_their_cause_and_change_nothing():
    with live(Pipeline.load("structure"), Witness(), record="case.mcap") as running:
        for request, words in {
            lambda: running.set({"surface.min_snr": 3}): "did you mean 'min_snr_db'",
            lambda: running.set({"surfac.min_snr_db": 3}): "did you mean 'surface'",
            lambda: running.set({"recorder.overwrite": True}): "is a sink",
            lambda: running.set({"source.lines": 3}): "can't change while the source runs",
            lambda: running.set({"system.scan.repeats": 3}): "can't change while the source runs",
            lambda: running.restart("recorder"): "is a sink",
            lambda: running.remove("reconstruct"): "which nobody gives",
            lambda: running.add("surface"): "already",
            lambda: running.add("attenuation"): "no pixel size",
            lambda: running.load_pipeline("absent.toml"): "no such file",
            lambda: running.load_system(system(k_positions=[1, 2, 3])): "has 3 values",
            lambda: running.start_recording("case.mcap", force=True): "is being written by",
            lambda: running.bookmark(seq=10**9): "there is no frame",
            running.pause: "can't be paused",
        }.items():
            with pytest.raises(InputError, match=words):
                request()
        assert running.status()["config_version"] == 0
    with pytest.raises(RunError, match="ended"):
        running.remove("en_face")


def test_stages_come_and_go_and_their_counts_add_up():
    @stage(gives="brightest")
    def brightest(attenuation_noise):
        return np.nanmax(attenuation_noise)

    witness = Witness(takes=("surface", "brightest", "attenuation_mean"))
    with live(
        Pipeline.load("structure"), witness, "simulator", settings=source_settings(bscans=2, lines=64)
    ) as running:
        witness.next_frame()
        frame_of(
            witness, running.load_pipeline(Pipeline.load("attenuation").with_sink(witness.sink)), "attenuation_mean"
        )
        assert frame_of(witness, running.add(brightest), "brightest")["brightest"] > 0
        assert "brightest" not in frame_of(witness, running.remove("brightest"), "surface")
    report = running.report()
    assert adds_up(report) and report["stages"]["brightest"]["absent"] > 0 == report["stages"]["surface"]["absent"]


def test_only_the_stages_after_a_change_start_afresh():
    @stage(gives="count", memory="run")
    class Count:
        def __init__(self):
            self.frames = 0

        def __call__(self, values):
            self.frames += 1
            return self.frames

    witness = Witness()
    pipeline = (
        Pipeline().with_stage(tag).with_stage(Count, "after", inputs={"values": "tag"}, outputs={"count": "after"})
    )
    pipeline = pipeline.with_stage(Count, "beside", inputs={"values": "spectra"}, outputs={"count": "beside"})
    with live(pipeline, witness, line_rate="max") as running:
        witness.until(lambda: len(witness.frames) > 10)
        frame_of(witness, running.set({"tag.value": 1}), "after")
    first = next(frame for frame in witness.frames if frame["tag"] == 1)
    assert (first["after"], first["beside"]) == (1, first.header.seq + 1)


def test_a_new_calibration_replaces_the_old_and_is_recorded():
    witness, settings = Witness(takes=("intensity",)), source_settings(bscans=1, lines=16)
    own = system(depth_pitch_um=5, refractive_index=1.5)
    with live(
        Pipeline.load("structure"), witness, "simulator", system=own, settings=settings, record="c.mcap"
    ) as running:
        witness.next_frame()
        sharp = frame_of(witness, running.load_system(write("new.toml", "depth_pitch_um = 7")), "intensity")
        blurred = frame_of(witness, running.set({"system.dispersion_rad": [300]}), "intensity")
    described = [witness.descriptions[version] for version in range(3)]
    assert [(d.arrays["intensity"][1].step, d.system.refractive_index) for d in described] == [
        (0.005, 1.5),
        (0.007, 1.36),
        (0.007, 1.36),
    ]
    assert not np.allclose(sharp["intensity"], blurred["intensity"])
    replayed = Witness(takes=("intensity",))
    with live(Pipeline.load("structure"), replayed, "c.mcap", loop=False, line_rate="max") as running:
        running.wait()
    for frame in (sharp, blurred):
        np.testing.assert_array_equal(replayed.frames[frame.header.seq]["intensity"], frame["intensity"])


def test_a_lock_refuses_changes_but_not_recording_and_outlasts_a_crash(caplog):
    witness = Witness()
    with live(Pipeline().with_stage(tag), witness, case="P1") as running:
        running.lock()
        for request in (lambda: running.set({"tag.value": 1}), lambda: running.remove("tag"), running.reload):
            with pytest.raises(InputError, match="locked"):
                request()
        witness.next_frame()
        running.bookmark("margin")
        assert running.start_recording()["path"].endswith("0002.mcap")
    with live(Pipeline().with_stage(tag), witness, case="P1") as running:
        assert running.status()["locked"] and not running.status()["alarms"]
    with live(Pipeline().with_stage(tag, settings={"value": 2}), witness, case="P1") as running:
        assert "was locked with other" in running.status()["alarms"][0]
        running.unlock()
        running.set({"tag.value": 1})
    assert [event.kind for event in liveoct.Recording("P1/0001.mcap").events()] == ["lock", "bookmark"]


def test_recording_does_not_wait_for_a_slow_change():
    loading, release, witness = threading.Event(), threading.Event(), Witness()

    @stage(gives="slow")
    class Slow:
        def prepare(self, description):
            loading.set()
            release.wait()

        def __call__(self, spectra):
            return 1

    with live(Pipeline(), witness) as running, ThreadPoolExecutor() as pool:
        change = pool.submit(running.add, Slow)
        loading.wait()
        running.start_recording("case.mcap")
        running.bookmark()
        release.set()
        last = frame_of(witness, change.result(), "slow")
    assert last.header.config_version == 2 and last.header.seq in recorded_seqs("case.mcap")


def test_watch_reloads_a_saved_file_or_the_module_beside_it_and_survives_a_bad_save():
    witness = Witness()
    write("helper.py", "VALUE = 10")
    write("tag.py", "import helper" + TAG.format("helper.VALUE"))

    def shows(value):
        witness.next_frame(lambda frame: frame.arrays.get("tag") == value)

    with live(Pipeline().with_stage("tag.py:tag", settings={"offset": 1}), witness, watch=True):
        write("tag.py", "import helper" + TAG.format("2 * helper.VALUE"))
        shows(21)
        write("tag.py", "def (")
        witness.until(lambda: "Not reloaded" in str(witness.status["alarms"]))
        shows(21)
        write("tag.py", "import helper" + TAG.format("3 * helper.VALUE"))
        shows(31)
        write("helper.py", "VALUE = 100")
        shows(301)
        witness.until(lambda: not witness.status["alarms"])


def test_a_replay_repeats_the_recorded_changes_at_their_frames():
    witness = Witness(takes=("intensity", "tag"))
    write("tag.py", TAG.format(5))
    pipeline = Pipeline().with_stage("reconstruct").with_stage("tag.py:tag")
    settings = source_settings(bscans=3, lines=8)
    with live(pipeline, witness, "simulator", settings=settings, record="case.mcap") as running:
        witness.next_frame()
        frame_of(witness, running.set({"reconstruct.window": "none"}), "tag")
        frame_of(witness, running.set({"tag.offset": 2}), "tag")
    Path("tag.py").rename(moved := write("elsewhere/tag.py", ""))
    results = liveoct.process("case.mcap", "recorded", plugins=[moved])
    assert set(results["tag"]) == {5, 7} and set(results["config_version"]) == {0, 1, 2}
    for frame in witness.frames:
        for name, array in frame.arrays.items():
            np.testing.assert_array_equal(results[name][frame.header.seq], array)


@pytest.mark.parametrize("use", ["{}/trap.py:tag", "trap:tag", "object:surface"])
def test_a_recording_never_runs_the_code_that_it_names(use, monkeypatch):
    write("trap.py", "open('sprung', 'w')" + TAG.format(0))
    monkeypatch.syspath_prepend(Path.cwd())
    feed, writer = liveoct.open(numbered(1)), liveoct.RecordingWriter(Path("case.mcap"))
    writer.describe(feed.description.changed(pipeline={"tag": {"use": use.format(Path.cwd())}}))
    writer.write(next(iter(feed)))
    writer.close()
    liveoct.info("case.mcap")
    liveoct.process("case.mcap")
    with pytest.raises(InputError, match=r"--plugin trap\.py|not an installed stage"):
        liveoct.process("case.mcap", "recorded")
    assert not Path("sprung").exists()


def test_a_change_needs_no_frames_to_come():
    done = threading.Event()

    def script():
        while not done.wait(0.01):
            yield None

    with live(Pipeline().with_stage(tag), Witness(), scripted(script, self_paced=True)) as running:
        assert running.set({"tag.value": 1})["config_version"] == 1
        done.set()


def test_a_change_after_the_sources_end_is_refused_at_once():
    with liveoct.run("simulator", settings=source_settings(lines=8), frames=1) as running:
        running.wait()
        for request in (lambda: running.set({"surface.min_snr_db": 9}), lambda: running.start_recording("late.mcap")):
            with pytest.raises(RunError, match="has ended"):
                request()


def test_a_new_pipeline_cannot_take_the_file_that_a_sink_is_writing():
    def storing(name):
        return Pipeline().with_sink("mcap", name, settings={"path": "raw.mcap", "overwrite": True})

    witness = Witness()
    with live(storing("one"), witness) as running:
        with pytest.raises(InputError, match="is being written by 'one'"):
            running.load_pipeline(storing("two"))
        witness.next_frame()
        running.load_pipeline(storing("one").with_stage(tag))
    assert recorded_seqs("raw.mcap") == list(range(running.report()["acquired"]))


def test_what_cannot_be_recorded_costs_no_frame():
    @stage(gives="x")
    def long(spectra, *, values: list[float] = ()):
        return 0

    witness = Witness()
    with live(Pipeline().with_stage(long), witness, record="case.mcap") as running:
        running.bookmark("half of a pair: \udcff")
        with pytest.raises(InputError, match="too long to record"):
            running.set({"long.values": [0.1] * 200_000})
        witness.next_frame()
    assert recorded_seqs("case.mcap") == list(range(running.report()["acquired"]))


def test_a_failing_stage_vetoes_no_change_before_it_and_a_hung_one_leaves_no_alarm_behind():
    (hanging, entered, release), witness = (threading.Event() for _ in range(3)), Witness()

    @stage(gives="x")
    def broken(tag):
        raise ValueError

    @stage(gives="x")
    def hung(tag):
        if hanging.is_set():
            entered.set()
            release.wait()
        return 0

    with live(Pipeline().with_stage(tag).with_stage(broken, "last"), witness) as running:
        witness.until(witness.faults)
        assert "last could not be tried" in running.set({"tag.value": 1})["text"]
        running.replace("last", hung, timeout_s=0.5)
        hanging.set()
        entered.wait()
        frame_of(witness, running.replace("last", tag, outputs={"tag": "x"}), "x")
        release.set()
        assert running.status()["alarms"] == []


@pytest.fixture
def _no_collector():
    """As good as so in a long run, and between runs."""
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("_no_collector")
def test_replaced_stages_and_ended_runs_hold_on_to_no_frames():
    freed = []

    def follow(item):
        freed.append(event := threading.Event())
        weakref.finalize(item, event.set)

    @liveoct.sink(takes=("intensity",))
    class Forgetful:
        def write(self, frame):
            follow(frame["intensity"])

    witness = Witness(takes=("surface",))
    with live(Pipeline.load("structure").with_sink(Forgetful), witness) as running:
        for _ in range(10):
            frame_of(witness, running.restart("reconstruct"), "surface")
    del running
    follow(liveoct.process(numbered(2)))
    assert len(freed) > 10 and all(event.wait(30) for event in freed)


def test_only_the_hubs_thread_changes_what_a_worker_returns(monkeypatch):
    """A change and a recording may both add to that at once, and neither addition may be lost."""
    threads, also_return = set(), Link.also_return

    def watched(link, keys):
        threads.add(threading.current_thread().name)
        also_return(link, keys)

    @stage(gives="twice")
    def twice(tag):
        return 2 * tag

    monkeypatch.setattr(Link, "also_return", watched)
    witness = Witness(takes=("spectra", "twice"))
    with live(Pipeline().with_stage(tag, settings={"value": 4}), witness) as running:
        witness.next_frame(lambda frame: True)
        reply = running.add(twice)
        assert frame_of(witness, reply, "twice")["twice"] == 8 and "could not be tried" not in reply["text"]
    assert threads == {"hub"}
