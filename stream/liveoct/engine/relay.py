"""The thread that stands in for a worker in another process or on another host.

It does the encoding, the checking and the waiting, so that nothing over there can hold up or mislead the hub.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Protocol

import zmq

from liveoct.ipc import messages
from liveoct.ipc.channel import Channel
from liveoct.ipc.child import CHECK_S, ChildError
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import LiveOCTError, one_line


class Far(Protocol):
    """What `Child` and `Host` have in common."""

    port: MessageSocket

    def send(self, message: messages.Message, arrays: dict[str, Any]) -> None: ...

    def receive(self) -> list[messages.Letter]: ...

    def finish(self) -> None: ...

    def abort(self, reason: str) -> ChildError: ...


def relay(hub: Channel, reach: Callable[[], AbstractContextManager[Far]]) -> None:
    try:
        with reach() as far:
            _pass_on(hub, far)
            far.finish()
    except ChildError as error:
        hub.tell(messages.Died(error.text, error.trace, error.cut))
    except (LiveOCTError, OSError, RuntimeError, ValueError) as error:  # also an array lost on the GPU, or too large
        hub.tell(messages.Died(one_line(error)))


def _pass_on(hub: Channel, far: Far) -> None:
    poller, dropped = zmq.Poller(), 0
    for socket in (hub.socket, far.port.socket):
        poller.register(socket, zmq.POLLIN)
    while True:
        try:
            if hub.socket in dict(poller.poll(int(CHECK_S * 1000))):
                for message, arrays in hub.receive():
                    if isinstance(message, messages.Abort):
                        raise far.abort(message.reason)
                    far.send(message, arrays)
            if answers := far.receive():
                hub.send(answers)
            if any(isinstance(answer, messages.Ended) for answer, _ in answers):
                return
        finally:
            if far.port.dropped > dropped:
                hub.tell(messages.Dropped(far.port.dropped - dropped))
                dropped = far.port.dropped
