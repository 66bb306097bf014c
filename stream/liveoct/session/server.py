"""The control socket. It can load code, so it lies in a private folder, and each request must bring a secret."""

import logging
import secrets
import tempfile
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Self

import psutil
import zmq

from liveoct.files.typed_values import Typed
from liveoct.ipc import outbox, wire
from liveoct.ipc.messages import pack
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError, LiveOCTError, one_line
from liveoct.session.commands import LocalControls
from liveoct.session.controller import Controller
from liveoct.session.protocol import Answer, Done, Failed, Refused, Request
from liveoct.session.registry import Registration, registry_folder

log = logging.getLogger("liveoct")

MAX_PENDING = 16
_IDLE_MS, _BUSY_MS = 50, 2


class ControlServer:
    """Each request has a thread, so that a slow change holds up no bookmark."""

    def __init__(self, controller: Controller, source: str) -> None:
        self._controller, self._source = controller, source
        self._token, self._stop = secrets.token_hex(32), threading.Event()
        self._pending: list[tuple[bytes, Future[Answer]]] = []
        self.id: str | None = None

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            try:
                folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="", dir=registry_folder())))
            except OSError as error:
                log.warning("liveoct ctl can't reach this run: %s", one_line(error))
            else:
                self._listen_in(folder, undo)
            self._resources = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _listen_in(self, folder: Path, undo: ExitStack) -> None:
        context = undo.enter_context(zmq.Context())
        self._socket = MessageSocket(context, zmq.ROUTER, wire.MAX_HEAD_BYTES)
        undo.callback(self._socket.close)
        endpoint = self._socket.bind_privately(folder)
        self.id = folder.name
        process = psutil.Process()
        Registration(self.id, self._source, endpoint, self._token, process.pid, process.create_time()).save_in(folder)
        thread = threading.Thread(target=self._serve, name="control", daemon=True)
        thread.start()
        undo.callback(thread.join)
        undo.callback(self._stop.set)

    def _serve(self) -> None:
        while not self._stop.is_set():
            self._socket.socket.poll(_BUSY_MS if self._pending else _IDLE_MS)
            for client, request, _ in self._socket.letters([Request]):
                assert isinstance(request, Request)
                if secrets.compare_digest(request.token.encode(), self._token.encode()):
                    self._accept(client, request)
                else:
                    self._socket.drop()
            self._controller.monitor.dropped_requests = self._socket.dropped
            self._send_finished_answers()

    def _send_finished_answers(self) -> None:
        for client, answer in list(self._pending):
            if answer.done():
                self._pending.remove((client, answer))
                self._socket.post(answer.result(), to=client)

    def _accept(self, client: bytes, request: Request) -> None:
        answer: Future[Answer] = Future()
        self._pending.append((client, answer))
        if len(self._pending) > MAX_PENDING:
            answer.set_result(Failed(f"{MAX_PENDING} commands are under way; try again"))
        else:
            threading.Thread(target=lambda: answer.set_result(self._answer(request)), daemon=True).start()

    def _answer(self, request: Request) -> Answer:
        outbox.never_wait()
        try:
            controls = LocalControls(self._controller, Path(request.folder))
            done = Done(controls.execute(request.command, Typed.unpacked(request.arguments)))
            wire.encode(pack(done))  # here, a reply that is too large fails only its own command
        except InputError as error:
            return Refused(str(error))
        except LiveOCTError as error:
            return Failed(str(error))
        except Exception as error:
            return Failed(one_line(error))
        return done
