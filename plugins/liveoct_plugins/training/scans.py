"""Running the labelled frames of each file through a pipeline, one frame at a time."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

import liveoct
from liveoct import Description, Feed, Frame, InputError, LiveOCTError, Pipeline, System
from liveoct_plugins.training.identity import Owners, signs_of
from liveoct_plugins.training.labels import END, Row

_CHECK_S = 0.1

Progress = Callable[[str, int, int], object]
"""Is told the task, the steps done and their total."""


class Taker(Protocol):
    arrays: tuple[str, ...]

    def describe(self, description: Description, row: Row) -> None: ...

    def take(self, frame: Frame, row: Row) -> None: ...


def run_through(
    rows: Sequence[Row],
    pipeline: Pipeline,
    taker: Taker,
    system: str | Path | System | None,
    settings: Mapping[str, Any],
    progress: Progress,
) -> None:
    """`settings` are named as with `--set`."""
    by_file: dict[Path, list[Row]] = defaultdict(list)
    owners = Owners()
    for row in rows:
        owners.claim([row.file], row)
        by_file[row.file].append(row)
    of_source, of_stages = liveoct.split_settings(settings)
    pipeline = pipeline.with_settings(of_stages)
    liveoct.note_input(*pipeline.files_read())
    pipeline = pipeline.pruned_to(taker.arrays)
    # Each file is a run of its own, and starting a process would take longer than most do.
    steps = {name: replace(s, run_in="thread") if s.plugin.trusted else s for name, s in pipeline.steps.items()}
    for done, (file, own) in enumerate(by_file.items()):
        progress("Reading scans", done, len(by_file))
        try:
            feed = liveoct.open(file, system, of_source)
        except LiveOCTError as error:
            raise InputError(f"{own[0].where}: {error}") from None
        with feed:
            owners.claim(signs_of(feed), own[0])
            _run(feed, own, replace(pipeline, steps=steps), taker)
    progress("Reading scans", len(by_file), len(by_file))


def _run(feed: Feed, rows: list[Row], pipeline: Pipeline, taker: Taker) -> None:
    first, last = feed.span if feed.can_seek else (0, END)
    for row in rows:
        if row.first_frame > last or row.last_frame < first or last < row.last_frame < END:
            raise InputError(f"{row.where}: its frames are not in {row.file.name}, which has {first} to {last}")
    dispatch = _Dispatch(rows, taker)

    @liveoct.sink(takes=taker.arrays)
    class Samples:
        def prepare(self, description: Description) -> None:
            dispatch.describe(description)

        def write(self, frame: Frame) -> None:
            dispatch.take(frame)

    feed.select((row.first_frame, row.last_frame) for row in rows)
    try:
        with liveoct.run(feed, pipeline.with_sink(Samples), line_rate="max", headless=True) as running:
            while not (running.wait(_CHECK_S) or dispatch.refusal):
                pass
        faults = running.report()["faults"]
    except LiveOCTError as error:
        faults = [str(error)]
    if dispatch.refusal:
        raise dispatch.refusal
    if faults:
        raise InputError(f"{rows[0].where}: {faults[0]}")


class _Dispatch:
    """Hands each frame to the taker, once for each row that labels it."""

    def __init__(self, rows: list[Row], taker: Taker) -> None:
        self._taker = taker
        self._waiting = sorted(rows, key=lambda row: row.first_frame, reverse=True)
        """The next to begin is the last."""
        self._active: list[Row] = []
        self.refusal: InputError | None = None

    def describe(self, description: Description) -> None:
        self._description, self._is_described = description, False

    def take(self, frame: Frame) -> None:
        seq = frame.header.seq
        while self._waiting and self._waiting[-1].first_frame <= seq:
            self._active.append(self._waiting.pop())
        self._active = [row for row in self._active if row.last_frame >= seq]
        if self.refusal or not all(name in frame for name in self._taker.arrays):
            return
        try:
            for row in self._active:
                self._hand_over(frame, row)
        except InputError as error:
            self.refusal = error

    def _hand_over(self, frame: Frame, row: Row) -> None:
        lines = self._description.lines
        if row.first_line >= lines or lines <= row.last_line < END:
            raise InputError(f"{row.where}: its lines are not in {row.file.name}, which has 0 to {lines - 1}")
        if not self._is_described:
            self._taker.describe(self._description, row)
            self._is_described = True
        self._taker.take(frame, row)
