"""The side of an isolated source that runs in the other process, and calls the driver or the reader."""

from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import count

import numpy as np

from liveoct.discovery import loading
from liveoct.ipc.channel import Connection
from liveoct.ipc.messages import Message
from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.frame import Event, Frame, Gap
from liveoct.model.system import System
from liveoct.sdk.settings import validate
from liveoct.sdk.sources import Closable, HasSpan, Seekable, Source, SourceItem
from liveoct.sources import abilities
from liveoct.sources import isolated_messages as say

_Reply = tuple[say.Answer, dict[str, np.ndarray]]


def serve(parent: Connection) -> None:
    orders = _orders_from(parent)
    first = next(orders)
    assert isinstance(first, say.Open | say.Recognise)
    order = first.source
    plugin = loading.load(order.use, order.kind, order.text.tobytes())
    path = [order.file] if order.file else []
    if isinstance(first, say.Recognise):
        is_its_own = bool(plugin.recognises and plugin.recognises(path[0], first.head))
        parent.send([(say.Recognised(is_its_own), {})])
        return
    source = plugin.target(*path, **dict(validate(plugin.settings, order.settings, order.where)))
    with ExitStack() as undo:
        if isinstance(source, Closable):
            undo.callback(source.close)
        opened = undo.enter_context(closing(_OpenSource(source)))
        parent.send([(opened.open(System.model_validate(first.system), order.where), {})])
        numbers = count(1)
        while not isinstance(message := next(orders), say.Close):
            if letter := opened.answer(message):
                letter[0].number = next(numbers)
                parent.send([letter])
        parent.send([(say.Closing(), {})])
    parent.send([(say.Closed(), {})])


class _OpenSource:
    def __init__(self, source: Source) -> None:
        self._source = source
        self._passes: dict[int, Generator[SourceItem, None, None]] = {}

    def open(self, system: System, where: str) -> say.Opened:
        source = self._source
        description = source.open(system)
        if not isinstance(description, Description):
            raise InputError(f"{where}: open gave {type(description).__name__}; return a liveoct.Description")
        span = source.span if isinstance(source, HasSpan) else None
        return say.Opened(description, abilities.is_complete(source), isinstance(source, Seekable), span)

    def answer(self, order: Message) -> _Reply | None:
        source = self._source
        match order:
            case say.Next():
                try:
                    return _letter(next(self._passes[order.of_pass]))
                except StopIteration:
                    return say.PassEnded(abilities.is_complete(source)), {}
            case say.BeginPass():
                self._passes[order.number] = abilities.one_pass(source, order.first)
            case say.EndPass():
                self._passes.pop(order.number).close()
            case say.GetNotes():
                notes = say.Notes(abilities.events_of(source), abilities.gaps_of(source), abilities.identity_of(source))
                return notes, {}
            case say.WarmUp():
                abilities.warm_up(source, order.frame_period_s)
                return say.WarmedUp(), {}
        return None

    def close(self) -> None:
        """Its passes end, so that a device is disarmed before it is closed."""
        for items in self._passes.values():
            items.close()


def _orders_from(parent: Connection) -> Iterator[Message]:
    while True:
        for message, _ in parent.receive():
            yield message


def _letter(item: SourceItem) -> _Reply:
    """Arrays are copied, since the driver may fill its buffer again before they have left."""
    if isinstance(item, Description):
        return say.GaveOther(description=item), {}
    if isinstance(item, Gap):
        return say.GaveOther(gap=item), {}
    if isinstance(item, Event):
        return say.GaveOther(event=item), {}
    if isinstance(item, Frame):
        header = item.header._replace(
            line_flags=_copy(item.header.line_flags),
            line_positions_mm=_copy(item.header.line_positions_mm),
            reference=_copy(item.header.reference),
        )
        return say.GaveArrays("frame", header, header.is_placed), _copies(item.arrays)
    if isinstance(item, Mapping):
        return say.GaveArrays("mapping"), _copies(item)
    if isinstance(item, np.ndarray):
        return say.GaveArrays("array"), {"": item.copy()}
    if item is not None:
        raise RunError(f"the source gave {type(item).__name__}; yield arrays, frames, gaps, descriptions or None")
    return say.GaveOther(), {}


def _copies(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: np.array(array) for name, array in arrays.items()}


def _copy(array: np.ndarray | None) -> np.ndarray | None:
    return None if array is None else np.array(array)
