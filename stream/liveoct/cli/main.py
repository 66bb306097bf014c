"""The command line: a thin shell on `liveoct.api`."""

import atexit
import gc
import json
import logging
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from liveoct.archive.api import process_all
from liveoct.cli import ctl as ctl_cli
from liveoct.cli import plugins as plugins_cli
from liveoct.cli import terminal
from liveoct.engine.status import Report
from liveoct.files.drafts import Draft
from liveoct.files.file_use import FileUse
from liveoct.files.outputs import split_name
from liveoct.ipc.host import DEFAULT_PORT
from liveoct.ipc.keys import make_keys
from liveoct.model.description import UNCORRECTED
from liveoct.model.errors import InputError, LiveOCTError, one_line
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk import packages
from liveoct.sdk.packages import is_trusted, name_for
from liveoct.sdk.plugin import Compute
from liveoct.sdk.settings import parse_assignments
from liveoct.session import api
from liveoct.session.run import Run
from liveoct.sources.selection import parse_ranges

log = logging.getLogger("liveoct")
app = typer.Typer(
    help="Real-time optical coherence tomography. For research use, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(ctl_cli.app, name="ctl")
app.add_typer(plugins_cli.app, name="plugins")

_OBJECTS_PER_COLLECTION = 10_000
_DEMO = {"source.scene": "surgery", "source.repeats": 2}

PipelineOption = Annotated[
    str,
    typer.Option(
        metavar="PRESET|FILE",
        help="structure, attenuation, brain, breast, spectroscopy, onnx or a TOML file. To replay: recorded or shown.",
    ),
]
PluginOption = Annotated[
    list[Path] | None, typer.Option(metavar="FILE.py", help="A plugin file that --pipeline recorded may run.")
]
KeysOption = Annotated[Path | None, typer.Option(metavar="FILE", help="For a link to another computer.")]
SystemOption = Annotated[Path | None, typer.Option(metavar="FILE", help="The instrument's system file.")]
ModelOption = Annotated[Path | None, typer.Option(metavar="FILE", help="For the stages that take a model.")]
SetOption = Annotated[
    list[str] | None, typer.Option("--set", metavar="STAGE.KEY=VALUE", help="Also source.KEY and system.KEY.")
]
FramesOption = Annotated[int | None, typer.Option(metavar="N", help="End after this many frames.")]
SecondsOption = Annotated[float | None, typer.Option(metavar="S", help="End after this many seconds.")]
ComputeOption = Annotated[Compute, typer.Option(help="The processor for the stages.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write counts and latencies as JSON.")]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite existing outputs.")]
HeadlessOption = Annotated[bool, typer.Option("--headless", help="No console: end with the source.")]
PortOption = Annotated[int, typer.Option(metavar="N", help="The console's port on loopback; 0 takes a free one.")]


@app.command()
def demo(
    context: typer.Context,
    seconds: SecondsOption = None,
    headless: HeadlessOption = False,
    port: PortOption = 0,
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Find a simulated brain tumour among blood and steel, live in the browser."""
    save = _report_saver(context, report, force)
    running = api.run(name_for("simulator"), "brain", settings=_DEMO, seconds=seconds, headless=headless, port=port)
    if running.address:
        threading.Thread(target=webbrowser.open, args=(running.address,), daemon=True).start()
    _attend(running, save, stay=not seconds)


@app.command()
def run(
    context: typer.Context,
    source: Annotated[str, typer.Argument(help="A driver's name, a recording, or a file or folder of scans.")],
    pipeline: PipelineOption = "structure",
    system: SystemOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    frames: FramesOption = None,
    compute: ComputeOption = "cpu",
    plugin: PluginOption = None,
    keys: KeysOption = None,
    record: Annotated[Path | None, typer.Option(metavar="FILE.mcap", help="Record the raw frames.")] = None,
    case: Annotated[Path | None, typer.Option(metavar="ID", help="Record into this folder's next file.")] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Reload a plugin when its file is saved.")] = False,
    line_rate: Annotated[str | None, typer.Option(metavar="HZ|max", help="The pace of a file or simulator.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Start the source again when it ends.")] = False,
    seconds: SecondsOption = None,
    headless: HeadlessOption = False,
    port: PortOption = 0,
    igtl: Annotated[int | None, typer.Option(metavar="PORT", help="Serve OpenIGTLink; 3D Slicer tries 18944.")] = None,
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Run a pipeline live, with the console in a browser."""
    save = _report_saver(context, report, force)
    try:
        rate_hz: Any = line_rate and ("max" if line_rate.lower() == "max" else float(line_rate))
    except ValueError:
        raise InputError(f"--line-rate is '{line_rate}'; give lines per second, such as 50000, or max") from None
    running = api.run(
        source,
        _pipeline(pipeline, model),
        system=system,
        settings=parse_assignments(assignments or ()),
        compute=compute,
        plugins=plugin or (),
        keys=keys,
        record=record,
        case=case,
        watch=watch,
        line_rate=rate_hz,
        loop=loop,
        frames=frames,
        seconds=seconds,
        headless=headless,
        port=port,
        igtl=igtl,
        force=force,
    )
    _attend(running, save, stay=not (seconds or frames))


@app.command()
def process(
    context: typer.Context,
    sources: Annotated[list[str], typer.Argument(help="Recordings, or files or folders of scans.")],
    out: Annotated[
        Path,
        typer.Option(
            metavar="PATH",
            help=".npz .h5 .ome.tif .ome.zarr .nrrd .dcm .csv .png .mp4 or .mcap. Of several sources: OUT-SOURCE.",
        ),
    ],
    pipeline: PipelineOption = "structure",
    system: SystemOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    frames: FramesOption = None,
    ranges: Annotated[
        list[str] | None, typer.Option("--range", metavar="FIRST-LAST", help="Only these frames, both ends included.")
    ] = None,
    bookmarks: Annotated[bool, typer.Option("--bookmarks", help="Only the frames that are marked.")] = False,
    around: Annotated[int, typer.Option(min=0, metavar="N", help="Frames on each side of a bookmark.")] = 0,
    workers: Annotated[int | None, typer.Option(metavar="N", help="Sources at once. Default: one a core.")] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Of your own Dask cluster.")] = None,
    compute: ComputeOption = "cpu",
    plugin: PluginOption = None,
    keys: KeysOption = None,
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Put every frame through a pipeline, as fast as possible. Of many sources, it resumes where it stopped."""
    save, console = _report_saver(context, report, force), Console(stderr=True)
    options: dict[str, Any] = {"out": out, "system": system, "settings": parse_assignments(assignments or ())}
    options |= {"ranges": parse_ranges(ranges or ()), "bookmarks": around if bookmarks or around else None}
    options |= {"frames": frames, "compute": compute, "plugins": plugin or (), "keys": keys, "force": force}
    columns = (*Progress.get_default_columns()[1:], MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)
        if not sources[1:] and not scheduler:
            options["progress"] = lambda done, total: bar.update(task, completed=done, total=total)
            results = api.process(sources[0], _pipeline(pipeline, model), **options)
            save(results.report)
            print(f"{out}: {_summary(results.report)}")
            _tell_uncorrected(results.report)
            return

        def tell(row: dict[str, Any]) -> None:
            bar.update(task, advance=1, total=len(sources))
            count = f"[{bar.tasks[0].completed:.0f}/{len(sources)}]"
            if "report" in row:
                what = _summary(row["report"]) if row["status"] == "done" else row["status"]
                print(f"{count} {out.with_name(row['output'])}: {what}", flush=True)
            else:
                log.error("%s", _printable(f"{count} {row['source']}: {row['error']}"))

        rows = process_all(
            sources, pipeline, model=model, workers=workers, scheduler=scheduler, progress=tell, **options
        )
    save(reports := {row["source"]: row["report"] for row in rows if "report" in row})
    _tell_uncorrected(*reports.values())
    print(f"{len(reports)} of {len(rows)} done; the table is {out.with_name(split_name(out)[0])}.summary.csv")
    raise typer.Exit(len(reports) < len(rows))


@app.command()
def info(
    path: Path,
    system: SystemOption = None,
    assignments: SetOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
) -> None:
    """Say what a file or folder holds."""
    facts = api.info(path, system, parse_assignments(assignments or ()))
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    gaps = [f"{gap['frames']} from frame {gap['first_seq']}, {gap['cause']}" for gap in facts["gaps"]]
    facts |= {"gaps": "; ".join(gaps) or "none", "pipeline": ", ".join(facts["pipeline"]), **facts.pop("system")}
    events = facts.pop("events")
    for key, value in facts.items():
        if value not in (None, "", ()):
            print(f"{key:<18} {value:.6g}" if isinstance(value, float) else f"{key:<18} {_printable(value)}")
    for event in events:
        what = event.get("text", event.get("step", event.get("locked", "")))
        print(_printable(f"{event['kind']:<18} at frame {event['seq']}: {what}"))


@app.command()
def worker(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Any but loopback needs keys.")
    ] = f"127.0.0.1:{DEFAULT_PORT}",
    keys: KeysOption = None,
) -> None:
    """Run stages for a scanner on another computer, until Ctrl-C."""
    from liveoct.engine.host_server import serve

    with suppress(KeyboardInterrupt):
        serve(listen, keys, lambda address: print(f"Listening on {address}", flush=True))


@app.command("keys")
def keys_command(
    folder: Annotated[Path | None, typer.Argument(help="Default: where run and worker look for them.")] = None,
    force: ForceOption = False,
) -> None:
    """Make the keys for a link between two computers."""
    scanner, worker = make_keys(folder, force)
    print(f"{scanner} stays on the scanner's computer.\nCopy {worker} to the worker's, and give it there with --keys.")


def _printable(value: object) -> str:
    """A file's text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def _told(error: BaseException) -> str:
    """One line, but for the traceback of a plugin."""
    return str(error) if isinstance(error, LiveOCTError) and "\nTraceback" in str(error) else one_line(error)


def _pipeline(reference: str, model: Path | None) -> Pipeline | str:
    if reference.lower() in (api.RECORDED, api.SHOWN) and not model:
        return reference
    return Pipeline.load(reference).with_model(model)


def _attend(running: Run, save: Callable[[Any], object], stay: bool) -> None:
    """See a run through. With `stay`, its console remains until Ctrl-C."""
    terminal.never_wait()
    try:
        with running, suppress(KeyboardInterrupt):
            if running.address:
                print(f"Console: {running.address}\nCtrl-C ends the run.", flush=True)
            _tell_uncorrected(running.report())
            running.wait()
            if stay and running.address:
                print("The source has ended; the console shows its last frame.", flush=True)
                while True:
                    time.sleep(3600)
    finally:
        save(running.report())
        print(_summary(running.report()))


def _summary(report: Report) -> str:
    counts = {key: report[key] for key in ("recorded", "lost")}
    counts |= {key: max((s[key] for s in report["stages"].values()), default=0) for key in ("skipped", "failed")}
    extras = "".join(f", {count} {key}" for key, count in counts.items() if count)
    return f"{report['acquired']} frame{'s' * (report['acquired'] != 1)} in {report['seconds']:.2f} s{extras}"


def _tell_uncorrected(*reports: Mapping[str, Any]) -> None:
    if causes := dict.fromkeys(cause for report in reports for cause in report.get("uncorrected", ())):
        text = f"Values are {UNCORRECTED}{', '.join(causes)}. See liveoct calibrate --phantom."
        print(_printable(text), flush=True)


def _report_saver(context: typer.Context, path: Path | None, force: bool) -> Callable[[Any], None]:
    """The file is claimed now, so that no run is made in vain, and stays so until the command ends."""
    context.with_resource(FileUse(FileUse.current()))
    draft = context.with_resource(Draft(path, force)) if path else None

    def save(report: Any) -> None:
        if draft:
            draft.write_text(json.dumps(report, indent=2) + "\n")
            draft.commit()

    return save


def _add_other_commands(wanted: str) -> None:
    """Only the one that is asked for is imported, so a run starts quickly, and a broken package stops no other."""
    for name, point in packages.installed("commands").items():
        if name == wanted or (wanted in ("", "--help") and is_trusted(point.module)):
            try:
                command = point.load()
                app.command(name, cls=getattr(command, "command_class", None))(command)
            except Exception as error:
                raise InputError(f"the command {name} can't be loaded: {one_line(error)}; reinstall it") from None
        elif not is_trusted(point.module):
            app.command(name, help=f"From the package {point.dist and point.dist.name}.")(lambda: None)


@terminal.attached()
def main() -> None:
    # Libraries leave few cycles but very many objects. Searching those takes a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        _add_other_commands("".join(sys.argv[1:2]))
        app(prog_name="liveoct")
    except (LiveOCTError, OSError) as error:
        log.error("%s", _told(error))
        sys.exit(1)
