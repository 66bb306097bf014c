"""What a page may do. All that changes the run goes through its control API, as with `liveoct ctl`."""

import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import Base64Bytes, TypeAdapter, ValidationError

import liveoct
from liveoct import InputError, Remote, Review
from liveoct_plugins.console.labels import labels_csv
from liveoct_plugins.console.summary import Figure, as_html

Reply = Mapping[str, Any]
_PNG = b"\x89PNG\r\n\x1a\n"


class Actions:
    """A page can't name a file of code, nor one to write: its address may be seen in a list of processes."""

    def __init__(self, run_id: Callable[[], str | None]) -> None:
        self._run_id, self._writing = run_id, threading.Lock()
        self._uses_seen: set[str] = set()
        own: list[Callable[..., Reply]] = [self.stages, self.describe, self.swap, self.record, self.bookmark]
        own += [self.snapshot, self.review, self.save_mark, self.delete_mark, self.set_subject]
        own += [self.labels, self.summary]
        self._own = {action.__name__: action for action in own}
        """Besides those of the run's commands that are for pages."""

    def do(self, action: str, arguments: bytes) -> Reply:
        """`arguments` is a JSON object."""
        command = Remote.commands.get(action)
        try:
            if command and command.is_for_pages:
                checked = command.arguments_model.model_validate_json(arguments)
                return dict(self._run.execute(action, dict(checked)))
            if action in self._own:
                return dict(TypeAdapter(self._own[action]).validate_json(arguments))
        except ValidationError as error:
            raise InputError(Review.explained(error)) from None
        raise InputError(f"the console can't {action}")

    def stages(self) -> Reply:
        """Those that may be swapped in: the installed ones, and those that this run has used."""
        used = {stage["use"] for stage in self._run.status()["stages"].values()}
        self._uses_seen |= {use for use in used if not use.startswith("object:")}
        return {"uses": sorted({*liveoct.installed("stages"), *self._uses_seen})}

    def describe(self, use: str) -> Reply:
        is_running = any(use == stage["use"] for stage in self._run.status()["stages"].values())
        return self._run.describe(use if is_running else self._allowed(use))

    def swap(
        self,
        name: str,
        is_new: bool,
        use: str,
        settings: dict[str, Any],
        inputs: dict[str, str],
        outputs: dict[str, str],
    ) -> Reply:
        use, table = self._allowed(use), {"settings": settings, "inputs": inputs, "outputs": outputs}
        return self._run.add(use, name or None, **table) if is_new else self._run.replace(name, use, **table)

    def record(self, on: bool) -> Reply:
        with self._writing:
            status = self._run.status()
            if on and status["replay"]:
                raise InputError("these frames are in a file already; to copy them, use --record")
            if on and status["recording"]:
                return {"text": f"recording to {status['recording_path']}"}
            return self._run.start_recording() if on else self._run.stop_recording()

    def bookmark(self, seq: int, frame: int) -> Reply:
        """A surgeon's mark must not be lost for want of a recording, so one is started."""
        status = self._run.status()
        if status["replay"]:
            review = self.save_mark({"first_frame": frame, "last_frame": frame})
            return {**review, "text": f"bookmark at frame {frame}"}
        started = "" if status["recording"] else f"; {self.record(True)['text']}"
        return {"text": self._run.bookmark(seq=seq)["text"] + started}

    def snapshot(self, png: Base64Bytes, frame: int) -> Reply:
        """Beside the replayed file or the recording, or else in the run's folder."""
        if not png.startswith(_PNG):
            raise InputError("a snapshot must be a PNG")
        status = self._run.status()
        if status["replay"]:
            source = Path(self._run.timeline()["path"])
            folder, stem = source.parent, f"{source.name}.frame-{frame}"
        else:
            folder, stem = Path(status["case"] or Path(status["recording_path"] or "").parent), ""
        return self._write(folder, stem, ".png", png)

    def review(self) -> Reply:
        return self._review().facts()

    def save_mark(self, mark: dict[str, Any]) -> Reply:
        return self._edit(lambda review: review.save(mark))

    def delete_mark(self, id: str) -> Reply:
        return self._edit(lambda review: review.delete(id))

    def set_subject(self, subject: str) -> Reply:
        return self._edit(lambda review: review.set_subject(subject))

    def labels(self) -> Reply:
        review = self._review()
        return self._write(review.source.parent, f"{review.source.name}.labels", ".csv", labels_csv(review))

    def summary(self, origin: str, figures: dict[str, Figure]) -> Reply:
        review = self._review()
        page = as_html(review, origin, figures)
        return self._write(review.source.parent, f"{review.source.name}.summary", ".html", page.encode())

    @property
    def _run(self) -> Remote:
        run_id = self._run_id()
        if not run_id:
            raise InputError("this run takes no commands; the terminal says why")
        return liveoct.connect(run_id)

    def _allowed(self, use: str) -> str:
        if use not in self.stages()["uses"]:
            raise InputError(f"'{use:.80}' is not installed, and this run has not used it; add it with liveoct ctl")
        return use

    def _review(self) -> Review:
        return Review(self._run.timeline())

    def _edit(self, change: Callable[[Review], object]) -> Reply:
        with self._writing:
            review = self._review()
            change(review)
            return review.facts()

    def _write(self, folder: Path, stem: str, suffix: str, content: bytes) -> Reply:
        with self._writing:
            path = liveoct.unused_path(folder, suffix, stem)
            with liveoct.whole_files([path], overwrite=False) as (draft,), liveoct.disk_errors(path):
                draft.path.write_bytes(content)
        return {"text": f"saved {path}", "path": str(path)}
