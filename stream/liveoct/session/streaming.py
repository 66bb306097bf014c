"""A run's results, handed frame by frame to a loop of the user's."""

import math
import queue
import threading
import weakref
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Self

from liveoct.engine.status import Report
from liveoct.ipc import outbox
from liveoct.model.description import Description
from liveoct.model.errors import RunError
from liveoct.model.frame import Frame, Gap
from liveoct.sdk.drawing import DescribedFrame
from liveoct.sdk.plugin import sink
from liveoct.session.run import Run

_CHECK_S = 0.05  # on Windows, an endless wait can't be interrupted
_WAITING_FRAMES = 2
_PRINTING_PATIENCE_S = 0.5


class Handover:
    """Between the sink's thread and the user's. While it is full the sink waits, and so in the end does the source."""

    description: Description
    """Of the results, as the sink was last told."""

    def __init__(self) -> None:
        self.items: queue.Queue[DescribedFrame | Gap | None] = queue.Queue(_WAITING_FRAMES)
        """None comes last."""
        self._is_wanted = True

    def sink_table(self) -> dict[str, Any]:
        return {"use": _HandingOver, "settings": {"handover": self}, "timeout_s": math.inf}

    def put(self, item: DescribedFrame | Gap | None) -> None:
        while self._is_wanted:
            with suppress(queue.Full):
                self.items.put(item, timeout=_CHECK_S)
                return

    def refuse_more(self) -> None:
        self._is_wanted = False
        with suppress(queue.Empty):
            while True:
                self.items.get_nowait()


@sink()
class _HandingOver:
    def __init__(self, *, handover: Any) -> None:
        self._handover: Handover = handover

    def prepare(self, description: Description) -> None:
        self._handover.description = description

    def write(self, frame: Frame) -> None:
        self._handover.put(DescribedFrame(frame.header, frame.arrays, self._handover.description))

    def on_gap(self, gap: Gap) -> None:
        self._handover.put(gap)

    def close(self, complete: bool) -> None:
        self._handover.put(None)


class Stream(Iterator[DescribedFrame]):
    """What `liveoct.stream` returns: each frame's results, in order. The run keeps only a few frames ahead.

    The run ends with the last frame, with `close` or a `with` block, or when nothing refers to the stream any more,
    as when a loop over `liveoct.stream(...)` is left. A failure raises `RunError`, after the frames before it.
    """

    def __init__(self, run: Run, handover: Handover, total: int | None) -> None:
        self._run, self._handover = run, handover
        self._has_given_a_frame = False
        self._end = weakref.finalize(self, _abandon, run, handover)
        self.description = handover.description
        """Of the latest frame or, before any, of the first."""
        self.total = total
        """How many frames it gives, if that is known."""

    def __next__(self) -> DescribedFrame:
        if not self._end.alive:
            raise StopIteration
        try:
            frame = self._next_whole_frame()
            if frame is None:
                self._finish()
                raise StopIteration
            self._has_given_a_frame = True
            self.description = frame.description
            outbox.drain(_PRINTING_PATIENCE_S)  # what stages have printed of a frame comes before what the loop does
        except BaseException:
            self.close()
            raise
        return frame

    def report(self) -> Report:
        """The counts and latencies so far."""
        return self._run.report()

    def close(self) -> None:
        """End the run and its processes. A file that is not yet whole is given up."""
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.close()

    def _next_whole_frame(self) -> DescribedFrame | None:
        """None at the end, and at the first frame that a failure has touched."""
        while True:
            try:
                item = self._handover.items.get(timeout=_CHECK_S)
            except queue.Empty:
                if self._run.wait(0) and self._handover.items.empty():
                    return None
                continue
            if item is None:
                return None
            is_whole = isinstance(item, Frame) and _has_all_results(item)
            if not is_whole and self._run.has_faults:
                return None
            if isinstance(item, Frame):
                return item

    def _finish(self) -> None:
        self._handover.refuse_more()
        self._run.wait()  # other sinks may still be writing
        self._run.close()
        if not self._has_given_a_frame:
            raise RunError("no frame came; check the ranges")


def _has_all_results(frame: DescribedFrame) -> bool:
    return all(name in frame for name, spec in frame.description.arrays.items() if spec.is_owed_by_each_frame)


def _abandon(run: Run, handover: Handover) -> None:
    handover.refuse_more()
    if outbox.never_waits():  # the garbage collector has come in one of a run's threads, which can't wait for itself
        threading.Thread(target=run.abandon, name="ending a stream").start()
    else:
        run.abandon()
