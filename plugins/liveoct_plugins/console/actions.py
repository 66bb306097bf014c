"""What a page may do. All that changes the run goes through its control API, as with `liveoct ctl`."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pydantic import Base64Bytes, TypeAdapter, ValidationError

import liveoct
from liveoct import InputError, Remote, Review
from liveoct_plugins.console import summary
from liveoct_plugins.console.labels import labels_csv

Reply = dict[str, Any]
_PLAIN_COMMANDS = (
    *("status", "set", "remove", "restart", "reload", "refit", "take_background", "lock", "unlock"),
    *("pause", "play", "seek", "step", "timeline"),
)
_PNG = b"\x89PNG\r\n\x1a\n"


class Actions:
    """A page can't name a file of code, nor one to write: its address may be seen in a list of processes."""

    def __init__(self, run_id: Callable[[], str | None]) -> None:
        self._run_id, self._writing = run_id, threading.Lock()
        self._uses_seen: set[str] = set()

    def do(self, action: str, arguments: bytes) -> Reply:
        """`arguments` is a JSON object."""
        method = getattr(self._run, action) if action in _PLAIN_COMMANDS else getattr(self, f"do_{action}", None)
        if not method:
            raise InputError(f"the console can't {action}")
        try:
            return dict(TypeAdapter(method).validate_json(arguments))
        except ValidationError as error:
            raise InputError(Review.explained(error)) from None

    def do_stages(self) -> Reply:
        """Those that may be swapped in: the installed ones, and those that this run has used."""
        used = {stage["use"] for stage in self._run.status()["stages"].values()}
        self._uses_seen |= {use for use in used if not use.startswith("object:")}
        return {"uses": sorted({*liveoct.installed("stages"), *self._uses_seen})}

    def do_describe(self, use: str) -> Reply:
        is_running = any(use == stage["use"] for stage in self._run.status()["stages"].values())
        return self._run.describe(use if is_running else self._allowed(use))

    def do_swap(
        self, name: str, is_new: bool, use: str, settings: Reply, inputs: dict[str, str], outputs: dict[str, str]
    ) -> Reply:
        use, table = self._allowed(use), {"settings": settings, "inputs": inputs, "outputs": outputs}
        return self._run.add(use, name or None, **table) if is_new else self._run.replace(name, use, **table)

    def do_record(self, on: bool) -> Reply:
        with self._writing:
            status = self._run.status()
            if on and status["replay"]:
                raise InputError("these frames are in a file already; to copy them, use --record")
            if on and status["recording"]:
                return {"text": f"recording to {status['recording_path']}"}
            return self._run.start_recording() if on else self._run.stop_recording()

    def do_bookmark(self, seq: int, frame: int) -> Reply:
        """A surgeon's mark must not be lost for want of a recording, so one is started."""
        if (status := self._run.status())["replay"]:
            return self.do_save_mark({"first_frame": frame, "last_frame": frame}) | {
                "text": f"bookmark at frame {frame}"
            }
        started = "" if status["recording"] else f"; {self.do_record(True)['text']}"
        return {"text": self._run.bookmark(seq=seq)["text"] + started}

    def do_snapshot(self, png: Base64Bytes, frame: int) -> Reply:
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

    def do_review(self) -> Reply:
        return self._review().facts()

    def do_save_mark(self, mark: Reply) -> Reply:
        return self._edit(lambda review: review.save(mark))

    def do_delete_mark(self, id: str) -> Reply:
        return self._edit(lambda review: review.delete(id))

    def do_set_subject(self, subject: str) -> Reply:
        return self._edit(lambda review: review.set_subject(subject))

    def do_labels(self) -> Reply:
        review = self._review()
        return self._write(review.source.parent, f"{review.source.name}.labels", ".csv", labels_csv(review))

    def do_summary(self, origin: str, figures: dict[str, summary.Figure]) -> Reply:
        review = self._review()
        page = summary.as_html(review, origin, figures)
        return self._write(review.source.parent, f"{review.source.name}.summary", ".html", page.encode())

    @property
    def _run(self) -> Remote:
        if not (run_id := self._run_id()):
            raise InputError("this run takes no commands; the terminal says why")
        return liveoct.connect(run_id)

    def _allowed(self, use: str) -> str:
        if use not in self.do_stages()["uses"]:
            raise InputError(f"'{use:.80}' is not installed, and this run has not used it; add it with liveoct ctl")
        return use

    def _review(self) -> Review:
        return Review(self._run.timeline())

    def _edit(self, change: Callable[[Review], object]) -> Reply:
        with self._writing:
            change(review := self._review())
            return review.facts()

    def _write(self, folder: Path, stem: str, suffix: str, content: bytes) -> Reply:
        with self._writing:
            path = liveoct.unused_path(folder, suffix, stem)
            with liveoct.whole_files([path], overwrite=False) as (draft,), liveoct.disk_errors(path):
                draft.path.write_bytes(content)
        return {"text": f"saved {path}", "path": str(path)}
