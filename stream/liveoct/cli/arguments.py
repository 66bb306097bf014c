"""From what was typed to what the API takes."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from liveoct.files.drafts import Draft
from liveoct.files.file_use import FileUse
from liveoct.pipeline.pipeline import Pipeline
from liveoct.sdk.settings import parse_assignments
from liveoct.session.launch import replay_mode_of

TableArgument = Annotated[
    list[str] | None,
    typer.Argument(help="Settings as KEY=VALUE. Also inputs.OWN=ARRAY, outputs.OWN=ARRAY and worker.KEY=VALUE."),
]


def pipeline_from(reference: str, model: Path | None) -> Pipeline | str:
    if replay_mode_of(reference) and not model:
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
