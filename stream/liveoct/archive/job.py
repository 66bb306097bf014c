"""One recording's way to its output. A job is plain data, so that any worker which sees the same files can do it."""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, cast

from liveoct.archive.recipe import Recipe
from liveoct.archive.summary import Summary
from liveoct.archive.table import Row
from liveoct.files.drafts import Draft, commit_all
from liveoct.files.file_use import FileUse
from liveoct.files.outputs import disk_errors
from liveoct.ipc import wire
from liveoct.model.errors import LiveOCTError, one_line
from liveoct.recording.review import review_path_of
from liveoct.session import api
from liveoct.sources.opening import open_source, split_settings

FORMAT_VERSION = 1
_UNREADABLE_NOTE = (OSError, ValueError, KeyError, TypeError)


class _Inspection(NamedTuple):
    made_from: list[str]
    """Digests that tell this source and this recipe from any other."""
    is_whole: bool


@dataclass(frozen=True)
class Job:
    source: Path
    output: Path
    recipe: Recipe
    digest: str
    """The recipe's."""
    force: bool

    @property
    def note(self) -> Path:
        """Says what the output was made from."""
        return self.output.with_name(f".{self.output.name}.done")

    def done_earlier(self) -> Row | None:
        """Its row, if this very output was made from this source in this way, and may stay."""
        if self.force:
            return None
        with suppress(*_UNREADABLE_NOTE, LiveOCTError):
            note = self._read_note()
            is_the_same_work = note["made_from"] == self._inspect().made_from
            if is_the_same_work and self._stamps_now(note["files"]) == note["files"]:
                return cast(Row, dict(note["row"]))
        return None

    def __call__(self) -> Row:
        """It raises for no file. What a killed worker has left is cleared by the next."""
        work_folder = self.output.parent
        try:
            if row := self.done_earlier():
                return row
            may_replace = self.force or self._was_cut_short()
            with FileUse(None), Draft(self.output, may_replace, tidy=False) as draft:
                work_folder = draft.path.with_name("job")
                work_folder.mkdir()
                inspection = self._inspect()
                row = Row(status="done", complete=inspection.is_whole) | self._process_into(work_folder)
                facts = {"format": FORMAT_VERSION, "made_from": inspection.made_from, "row": row}
                self._deliver(work_folder, draft, may_replace, facts)
                return row
        except Exception as error:
            text = str(error).partition("\nTraceback")[0] if isinstance(error, LiveOCTError) else one_line(error)
            return Row(status="failed", error=text.replace(str(work_folder), str(self.output.parent)))

    def _process_into(self, folder: Path) -> Row:
        pipeline, system, settings = self.recipe.loaded()
        summary = Summary()
        results = api.process(
            self.source,
            pipeline,
            out=folder / self.output.name,
            system=system,
            settings=settings,
            also=summary.sink(),
            **self.recipe.options,
        )
        return summary.row() | Row(report=results.report)

    def _deliver(self, work_folder: Path, output: Draft, may_replace: bool, facts: Mapping[str, object]) -> None:
        """The note gets its name first, then any side files, and the output last."""
        with ExitStack() as claims, disk_errors(self.output):
            drafts = {self.output.name: output}
            for file in work_folder.iterdir():
                if file.name not in drafts:
                    side_file = Draft(self.output.with_name(file.name), may_replace, tidy=False)
                    drafts[file.name] = claims.enter_context(side_file)
            for name, draft in drafts.items():
                shutil.move(work_folder / name, draft.path)
            stamps = {name: _stamp(draft.path) for name, draft in drafts.items()}
            note = claims.enter_context(Draft(self.note, overwrite=True, tidy=False))
            note.write_text(json.dumps({**facts, "files": stamps}))
            commit_all([*drafts.values(), note])

    def _was_cut_short(self) -> bool:
        """Whether a run was stopped between two of its files, so that those which are there are its own."""
        with suppress(*_UNREADABLE_NOTE):
            noted = self._read_note()["files"]
            now = self._stamps_now(noted)
            return self.output.name not in now and all(noted[name] == stamp for name, stamp in now.items())
        return False

    def _read_note(self) -> Any:
        return json.loads(self.note.read_text(encoding="utf-8"))

    def _stamps_now(self, names: Iterable[str]) -> dict[str, str]:
        """Of those that lie beside the output."""
        paths = {name: self.output.with_name(name) for name in names}
        return {name: _stamp(path) for name, path in paths.items() if path.exists()}

    def _inspect(self) -> _Inspection:
        """It opens the source, since files beside it may hold its calibration."""
        _, system, settings = self.recipe.loaded()
        of_source, _ = split_settings(settings)
        with open_source(self.source, system, of_source) as feed:
            first = next(iter(feed), None)
            content = wire.digest({"system": feed.description.system.model_dump()}, first.arrays if first else {})
            is_whole = feed.complete
        stamps = [_stamp(self.source)]
        review = review_path_of(self.source.resolve())
        if self.recipe.options.get("bookmarks") is not None and review.exists():
            stamps.append(_stamp(review))
        return _Inspection([self.digest, *stamps, content], is_whole)


def _stamp(path: Path) -> str:
    """Changes with the size or the time of the file, or of any in the folder."""
    members = sorted(path.rglob("*")) if path.is_dir() else [path]
    stats = [member.stat() for member in members if not member.is_dir()]
    sizes_and_times = [(stat.st_size, stat.st_mtime_ns) for stat in stats]
    return hashlib.sha256(repr(sizes_and_times).encode()).hexdigest()
