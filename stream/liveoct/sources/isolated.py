"""Someone else's driver or reader, in a process of its own. If it crashes, the run still ends in order."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from liveoct.discovery import loading
from liveoct.discovery.finding import LOOK_TIMEOUT_S, Foreign
from liveoct.ipc import wire
from liveoct.ipc.channel import Connection
from liveoct.ipc.child import CHECK_S, Child, ChildError
from liveoct.ipc.messages import Letter, Message, as_array
from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.frame import Event, Frame, Gap
from liveoct.model.system import System
from liveoct.sdk.settings import validate
from liveoct.sdk.sources import SourceItem
from liveoct.sources import isolated_messages as say

AHEAD = 4
"""Items asked for in advance, so that a device is read while its last frame is on its way."""
CLOSE_TIMEOUT_S = 10.0
_HUNG_S = 1.0


class IsolatedSource:
    def __init__(self, plugin: Foreign, settings: Mapping[str, Any], where: str, path: Path | None = None) -> None:
        self._where, self._resources = where, ExitStack()
        self._order = say.SourceOrder(plugin.reference, plugin.kind, where, path, dict(settings), as_array(plugin.text))
        self._asked, self._ended = 0, False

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
        return answer.description

    def warm_up(self, frame_period_s: float | None) -> None:
        self._ask(say.WarmUp(frame_period_s))

    def frames(self) -> Iterator[SourceItem]:
        self._child.send(say.Rewind())
        while self._asked:  # of an earlier pass
            self._asked -= bool(self._next_letter())
        while True:
            for _ in range(AHEAD - self._asked):
                self._child.send(say.Next())
                self._asked += 1
            if not (letter := self._next_letter()):
                yield None
                continue
            self._asked -= 1
            if isinstance(letter[0], say.PassEnded):
                return
            yield _item(*letter)

    def close(self) -> None:
        with self._resources:
            if self._ended:
                return
            self._ended = True
            self._child.send(say.Close())
            # It first says that it has begun, so one that hangs in `frames` is not waited for.
            for answer, timeout_s in ((say.Closing, _HUNG_S), (say.Closed, CLOSE_TIMEOUT_S)):
                while (letter := self._next_letter(timeout_s)) and not isinstance(letter[0], answer):
                    pass
                if not letter:
                    raise RunError(f"{self._where} hangs, and was ended without closing; check the device")

    def _ask(self, message: Message) -> Message:
        try:
            return self._child.ask(message, LOOK_TIMEOUT_S)[0]
        except ChildError as error:
            raise InputError(f"{self._where}: {error.text}\n{error.trace}".rstrip()) from None

    def _next_letter(self, timeout_s: float = CHECK_S) -> Letter | None:
        try:
            return self._child.next_letter(timeout_s)
        except (ChildError, InputError) as error:
            self._ended = True
            raise RunError(f"{self._where}: {error}\n{getattr(error, 'trace', '')}".rstrip()) from None


def serve(parent: Connection) -> None:
    """The other side."""
    orders = _orders_from(parent)
    first = next(orders)
    assert isinstance(first, say.Open | say.Recognise)
    order = first.source
    plugin = loading.load(order.use, order.kind, order.text.tobytes())
    path = [order.file] if order.file else []
    if isinstance(first, say.Recognise):
        parent.send([(say.Recognised(bool(plugin.recognises and plugin.recognises(path[0], first.head))), {})])
        return
    source = plugin.target(*path, **dict(validate(plugin.settings, order.settings, order.where)))
    try:
        description = source.open(System.model_validate(first.system))
        if not isinstance(description, Description):
            raise InputError(f"{order.where}: open gave {type(description).__name__}; return a liveoct.Description")
        parent.send([(say.Opened(description, getattr(source, "complete", True)), {})])
        while not isinstance(message := next(orders), say.Close):
            if isinstance(message, say.Rewind):
                items = map(_letter, source.frames())
            elif isinstance(message, say.WarmUp):
                getattr(source, "warm_up", lambda _: None)(message.frame_period_s)
                parent.send([(say.WarmedUp(), {})])
            else:
                parent.send([next(items, (say.PassEnded(), {}))])
        parent.send([(say.Closing(), {})])
    finally:
        getattr(source, "close", lambda: None)()
    parent.send([(say.Closed(), {})])


def _orders_from(parent: Connection) -> Iterator[Message]:
    while True:
        for message, _ in parent.receive():
            yield message


def _letter(item: SourceItem) -> Letter:
    """Arrays are copied, since the driver may fill its buffer again before they have left."""
    if isinstance(item, Description):
        return say.GaveOther(description=item), {}
    if isinstance(item, Gap):
        return say.GaveOther(gap=item), {}
    if isinstance(item, Event):
        return say.GaveOther(event=item), {}
    if isinstance(item, Frame):
        return say.GaveArrays("frame", item.header), {name: np.array(array) for name, array in item.arrays.items()}
    if isinstance(item, Mapping):
        return say.GaveArrays("mapping"), {name: np.array(array) for name, array in item.items()}
    if isinstance(item, np.ndarray):
        return say.GaveArrays("array"), {"": item.copy()}
    if item is not None:
        raise RunError(f"the source gave {type(item).__name__}; yield arrays, frames, gaps, descriptions or None")
    return say.GaveOther(), {}


def _item(message: Message, arrays: wire.Arrays) -> SourceItem:
    match message:
        case say.GaveArrays(form="frame"):
            return Frame(message.header, arrays)
        case say.GaveArrays(form="mapping"):
            return arrays
        case say.GaveOther():
            return message.description or message.gap or message.event
    return arrays.get("")
