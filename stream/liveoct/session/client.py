"""Controlling a run in another process."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

import zmq

from liveoct.files.typed_values import Typed
from liveoct.ipc import wire
from liveoct.ipc.messages import pack
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError, RunError
from liveoct.model.system import System
from liveoct.pipeline.pipeline import Pipeline
from liveoct.session.commands import Controls
from liveoct.session.protocol import ANSWERS, Answer, Done, Refused, Request
from liveoct.session.registry import Registration, registered_runs

_CHECK_MS = 100


class Remote(Controls):
    """A run in another process. Stages, pipelines and systems are given by name or path, and not as objects."""

    def __init__(self, registration: Registration) -> None:
        self._registration = registration
        self.id = registration.id

    def execute(self, name: str, arguments: Mapping[str, Any]) -> Any:
        request = Request(self._registration.token, name, Typed.packed(dict(arguments)), str(self._folder))
        _check_can_be_sent(request)
        answer = self._ask(request)
        if isinstance(answer, Done):
            return answer.reply
        if isinstance(answer, Refused):
            raise InputError(answer.text)
        raise RunError(answer.text)

    def _ask(self, request: Request) -> Answer:
        with zmq.Context() as context, closing(MessageSocket(context, zmq.DEALER)) as connection:
            connection.socket.connect(self._registration.endpoint)
            connection.post(request)
            while True:
                for _, answer, _ in connection.letters(ANSWERS):
                    assert isinstance(answer, Answer)
                    return answer
                has_come = connection.socket.poll(_CHECK_MS)
                if not has_come and self._registration not in registered_runs():
                    raise RunError("the run has ended")


def _check_can_be_sent(request: Request) -> None:
    refusal = "this command can't go to another process ({}); name a file instead"
    if any(callable(value) or isinstance(value, Pipeline | System) for value in request.arguments.values()):
        raise InputError(refusal.format("it holds an object"))
    try:
        _head, *arrays = wire.encode(pack(request))
    except ValueError as error:
        raise InputError(refusal.format(error)) from None
    if arrays:
        raise InputError(refusal.format("it holds an array"))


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
