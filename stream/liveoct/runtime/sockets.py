"""Sending and receiving messages over ZeroMQ without copying their arrays."""

from collections.abc import Mapping

import numpy as np
import zmq

from liveoct import wire

Socket = zmq.Socket[bytes]
CLOSING_LINGER_MS = 1000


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


def send(
    socket: Socket, message: wire.Message, arrays: Mapping[str, np.ndarray] | None = None, to: bytes | None = None
) -> None:
    parts = wire.encode(message, arrays or {})
    socket.send_multipart(parts if to is None else [to, *parts], copy=False)


def receive(socket: Socket) -> tuple[wire.Message, wire.Arrays]:
    return wire.decode([part.buffer for part in socket.recv_multipart(copy=False)])
