"""The pipeline that a recording names. A recording is data, so it can't run code that the user hasn't chosen."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import BaseModel

from liveoct.discovery import loading
from liveoct.model.errors import InputError
from liveoct.pipeline.pipeline import MAX_STEPS, Name, Pipeline
from liveoct.sdk import packages
from liveoct.sdk.settings import validate

log = logging.getLogger("liveoct")


class _Stage(BaseModel):
    use: str
    code: str = ""
    compute: str = "cpu"
    digests: dict[str, str] = {}
    settings: dict[str, Any] = {}
    inputs: dict[str, Name] = {}
    outputs: dict[str, Name] = {}
    fit: dict[str, Any] | None = None


def recorded_pipeline(record: Mapping[str, Any], files: Sequence[Path], recording: str) -> Pipeline:
    """Of installed stages, and of those in `files`, which are matched by their names."""
    if len(record) > MAX_STEPS:
        raise InputError(f"{recording} names more than {MAX_STEPS} stages; give a pipeline of your own")
    pipeline = Pipeline("recorded")
    for name, fields in record.items():
        where = f"{recording}, stage '{name}'"
        stage = validate(_Stage, fields if isinstance(fields, Mapping) else {}, where)
        table = stage.model_dump(include={"settings", "inputs", "outputs"}) | {"use": _allowed(stage.use, files, where)}
        pipeline = pipeline.with_table("stage", name, table, recording, Path())
        pipeline = replace(pipeline, steps={**pipeline.steps, name: replace(pipeline.steps[name], fit=stage.fit)})
        if stage.code and stage.code != pipeline.steps[name].plugin.code:
            log.warning("%s: the code here differs from what was recorded, so its results may too", where)
        for key in (key for key, digest in stage.digests.items() if pipeline.steps[name].digests.get(key) != digest):
            log.warning("%s: its %s is not the file that was used then, so its results may differ", where, key)
    return pipeline


def _allowed(use: str, files: Sequence[Path], where: str) -> str:
    if path := loading.file_of(use):
        name = PureWindowsPath(path).name  # which splits at either kind of slash
        if not (given := next((file for file in files if file.name == name), None)):
            raise InputError(f"{where}: it came from {name}; if you have that file and trust it, add --plugin {name}")
        return f"{given}:{use.rpartition(':')[2]}"
    points = packages.installed("stages")
    if not (point := points.get(use.lower()) or next((p for p in points.values() if use in (p.name, p.value)), None)):
        raise InputError(f"{where}: '{use:.80}' is not an installed stage; install it, or give a pipeline of your own")
    return point.name
