"""One recording's way to its output. A job is plain data, so that any worker which sees the same files can do it."""

import hashlib
import json
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

from liveoct.archive.summary import Row, Summary
from liveoct.files.drafts import Draft, commit_all
from liveoct.files.file_use import FileUse
from liveoct.files.outputs import disk_errors
from liveoct.ipc import wire
from liveoct.model.errors import LiveOCTError, one_line
from liveoct.model.frame import Frame, Header
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.recording.review import review_path_of
from liveoct.session import api
from liveoct.session.launch import RECORDED, SHOWN
from liveoct.sources.opening import open_source, split_settings, system_overrides
from liveoct.sources.system_file import load_system

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Recipe:
    """What is done to each. Its relative paths start at `folder`. `options` are those of `process`."""

    folder: Path
    pipeline: str
    system: Path | System | None = None
    model: Path | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)

    def loaded(self) -> tuple[Pipeline | str, System, dict[str, Any]]:
        """The pipeline, the system, and the settings that are left for the source and the output."""
        of_source, of_steps = split_settings(self.settings)
        of_system = {key: value for key, value in of_source.items() if key.lower().startswith("system.")}
        system = load_system(self.system) if isinstance(self.system, Path) else self.system or System()
        system = system.overridden_by(system_overrides(of_system, self.folder))
        rest = {key: value for key, value in self.settings.items() if key not in of_system}
        if self.pipeline.lower() in (RECORDED, SHOWN) and not self.model:
            return self.pipeline, system, rest
        of_stages = {key: value for key, value in of_steps.items() if not key.lower().startswith("output.")}
        pipeline = (
            Pipeline.load(self.pipeline, self.folder).with_model(self.model).with_settings(of_stages, self.folder)
        )
        return pipeline, system, {key: value for key, value in rest.items() if key not in of_stages}

    def digest(self) -> str:
        """Of all that a result depends on, but for its source."""
        pipeline, system, rest = self.loaded()
        stages = pipeline if isinstance(pipeline, str) else pipeline.record()
        facts = {"liveoct": metadata.version("liveoct"), "stages": stages, "system": system.model_dump()}
        return _digest(facts | {"rest": sorted(rest.items()), "options": sorted(self.options.items())})


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    recipe: Recipe
    digest: str
    force: bool

    @property
    def note(self) -> Path:
        """Says what the output was made from."""
        return self.output.with_name(f".{self.output.name}.done")

    def finished(self) -> Row | None:
        """Its row, if this very output was made from this source in this way."""
        with suppress(OSError, ValueError, KeyError, TypeError, LiveOCTError):
            note = json.loads(self.note.read_text(encoding="utf-8"))
            if note["made_from"] == self._inspect()[0] and all(
                _stamp(self.output.with_name(name)) == stamp for name, stamp in note["files"].items()
            ):
                return dict(note["row"])
        return None

    def __call__(self, progress: Callable[[int, int | None], object] | None = None) -> Row:
        """It raises for no file. What a killed worker has left is cleared by the next."""
        work = self.output.parent
        try:
            if not self.force and (row := self.finished()):
                return row
            may_replace = self.force or self._was_cut_short()
            with FileUse(None), Draft(self.output, may_replace, tidy=False) as draft:
                work = draft.path.with_name("job")
                work.mkdir()
                row, inputs = self._made_in(work, progress)
                self._deliver(work, draft, may_replace, {"format": FORMAT_VERSION, "made_from": inputs, "row": row})
                return row
        except Exception as error:
            text = str(error).partition("\nTraceback")[0] if isinstance(error, LiveOCTError) else one_line(error)
            return {"status": "failed", "error": text.replace(str(work), str(self.output.parent))}

    def _made_in(self, work: Path, progress: Callable[[int, int | None], object] | None) -> tuple[Row, list[str]]:
        """Its row, and what it was made from."""
        (pipeline, system, settings), summary, (inputs, is_whole) = self.recipe.loaded(), Summary(), self._inspect()
        options = {"system": system, "settings": settings, "progress": progress, **self.recipe.options}
        report = api.process(self.source, pipeline, out=work / self.output.name, also=summary.sink, **options).report
        return {"status": "done", "complete": is_whole, **summary.row(), "report": report}, inputs

    def _deliver(self, work: Path, output: Draft, may_replace: bool, facts: dict[str, Any]) -> None:
        """The note gets its name first, then any side files, and the output last."""
        with ExitStack() as claims, disk_errors(self.output):
            drafts = {self.output.name: output}
            for file in work.iterdir():
                if file.name not in drafts:
                    side_file = Draft(self.output.with_name(file.name), may_replace, tidy=False)
                    drafts[file.name] = claims.enter_context(side_file)
            for name, draft in drafts.items():
                shutil.move(work / name, draft.path)
            note = claims.enter_context(Draft(self.note, overwrite=True, tidy=False))
            note.write_text(json.dumps(facts | {"files": {name: _stamp(draft.path) for name, draft in drafts.items()}}))
            commit_all([*drafts.values(), note])

    def _was_cut_short(self) -> bool:
        """Whether a run was stopped between two of its files, so that those which are there are its own."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            files = json.loads(self.note.read_text(encoding="utf-8"))["files"]
            there = {name: _stamp(path) for name in files if (path := self.output.with_name(name)).exists()}
            return self.output.name not in there and all(files[name] == stamp for name, stamp in there.items())
        return False

    def _inspect(self) -> tuple[list[str], bool]:
        """What tells this source from any other, and whether it is whole. Files beside it may hold its calibration."""
        _, system, settings = self.recipe.loaded()
        with open_source(self.source, system, split_settings(settings)[0]) as feed:
            first = next(iter(feed), Frame(Header(), {}))
            content = _digest({"system": feed.description.system.model_dump()}, first.arrays)
            is_whole = feed.complete
        stamps = [_stamp(self.source)]
        if (
            self.recipe.options.get("bookmarks") is not None
            and (review := review_path_of(self.source.resolve())).exists()
        ):
            stamps.append(_stamp(review))
        return [self.digest, *stamps, content], is_whole


def _digest(facts: wire.Message, arrays: Mapping[str, Any] | None = None) -> str:
    return hashlib.sha256(b"".join(map(bytes, wire.encode(facts, arrays)))).hexdigest()


def _stamp(path: Path) -> str:
    """Changes with the size or the time of the file, or of any in the folder."""
    stats = (file.stat() for file in (sorted(path.rglob("*")) if path.is_dir() else [path]) if not file.is_dir())
    return hashlib.sha256(repr([(stat.st_size, stat.st_mtime_ns) for stat in stats]).encode()).hexdigest()
