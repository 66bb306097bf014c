"""The threads and processes of a run, and the socket that they all connect to."""

import secrets
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import zmq

from liveoct.runtime import child, sockets
from liveoct.runtime.plan import WorkerPlan
from liveoct.runtime.worker import Worker

_INPROC = "inproc://hub"
_EXIT_WAIT_S = 0.3


class Crew:
    """Each member is known by a random identity, which no stranger on loopback can guess."""

    def __init__(self) -> None:
        self._context: zmq.Context[sockets.Socket] = zmq.Context()
        self.socket = sockets.open_socket(self._context, zmq.ROUTER)
        self.socket.router_mandatory = True
        self.socket.bind(_INPROC)
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._endpoint = ""
        self._threads: dict[bytes, threading.Thread] = {}
        self._processes: dict[bytes, subprocess.Popen[bytes]] = {}

    def start_worker(self, plan: WorkerPlan) -> bytes:
        if plan.run_in == "thread":
            return self.start_thread(plan.name, lambda socket: Worker(socket, plan.returns).serve(plan.steps))
        identity = secrets.token_hex(16).encode()
        self._processes[identity] = child.start(plan, self._endpoint_for_processes(), identity)
        return identity

    def start_thread(self, name: str, serve: Callable[[sockets.Socket], Any]) -> bytes:
        identity = secrets.token_hex(16).encode()
        socket = sockets.connect(self._context, _INPROC, identity)
        self._threads[identity] = threading.Thread(target=serve, args=(socket,), name=name, daemon=True)
        self._threads[identity].start()
        return identity

    def departed(self) -> Iterator[tuple[bytes, str]]:
        for identity, process in self._processes.items():
            if (code := process.poll()) is not None:
                yield identity, f"its process ended with code {code}"
        for identity, thread in self._threads.items():
            if not thread.is_alive():
                yield identity, "its thread ended"

    def close(self) -> None:
        deadline_s = time.monotonic() + _EXIT_WAIT_S
        for process in self._processes.values():
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline_s - time.monotonic(), 0))
            with process:
                process.kill()
        self.socket.close(linger=0)
        # This wakes idle threads, but would wait for ever on one that hangs in a stage.
        terminating = threading.Thread(target=self._context.term, daemon=True)
        terminating.start()
        terminating.join(max(deadline_s - time.monotonic(), 0.05))
        if self._folder:
            self._folder.cleanup()

    def _endpoint_for_processes(self) -> str:
        if not self._endpoint:
            self._folder = tempfile.TemporaryDirectory(prefix="liveoct-")  # only this user may enter it
            path = f"{self._folder.name}/hub"
            has_ipc = zmq.has("ipc") and len(path.encode()) < zmq.IPC_PATH_MAX_LEN
            self.socket.bind(f"ipc://{path}" if has_ipc else "tcp://127.0.0.1:*")
            self._endpoint = self.socket.getsockopt_string(zmq.LAST_ENDPOINT)
        return self._endpoint
