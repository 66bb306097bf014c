"""Someone else's driver or reader, in a process of its own. If it crashes, the run still ends in order."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import Any

from liveoct.discovery.finding import LOOK_TIMEOUT_S, Foreign
from liveoct.ipc import wire
from liveoct.ipc.child import CHECK_S, Child, ChildError
from liveoct.ipc.messages import Letter, Message, as_array
from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.frame import Event, Frame, Gap, Header
from liveoct.model.system import System
from liveoct.sdk.sources import SourceItem
from liveoct.sources import isolated_messages as say

AHEAD = 4
"""Items asked for in advance, so that a device is read while its last frame is on its way."""
CLOSE_TIMEOUT_S = 10.0
_HUNG_S = 1.0

_Inbox = deque[Letter]


class IsolatedSource:
    """It has the abilities of the source that it stands for. Several passes, in any threads, share one process."""

    # It has these two only once `open` has found that the source has them.
    frames_from: Callable[[int], Iterator[SourceItem]]
    span: tuple[int, int]

    def __init__(self, plugin: Foreign, settings: Mapping[str, Any], where: str, path: Path | None = None) -> None:
        self._where, self._resources = where, ExitStack()
        self._order = say.SourceOrder(plugin.reference, plugin.kind, where, path, dict(settings), as_array(plugin.text))
        self._lock = threading.Lock()
        self._waiting: deque[_Inbox] = deque()
        """For each answer that is still to come, where it goes. They come in the order of asking."""
        self._pass_numbers, self._answer_numbers = count(), count()
        self._finished_passes: deque[int] = deque()
        self._failure = ""
        """Why no more can be asked of it."""

    def recognises(self, head: bytes) -> bool:
        with Child(say.ANSWERS) as self._child:
            return self._ask(say.Recognise(self._order, head)) == say.Recognised(is_its_own=True)

    def open(self, system: System) -> Description:
        with ExitStack() as undo:
            self._child = undo.enter_context(Child(say.ANSWERS))
            answer = self._ask(say.Open(self._order, system.model_dump(exclude_unset=True)))
            self._resources = undo.pop_all()
        assert isinstance(answer, say.Opened)
        self.complete = answer.complete
        if answer.can_seek:
            self.frames_from = self._pass
        if answer.span:
            self.span = answer.span
        return answer.description

    def warm_up(self, frame_period_s: float | None) -> None:
        self._ask(say.WarmUp(frame_period_s))

    def frames(self) -> Iterator[SourceItem]:
        return self._pass(None)

    def events(self) -> list[Event]:
        return self._notes().events

    def gaps(self) -> list[Gap]:
        return self._notes().gaps

    @property
    def identity(self) -> list[str]:
        return self._notes().identity

    def close(self) -> None:
        with self._lock, self._resources:
            if self._failure:
                return
            self._failure = f"{self._where} is closed"
            self._child.send(say.Close())
            # It first says that it has begun, so one that hangs in `frames` is not waited for.
            try:
                has_closed = self._skip_to(say.Closing, _HUNG_S) and self._skip_to(say.Closed, CLOSE_TIMEOUT_S)
            except (ChildError, InputError) as error:
                raise RunError(self._explained(error)) from None
            if not has_closed:
                raise RunError(f"{self._where} hangs, and was ended without closing; check the device")

    def _pass(self, first: int | None) -> Iterator[SourceItem]:
        number, inbox = next(self._pass_numbers), _Inbox()
        self._send(say.BeginPass(number, first))
        try:
            for _ in range(AHEAD):
                self._send(say.Next(number), inbox)
            while True:
                try:
                    letter = self._next_in(inbox)
                except (ChildError, InputError) as error:
                    raise RunError(self._explained(error)) from None
                if letter is None:
                    yield None
                elif isinstance(letter[0], say.PassEnded):
                    self.complete = letter[0].complete
                    return
                else:
                    self._send(say.Next(number), inbox)
                    yield _item(*letter)
        finally:
            # It is told later, since the collector may end a pass in the middle of another's message.
            self._finished_passes.append(number)

    def _notes(self) -> say.Notes:
        notes = self._ask(say.GetNotes())
        assert isinstance(notes, say.Notes)
        return notes

    def _ask(self, message: Message) -> Message:
        inbox, deadline_s = _Inbox(), time.perf_counter() + LOOK_TIMEOUT_S
        self._send(message, inbox)
        try:
            while (letter := self._next_in(inbox)) is None:
                if time.perf_counter() > deadline_s:
                    raise self._child.abort(f"it gave no answer for {LOOK_TIMEOUT_S:g} s")
        except ChildError as error:
            raise InputError(self._explained(error)) from None
        return letter[0]

    def _send(self, message: Message, answer_to: _Inbox | None = None) -> None:
        with self._lock:
            if self._failure:
                return  # whoever waits for the answer is told
            while self._finished_passes:
                self._child.send(say.EndPass(self._finished_passes.popleft()))
            self._child.send(message)
            if answer_to is not None:
                self._waiting.append(answer_to)

    def _next_in(self, inbox: _Inbox) -> Letter | None:
        """None if it is slow to come. Answers that are meant for others are passed on meanwhile."""
        while not inbox:
            with self._lock:
                if not inbox and not self._pass_on_one_answer():
                    return None
        return inbox.popleft()

    def _pass_on_one_answer(self) -> bool:
        if self._failure:
            raise RunError(self._failure)
        try:
            letter = self._child.next_letter(CHECK_S)
            if letter and not self._is_next(letter[0]):
                raise InputError("it gave a header, gap or event whose fields are not of their types; correct them")
        except (ChildError, InputError) as error:
            self._failure = self._explained(error)
            raise
        if letter:
            self._waiting.popleft().append(letter)
        return letter is not None

    def _is_next(self, message: Message) -> bool:
        return isinstance(message, say.Answer) and message.number == next(self._answer_numbers)

    def _skip_to(self, answer: type[Message], timeout_s: float) -> bool:
        """False if nothing comes for that long."""
        while letter := self._child.next_letter(timeout_s):
            if isinstance(letter[0], answer):
                return True
        return False

    def _explained(self, error: Exception) -> str:
        trace = error.trace if isinstance(error, ChildError) else ""
        return f"{self._where}: {error}\n{trace}".rstrip()


def _item(message: Message, arrays: wire.Arrays) -> SourceItem:
    match message:
        case say.GaveArrays(form="frame", is_placed=True):
            return Frame(message.header, arrays)
        case say.GaveArrays(form="frame"):
            return Frame(message.header._replace(place=Header().place), arrays)
        case say.GaveArrays(form="mapping"):
            return arrays
        case say.GaveOther():
            return message.description or message.gap or message.event
    return arrays.get("")
