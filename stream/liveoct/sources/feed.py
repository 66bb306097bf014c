"""An opened source, as users and runs hold it: its description, its passes, and what its file tells."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from types import TracebackType
from typing import Any
from weakref import WeakSet

import numpy as np

from liveoct.model.description import Description
from liveoct.model.frame import Event, Frame, Gap
from liveoct.model.system import System
from liveoct.sdk.drawing import DescribedFrame
from liveoct.sdk.plugin import Plugin
from liveoct.sdk.sources import Closable, HasSpan, Seekable, Source, SourceItem
from liveoct.sources import abilities
from liveoct.sources.array_access import sliced
from liveoct.sources.describing import merged_system
from liveoct.sources.selection import END, Span, merged, selected
from liveoct.sources.sequencer import FeedItem, Sequencer
from liveoct.sources.unused_keys import check_keys_apply, check_keys_are_as_recorded


class Feed:
    """What `liveoct.open` returns. Iterating gives the frames of one pass, as fast as they can be read.

    It can be sliced like an array of (frame, line, sample), which reads only the frames asked for.
    """

    def __init__(self, name: str, plugin: Plugin, source: Source, system: System) -> None:
        self.name, self.plugin, self.source, self.user_system = name, plugin, source, system
        self.input_files: frozenset[Path] = frozenset()
        self._passes: WeakSet[Generator[SourceItem, None, None]] = WeakSet()
        self._spans: list[Span] | None = None
        is_file = plugin.kind == "reader"
        opened = source.open(system)
        try:
            if opened.decoded:
                check_keys_are_as_recorded(system, opened.system, name)
            else:
                check_keys_apply(merged_system(opened, system), system, opened, is_file)
            # Arrays that come from another process are copies already.
            copies = not (plugin.trusted or plugin.code)
            self._sequencer = Sequencer(name, opened, system, copies=copies, stamps=plugin.self_paced)
            self.description = self._sequencer.description
            self.has_index = is_file and isinstance(source, Seekable) and not self._sequencer.pattern
            if is_file:
                self._judge_now()
        except BaseException:
            self.close()
            raise

    def _judge_now(self) -> None:
        """A file's own fault is told before any stage complains of what follows from it."""
        if not self._sequencer.first_lines:
            return
        with closing(self.events()) as items:
            for _ in items:
                if not self._sequencer.first_lines:
                    break
        self._sequencer.first_lines = None

    def __iter__(self) -> Iterator[DescribedFrame]:
        description = self.description
        gaps: list[Gap] = []
        for event in self.events():
            if isinstance(event, Gap):
                gaps.append(event)
            elif isinstance(event, Description):
                description = event
            elif isinstance(event, Frame):
                yield DescribedFrame(event.header._replace(gaps=tuple(gaps)), event.arrays, description)
                gaps.clear()

    def __getitem__(self, index: Any) -> Any:
        return sliced(self, len(self), index)

    def __len__(self) -> int:
        if not self.description.frames and not isinstance(self.source, HasSpan):
            raise TypeError(f"{self.name} has no end, and so no length")
        return self.span[1] + 1 - self.span[0]

    def __bool__(self) -> bool:
        return True

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.asarray(self[:], dtype)

    @property
    def shape(self) -> tuple[int, int, int]:
        """(frames, lines, samples)."""
        return len(self), self.description.lines, self.description.samples

    @property
    def can_seek(self) -> bool:
        """Whether reading can start at any frame."""
        return self.has_index and self._spans is None

    def select(self, spans: Iterable[Span]) -> int:
        """From now on, a pass has only the frames within these first and last numbers. Returns how many those are."""
        self._spans = merged(spans, self.span if self.has_index else (0, END), self.name)
        return sum(last + 1 - first for first, last in self._spans)

    def events(self, first: int | None = None) -> Generator[FeedItem, None, None]:
        """One pass: frames and gaps, each change of description before its frames, and None while a device waits.

        If it `can_seek`, the pass may begin at the frame with the number `first`.
        """
        return self.all_events(first) if self._spans is None else selected(self, self._spans)

    def all_events(self, first: int | None) -> Generator[FeedItem, None, None]:
        """Whatever is selected. Without an index, it starts at the beginning."""
        first = first if self.has_index else None
        with closing(abilities.one_pass(self.source, first)) as items:
            self._passes.add(items)
            yield from self._sequencer.sequence(items, first or 0)

    @property
    def span(self) -> tuple[int, int]:
        """The numbers of a file's first and last frame."""
        if isinstance(self.source, HasSpan):
            return self.source.span
        return 0, (self.description.frames or 1) - 1

    @property
    def complete(self) -> bool:
        """False if the file is known to be cut short."""
        return abilities.is_complete(self.source)

    @property
    def identity(self) -> list[str]:
        """What tells its scan from others, if the source knows."""
        return abilities.identity_of(self.source)

    def noted_events(self) -> list[Event]:
        """The bookmarks, changes and faults that the file notes."""
        return abilities.events_of(self.source)

    def noted_gaps(self) -> list[Gap]:
        """The gaps that are known without reading the frames."""
        return abilities.gaps_of(self.source)

    def warm_up(self, frame_period_s: float | None) -> None:
        """Let the source do its slow work, before it must keep this pace."""
        abilities.warm_up(self.source, frame_period_s)

    def close(self) -> None:
        """A pass that is under way ends first, so that a device is disarmed before it is closed."""
        with ExitStack() as undo:
            if isinstance(self.source, Closable):
                undo.callback(self.source.close)
            for items in list(self._passes):
                if not items.gi_running:  # type: ignore[attr-defined]
                    undo.callback(items.close)

    def __enter__(self) -> "Feed":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def __repr__(self) -> str:
        d = self.description
        return f"Feed({self.name}: {d.frames} frames of {d.lines} lines by {d.samples} samples)"
