"""The thread that stands in for a worker in another process or on another host.

It does the encoding, the checking and the waiting, so that nothing over there can hold up or mislead the hub.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Annotated, Any, Literal, NotRequired, Protocol

import zmq
from pydantic import Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from liveoct.ipc import wire
from liveoct.ipc.channel import Channel, Letter
from liveoct.ipc.child import CHECK_S, ChildError
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import LiveOCTError, one_line
from liveoct.model.frame import Event
from liveoct.sdk.plugin import Wishes


class Far(Protocol):
    """What `Child` and `Host` have in common."""

    port: MessageSocket

    def send(self, message: wire.Message, arrays: dict[str, Any]) -> None: ...

    def receive(self) -> list[Letter]: ...

    def finish(self) -> None: ...

    def abort(self, reason: str) -> ChildError: ...


class _Plain(TypedDict):
    type: Literal["load", "forget", "event", "aside", "end"]


class _Described(TypedDict):
    type: Literal["describe"]
    version: int
    specs: dict[str, dict[str, Any]]
    address: str | None


class _Done(TypedDict):
    type: Literal["frame"]
    seq: int
    outcomes: list[tuple[Literal["processed", "skipped", "failed"], int, int]]
    fits: NotRequired[dict[str, dict[str, Any]]]


class _Status(TypedDict):
    type: Literal["status"]
    facts: dict[str, Any]
    events: list[Event]
    wishes: Wishes | None


class _Fault(TypedDict):
    type: Literal["fault"]
    step: str
    text: str
    traceback: str


_ANSWER: TypeAdapter[Any] = TypeAdapter(
    Annotated[_Plain | _Described | _Done | _Status | _Fault, Field(discriminator="type")]
)


def relay(hub: Channel, reach: Callable[[], AbstractContextManager[Far]]) -> None:
    try:
        with reach() as far:
            _pass_on(hub, far)
            far.finish()
    except ChildError as error:
        hub.tell({"type": "died", "text": error.text, "traceback": error.trace, "cut": error.cut})
    except (LiveOCTError, OSError, RuntimeError, ValueError) as error:  # also an array lost on the GPU, or too large
        hub.tell({"type": "died", "text": one_line(error), "traceback": "", "cut": False})


def _pass_on(hub: Channel, far: Far) -> None:
    poller, dropped = zmq.Poller(), 0
    for socket in (hub.socket, far.port.socket):
        poller.register(socket, zmq.POLLIN)
    while True:
        try:
            if hub.socket in dict(poller.poll(int(CHECK_S * 1000))):
                for message, arrays in hub.receive():
                    if message["type"] == "abort":
                        raise far.abort(message["reason"])
                    far.send(message, arrays)
            for message, arrays in far.receive():
                try:
                    hub.send([(_ANSWER.validate_python(message), arrays)])
                except ValidationError:
                    far.port.drop()
                    continue
                if message["type"] == "end":
                    return
        finally:
            if far.port.dropped > dropped:
                hub.tell({"type": "dropped", "count": far.port.dropped - dropped})
                dropped = far.port.dropped
