"""The options that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from liveoct.files.drafts import Draft
from liveoct.files.file_use import FileUse
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk.plugin import Compute
from liveoct.sdk.settings import parse_assignments
from liveoct.session.launch import RECORDED, SHOWN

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
TableArgument = Annotated[
    list[str] | None,
    typer.Argument(help="Settings as KEY=VALUE. Also inputs.OWN=ARRAY, outputs.OWN=ARRAY and worker.KEY=VALUE."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="For programs.")]


def pipeline_from(reference: str, model: Path | None) -> Pipeline | str:
    if reference.lower() in (RECORDED, SHOWN) and not model:
        return reference
    return Pipeline.load(reference).with_model(model)


def report_saver(context: typer.Context, path: Path | None, force: bool) -> Callable[[Any], None]:
    """The file is claimed now, so that no run is made in vain, and stays so until the command ends."""
    context.with_resource(FileUse(FileUse.current()))
    draft = context.with_resource(Draft(path, force)) if path else None

    def save(report: Any) -> None:
        if draft:
            draft.write_text(json.dumps(report, indent=2) + "\n")
            draft.commit()

    return save


def table_of(assignments: list[str] | None) -> dict[str, Any]:
    """The keys of `[stages.NAME]`."""
    table: dict[str, Any] = {}
    for dotted, value in parse_assignments(assignments or (), bare_keys=True).items():
        group, _, key = dotted.rpartition(".")
        if group == "worker":
            table[key] = value
        else:
            table.setdefault(group or "settings", {})[key] = value
    return table
