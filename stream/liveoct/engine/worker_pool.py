"""The threads of a run, and their sockets. Each process and each host has a thread here too."""

import itertools
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress

import zmq

from liveoct.ipc import outbox
from liveoct.ipc.channel import Channel, Mailbox, Signed, Socket
from liveoct.ipc.messages import Gone, Letter

_HUB = "inproc://hub"
_EXIT_WAIT_S = 0.5


class WorkerPool:
    """For one thread, except for `wake`."""

    def __init__(self, wait_ms: int) -> None:
        self._context: zmq.Context[Socket] = zmq.Context()
        self._context.setsockopt(zmq.LINGER, 0)
        self.socket = self._context.socket(zmq.PULL)
        self.socket.hwm, self.socket.rcvtimeo = 0, wait_ms
        self.socket.bind(_HUB)
        self._inbox = Mailbox[Signed]()  # one for all, since each call of ZeroMQ gives up the GIL
        self._numbers = itertools.count()
        self._members: dict[bytes, tuple[Channel, Socket]] = {}
        self.threads: dict[bytes, threading.Thread] = {}
        self._awaited: list[threading.Thread] = []
        self._bell, self._ringing = self._connected(_HUB), threading.Lock()

    def start(self, name: str, serve: Callable[[Channel], object], *, can_hang: bool) -> bytes:
        """The new member's identity. Its last message is `Gone`."""

        def main() -> None:
            outbox.never_wait()
            try:
                with suppress(zmq.ContextTerminated), own_sockets:
                    serve(channel)
            finally:
                self._inbox.put([(member, Gone(), {})])
                self.wake()

        member = b"%d" % next(self._numbers)
        with ExitStack() as undo, ExitStack() as own:
            inbound = own.enter_context(self._context.socket(zmq.PULL))
            inbound.bind(endpoint := f"inproc://{member.decode()}")
            channel = Channel(member, inbound, own.enter_context(self._connected(_HUB)), self._inbox)
            bell = undo.enter_context(self._connected(endpoint))
            own_sockets = undo.enter_context(own.pop_all())
            thread = threading.Thread(target=main, name=name, daemon=True)
            thread.start()
            undo.pop_all()
        self._members[member], self.threads[member] = (channel, bell), thread
        self._awaited = [other for other in self._awaited if other.is_alive()]
        if not can_hang:
            self._awaited.append(thread)
        return member

    def send(self, member: bytes, letters: list[Letter]) -> None:
        if member in self._members and self._members[member][0].inbox.put(letters):
            with suppress(zmq.Again):  # it has just ended, and `Gone` is on its way
                self._members[member][1].send(b"", zmq.DONTWAIT)

    def receive(self) -> Iterator[Signed]:
        """What has come, after at most `wait_ms`. What comes meanwhile waits, so that the hub gets to send."""
        with suppress(zmq.Again):
            self.socket.recv()
        for member, message, arrays in self._inbox.take():
            if isinstance(message, Gone):
                self._members.pop(member)[1].close()
                del self.threads[member]
            yield member, message, arrays

    def wake(self) -> None:
        """End the wait in `receive`."""
        with self._ringing:
            if not self._bell.closed:
                self._bell.send(b"")

    def close(self) -> None:
        with self._ringing:
            self._bell.close()
        for socket in (self.socket, *(bell for _, bell in self._members.values())):
            socket.close()
        # This wakes idle threads, but would wait for ever on one that hangs in a stage.
        terminating = threading.Thread(target=self._context.term, daemon=True)
        terminating.start()
        deadline_s = time.perf_counter() + _EXIT_WAIT_S
        for thread in self._awaited:
            thread.join(max(deadline_s - time.perf_counter(), 0))
        terminating.join(0.05)

    def _connected(self, endpoint: str) -> Socket:
        """The sender is the end that connects, since only that can send at once."""
        socket = self._context.socket(zmq.PUSH)
        socket.hwm = 0
        socket.connect(endpoint)
        return socket
