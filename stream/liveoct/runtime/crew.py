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

from liveoct import wire
from liveoct.runtime import child
from liveoct.runtime.channel import ByReference, ByValue, Channel, Letter, Socket, connect, open_socket
from liveoct.runtime.plan import WorkerPlan
from liveoct.runtime.worker import Worker

_INPROC = "inproc://hub"
_EXIT_WAIT_S = 0.3
_MAX_RECEIVED = 64


class Crew:
    """Each member is known by a random identity, which no stranger on loopback can guess."""

    def __init__(self) -> None:
        self._context: zmq.Context[Socket] = zmq.Context()
        self._socket = open_socket(self._context, zmq.ROUTER)
        self._socket.router_mandatory = True
        self._socket.bind(_INPROC)
        self._folder: tempfile.TemporaryDirectory[str] | None = None
        self._endpoint = ""
        self._channels: dict[bytes, Channel] = {}
        self._threads: dict[bytes, threading.Thread] = {}
        self._processes: dict[bytes, subprocess.Popen[bytes]] = {}

    def start_worker(self, plan: WorkerPlan) -> bytes:
        if plan.run_in == "thread":
            return self.start_thread(
                plan.name, lambda channel: Worker(channel, plan.returns, plan.batch).serve(plan.steps)
            )
        identity = secrets.token_hex(16).encode()
        self._channels[identity] = Channel(self._socket, ByValue(), identity)
        self._processes[identity] = child.start(plan, self._endpoint_for_processes(), identity)
        return identity

    def start_thread(self, name: str, serve: Callable[[Channel], Any]) -> bytes:
        identity = secrets.token_hex(16).encode()
        codec = ByReference()
        self._channels[identity] = Channel(self._socket, codec, identity)
        channel = Channel(connect(self._context, _INPROC, identity), codec.other_end)
        self._threads[identity] = threading.Thread(target=serve, args=(channel,), name=name, daemon=True)
        self._threads[identity].start()
        return identity

    def send(self, identity: bytes, letters: list[Letter]) -> None:
        try:
            self._channels[identity].send(letters)
        except zmq.ZMQError as error:
            # It has died. `departed` tells the hub, which counts what it had in hand as failed.
            if error.errno != zmq.EHOSTUNREACH:
                raise

    def receive(self, timeout_ms: int) -> Iterator[tuple[bytes, wire.Message, wire.Arrays]]:
        """What has come, by sender. Only so much, that a fast source can't keep the hub from sending."""
        self._socket.rcvtimeo = timeout_ms
        with suppress(zmq.Again):
            for count in range(_MAX_RECEIVED):
                sender, *parts = self._socket.recv_multipart(zmq.DONTWAIT if count else 0, copy=False)
                if channel := self._channels.get(sender.bytes):
                    for message, arrays in channel.codec.unpack(parts):
                        yield sender.bytes, message, arrays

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
        self._socket.close(linger=0)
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
            self._socket.bind(f"ipc://{path}" if has_ipc else "tcp://127.0.0.1:*")
            self._endpoint = self._socket.getsockopt_string(zmq.LAST_ENDPOINT)
        return self._endpoint
