"""The command line: a thin shell on `liveoct.api`."""

import json
import logging
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from liveoct import api, discovery
from liveoct.errors import InputError, LiveOCTError, one_line
from liveoct.pipeline import Pipeline
from liveoct.plugin import Compute
from liveoct.runtime.run import Run
from liveoct.settings import parse_assignments

log = logging.getLogger("liveoct")
app = typer.Typer(
    help="Real-time optical coherence tomography. For research use, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


PipelineOption = Annotated[str, typer.Option(metavar="PRESET|FILE", help="structure, attenuation or a TOML file.")]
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
    seconds: SecondsOption = None,
    headless: HeadlessOption = False,
    port: PortOption = 0,
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Show a simulated brain tumour in the browser."""
    save = _report_saver(report, force)
    running = api.run("simulator", "attenuation", seconds=seconds, headless=headless, port=port)
    if running.address:
        threading.Thread(target=webbrowser.open, args=(running.address,), daemon=True).start()
    _attend(running, save, stay=not seconds)


@app.command()
def run(
    source: Annotated[str, typer.Argument(help="A driver's name, a recording, or a file or folder of scans.")],
    pipeline: PipelineOption = "structure",
    system: SystemOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    frames: FramesOption = None,
    compute: ComputeOption = "cpu",
    record: Annotated[Path | None, typer.Option(metavar="FILE.mcap", help="Record the raw frames.")] = None,
    line_rate: Annotated[str | None, typer.Option(metavar="HZ|max", help="The pace of a file or simulator.")] = None,
    loop: Annotated[bool, typer.Option("--loop", help="Start the source again when it ends.")] = False,
    seconds: SecondsOption = None,
    headless: HeadlessOption = False,
    port: PortOption = 0,
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Run a pipeline live, with the console in a browser."""
    save = _report_saver(report, force, source)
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
        record=record,
        line_rate=rate_hz,
        loop=loop,
        frames=frames,
        seconds=seconds,
        headless=headless,
        port=port,
        force=force,
    )
    _attend(running, save, stay=not (seconds or frames))


@app.command()
def process(
    sources: Annotated[list[str], typer.Argument(help="Recordings, or files or folders of scans.")],
    out: Annotated[Path, typer.Option(metavar="PATH", help=".npz, .png or .mcap. Of several sources: OUT-SOURCE.")],
    pipeline: PipelineOption = "structure",
    system: SystemOption = None,
    model: ModelOption = None,
    assignments: SetOption = None,
    frames: FramesOption = None,
    compute: ComputeOption = "cpu",
    report: ReportOption = None,
    force: ForceOption = False,
) -> None:
    """Put every frame through a pipeline, as fast as possible."""
    save = _report_saver(report, force, sources[0])
    chain, settings = _pipeline(pipeline, model), parse_assignments(assignments or ())
    outputs = [out.with_stem(f"{out.stem}-{Path(source).stem}") for source in sources] if sources[1:] else [out]
    if len(set(outputs)) < len(outputs):
        raise InputError("two sources have the same name, and would share an output; process them one at a time")
    reports, console = {}, Console(stderr=True)
    columns = (*Progress.get_default_columns()[1:], MofNCompleteColumn())
    for source, output in zip(sources, outputs, strict=True):
        try:
            with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
                task = bar.add_task(source, total=None)
                results = api.process(
                    source,
                    chain,
                    out=output,
                    system=system,
                    settings=settings,
                    compute=compute,
                    frames=frames,
                    force=force,
                    progress=lambda done, total, task=task: bar.update(task, completed=done, total=total),  # type: ignore[misc]
                )
        except (LiveOCTError, OSError) as error:
            log.error("%s", one_line(error))
            continue
        reports[source] = results.report
        print(f"{output}: {_summary(results.report)}")
    if reports:
        save(reports if sources[1:] else reports[sources[0]])
    raise typer.Exit(len(reports) < len(sources))


@app.command()
def info(
    path: Path,
    system: SystemOption = None,
    as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False,
) -> None:
    """Say what a file or folder holds."""
    facts = api.info(path, system)
    if as_json:
        print(json.dumps(facts, indent=2))
        return
    gaps = [f"{gap['frames']} from frame {gap['first_seq']}, {gap['cause']}" for gap in facts["gaps"]]
    facts |= {"gaps": "; ".join(gaps) or "none", "pipeline": ", ".join(facts["pipeline"]), **facts.pop("system")}
    for key, value in facts.items():
        if value not in (None, "", ()):
            print(f"{key:<18} {value:.6g}" if isinstance(value, float) else f"{key:<18} {value}")


def _pipeline(reference: str, model: Path | None) -> Pipeline:
    pipeline = Pipeline.load(reference)
    takers = [name for name, step in pipeline.steps.items() if "model" in step.plugin.settings.model_fields]
    if model and not takers:
        raise InputError(f"--model {model}: no stage of {reference} takes a model; leave the option out")
    return pipeline.with_settings({f"{name}.model": model for name in takers if model})


def _attend(running: Run, save: Callable[[Any], object], stay: bool) -> None:
    """See a run through. With `stay`, its console remains until Ctrl-C."""
    try:
        with running, suppress(KeyboardInterrupt):
            if running.address:
                print(f"Console: {running.address}\nCtrl-C ends the run.", flush=True)
            running.wait()
            if stay and running.address:
                print("The source has ended; the console shows its last frame.", flush=True)
                while True:
                    time.sleep(3600)
    finally:
        save(running.report())
        print(_summary(running.report()))


def _summary(report: dict[str, Any]) -> str:
    counts = {key: report[key] for key in ("recorded", "lost")}
    counts |= {key: max((s[key] for s in report["stages"].values()), default=0) for key in ("skipped", "failed")}
    extras = "".join(f", {count} {key}" for key, count in counts.items() if count)
    return f"{report['acquired']} frame{'s' * (report['acquired'] != 1)} in {report['seconds']:.2f} s{extras}"


def _report_saver(path: Path | None, force: bool, source: str | None = None) -> Callable[[Any], object]:
    def save(report: Any) -> None:
        if path:
            api.check_output(path, force, source).write_text(json.dumps(report, indent=2) + "\n", encoding="utf-8")

    if path:
        api.check_output(path, force, source)  # now too, so that no run is made in vain
    return save


def _log_to_terminal() -> None:
    """Each message once, although each copy of a stage sends it."""
    seen: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        repeated = record.getMessage() in seen
        seen.add(record.getMessage())
        record.levelname = record.levelname.lower()
        return not repeated

    logging.basicConfig(format="%(levelname)s: %(message)s")
    logging.getLogger().handlers[0].addFilter(is_new)


def main() -> None:
    _log_to_terminal()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    wanted = set(sys.argv[1:2]) - {"demo", "run", "process", "info"}
    # Other packages' commands are imported only when they may be needed, so that a run starts quickly.
    for name, command in discovery.installed("commands").items():
        if wanted or not sys.argv[1:]:
            app.command(name)(command.load())
    try:
        app(prog_name="liveoct")
    except (LiveOCTError, OSError) as error:
        log.error("%s", one_line(error))
        sys.exit(1)
