"""`liveoct worker`: it starts a process for each worker that a scanner's computer asks for, and passes messages on."""

import ipaddress
import logging
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import zmq
from zmq.auth.thread import ThreadAuthenticator

from liveoct.engine.relay import relay
from liveoct.engine.worker_pool import WorkerPool
from liveoct.ipc import keys, messages, wire
from liveoct.ipc.child import Child
from liveoct.ipc.host import RELEASE, SILENCE_S, endpoint_of
from liveoct.ipc.messages import Abort, Ping, Start
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError

log = logging.getLogger("liveoct")

MAX_WORKERS = 256
_TICK_MS = 200


@dataclass
class _Session:
    member: bytes
    heard_s: float


class _OnlyKey:
    def __init__(self, key: str) -> None:
        self._key = key.encode()

    def callback(self, domain: str, key: bytes) -> bool:
        return key == self._key


def serve(address: str, keys_path: Path | None = None, on_ready: Callable[[str], object] = print) -> None:
    """Until Ctrl-C. It runs the code that it is sent, so it demands the scanner's key even on loopback."""
    host, _, port_number = endpoint_of(address).removeprefix("tcp://").partition(":")
    try:
        host = socket.gethostbyname("0.0.0.0" if host == "*" else host)
    except OSError as error:
        raise InputError(f"can't listen on {host} ({error.strerror}); give an address of this computer") from None
    has_keys = keys_path or keys.default_path("scanner").exists() or keys.default_path("worker").exists()
    if not has_keys and ipaddress.ip_address(host).is_loopback:
        keys.make_keys()
    own = keys.load_keys("worker", keys_path)
    with ExitStack() as undo:
        context = undo.enter_context(zmq.Context())
        authenticator = ThreadAuthenticator(context)
        authenticator.start()
        undo.callback(authenticator.stop)
        authenticator.configure_curve_callback(credentials_provider=_OnlyKey(own.other))
        port = MessageSocket(context, zmq.ROUTER)
        undo.callback(port.close)
        port.socket.curve_secretkey, port.socket.curve_server = own.secret.encode(), True
        try:
            port.socket.bind(f"tcp://{host}:{int(port_number) or '*'}")
        except zmq.ZMQError as error:
            raise InputError(f"can't listen on {address} ({zmq.strerror(error.errno or 0)}); choose another") from None
        pool = WorkerPool(wait_ms=0)
        undo.callback(pool.close)
        on_ready(port.socket.getsockopt_string(zmq.LAST_ENDPOINT).removeprefix("tcp://"))
        _Switchboard(port, pool).serve()


class _Switchboard:
    def __init__(self, port: MessageSocket, pool: WorkerPool) -> None:
        self._port, self._pool = port, pool
        self._sessions: dict[bytes, _Session] = {}

    def serve(self) -> None:
        while True:
            zmq.select([self._port.socket, self._pool.socket], [], [], _TICK_MS / 1000)
            for scanner, message, arrays in self._port.letters((*messages.ORDERS, Ping, Abort, Start)):
                self._from_scanner(scanner, message, arrays)
            scanners = {session.member: scanner for scanner, session in self._sessions.items()}
            for member, message, arrays in self._pool.receive():
                if member in scanners and isinstance(message, messages.Gone):
                    del self._sessions[scanners[member]]
                elif member in scanners and not isinstance(message, messages.Dropped):
                    self._port.post(message, arrays, scanners[member])
            for scanner, session in list(self._sessions.items()):
                if time.perf_counter() - session.heard_s > 2 * SILENCE_S:
                    log.warning("a scanner's link is cut; its worker is ended")
                    self._pool.send(self._sessions.pop(scanner).member, [(Abort(""), {})])

    def _from_scanner(self, scanner: bytes, message: messages.Message, arrays: wire.Arrays) -> None:
        if session := self._sessions.get(scanner):
            session.heard_s = time.perf_counter()
            if isinstance(message, Ping):
                self._port.post(message, to=scanner)
            else:
                self._pool.send(session.member, [(message, arrays)])
        elif not isinstance(message, Start):
            self._port.post(messages.Died("the worker has ended"), to=scanner)
        elif message.release != RELEASE or len(self._sessions) >= MAX_WORKERS:
            cause = f"liveoct {RELEASE} serves only its own release, and {MAX_WORKERS} workers at most"
            self._port.post(messages.Died(cause), to=scanner)
        else:
            serve_one = partial(relay, reach=partial(Child, messages.ANSWERS, message.max_memory_mb))
            self._sessions[scanner] = _Session(
                self._pool.start("worker", serve_one, can_hang=False), time.perf_counter()
            )
            self._port.post(Ping(), to=scanner)
