"""A TCP server that sends each client the newest message of each kind. No client can hold up another, or the sender."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from liveoct import InputError

MAX_CLIENTS = 8
STALLED_S = 5.0
"""A client that takes nothing for this long is cut off: the rest of its message would be old."""
SEND_BUFFER_BYTES = 1 << 17
"""Small, since what waits in a socket can't be replaced by something newer."""
_ACCEPT_CHECK_S = 0.05
_FLUSH_S = 0.4
"""For the messages that wait when the server closes."""

Message = Callable[[], list[memoryview]]
"""Is called only if a client is ready for it, in that client's thread."""


class _Client:
    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        self._waiting: dict[str, Message] = {}
        self._changed = threading.Condition()
        self._is_closing = False
        connection.settimeout(STALLED_S)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER_BYTES)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        self.thread = threading.Thread(target=self._send, name="igtl client", daemon=True)
        self.thread.start()

    def offer(self, kind: str, message: Message) -> None:
        with self._changed:
            self._waiting[kind] = message
            self._changed.notify()

    def close(self) -> None:
        with self._changed:
            self._is_closing = True
            self._changed.notify()

    def _send(self) -> None:
        with self.connection, suppress(OSError):
            while message := self._next():
                for rest in message():
                    while rest:  # sendall's time-out would be for the whole, and cut off a slow link
                        rest = rest[self.connection.send(rest) :]

    def _next(self) -> Message | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closing)
            return self._waiting.pop(next(iter(self._waiting))) if self._waiting else None


class Server:
    """What clients send is never read. One that connects gets nothing from before that."""

    def __init__(self, host: str, port: int) -> None:
        try:
            self._socket = socket.create_server((host, port))
        except OSError as error:
            raise InputError(f"OpenIGTLink can't listen on {host}:{port} ({error.strerror}); choose another") from None
        self._socket.settimeout(_ACCEPT_CHECK_S)
        self.port: int = self._socket.getsockname()[1]
        self._clients: list[_Client] = []
        self._closed = threading.Event()
        self._thread = threading.Thread(target=self._accept, name="igtl", daemon=True)
        self._thread.start()

    @property
    def clients(self) -> list[_Client]:
        return [client for client in self._clients if client.thread.is_alive()]

    def offer(self, kind: str, message: Message) -> None:
        for client in self.clients:
            client.offer(kind, message)

    def close(self) -> None:
        self._closed.set()
        self._thread.join()
        self._socket.close()
        deadline_s = time.perf_counter() + _FLUSH_S
        for client in self._clients:
            client.close()
        for client in self._clients:
            client.thread.join(max(deadline_s - time.perf_counter(), 0))
            with suppress(OSError):
                client.connection.shutdown(socket.SHUT_RDWR)

    def _accept(self) -> None:
        while not self._closed.is_set():
            try:
                connection = self._socket.accept()[0]
            except OSError:
                continue
            clients = self.clients
            if len(clients) < MAX_CLIENTS:
                self._clients = [*clients, _Client(connection)]
            else:
                connection.close()
