"""What goes through a run's control socket."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from liveoct.ipc.messages import Message


@dataclass
class Request(Message):
    token: str
    """The secret of the run's registration."""
    command: str
    arguments: Mapping[str, Any]
    """The command's entry in the table checks them."""
    folder: str
    """The caller's working folder."""


@dataclass
class Done(Message):
    reply: Mapping[str, Any]
    """Of the type that the command's method returns."""


@dataclass
class Refused(Message):
    """The caller raises `InputError`."""

    text: str


@dataclass
class Failed(Message):
    """The caller raises `RunError`."""

    text: str


Answer = Done | Refused | Failed
ANSWERS = (Done, Refused, Failed)
