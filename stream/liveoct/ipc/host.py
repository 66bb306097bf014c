"""A worker on another computer, as the scanner's side sees it. `host_server` is the other side."""

import secrets
import time
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import zmq

from liveoct.ipc.child import CHECK_S, ChildError
from liveoct.ipc.keys import load_keys
from liveoct.ipc.messages import ANSWERS, Abort, Died, Letter, Message, Ping, Processed, Start
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError

DEFAULT_PORT = 5755
PING_S = 0.25
SILENCE_S = 2.0
RELEASE = metadata.version("liveoct")
_LAST_WORDS_S = 1.0


def endpoint_of(address: str) -> str:
    """From HOST, HOST:PORT or tcp://HOST:PORT."""
    host, _, port = address.strip().lower().removeprefix("tcp://").rstrip("/").partition(":")
    if not host or not (port or "1").isdecimal() or int(port or 1) > 65_535:
        raise InputError(f"'{address}' is no address; write a name or an IPv4 address, as in big-pc:{DEFAULT_PORT}")
    return f"tcp://{host}:{port or DEFAULT_PORT}"


class Host:
    """One connection is one life of a worker. After a cut, the supervisor makes another."""

    def __init__(self, address: str, keys_path: Path | None, max_memory_mb: float | None) -> None:
        keys, endpoint = load_keys("scanner", keys_path), endpoint_of(address)
        self._name, self._context = endpoint.removeprefix("tcp://"), zmq.Context()
        self.port = MessageSocket(self._context, zmq.DEALER)
        socket = self.port.socket
        socket.identity = secrets.token_hex(16).encode()
        socket.curve_secretkey, socket.curve_publickey = keys.secret.encode(), keys.public.encode()
        socket.curve_serverkey = keys.other.encode()
        socket.connect(endpoint)
        self.port.post(Start(RELEASE, max_memory_mb))
        self._heard_s = self._pinged_s = time.perf_counter()
        self._answered = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.port.close()
        self._context.term()

    def send(self, message: Message, arrays: dict[str, Any] | None = None) -> None:
        try:
            if self.port.socket.poll(0, zmq.POLLOUT):
                self.port.post(message, arrays)
        except zmq.Again:
            raise self._cut("it hung up") from None

    def receive(self) -> list[Letter]:
        letters: list[Letter] = []
        now_s = time.perf_counter()
        for _, message, arrays in self.port.letters((*ANSWERS, Ping, Died)):
            self._heard_s, self._answered = now_s, True
            if isinstance(message, Died):
                raise ChildError(f"on {self._name}, {message.text}", message.traceback)
            if isinstance(message, Processed):  # its clock is not ours
                message.outcomes = [outcome._replace(at_ns=time.perf_counter_ns()) for outcome in message.outcomes]
            if not isinstance(message, Ping):
                letters.append((message, arrays))
        if letters:
            return letters
        if self.port.refused or (self.port.hang_ups and not self._answered):
            raise self._cut("it refuses our key; both sides need their files from the same liveoct keys")
        if self.port.hang_ups:
            raise self._cut("it hung up")
        if now_s - self._heard_s > SILENCE_S:
            raise self._cut("no answer; check the cable, and that liveoct worker runs there")
        if now_s - self._pinged_s > PING_S:
            self._pinged_s = now_s
            self.send(Ping())
        return []

    def finish(self) -> None:
        """The other side sees to its process."""

    def abort(self, reason: str) -> ChildError:
        self.send(Abort(reason))
        deadline_s = time.perf_counter() + _LAST_WORDS_S
        try:
            while time.perf_counter() < deadline_s:
                self.port.socket.poll(int(CHECK_S * 1000))
                self.receive()
        except ChildError as error:
            return error
        return ChildError(reason)

    def _cut(self, cause: str) -> ChildError:
        return ChildError(f"no link to {self._name}: {cause}", cut=True)
