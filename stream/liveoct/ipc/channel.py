"""Messages between threads, by reference."""

from collections import deque
from typing import Any, Generic, Protocol, TypeVar

import zmq

from liveoct.ipc.messages import Letter, Message

Socket = zmq.Socket[bytes]
Signed = tuple[bytes, Message, dict[str, Any]]
"""A letter, after its sender."""
Item = TypeVar("Item")


class Connection(Protocol):
    """A worker's end of its link, in a thread or in a process."""

    def send(self, letters: list[Letter]) -> None: ...

    def receive(self) -> list[Letter]:
        """All that is waiting, after waiting for at least one."""


class Mailbox(Generic[Item]):
    """Letters wait in a queue that the threads share, and one ZeroMQ message announces all that are there.

    Encoding each would cost more than a megahertz scanner leaves for a frame, and would bring arrays back
    from a GPU that nobody may want.
    """

    def __init__(self) -> None:
        self._letters: deque[Item] = deque()
        self._announced = False

    def put(self, letters: list[Item]) -> bool:
        """Whether they must be announced."""
        self._letters.extend(letters)
        if self._announced:
            return False
        self._announced = True
        return True

    def take(self) -> list[Item]:
        self._announced = False  # first, so that a letter which comes after the count below is announced anew
        return [self._letters.popleft() for _ in range(len(self._letters))]


class Channel:
    """A thread's end of its link to the hub."""

    def __init__(self, member: bytes, socket: Socket, to_hub: Socket, hubs_inbox: Mailbox[Signed]) -> None:
        self.socket, self.inbox = socket, Mailbox[Letter]()
        self._member, self._to_hub, self._hubs_inbox = member, to_hub, hubs_inbox

    def tell(self, message: Message) -> None:
        self.send([(message, {})])

    def send(self, letters: list[Letter]) -> None:
        if self._hubs_inbox.put([(self._member, *letter) for letter in letters]):
            self._to_hub.send(b"")

    def receive(self) -> list[Letter]:
        self.socket.recv()
        return self.inbox.take()
