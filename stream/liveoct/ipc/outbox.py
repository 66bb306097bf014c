"""What a run's threads and processes print or log. It waits here, so that they never wait for its reader."""

import atexit
import logging
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import IO, Any, Literal, NamedTuple

MAX_WAITING_CHARACTERS = 4_000_000
_CHARACTERS_PER_ENTRY = 50
_CHARACTERS_PER_RECORD = 2000
_MAX_LINE_CHARACTERS = 65_536
_BATCH_CHARACTERS = 200_000
_CHECK_S = 0.05

StreamName = Literal["stdout", "stderr"]
_this_thread = threading.local()


def never_wait() -> None:
    """From now on, what this thread prints or logs while output is `diverted` goes through an outbox."""
    _this_thread.is_diverted = True


def never_waits() -> bool:
    return hasattr(_this_thread, "is_diverted")


class _Entry(NamedTuple):
    target: IO[Any] | logging.Handler
    content: Any
    """Text or bytes for a stream, or a record for a handler."""
    characters: int


class _Outbox:
    """Of one stream. When it is full during a live run the oldest entries go, since the last say how that has ended.

    At any other time, whoever fills it waits: what an offline run prints may be its results.
    """

    def __init__(self, name: StreamName) -> None:
        self._name = name
        self._entries: deque[_Entry] = deque()
        self._characters = self._dropped = 0
        self._has_failed = False
        self._changed = threading.Condition()
        self._thread: threading.Thread | None = None
        self._busy_since_s: float | None = None
        """When the delivery that is under way began."""

    def post(self, target: IO[Any] | logging.Handler, content: Any, characters: int) -> None:
        with self._changed:
            if not (self._thread and self._thread.is_alive()):
                self._thread = threading.Thread(target=self._serve, name=self._name, daemon=True)
                self._thread.start()
            while self._characters > MAX_WAITING_CHARACTERS:
                if _diversion.live_users:
                    self._characters -= self._entries.popleft().characters
                    self._dropped += 1
                else:
                    self._changed.wait(_CHECK_S)
            self._entries.append(entry := _Entry(target, content, characters + _CHARACTERS_PER_ENTRY))
            self._characters += entry.characters
            self._changed.notify_all()

    def drain(self, patience_s: float) -> bool:
        """Wait until all is delivered. False if the reader has gone, or has taken nothing for `patience_s`."""
        with self._changed:
            while self._entries or self._busy_since_s is not None:
                if self._busy_since_s is not None and time.perf_counter() - self._busy_since_s > patience_s:
                    return False
                self._changed.wait(_CHECK_S)
        return not self._has_failed

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._busy_since_s = None
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._entries)
                batch = self._take_batch()
                dropped, self._dropped, self._busy_since_s = self._dropped, 0, time.perf_counter()
            try:
                if dropped:
                    print(f"\n[liveoct left out {dropped:,} messages that nobody read]", file=getattr(sys, self._name))
                _deliver(batch)
            except Exception:  # of a stream that is closed, or of a user's handler: nobody is left to tell
                self._has_failed = True

    def _take_batch(self) -> list[_Entry]:
        """For one target. One write for each entry could not keep up with a thread that prints."""
        batch, target, characters = [], self._entries[0].target, 0
        while self._entries and self._entries[0].target is target and characters < _BATCH_CHARACTERS:
            batch.append(self._entries.popleft())
            characters += batch[-1].characters
        self._characters -= characters
        return batch


def _deliver(batch: list[_Entry]) -> None:
    target, contents = batch[0].target, [entry.content for entry in batch]
    if isinstance(target, logging.Handler):
        for record in contents:
            target.handle(record)
    else:
        target.write("".join(contents) if isinstance(contents[0], str) else b"".join(contents))
        target.flush()


_OUTBOXES: dict[StreamName, _Outbox] = {"stdout": _Outbox("stdout"), "stderr": _Outbox("stderr")}


def drain(patience_s: float) -> bool:
    """Both streams, even if the first fails."""
    drained = [outbox.drain(patience_s) for outbox in _OUTBOXES.values()]
    return all(drained)


# Python aborts if it ends while a thread is writing to one of its streams.
atexit.register(drain, float("inf"))


class _DivertedStream:
    """Stands for sys.stdout or sys.stderr. Other threads write to that as they always did."""

    def __init__(self, stream: Any, outbox: _Outbox) -> None:
        self._stream, self._outbox = stream, outbox

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @property
    def buffer(self) -> "_DivertedStream":
        return _DivertedStream(self._stream.buffer, self._outbox)

    def write(self, text: str | bytes) -> int:
        if not never_waits():
            return int(self._stream.write(text) or 0)
        self._outbox.post(self._stream, text, len(text))
        return len(text)

    def writelines(self, lines: Iterable[str | bytes]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if not never_waits():
            self._stream.flush()


@dataclass(frozen=True)
class _Postponing:
    """A handler's first filter. It runs before the handler's lock is taken, which a waiting thread may hold."""

    handler: logging.Handler

    def filter(self, record: logging.LogRecord) -> bool:
        if not never_waits():
            return True
        _OUTBOXES["stderr"].post(self.handler, record, _CHARACTERS_PER_RECORD)
        return False


def _all_handlers() -> set[logging.Handler]:
    loggers = [logging.root, *logging.root.manager.loggerDict.values()]
    handlers = {handler for logger in loggers if isinstance(logger, logging.Logger) for handler in logger.handlers}
    return handlers | {logging.lastResort} if logging.lastResort else handlers


class _Diversion:
    """Shared by all runs of a process, and undone when the last one ends."""

    def __init__(self) -> None:
        self._lock, self._users, self._undo = threading.Lock(), 0, ExitStack()
        self.live_users = 0

    @contextmanager
    def in_force(self, is_live: bool) -> Iterator[None]:
        with self._lock:
            self._users += 1
            self.live_users += is_live
            self._divert()
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                self.live_users -= is_live
                if not self._users:
                    self._undo.close()

    def _divert(self) -> None:
        for name, outbox in _OUTBOXES.items():
            stream = getattr(sys, name)
            if stream and not isinstance(stream, _DivertedStream):
                setattr(sys, name, stand_in := _DivertedStream(stream, outbox))
                self._undo.callback(_put_back, name, stand_in, stream)
        for handler in _all_handlers():
            if (postponing := _Postponing(handler)) not in handler.filters:
                handler.filters.insert(0, postponing)
                self._undo.callback(handler.removeFilter, postponing)


def _put_back(name: StreamName, stand_in: _DivertedStream, stream: IO[str]) -> None:
    if getattr(sys, name) is stand_in:  # else someone has replaced it meanwhile, and knows better
        setattr(sys, name, stream)


_diversion = _Diversion()
diverted = _diversion.in_force


@contextmanager
def pipe_to(name: StreamName) -> Iterator[tuple[int, threading.Thread]]:
    """A descriptor to hand on, which is always read, as UTF-8. The thread ends when its last copy is closed."""
    reading, writing = os.pipe()

    def forward() -> None:
        with os.fdopen(reading, encoding="utf-8", errors="replace") as pipe:
            while line := pipe.readline(_MAX_LINE_CHARACTERS):
                _OUTBOXES[name].post(getattr(sys, name), line, len(line))

    thread = threading.Thread(target=forward, name=f"pipe to {name}", daemon=True)
    try:
        thread.start()
        yield writing, thread
    finally:
        os.close(writing)
