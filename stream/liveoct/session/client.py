"""Controlling a run in another process."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import zmq

from liveoct.files.typed_values import Typed
from liveoct.ipc import wire
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError, RunError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.session.controls import Controls
from liveoct.session.registry import Registration, Request, registered_runs

_CHECK_MS = 100


class Remote(Controls):
    """A run in another process. Stages, pipelines and systems are given by name or path, and not as objects."""

    def __init__(self, registration: Registration) -> None:
        self._registration = registration
        self.id = registration.id

    def execute(self, name: str, arguments: Mapping[str, Any]) -> Any:
        packed = Typed.packed(dict(arguments))
        request = Request(token=self._registration.token, command=name, arguments=packed, folder=str(self._folder))
        _check_can_be_sent(request)
        answer = self._ask(request)
        if "error" in answer:
            raise InputError(answer["error"]) if answer["refused"] else RunError(answer["error"])
        return answer["reply"]

    def _ask(self, request: Request) -> wire.Message:
        with zmq.Context() as context, closing(MessageSocket(context, zmq.DEALER)) as connection:
            connection.socket.connect(self._registration.endpoint)
            connection.send(dict(request))
            while True:
                for _, answer, _ in connection.receive():
                    return answer
                if not connection.socket.poll(_CHECK_MS) and self._registration not in registered_runs():
                    raise RunError("the run has ended")


def _check_can_be_sent(request: Request) -> None:
    try:
        has_object = any(
            callable(value) or isinstance(value, Pipeline | System) for value in request.arguments.values()
        )
        if has_object or len(wire.encode(dict(request))) > 1:
            raise ValueError("it holds an object or an array")
    except ValueError as error:
        raise InputError(f"this command can't go to another process ({error}); name a file instead") from None


def connect(run: str | int | None = None) -> Remote:
    """The run of this user on this computer. If there are several, give its `id` or its process number."""
    runs = registered_runs()
    chosen = [one for one in runs if run is None or str(run) in (one.id, str(one.pid))]
    if len(chosen) == 1:
        return Remote(chosen[0])
    if not runs:
        raise InputError("no run of yours is going on; start one with liveoct run")
    problem = "several runs are going on" if chosen else f"there is no run {run}"
    choices = ", ".join(f"{one.id} ({one.source}, process {one.pid})" for one in runs)
    raise InputError(f"{problem}; give --run with one of {choices}")
