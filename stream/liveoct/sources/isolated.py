"""Someone else's driver or reader, in a process of its own. If it crashes, the run still ends in order."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from liveoct.discovery import loading
from liveoct.discovery.finding import LOOK_TIMEOUT_S, Foreign
from liveoct.ipc import wire
from liveoct.ipc.channel import Connection, Letter
from liveoct.ipc.child import CHECK_S, Child, ChildError
from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.frame import Event, Frame, Gap
from liveoct.model.system import System
from liveoct.sdk.settings import validate
from liveoct.sdk.sources import SourceItem

AHEAD = 4
"""Items asked for in advance, so that a device is read while its last frame is on its way."""
CLOSE_TIMEOUT_S = 10.0
_HUNG_S = 1.0


class IsolatedSource:
    def __init__(self, plugin: Foreign, settings: Mapping[str, Any], where: str, path: Path | None = None) -> None:
        self._where, self._resources = where, ExitStack()
        self._order: wire.Message = {
            "type": "open",
            "use": plugin.reference,
            "kind": plugin.kind,
            "where": where,
            "file": path,
        }
        self._order |= {"settings": dict(settings), **Child.carrying(plugin.text)}
        self._asked, self._ended = 0, False

    def recognises(self, head: bytes) -> bool:
        with Child() as self._child:
            return bool(self._ask(self._order | {"head": head})["recognises"])

    def open(self, system: System) -> Description:
        with ExitStack() as undo:
            self._child = undo.enter_context(Child())
            answer = self._ask(self._order | {"system": system.model_dump(exclude_unset=True)})
            self._resources = undo.pop_all()
        self.complete = answer["complete"]
        return Description.model_validate(answer["description"])

    def warm_up(self, frame_period_s: float | None) -> None:
        self._ask({"type": "warm_up", "frame_period_s": frame_period_s})

    def frames(self) -> Iterator[SourceItem]:
        self._child.send({"type": "rewind"}, {})
        while self._asked:  # of an earlier pass
            self._asked -= bool(self._next_letter())
        while True:
            for _ in range(AHEAD - self._asked):
                self._child.send({"type": "next"}, {})
                self._asked += 1
            if not (letter := self._next_letter()):
                yield None
                continue
            self._asked -= 1
            if letter[0]["type"] == "end":
                return
            yield _item(*letter)

    def close(self) -> None:
        with self._resources:
            if self._ended:
                return
            self._ended = True
            self._child.send({"type": "close"}, {})
            # It first says that it has begun, so one that hangs in `frames` is not waited for.
            for answer, timeout_s in (("closing", _HUNG_S), ("closed", CLOSE_TIMEOUT_S)):
                while (letter := self._next_letter(timeout_s)) and letter[0]["type"] != answer:
                    pass
                if not letter:
                    raise RunError(f"{self._where} hangs, and was ended without closing; check the device")

    def _ask(self, message: wire.Message) -> wire.Message:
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
    letters = (message for _ in iter(int, 1) for message, _ in parent.receive())
    order = next(letters)
    plugin = loading.load(order["use"], order["kind"], order["text"].tobytes())
    path = [Path(order["file"])] if order["file"] else []
    if "head" in order:
        recognises = bool(plugin.recognises and plugin.recognises(path[0], order["head"]))
        parent.send([({"type": "open", "recognises": recognises}, {})])
        return
    source = plugin.target(*path, **dict(validate(plugin.settings, order["settings"], order["where"])))
    try:
        description = source.open(System.model_validate(order["system"]))
        if not isinstance(description, Description):
            raise InputError(f"{order['where']}: open gave {type(description).__name__}; return a liveoct.Description")
        opened = {"description": description.model_dump(), "complete": getattr(source, "complete", True)}
        parent.send([({"type": "open", **opened}, {})])
        while (message := next(letters))["type"] != "close":
            if message["type"] == "rewind":
                items = map(_letter, source.frames())
            elif message["type"] == "next":
                parent.send([next(items, ({"type": "end"}, {}))])
            else:
                getattr(source, "warm_up", lambda _: None)(message["frame_period_s"])
                parent.send([({"type": "warm_up"}, {})])
        parent.send([({"type": "closing"}, {})])
    finally:
        getattr(source, "close", lambda: None)()
    parent.send([({"type": "closed"}, {})])


def _letter(item: SourceItem) -> Letter:
    """Arrays are copied, since the driver may fill its buffer again before they have left."""
    if isinstance(item, Description):
        return {"type": "description", "description": item.model_dump()}, {}
    if isinstance(item, Gap):
        return {"type": "gap", "gap": item}, {}
    if isinstance(item, Frame):
        return {"type": "frame", "header": item.header}, {name: np.array(a) for name, a in item.arrays.items()}
    if isinstance(item, Mapping):
        return {"type": "arrays"}, {name: np.array(array) for name, array in item.items()}
    if isinstance(item, np.ndarray):
        return {"type": "array"}, {"": item.copy()}
    if isinstance(item, Event):
        return {"type": "event", "event": item}, {}
    if item is not None:
        raise RunError(f"the source gave {type(item).__name__}; yield arrays, frames, gaps, descriptions or None")
    return {"type": "waiting"}, {}


def _item(message: wire.Message, arrays: wire.Arrays) -> SourceItem:
    match message["type"]:
        case "description":
            return Description.model_validate(message["description"])
        case "gap":
            return Gap(*message["gap"])
        case "event":
            return Event(*message["event"])
        case "frame":
            return Frame(message["header"], arrays)
        case "arrays":
            return arrays
    return arrays.get("")
