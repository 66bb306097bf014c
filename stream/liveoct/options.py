"""The options of liveoct's commands, as Typer annotations. A package's own command may take them too."""

from pathlib import Path
from typing import Annotated, Protocol, runtime_checkable

import typer
from typer.core import TyperCommand

from liveoct.sdk.packages import installed
from liveoct.sdk.plugin import Compute

_PRESETS = ", ".join(sorted(installed("presets")))
_REPLAYS = "Of a recording, run and process also take recorded and shown."

PipelineOption = Annotated[str, typer.Option(metavar="PRESET|FILE", help=f"{_PRESETS} or a TOML file. {_REPLAYS}")]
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
JsonOption = Annotated[bool, typer.Option("--json", help="For programs.")]


@runtime_checkable
class HasCommandClass(Protocol):
    """A command's function whose arguments need a parser of their own."""

    command_class: type[TyperCommand]
