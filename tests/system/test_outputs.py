"""No output destroys an input, another output, a recording under way, or the old output of a command that fails."""

import csv
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import lab_files
import liveoct
from liveoct import InputError, Pipeline, RunError, load_system
from liveoct.cli.main import app
from liveoct.engine import monitor
from liveoct.ipc.keys import make_keys
from liveoct.recording.chunks import ChunkFile
from liveoct_drivers.files.octproz_command import import_octproz
from liveoct_plugins.calibration.api import calibrate
from support import Witness, numbered, recorded_seqs, scripted, write

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs links and SIGKILL")

NOTHING = Pipeline()
STAGE = "import liveoct\n\n@liveoct.stage(gives='level')\ndef level(spectra):\n    return spectra.mean(axis=1)\n"
ENDLESS = """
import itertools, sys
import liveoct, numpy as np

@liveoct.source()
class Endless:
    def open(self, system):
        return liveoct.Description(lines=4, samples=32, dtype="uint16")

    def frames(self):
        return (np.full((4, 32), number % 1000, np.uint16) for number in itertools.count())

def tell(done, total):
    if done > 5 and live.report()["recorded"] > 5:
        print("under way", flush=True)

live = liveoct.run(Endless(), liveoct.Pipeline(), record="live.mcap", force=True, headless=True, line_rate=400)
also = liveoct.Pipeline().with_sink("h5", settings={"path": "old.h5", "overwrite": True}, takes="raw")
with liveoct.Draft("old.json", overwrite=True) as report:
    report.write_text("half")
    liveoct.process(Endless(), also, out="old.mcap", force=True, progress=tell)
"""


def command(*arguments):
    """In this process. What it raises comes through."""
    return CliRunner().invoke(app, [*map(str, arguments)], catch_exceptions=False)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def hidden():
    return sorted(path.name for path in Path().rglob(".*partial"))


def recording(path="scan.mcap", frames=2):
    Path(path).parent.mkdir(exist_ok=True)
    liveoct.process(numbered(frames), NOTHING, out=path)
    return path


def k_table(path):
    return write(path, "\n".join(str(800 + number) for number in range(32)))


def refused(words, action, *arguments, **options):
    before = contents()
    with pytest.raises(InputError, match=words):
        action(*arguments, **options)
    assert contents() == before and not hidden()


@pytest.fixture
def inputs():
    """The arguments of a command that reads one file of each kind."""
    recording("case/0001.mcap")
    recording("case/0002.mcap")
    k_table("k.csv")
    write("noise.csv", "1\n" * 16)
    write("system.toml", "wavelengths_nm = 'k.csv'")
    write("base.toml", "extends = 'structure'")
    write("chain.toml", "extends = 'base.toml'")
    make_keys(Path("keys"))
    return "case", "--system", "system.toml", "--set", "system.noise_db=noise.csv", "--pipeline", "chain.toml"


def hard_link(path):
    os.link(path, "other.json")
    return "other.json"


def symbolic_link(path):
    Path("other.json").symlink_to(path)
    return "other.json"


def roundabout(path):
    Path("here").symlink_to(".")
    return f"here/case/../{path}"


@pytest.mark.parametrize("way", [str, hard_link, symbolic_link, roundabout])
def test_no_input_is_replaced_by_any_path(inputs, way):
    for path in ("case/0002.mcap", "system.toml", "k.csv", "noise.csv", "chain.toml", "base.toml", "keys/scanner.key"):
        report = ("--keys", "keys", "--report", way(path), "--force")
        refused("another input", command, "process", *inputs, "--out", "new.npz", *report)
        for link in ("other.json", "here"):
            Path(link).unlink(missing_ok=True)


