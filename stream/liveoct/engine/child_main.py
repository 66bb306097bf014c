"""The main function of a child process. Its first message says what it is for."""

import faulthandler
import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import zmq

from liveoct.discovery import finding, loading
from liveoct.engine.worker import Worker
from liveoct.ipc import family, messages
from liveoct.ipc.channel import Socket
from liveoct.ipc.faults import fault_of
from liveoct.ipc.messages import Letter
from liveoct.ipc.sockets import MessageSocket
from liveoct.sources import isolated_child, isolated_messages

_ORDERS = (*messages.ORDERS, *isolated_messages.ORDERS, finding.Look)


class Parent:
    """The link to the parent, with the methods of a `Channel`."""

    def __init__(self, context: zmq.Context[Socket], endpoint: str, identity: bytes) -> None:
        self._port = MessageSocket(context, zmq.DEALER)
        self._port.socket.identity, self._port.socket.linger = identity, 1000
        self._port.socket.connect(endpoint)
        self.unread: list[Letter] = []

    def send(self, letters: list[Letter]) -> None:
        for letter in letters:
            self._port.post(*letter)

    def receive(self) -> list[Letter]:
        letters, self.unread = self.unread, []
        while not letters:
            self._port.socket.poll()
            letters = [(message, arrays) for _, message, arrays in self._port.letters(_ORDERS)]
        return letters

    def close(self) -> None:
        self._port.close()


def main() -> None:
    order = json.loads(sys.stdin.buffer.readline())
    sys.path[:] = order["path"].split(os.pathsep)
    scratch, trace = Path(order["trace"]).parent, os.open(order["trace"], os.O_WRONLY | os.O_CREAT)
    faulthandler.enable(trace)
    family.settle_in(scratch, trace)
    with zmq.Context() as context:
        parent = Parent(context, order["endpoint"], order["identity"].encode())
        parent.send([(messages.Hello(), {})])
        parent.unread = parent.receive()
        first = parent.unread[0][0]
        try:
            if isinstance(first, finding.Look):
                parent.send([(finding.declaration(first), {})])
            elif isinstance(first, messages.Load):
                _pin_code(first.steps, scratch)
                Worker(parent).serve()
            else:
                isolated_child.serve(parent)
        except BaseException as error:
            parent.send([(fault_of("", error), {})])
        parent.close()


def _pin_code(steps: Sequence[messages.StepOrder], scratch: Path) -> None:
    """A restart runs the code that was loaded, although its files may have been edited since."""
    texts = {file: text.tobytes() for step in steps for file, text in step.texts.items()}
    loading.pin(texts)
    texts |= {str(path): step.text.tobytes() for step in steps if (path := loading.file_of(step.use))}
    if any(text != loading.content_of(file) for file, text in texts.items()):
        os.environ["NUMBA_CACHE_DIR"] = str(scratch)  # or it would keep the old code under the new file's date
