"""The control socket. It can load code, so it lies in a private folder, and each request must bring a secret."""

import json
import logging
import os
import secrets
import tempfile
import threading
from concurrent.futures import Future
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import psutil
import zmq

from liveoct.files.typed_values import Typed
from liveoct.ipc import outbox, wire
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError, LiveOCTError, one_line
from liveoct.sdk.settings import validate
from liveoct.session.controller import Controller
from liveoct.session.controls import LocalControls
from liveoct.session.registry import REGISTRATION_FILE, Registration, Request, registry_folder

log = logging.getLogger("liveoct")

MAX_PENDING = 16
_IDLE_MS, _BUSY_MS = 50, 2


class ControlServer:
    """Each request has a thread, so that a slow change holds up no bookmark."""

    def __init__(self, controller: Controller, source: str) -> None:
        self._controller, self._source = controller, source
        self._token, self._stop = secrets.token_hex(32), threading.Event()
        self._pending: list[tuple[bytes, Future[wire.Message]]] = []
        self.id: str | None = None

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            try:
                folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="", dir=registry_folder())))
            except OSError as error:
                log.warning("liveoct ctl can't reach this run: %s", one_line(error))
                self._resources = undo.pop_all()
                return self
            self._socket = MessageSocket(undo.enter_context(zmq.Context()), zmq.ROUTER, wire.MAX_HEAD_BYTES)
            undo.callback(self._socket.close)
            self.id, endpoint = folder.name, self._socket.bind_privately(folder)
            registration = Registration(
                self.id, self._source, endpoint, self._token, os.getpid(), psutil.Process().create_time()
            )
            (folder / "new").write_text(json.dumps(registration._asdict()), encoding="utf-8")
            (folder / "new").replace(folder / REGISTRATION_FILE)
            thread = threading.Thread(target=self._serve, name="control", daemon=True)
            thread.start()
            undo.callback(thread.join)
            undo.callback(self._stop.set)
            self._resources = undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._resources.close()

    def _serve(self) -> None:
        socket, monitor = self._socket, self._controller.monitor
        while not self._stop.is_set():
            socket.socket.poll(_BUSY_MS if self._pending else _IDLE_MS)
            for client, request, _ in socket.receive():
                token = request.get("token")
                if isinstance(token, str) and secrets.compare_digest(token.encode(), self._token.encode()):
                    self._accept(client, request)
                else:
                    socket.drop()
            monitor.dropped_requests = socket.dropped
            for client, answer in [pending for pending in self._pending if pending[1].done()]:
                self._pending.remove((client, answer))
                socket.send(answer.result(), to=client)

    def _accept(self, client: bytes, request: wire.Message) -> None:
        answer: Future[wire.Message] = Future()
        self._pending.append((client, answer))
        if len(self._pending) > MAX_PENDING:
            answer.set_result({"error": f"{MAX_PENDING} commands are under way; try again", "refused": False})
        else:
            threading.Thread(target=lambda: answer.set_result(self._answer(request)), daemon=True).start()

    def _answer(self, request: wire.Message) -> dict[str, Any]:
        outbox.never_wait()
        try:
            asked = validate(Request, request, "the request")
            controls = LocalControls(self._controller, Path(asked.folder))
            reply = controls.execute(asked.command, Typed.unpacked(asked.arguments))
            wire.encode(reply)
        except Exception as error:
            text = str(error) if isinstance(error, LiveOCTError) else one_line(error)
            return {"error": text, "refused": isinstance(error, InputError)}
        return {"reply": reply}
