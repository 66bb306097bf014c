"""The table of commands, and sinks that come and go during a run."""

import inspect
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import liveoct
from liveoct import InputError, Pipeline, Remote, Run, RunError
from liveoct.cli.main import app
from liveoct.session.own_sinks import writer_for
from liveoct.session.replies import RunStatus
from support import Witness, numbered, recorded_seqs, write

FRAMES = 50


def live(source, witness, **options):
    return liveoct.run(source, Pipeline().with_sink(witness.sink), loop=True, headless=True, line_rate=800, **options)


def ctl(*arguments):
    """In this process, but through the run's socket."""
    ran = CliRunner().invoke(app, ["ctl", *map(str, arguments)], catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return ran.output


def test_each_command_is_a_documented_method_of_both_classes_and_a_ctl_command():
    assert len(Run.commands) == 22
    for name, command in Run.commands.items():
        assert inspect.signature(getattr(Run, name)) == inspect.signature(getattr(Remote, name))
        assert getattr(Remote, name).__doc__.startswith(command.summary)
        assert command.summary in " ".join(ctl(*command.ctl_name.split(), "--help").split())


def test_arguments_from_the_socket_are_checked_by_the_table():
    with live(numbered(FRAMES), Witness()) as running:
        remote = liveoct.connect()
        for name, arguments, words in (
            ("seek", {"frame": "middle"}, "frame is 'middle', but it should be a valid integer"),
            ("seek", {}, "'frame' is missing"),
            ("bookmark", {"sit": "A"}, "did you mean 'site'"),
            ("bookmark", {"lines": [1]}, "'lines' is missing"),
            ("set", {"values": ["a.b=1"]}, "should be a valid dictionary"),
            ("start_recording", {"seconds_before": -1}, "greater than or equal to 0"),
            ("add", {"use": "npz", "table": {"use": "h5"}}, "'use' is given twice"),
            ("load_pipeline", {"pipeline": {"name": "x", "steps": {}}}, "should be a valid string"),
            ("close", {}, "there is no command 'close'"),
        ):
            with pytest.raises(InputError, match=words):
                remote.execute(name, arguments)
        with pytest.raises(InputError, match="can't go to another process"):
            remote.load_pipeline(Pipeline())
        status = json.loads(ctl("status", "--json"))
        assert status.keys() == running.status().keys() == RunStatus.__required_keys__
        assert status["config_version"] == 0


def test_ctl_steps_back_and_marks_words():
    np.save("scan.npy", numbered(FRAMES))
    with live("scan.npy", Witness(link="newest")):
        ctl("pause")
        assert ctl("seek", 7) == "paused at frame 7\n"
        assert ctl("step", -2) == "paused at frame 5\n"
        assert json.loads(ctl("timeline"))["last"] == FRAMES - 1
        ctl("play")
    with live(numbered(FRAMES), witness := Witness(), record="a.mcap"):
        witness.next_frame()
        assert ctl("bookmark", "two", "words", "--site", "B", "--seq", 0, "--lines", 1, 2) == "bookmark at frame 0\n"
    (mark,) = (event for event in liveoct.info("a.mcap")["events"] if event["kind"] == "bookmark")
    assert (mark["text"], mark["site"], list(mark["lines"])) == ("two words", "B", [1, 2])


def test_a_sink_is_added_and_removed_with_its_file_whole():
    witness = Witness()
    with live(numbered(FRAMES), witness) as running:
        witness.next_frame()
        assert (
            ctl("add", "npz", "path=part.npz", "worker.takes=raw", "--name", "part") == "add part (configuration 1)\n"
        )
        witness.until(lambda: running.report()["sinks"]["part"]["processed"] > 3)
        assert not Path("part.npz").exists()
        ctl("remove", "part")
        with np.load("part.npz") as file:
            seqs, spectra = file["seq"], file["spectra"]
        assert "part" not in running.status()["sinks"]
        witness.next_frame(lambda frame: frame.header.config_version == 2)
    assert list(seqs) == [frame.header.seq for frame in witness.frames if frame.header.config_version == 1]
    assert np.array_equal(spectra[:, 0, 0], seqs % FRAMES)


def test_an_added_recorder_outlasts_a_new_pipeline_and_misses_no_frame():
    witness = Witness()
    with live(numbered(FRAMES), witness) as running:
        ctl("add", "mcap", "path=copy.mcap")
        witness.next_frame(lambda frame: frame.header.config_version == 1)
        running.load_pipeline(Pipeline().with_sink(witness.sink))
        witness.next_frame(lambda frame: frame.header.config_version == 2)
        ctl("remove", "mcap")
        seqs, facts = recorded_seqs("copy.mcap"), liveoct.info("copy.mcap")
        witness.next_frame(lambda frame: frame.header.config_version == 3)
    assert seqs == [frame.header.seq for frame in witness.frames if frame.header.config_version in (1, 2)]
    assert facts["complete"] and not facts["gaps"] and not running.report()["lost"]


def test_a_removed_sink_gets_the_frames_that_still_wait_for_it():
    written, may_write = [], threading.Event()

    @liveoct.sink(takes="raw")
    class Slow:
        def write(self, frame):
            may_write.wait()
            written.append(frame.header.seq)

    witness = Witness()
    with live(numbered(FRAMES), witness) as running, ThreadPoolExecutor() as pool:
        running.add(Slow)
        for _ in range(5):
            witness.next_frame(lambda frame: frame.header.config_version == 1)
        removal = pool.submit(running.remove, "slow")
        witness.next_frame(lambda frame: frame.header.config_version == 2)
        was_early = removal.done()
        may_write.set()
        removal.result()
        assert written == [frame.header.seq for frame in witness.frames if frame.header.config_version == 1]
    assert not was_early


def test_a_stage_that_would_spoil_an_added_export_is_refused_until_that_is_removed():
    @liveoct.stage(gives="level")
    def level(spectra):
        return spectra.mean(axis=1)

    witness = Witness()
    with live(numbered(FRAMES), witness) as running:
        running.add("npz", settings={"path": "part.npz"}, takes="all")
        witness.next_frame(lambda frame: frame.header.config_version == 1)
        with pytest.raises(InputError, match="'level' can't come or go; remove 'npz' first"):
            running.add(level)
        running.remove("npz")
        running.add(level)
    with np.load("part.npz") as file:
        assert len(file["spectra"]) > 0


def test_an_added_sink_has_the_guards_of_any_output():
    np.savez("scan.npz", spectra=numbered(FRAMES))
    write("old.npz", "precious")
    Path("link.mcap").symlink_to("case.mcap")
    with live("scan.npz", Witness(), record="case.mcap") as running:
        for use, settings, words in (
            ("npz", {"path": "old.npz"}, "exists; choose another name"),
            ("npz", {"path": "scan.npz", "overwrite": True}, "also the source"),
            ("mcap", {"path": "link.mcap", "overwrite": True}, "is being written by 'recorder'"),
            ("npz", {"path": "nowhere/a.npz"}, "does not exist"),
            ("npz", {}, "'path' is missing"),
        ):
            with pytest.raises(InputError, match=words):
                running.add(use, settings=settings, takes="raw")
        with pytest.raises(InputError, match="end it with record stop"):
            running.remove("recorder")
        running.stop_recording()
        with pytest.raises(InputError, match="belongs to record start"):
            running.add("mcap", "recorder", settings={"path": "other.mcap"})
        assert running.status()["config_version"] == 1
    assert Path("old.npz").read_text() == "precious"


def test_a_sink_that_fails_to_close_says_so_when_it_is_removed():
    @liveoct.sink(takes="raw")
    class Failing:
        def write(self, frame):
            pass

        def close(self, complete):
            raise RunError("the disk is full")

    running = live(numbered(FRAMES), Witness())
    try:
        running.add(Failing)
        with pytest.raises(RunError, match="the disk is full"):
            running.remove("failing")
    finally:
        with pytest.raises(RunError, match="the disk is full"):
            running.close()


def test_only_sinks_that_write_files_serve_out():
    assert writer_for("a.NPZ") == "npz"
    for name in ("a.console", "a.igtl", "a.zzzzzz"):
        with pytest.raises(InputError, match="can't write this kind of file") as caught:
            writer_for(name)
        assert "console" not in str(caught.value).partition(";")[2]
    assert ".csv, .dcm" in str(caught.value)
