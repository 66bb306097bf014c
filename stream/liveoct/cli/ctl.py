"""`liveoct ctl`: a thin shell on `Controls`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from liveoct.engine.recent_frames import MAX_SECONDS
from liveoct.sdk.settings import parse_assignments
from liveoct.session.client import Remote, connect

app = typer.Typer(help="Control a run that is going on.", no_args_is_help=True, rich_markup_mode=None)
record = typer.Typer(help="Start or stop recording.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(record, name="record")

Use = Annotated[str, typer.Argument(help="An installed stage, or FILE.py:NAME.")]
Table = Annotated[
    list[str] | None,
    typer.Argument(help="Settings as KEY=VALUE. Also inputs.OWN=ARRAY, outputs.OWN=ARRAY and worker.KEY=VALUE."),
]


@app.callback()
def choose(
    context: typer.Context,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Which run, if there are several.")] = None,
) -> None:
    context.obj = run


@app.command()
def status(
    context: typer.Context, as_json: Annotated[bool, typer.Option("--json", help="For programs.")] = False
) -> None:
    """Each stage's state and counts, the recording, and the alarms."""
    facts = _run(context).status()
    if as_json:
        print(json.dumps(facts, indent=2, default=lambda array: array.tolist()))
        return
    lock = ", locked" * facts["locked"] + ", source ended" * facts["ended"]
    print(f"{facts['source']}: {facts['acquired']} frames, {facts['lines_per_s']:,.0f} lines/s, {facts['lost']} lost")
    print(f"Configuration {facts['config_version']}{lock}")
    if facts["recording_path"]:
        left = f", {facts['disk_minutes_left']:,.0f} minutes of disk left" if facts.get("disk_minutes_left") else ""
        print(f"Recording to {facts['recording_path']}{left}")
    if facts["console"]:
        print(f"Console: {facts['console']}")
    row = "{:<16}{state:<12}{run_in:<12}{processed:>10}{skipped:>9}{failed:>8}{restarts:>10}{cost:>10}"
    titles = {key: key for key in ("state", "processed", "skipped", "failed", "restarts")}
    print("\n" + row.format("", run_in="runs in", cost="ms/frame", **titles))
    for name, step in (facts["stages"] | facts["sinks"]).items():
        print(row.format(name, cost=f"{step['cost_ms'] or 0:.2f}", **step))
    for alarm in facts["alarms"]:
        print(f"ALARM {alarm}")


@app.command("set")
def set_(context: typer.Context, values: Annotated[list[str], typer.Argument(metavar="STAGE.KEY=VALUE...")]) -> None:
    """Change settings, or system.KEY, between two frames."""
    _say(_run(context).set(parse_assignments(values)))


@app.command()
def add(
    context: typer.Context,
    use: Use,
    table: Table = None,
    name: Annotated[str | None, typer.Option(help="Default: the stage's own.")] = None,
) -> None:
    """Add a stage."""
    _say(_run(context).add(use, name, **table_of(table)))


@app.command()
def replace(context: typer.Context, name: str, use: Use, table: Table = None) -> None:
    """Put another stage in the place of NAME."""
    _say(_run(context).replace(name, use, **table_of(table)))


@app.command()
def remove(context: typer.Context, name: str) -> None:
    """Remove a stage."""
    _say(_run(context).remove(name))


@app.command()
def restart(context: typer.Context, name: str) -> None:
    """Start a stage afresh, as after it was given up on."""
    _say(_run(context).restart(name))


@app.command()
def refit(context: typer.Context) -> None:
    """Fit a stain's colours and clusters anew, on the next frames."""
    _say(_run(context).refit())


@app.command()
def reload(context: typer.Context) -> None:
    """Swap in each stage whose files have changed."""
    _say(_run(context).reload())


@app.command()
def pipeline(context: typer.Context, preset_or_file: str) -> None:
    """Load another pipeline."""
    _say(_run(context).load_pipeline(preset_or_file))


@app.command()
def system(context: typer.Context, file: Path) -> None:
    """Load another calibration."""
    _say(_run(context).load_system(file))


@record.command()
def start(
    context: typer.Context,
    file: Annotated[Path | None, typer.Argument(help="Default: the case's next, or named by the time.")] = None,
    before: Annotated[
        float, typer.Option(metavar="S", help="Take in so many past seconds, as far as kept.")
    ] = MAX_SECONDS,
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing file.")] = False,
) -> None:
    """Start recording, or go on in another file."""
    _say(_run(context).start_recording(file, seconds_before=before, force=force))


@record.command()
def stop(context: typer.Context) -> None:
    """Finish the recording."""
    _say(_run(context).stop_recording())


@app.command()
def bookmark(
    context: typer.Context,
    text: Annotated[list[str] | None, typer.Argument()] = None,
    site: Annotated[str, typer.Option(metavar="NAME", help="Of a biopsy that is taken here.")] = "",
) -> None:
    """Mark the latest frame in the recording."""
    _say(_run(context).bookmark(" ".join(text or ()), site=site))


@app.command()
def background(context: typer.Context) -> None:
    """Take a new background from the next lines. Block the sample arm first."""
    _say(_run(context).take_background())


@app.command()
def pause(context: typer.Context) -> None:
    """Pause a replay."""
    _say(_run(context).pause())


@app.command()
def play(
    context: typer.Context, speed: Annotated[float | None, typer.Argument(help="Times the run's pace.")] = None
) -> None:
    """Go on with a replay."""
    _say(_run(context).play(speed))


@app.command()
def seek(context: typer.Context, frame: int) -> None:
    """Go to a frame of a replay."""
    _say(_run(context).seek(frame))


@app.command(context_settings={"ignore_unknown_options": True})
def step(context: typer.Context, frames: Annotated[int, typer.Argument(help="Below zero, back.")] = 1) -> None:
    """Pause a replay so many frames on."""
    _say(_run(context).step(frames))


@app.command()
def lock(context: typer.Context) -> None:
    """Refuse changes of stages, settings and calibration."""
    _say(_run(context).lock())


@app.command()
def unlock(context: typer.Context) -> None:
    """Allow changes again."""
    _say(_run(context).unlock())


def _run(context: typer.Context) -> Remote:
    return connect(context.obj)


def table_of(assignments: list[str] | None) -> dict[str, Any]:
    """The keys of `[stages.NAME]`."""
    table: dict[str, Any] = {}
    for dotted, value in parse_assignments(assignments or (), bare_keys=True).items():
        group, _, key = dotted.rpartition(".")
        (table if group == "worker" else table.setdefault(group or "settings", {}))[key] = value
    return table


def _say(reply: dict[str, Any]) -> None:
    print(reply["text"] + (f" (configuration {reply['config_version']})" if "config_version" in reply else ""))
