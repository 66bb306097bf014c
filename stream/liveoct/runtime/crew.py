"""The threads of a run, and the socket that they all connect to. Each process and each host has a thread here too."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

import zmq

from liveoct import wire
from liveoct.runtime.channel import Channel, Letter, Socket

_ENDPOINT = "inproc://hub"
_EXIT_WAIT_S = 0.5
_MAX_RECEIVED = 64


class Crew:
    """For one thread, except for `wake`."""

    def __init__(self) -> None:
        self._context: zmq.Context[Socket] = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self.socket = self._context.socket(zmq.ROUTER)
        self.socket.router_mandatory = True
        self.socket.bind(_ENDPOINT)
        self._numbers = itertools.count()
        self._channels: dict[bytes, Channel] = {}
        self.threads: dict[bytes, threading.Thread] = {}
        self._awaited: list[threading.Thread] = []
        self._bell, self._ringing = self._connect(b"bell"), threading.Lock()

    def start(self, name: str, serve: Callable[[Channel], object], *, can_hang: bool) -> bytes:
        """The new member's identity. Its last message is `gone`."""

        def main() -> None:
            with suppress(zmq.ContextTerminated), channel.socket:
                try:
                    serve(channel)
                finally:
                    channel.tell({"type": "gone"})
                    while True:  # closing first could lose that message
                        if any(message["type"] == "bye" for message, _ in channel.receive()):
                            break

        member = b"member %d" % next(self._numbers)
        channel = self._channels[member] = Channel(self._connect(member))
        thread = self.threads[member] = threading.Thread(target=main, name=name, daemon=True)
        self._awaited = [t for t in self._awaited if t.is_alive()] + [thread] * (not can_hang)
        thread.start()
        return member

    def send(self, member: bytes, letters: list[Letter]) -> None:
        if (channel := self._channels.get(member)) and channel.inbox.put(letters):
            self.socket.send_multipart((member, b""))

    def receive(self, timeout_ms: int) -> Iterator[tuple[bytes, wire.Message, wire.Arrays]]:
        """What has come, by sender. Only so much, that a fast source can't keep the hub from sending."""
        self.socket.rcvtimeo = timeout_ms
        with suppress(zmq.Again):
            for count in range(_MAX_RECEIVED):
                member = self.socket.recv(zmq.DONTWAIT if count else 0)
                self.socket.recv()
                for message, arrays in self._channels[member].outbox.take() if member in self._channels else ():
                    if message["type"] == "gone":
                        self.send(member, [({"type": "bye"}, {})])
                        del self._channels[member], self.threads[member]
                    yield member, message, arrays

    def wake(self) -> None:
        """End the wait in `receive`."""
        with self._ringing, suppress(zmq.Again):
            if not self._bell.closed:
                self._bell.send(b"", zmq.DONTWAIT)

    def close(self) -> None:
        with self._ringing:
            self._bell.close()
        self.socket.close()
        # This wakes idle threads, but would wait for ever on one that hangs in a stage.
        terminating = threading.Thread(target=self._context.term, daemon=True)
        terminating.start()
        deadline_s = time.monotonic() + _EXIT_WAIT_S
        for thread in self._awaited:
            thread.join(max(deadline_s - time.monotonic(), 0))
        terminating.join(0.05)

    def _connect(self, identity: bytes) -> Socket:
        socket = self._context.socket(zmq.DEALER)
        socket.identity = identity
        socket.connect(_ENDPOINT)
        self.socket.get(zmq.EVENTS)  # makes the router learn of it now, or it would drop the first message
        return socket