def test_every_kind_of_output_is_checked(inputs):
    many = ("case/0001.mcap", "case/0002.mcap", *inputs[1:], "--workers", 1, "--force")
    sink = "extends = 'base.toml'\n[sinks.csv]\nsettings = { path = 'k.csv', overwrite = true }"
    os.link("system.toml", "side.csv.json")
    os.link("case/0002.mcap", "all-0001.mcap")
    os.link("case/0002.mcap", "all-0001-intensity_phase.nrrd")
    for arguments in (
        ("process", *inputs, "--out", "k.csv", "--force"),
        ("process", *inputs, "--out", "side.csv", "--force"),
        ("process", *inputs, "--out", "new.csv", "--set", "output.path=noise.csv", "--force"),
        ("process", *inputs, "--out", "new.npz", "--pipeline", write("sink.toml", sink)),
        ("run", *inputs, "--headless", "--record", "base.toml", "--force"),
        ("process", *many, "--out", "new.npz", "--report", "case/0002.mcap"),
        ("process", *many, "--out", "all.mcap"),
        ("process", *many, "--out", "all.nrrd"),
    ):
        refused("another input", command, *arguments)
    refused("every source would be written", command, "process", *many, "--out", "a.npz", "--pipeline", "sink.toml")
    refused("another input", calibrate, ["case/0001.mcap"], "system.toml", system="system.toml", force=True)
    refused("another input", calibrate, ["case/0001.mcap"], "case/0001.mcap", force=True)


def test_what_was_loaded_earlier_brings_its_files_along(inputs):
    system = load_system("system.toml")
    refused("another input", liveoct.process, numbered(1), system=system, out="k.csv", force=True)
    refused("another input", liveoct.process, liveoct.open("case", system), out="k.csv", force=True)
    options = {"force": True, "headless": True}
    refused("another input", liveoct.run, numbered(1), Pipeline.load("chain.toml"), record="base.toml", **options)
    own = NOTHING.with_stage(f"{write('own.py', STAGE)}:level")
    refused("another input", liveoct.run, numbered(1), own, record="own.py", **options)
    liveoct.process(numbered(1), out="k.csv", force=True)  # which nothing reads now


def test_files_that_a_reader_finds_beside_its_own_are_inputs():
    lab_files.octproz(Path("scan"), numbered(2))
    for source, other in (("scan_raw.raw", "scan_meta.txt"), ("scan_meta.txt", "scan_raw.raw")):
        refused("another input", liveoct.run, source, NOTHING, record=other, force=True, headless=True)
    lab_files.thorlabs(Path("scan.oct"), {"Spectral0": lab_files.raw_entry(numbered(2)[1], numbered(2)[1, 0])})
    shutil.unpack_archive("scan.oct", "unpacked", "zip")
    Path("unpacked/data").mkdir()
    data = next(Path("unpacked").glob("*Spectral0*")).rename("unpacked/data/Spectral0.data")
    refused("another input", liveoct.run, "unpacked/Header.xml", NOTHING, record=data, force=True, headless=True)
    refused("also the source", import_octproz, Path("scan_meta.txt"), Path("scan_meta.txt"), force=True)


def test_a_zarr_folder_is_not_replaced_with_an_input_or_an_output_in_it():
    liveoct.process(numbered(1), out="a.ome.zarr")
    arguments = ("process", recording(), "--out", "a.ome.zarr", "--force")
    Path("link.csv").symlink_to(k_table("a.ome.zarr/0/k.csv"))
    refused("holds the input", command, *arguments, "--set", "system.wavelengths_nm=link.csv")
    refused("an output too", command, *arguments, "--report", "a.ome.zarr/report.json")


def test_two_outputs_are_never_one_file():
    source = recording()
    Path("link.mcap").symlink_to("c.mcap")
    twice = write("twice.toml", "[sinks.mcap.settings]\npath = 'link.mcap'")
    for arguments in (
        ("run", source, "--headless", "--record", "c.mcap", "--report", "c.mcap"),
        ("run", source, "--headless", "--record", "c.mcap", "--pipeline", twice),
        ("process", source, "--out", "c.csv", "--report", "c.csv.json"),
        ("process", source, recording("b.mcap"), "--out", "c.npz", "--report", "c.summary.csv"),
        ("process", source, "b.mcap", "--out", "c.npz", "--report", "c-b.npz"),
    ):
        refused("also another output", command, *arguments, "--force")


