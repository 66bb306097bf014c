"""One stage or sink of a pipeline: its plugin, its settings and its files."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from liveoct.discovery import finding
from liveoct.files.digests import digest_of, parts_of
from liveoct.files.text import beside
from liveoct.sdk.hooks import ImpliesFiles
from liveoct.sdk.plugin import Compute, Link, Plugin, RunIn, Takes
from liveoct.sdk.settings import validate


@dataclass(frozen=True, eq=False)
class Step:
    """One stage or sink as a pipeline uses it."""

    name: str
    use: str | Callable[..., Any]
    plugin: Plugin
    where: str
    """The file and table that it came from, for error messages."""
    settings: Mapping[str, Any] = field(default_factory=dict)
    inputs: Mapping[str, str] = field(default_factory=dict)
    outputs: Mapping[str, str] = field(default_factory=dict)
    takes: Takes | None = None
    run_in: RunIn | None = None
    copies: int | None = None
    link: Link | None = None
    host: str | None = None
    timeout_s: float | None = None
    max_memory_mb: float | None = None
    compute: Compute = "cpu"
    digests: Mapping[str, str] = field(default_factory=dict)
    """SHA-256 of each file that a stage's setting names, such as a model."""
    fit: Mapping[str, Any] | None = None
    """What the stage fitted in an earlier life, to go on with."""

    @property
    def needs(self) -> dict[str, str]:
        """Of a stage, from its own names for arrays to the pipeline's."""
        return {p.name: self.inputs.get(p.name, p.name) for p in self.plugin.parameters if p.role == "array"}

    @property
    def gives(self) -> dict[str, str]:
        return {name: self.outputs.get(name, name) for name in self.plugin.gives}

    @property
    def records(self) -> bool:
        return self.plugin.records

    @property
    def is_display(self) -> bool:
        return self.plugin.kind == "sink" and (self.link or self.plugin.link) == "newest"

    @property
    def output(self) -> Path | None:
        """The file that a sink writes."""
        path = self.settings.get("path") if self.plugin.kind == "sink" else None
        return Path(path) if path and isinstance(path, str | Path) else None

    def files_read(self) -> list[Path]:
        """Its code, and what a stage's settings name. Someone else's stage may take a path as plain text."""
        settings = {**self.settings, **self._implied_files(self.settings)}
        files = list(self.plugin.code_files)
        if self.plugin.kind == "stage":
            for value in settings.values():
                if isinstance(value, str | Path) and os.path.isfile(value):  # noqa: PTH113 (Path.is_file raises on a long text)
                    files += parts_of(Path(value))
        return files

    def record(self) -> dict[str, Any]:
        """With all its settings, defaults included, as the plain data that recordings and exports keep."""
        record = {
            "use": self.use if isinstance(self.use, str) else f"object:{default_name(self.use)}",
            "code": self.plugin.code,
            "settings": to_jsonable_python(dict(self.checked_settings()), fallback=_plain),
            "inputs": dict(self.inputs),
            "outputs": dict(self.outputs),
            "compute": self.compute,
        }
        if self.digests:
            record["digests"] = dict(self.digests)
        return record

    def reloaded(self) -> "Step":
        """With the code that is on disk now, and the same settings."""
        step = replace(self, plugin=finding.find(self.use, self.plugin.kind), settings={})
        return step.with_settings(self.settings, self.where)

    def checked_settings(self) -> BaseModel:
        return validate(self.plugin.settings, self.settings, self.where)

    def with_settings(self, values: Mapping[str, Any], where: str, folder: Path = Path()) -> "Step":
        """Check the values now, while their file is known. A required one may still come later."""
        checked = validate(self.plugin.some_settings, values, where)
        given = {key: getattr(checked, key) for key in checked.model_fields_set}
        paths = {key: beside(folder, value) for key, value in given.items() if isinstance(value, Path)}
        digests = {key: digest for key, digest in self.digests.items() if key not in given}
        settings = {**self.settings, **given, **paths}
        if self.plugin.kind == "stage":
            files = paths | self._implied_files(settings)
            digests |= {key: digest_of(path) for key, path in files.items() if path.is_file()}
        return replace(self, settings=settings, digests=digests, fit=None)

    def _implied_files(self, settings: Mapping[str, Any]) -> dict[str, Path]:
        target = self.plugin.target
        return target.implied_files(settings) if isinstance(target, ImpliesFiles) else {}


def default_name(use: str | Callable[..., Any]) -> str:
    if isinstance(use, str):
        return use.rpartition(":")[2]
    return re.sub(r"\W", "", getattr(use, "__name__", "stage").lower())


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else repr(value)
