"""Messages over ZeroMQ: by value between processes, and by reference between threads."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import zmq

from liveoct import wire

Socket = zmq.Socket[bytes]
Letter = tuple[wire.Message, dict[str, Any]]
"""A message and its arrays, which may be `Deferred`."""

CLOSING_LINGER_MS = 1000


class ByValue:
    """Each letter is one ZeroMQ message, with its arrays as parts that the sender doesn't copy."""

    def pack(self, letters: Sequence[Letter]) -> list[list[Any]]:
        return [
            wire.encode(
                message | {"header": wire.header_fields(message["header"])} if "header" in message else message,
                {key: np.asarray(array) for key, array in arrays.items()},
            )
            for message, arrays in letters
        ]

    def unpack(self, parts: Sequence[zmq.Frame]) -> list[Letter]:
        message, arrays = wire.decode([part.buffer for part in parts])
        return [(message | {"header": wire.header_from(message["header"])} if "header" in message else message, arrays)]


class ByReference:
    """Letters wait in a queue that both threads share, and one ZeroMQ message announces all that are there.

    Encoding each would cost more than a megahertz scanner leaves for a frame, and would bring arrays back
    from a GPU that nobody may want.
    """

    def __init__(self, other_end: "ByReference | None" = None) -> None:
        self._letters: deque[Letter] = deque()
        self._announced = False
        self.other_end: ByReference = other_end or ByReference(self)

    def pack(self, letters: Sequence[Letter]) -> list[list[Any]]:
        receiver = self.other_end
        receiver._letters.extend(letters)
        if receiver._announced:
            return []
        receiver._announced = True
        return [[b""]]

    def unpack(self, parts: Sequence[zmq.Frame]) -> list[Letter]:
        self._announced = False  # first, so that a letter which comes after the count below is announced anew
        return [self._letters.popleft() for _ in range(len(self._letters))]


class Channel:
    """One end of a connection. At the hub's end, `peer` is the identity of the other."""

    def __init__(self, socket: Socket, codec: ByValue | ByReference, peer: bytes | None = None) -> None:
        self.socket, self.codec, self._address = socket, codec, [peer] if peer else []

    def tell(self, message: wire.Message) -> None:
        self.send([(message, {})])

    def send(self, letters: Sequence[Letter]) -> None:
        for parts in self.codec.pack(letters):
            self.socket.send_multipart(self._address + parts, copy=False)

    def receive(self) -> list[Letter]:
        return self.codec.unpack(self.socket.recv_multipart(copy=False))


def open_socket(context: zmq.Context[Socket], kind: int) -> Socket:
    socket = context.socket(kind)
    # Credits bound what is on its way. A high-water mark could only block a sender, or drop unseen.
    socket.hwm = 0
    socket.linger = CLOSING_LINGER_MS
    return socket


def connect(context: zmq.Context[Socket], endpoint: str, identity: bytes) -> Socket:
    socket = open_socket(context, zmq.DEALER)
    socket.identity = identity
    socket.connect(endpoint)
    return socket