def test_commands_to_a_run_replace_none_of_its_inputs(inputs):
    with liveoct.run("case", "chain.toml", system="system.toml", loop=True, headless=True) as running:
        running.set({"system.noise_db": "noise.csv"})
        for path in ("case/0001.mcap", "k.csv", "base.toml", "noise.csv"):
            refused("another input", running.start_recording, path, force=True)
        running.start_recording("case/copy.mcap")
        running.set({"surface.min_snr_db": 9})  # although its recording now lies in its source


def test_a_recording_under_way_is_refused_to_other_writers_and_open_to_readers():
    witness = Witness()
    options = {"headless": True, "loop": True, "line_rate": 400}
    with liveoct.run(numbered(3), NOTHING.with_sink(witness.sink), record="c.mcap", **options) as running:
        witness.until(lambda: running.report()["recorded"] > 2)
        assert liveoct.info("c.mcap")["frames"] > 2
        Path("soft.mcap").symlink_to("c.mcap")
        os.link("c.mcap", "hard.mcap")
        for path in ("c.mcap", "soft.mcap", "hard.mcap"):
            with pytest.raises(InputError, match="is being written"):
                liveoct.run(numbered(1), NOTHING, record=path, force=True, headless=True)
            with pytest.raises(InputError, match="is being written"):
                liveoct.RecordingWriter(Path(path), overwrite=True)
    assert recorded_seqs("c.mcap") == list(range(running.report()["acquired"])) and not hidden()


