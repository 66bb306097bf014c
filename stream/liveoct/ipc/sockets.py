"""Sockets to other processes. What comes from there may be malformed, and is then dropped and counted."""

from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import zmq
from zmq.utils.monitor import recv_monitor_message

from liveoct.ipc import wire
from liveoct.ipc.channel import Signed, Socket
from liveoct.ipc.messages import Message, pack, unpack

_FAILURES = (
    zmq.EVENT_DISCONNECTED
    | zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)


class MessageSocket:
    """A ROUTER, whose peers have identities, or a DEALER, whose one peer has the identity b""."""

    def __init__(self, context: zmq.Context[Socket], kind: int, max_part_bytes: int = wire.MAX_ARRAY_BYTES) -> None:
        self.socket = context.socket(kind)
        # Credits bound what is on its way. A high-water mark could only block a sender, or drop unseen.
        self.socket.hwm = self.socket.linger = 0
        self.socket.maxmsgsize = max_part_bytes + 64  # CURVE adds to each part
        self._routes = kind == zmq.ROUTER
        self._events = self.socket.get_monitor_socket(_FAILURES)
        self._recent: deque[bytes] = deque(maxlen=64)
        self._senders = self._malformed = self.hang_ups = 0
        self.refused = False
        """A handshake has failed."""

    @property
    def dropped(self) -> int:
        """ZeroMQ hangs up at the length of an oversized part, so that shows as a connection which brought nothing."""
        return self._malformed + max(self.hang_ups - self._senders, 0)

    def bind_privately(self, folder: Path) -> str:
        """In a folder that only this user may enter. Without ipc, on loopback: callers then need a secret."""
        path = folder / "socket"
        has_ipc = zmq.has("ipc") and len(bytes(path)) < zmq.IPC_PATH_MAX_LEN
        self.socket.bind(f"ipc://{path}" if has_ipc else "tcp://127.0.0.1:*")
        return self.socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def send(self, message: wire.Message, arrays: dict[str, Any] | None = None, to: bytes = b"") -> None:
        self.socket.send_multipart([to] * self._routes + wire.encode(message, arrays), zmq.DONTWAIT, copy=False)

    def receive(self) -> Iterator[tuple[bytes, wire.Message, wire.Arrays]]:
        """What has come, with its sender, without waiting."""
        while int(self._events.get(zmq.EVENTS)) & zmq.POLLIN:
            hung_up = recv_monitor_message(self._events)["event"] == zmq.EVENT_DISCONNECTED
            self.hang_ups += hung_up
            self.refused |= not hung_up
        while int(self.socket.get(zmq.EVENTS)) & zmq.POLLIN:
            parts = self.socket.recv_multipart(copy=False)
            sender = parts.pop(0).bytes if self._routes else b""
            if sender not in self._recent:
                self._recent.append(sender)
                self._senders += 1
            try:
                message, arrays = wire.decode([part.buffer for part in parts])
            except wire.MessageError:
                self.drop()
                continue
            yield sender, message, arrays

    def post(self, message: Message, arrays: dict[str, Any] | None = None, to: bytes = b"") -> None:
        self.send(pack(message), arrays, to)

    def letters(self, expected: Sequence[type[Message]]) -> Iterator[Signed]:
        """What has come, without waiting. Any other kind of message counts as malformed."""
        for sender, fields, arrays in self.receive():
            try:
                message = unpack(fields, expected)
            except wire.MessageError:
                self.drop()
                continue
            yield sender, message, arrays

    def drop(self) -> None:
        self._malformed += 1

    def close(self) -> None:
        self._events.close(linger=0)
        self.socket.close()
