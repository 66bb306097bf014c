"""`liveoct demo` and `liveoct run`."""

import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from liveoct.cli import terminal
from liveoct.cli.arguments import pipeline_from, report_saver
from liveoct.cli.printing import summary_of, tell_uncorrected
from liveoct.model.errors import InputError
from liveoct.options import (
    ComputeOption,
    ForceOption,
    FramesOption,
    HeadlessOption,
    KeysOption,
    ModelOption,
    PipelineOption,
    PluginOption,
    PortOption,
    ReportOption,
    SecondsOption,
    SetOption,
    SystemOption,
)
from liveoct.sdk.packages import object_for
from liveoct.sdk.settings import parse_assignments
from liveoct.session import api
from liveoct.session.run import Run


def demo(
    context: typer.Context,
    seconds: SecondsOption = None,
    headless: HeadlessOption = False,
    port: PortOption = 0,
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Find a simulated brain tumour among blood and steel, live in the browser."""
    save = report_saver(context, report, force)
    running = api.run(**object_for("demo"), seconds=seconds, headless=headless, port=port)
    if running.address:
        threading.Thread(target=webbrowser.open, args=(running.address,), daemon=True).start()
    _attend(running, save, stay=not seconds)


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
    save = report_saver(context, report, force)
    running = api.run(
        source,
        pipeline_from(pipeline, model),
        system=system,
        settings=parse_assignments(assignments or ()),
        compute=compute,
        plugins=plugin or (),
        keys=keys,
        record=record,
        case=case,
        watch=watch,
        line_rate=_line_rate(line_rate),
        loop=loop,
        frames=frames,
        seconds=seconds,
        headless=headless,
        port=port,
        igtl=igtl,
        force=force,
    )
    _attend(running, save, stay=not (seconds or frames))


def _line_rate(text: str | None) -> float | Literal["max"] | None:
    if text is None:
        return None
    try:
        return "max" if text.lower() == "max" else float(text)
    except ValueError:
        raise InputError(f"--line-rate is '{text}'; give lines per second, such as 50000, or max") from None


def _attend(running: Run, save: Callable[[Any], object], stay: bool) -> None:
    """See a run through. With `stay`, its console remains until Ctrl-C."""
    terminal.never_wait()
    try:
        with running, suppress(KeyboardInterrupt):
            if running.address:
                print(f"Console: {running.address}\nCtrl-C ends the run.", flush=True)
            tell_uncorrected(running.report())
            running.wait()
            if stay and running.address:
                print("The source has ended; the console shows its last frame.", flush=True)
                while True:
                    time.sleep(3600)
    finally:
        save(running.report())
        print(summary_of(running.report()))