def test_a_kill_leaves_old_outputs_whole_and_only_dead_runs_are_cleared_away():
    olds = [write(name, "precious") for name in ("live.mcap", "old.mcap", "old.h5", "old.json")]
    with subprocess.Popen([sys.executable, write("endless.py", ENDLESS)], stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout.readline() == "under way\n"
            for path in ("live.mcap", "live.unfinished.mcap", "old.mcap", "old.h5"):
                with pytest.raises(InputError, match="is being written"):
                    liveoct.process(numbered(1), NOTHING, out=path, force=True)
            recording("meanwhile.mcap")
            assert len(hidden()) == len(olds)
        finally:
            process.kill()
    assert [path.read_text() for path in olds] == ["precious"] * len(olds)
    recording("later.mcap")
    assert not hidden() and recorded_seqs("live.unfinished.mcap")[:6] == list(range(6))


def test_a_folder_that_a_kill_has_left_aside_comes_back():
    write(".a.zarr.liveoct.partial/old/a.zarr/.zgroup", "precious")
    recording()
    assert Path("a.zarr/.zgroup").read_text() == "precious" and not hidden()


def failing_source():
    def script():
        yield from numbered(3)
        raise OSError("the cable is out")

    return scripted(script)


def test_only_a_good_recording_replaces_an_older_one():
    old = write("c.mcap", "precious")
    old.chmod(0o600)
    with pytest.raises(RunError, match="cable"):
        liveoct.process(failing_source(), NOTHING, out=old, force=True)
    assert list(contents()) == [old]
    options = {"record": old, "force": True, "headless": True, "line_rate": "max"}
    with pytest.raises(RunError, match="cable"), liveoct.run(failing_source(), NOTHING, **options) as running:
        running.wait()
    assert old.read_text() == "precious" and recorded_seqs("c.unfinished.mcap") == [0, 1, 2]
    with liveoct.run(numbered(2), NOTHING, **options) as running:
        running.wait()
    assert recorded_seqs(old) == [0, 1] and old.stat().st_mode & 0o777 == 0o600
    assert sorted(map(str, contents())) == ["c.mcap", "c.unfinished.mcap"]


def test_files_that_belong_together_are_replaced_together(monkeypatch):
    table, units = write("a.csv", "precious"), write("a.csv.json", "precious")

    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(RunError, match="make room"):
        patch.setattr(os, "fsync", full)
        liveoct.process(numbered(1), out=table, force=True)
    assert contents() == {table: b"precious", units: b"precious"} and not hidden()


def test_read_only_files_pipes_and_devices_are_not_replaced():
    write("kept.mcap", "precious").chmod(0o444)
    os.mkfifo("pipe.npz")
    refused("is read-only; choose", liveoct.process, numbered(1), out="kept.mcap", force=True)
    refused("is a pipe", liveoct.process, numbered(1), out="pipe.npz", force=True)
    assert command("process", recording(), "--out", "a.npz", "--report", "a.json").exit_code == 0
    assert json.loads(Path("a.json").read_text())["acquired"] == 2
    with liveoct.Draft(os.devnull, overwrite=True) as draft:
        assert draft.path == Path(os.devnull)


def test_a_failed_archive_keeps_the_figures_of_its_old_outputs():
    sources, table = [recording("a.mcap"), recording("b.mcap", 3)], Path("out.summary.csv")
    options = {"out": "out.npz", "workers": 1, "force": True, "system": {"depth_pitch_um": 4}}
    liveoct.process_all(sources, **options)

    def stop(_):
        raise KeyboardInterrupt

    write("a.mcap", "nonsense")
    with pytest.raises(KeyboardInterrupt):
        liveoct.process_all(sources, progress=stop, **options)
    rows = [(row["output"], row["status"], row["frames"]) for row in csv.DictReader(table.read_text().splitlines())]
    assert rows == [("out-a.npz", "failed", "2"), ("out-b.npz", "done", "3")] and not hidden()
    with np.load("out-a.npz") as old:
        assert old["depth_mm"][1] == pytest.approx(0.004)


@pytest.mark.parametrize(("code", "remedy"), [(errno.ENOSPC, "make room"), (errno.EROFS, "the disk is read-only")])
def test_a_failed_recording_goes_on_again_and_its_loss_stays_in_view(monkeypatch, code, remedy):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(monitor, "ALARM_NS", 100_000_000)
    witness = Witness()
    options = {"record": "c.mcap", "loop": True, "headless": True, "line_rate": 400}
    running = liveoct.run(numbered(3), NOTHING.with_sink(witness.sink), **options)
    with monkeypatch.context() as patch:
        patch.setattr(ChunkFile, "_append", refuse)
        witness.until(lambda: witness.status.get("recording") == "failed")
    witness.until(lambda: witness.status["recording"] == "on" and len(witness.status["alarms"]) == 1)
    lost = witness.status["lost"]
    assert witness.status["alarms"] == [f"recorder: {lost} frames are missing from the recording"]
    with pytest.raises(RunError, match=f"frames; {remedy}"):
        running.close()
    assert sum(gap["frames"] for gap in liveoct.info("c.mcap")["gaps"]) == lost > 0


def test_a_deleted_recording_has_its_own_remedy():
    witness = Witness()
    running = liveoct.run(numbered(1), NOTHING.with_sink(witness.sink), record="c.mcap", headless=True, loop=True)
    witness.until(lambda: running.report()["recorded"])
    Path("c.mcap").unlink()
    with pytest.raises(RunError, match=r"was deleted after \d+ frames; write a new file"):
        running.close()


@pytest.mark.parametrize("name", ["old.npz", "old.png"])
def test_a_live_run_whose_source_fails_keeps_the_old_export_and_its_own(name):
    def dying():
        yield from numbered(2)
        raise OSError("unplugged")

    old = write(name, "the old export")
    pipeline = liveoct.Pipeline.load("structure").with_sink(old.suffix[1:], settings={"path": old, "overwrite": True})
    with (
        pytest.raises(liveoct.RunError, match="unplugged"),
        liveoct.run(scripted(dying), pipeline, headless=True) as run,
    ):
        run.wait()
    assert old.read_text() == "the old export" and old.with_stem("old.unfinished").stat().st_size > 1000


def test_a_copy_of_a_system_still_guards_its_tables():
    table = write("k.csv", "\n".join(map(str, range(32))))
    system = liveoct.make_system({"k_positions": "k.csv"})
    for copy in (system.model_copy(update={"bits": 12}), liveoct.System().overridden_by(system)):
        with pytest.raises(liveoct.InputError, match="another input"):
            liveoct.process(numbered(1), system=copy, out=table, force=True)
