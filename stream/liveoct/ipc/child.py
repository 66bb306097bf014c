"""A process for other people's code, as its parent sees it. `child_main` is what runs there."""

import itertools
import json
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Self

import psutil
import zmq

from liveoct.ipc import outbox
from liveoct.ipc.family import Family
from liveoct.ipc.messages import Fault, Hello, Letter, Message
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError
from liveoct.sdk.threads import SINGLE_THREADED_LIBRARIES

CHECK_S = 0.05
DEFAULT_MAX_MEMORY_MB = min(psutil.virtual_memory().total // 4_000_000, 4000)
_EXIT_WAIT_S = 0.3
_MAX_TRACE_LINES = 60
_PRINTING_INTO_A_PIPE = {"PYTHONUNBUFFERED": "1", "PYTHONIOENCODING": "utf-8:backslashreplace"}


class ChildError(Exception):
    """The other side is gone. `trace` is where its Python was, if it could tell."""

    def __init__(self, text: str, trace: str = "", *, cut: bool = False) -> None:
        super().__init__(text)
        self.text, self.trace, self.cut = text, trace, cut

    def with_place(self) -> str:
        places = re.findall(r'File "([^<"]+)", line (\d+)', self.trace)
        outside = [f"{file}, line {line}" for file, line in places if not file.startswith(sys.base_prefix + os.sep)]
        return f"{self.text}, at {outside[0]}" if outside else self.text


class Child:
    """It, and all that it starts, end with this object or with this process."""

    def __init__(self, answers: Sequence[type[Message]], max_memory_mb: float | None = None) -> None:
        """`answers` are the kinds of message that it may send, besides a `Fault`."""
        self._answers = (*answers, Fault, Hello)
        self._max_memory_mb = max_memory_mb or DEFAULT_MAX_MEMORY_MB
        self._identity = secrets.token_hex(16).encode()  # which no stranger on loopback can guess
        self._unsent: list[Letter] | None = []
        """What waits for the child's `Hello`. None after that."""
        self._unread: deque[Letter] = deque()
        self._checked_s = 0.0
        with ExitStack() as undo:
            folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="liveoct-")))
            self.port = MessageSocket(undo.enter_context(zmq.Context()), zmq.ROUTER)
            undo.callback(self.port.close)
            self._trace = folder / "trace.txt"
            order = {"endpoint": self.port.bind_privately(folder), "identity": self._identity.decode()}
            self._family = undo.enter_context(closing(Family(folder)))
            # Not by `multiprocessing`, which would run a user's unguarded script again, and can't serve notebooks.
            arguments = ["-P", "-c", "from liveoct.engine.child_main import main; main()"]
            environment = os.environ | SINGLE_THREADED_LIBRARIES | _PRINTING_INTO_A_PIPE
            with outbox.pipe_to("stdout") as (stdout, printing), outbox.pipe_to("stderr") as (stderr, complaining):
                self._process = self._family.start_python(
                    arguments, environment, stdin=subprocess.PIPE, stdout=stdout, stderr=stderr, bufsize=0
                )
            undo.callback(printing.join, CHECK_S)
            undo.callback(complaining.join, CHECK_S)
            undo.enter_context(self._process)
            undo.callback(self._process.kill)
            self._usage = psutil.Process(self._process.pid)
            assert self._process.stdin
            order |= {"trace": str(self._trace), "path": os.pathsep.join(sys.path)}
            self._process.stdin.write(json.dumps(order).encode() + b"\n")
            self._resources = undo.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def send(self, message: Message, arrays: dict[str, Any] | None = None) -> None:
        if self._unsent is None:
            self.port.post(message, arrays, self._identity)
        else:
            self._unsent.append((message, arrays or {}))

    def receive(self) -> list[Letter]:
        """What has come, without waiting. Once all is read, it raises `ChildError` if the process is lost."""
        letters: list[Letter] = []
        ended = self._process.returncode is not None  # as seen before this read, so that no last message is missed
        for sender, message, arrays in self.port.letters(self._answers):
            if sender != self._identity:
                self.port.drop()
            elif self._unsent is None:
                letters.append((message, arrays))
            else:
                unsent, self._unsent = self._unsent, None
                for letter in unsent:
                    self.send(*letter)
        if ended and not letters:
            how = self._family.how_it_ended(self._process.returncode)
            raise ChildError(f"its process ended {how}", self._last_words())
        if not letters and time.perf_counter() - self._checked_s >= CHECK_S:
            self._checked_s = time.perf_counter()
            self._check()
        return letters

    def next_letter(self, timeout_s: float) -> Letter | None:
        """For a caller that does nothing else meanwhile. A fault in the child is raised here."""
        deadline_s = time.perf_counter() + timeout_s
        while not self._unread and time.perf_counter() < deadline_s:
            self.port.socket.poll(int(CHECK_S * 1000))
            self._unread += self.receive()
        letter = self._unread.popleft() if self._unread else None
        if letter and isinstance(fault := letter[0], Fault):
            raise ChildError(fault.text, fault.traceback) if fault.traceback else InputError(fault.text)
        return letter

    def ask(self, message: Message, timeout_s: float) -> Letter:
        self.send(message)
        if letter := self.next_letter(timeout_s):
            return letter
        raise self.abort(f"it gave no answer for {timeout_s:g} s")

    def finish(self) -> None:
        """Give it a moment to end by itself, and so to flush its files."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)

    def abort(self, reason: str) -> ChildError:
        """End it so that it first tells where it is."""
        self._family.abort()
        self.finish()
        return ChildError(reason, self._last_words())

    def _check(self) -> None:
        if self.port.hang_ups and self.port.socket.getsockopt_string(zmq.LAST_ENDPOINT).startswith("ipc"):
            self.finish()
            if self._process.poll() is None:
                self.port.drop()
                raise self.abort("it sent a message over the size limit, or closed its link")
        with suppress(psutil.NoSuchProcess):
            if self._process.poll() is None and self._usage.memory_info().rss > self._max_memory_mb * 1e6:
                raise self.abort(f"it took more memory than its max_memory_mb of {self._max_memory_mb:g}")

    def _last_words(self) -> str:
        """Of faulthandler's dump, the main thread's calls."""
        dump = self._trace.read_text(errors="replace") if self._trace.exists() else ""
        threads = [part for part in dump.split("\n\n") if "child_main" in part] or [dump]
        calls = [line for line in threads[0].splitlines() if line.startswith("  File")][:_MAX_TRACE_LINES]
        ours = str(Path(__file__).parents[1]) + os.sep
        calls = list(itertools.takewhile(lambda call: ours not in call, calls)) or calls
        return "\n".join(["Traceback (most recent call first):", *calls]) if calls else ""
