"""Controlling a run in another process."""

from pathlib import Path
from typing import Any

import zmq

from liveoct.files.typed_values import Typed
from liveoct.ipc import wire
from liveoct.ipc.sockets import MessageSocket
from liveoct.model.errors import InputError, RunError
from liveoct.session.commands import Controls, Reply
from liveoct.session.registry import Registration, registered_runs

_CHECK_MS = 100


class Remote(Controls):
    """Stages, pipelines and systems are given by name or path, and not as objects."""

    def __init__(self, card: Registration) -> None:
        self._card, self.id = card, card.id

    def _command(self, command: str, **arguments: Any) -> Reply:
        card, arguments = self._card, Typed.packed(arguments)
        request = {"token": card.token, "command": command, "arguments": arguments, "folder": str(Path.cwd())}
        try:
            if any(callable(value) for value in arguments.values()) or len(wire.encode(request)) > 1:
                raise ValueError("it holds an object or an array")
        except ValueError as error:
            raise InputError(f"this command can't go to another process ({error}); name a file instead") from None
        with zmq.Context() as context:
            port = MessageSocket(context, zmq.DEALER)
            try:
                port.socket.connect(card.endpoint)
                port.send(request)
                while not (answers := list(port.receive())):
                    if not port.socket.poll(_CHECK_MS) and card not in registered_runs():
                        raise RunError("the run has ended")
            finally:
                port.close()
        answer = answers[0][1]
        if "error" in answer:
            raise (InputError if answer["refused"] else RunError)(answer["error"])
        return dict(answer["reply"])


def connect(run: str | int | None = None) -> Remote:
    """The run of this user on this computer. If there are several, give its `id` or its process number."""
    cards = registered_runs()
    chosen = [card for card in cards if run is None or str(run) in (card.id, str(card.pid))]
    if len(chosen) == 1:
        return Remote(chosen[0])
    if not cards:
        raise InputError("no run of yours is going on; start one with liveoct run")
    choices = ", ".join(f"{card.id} ({card.source}, process {card.pid})" for card in cards)
    raise InputError(
        f"{'several runs are going on' if chosen else f'there is no run {run}'}; give --run with one of {choices}"
    )
