"""What installed packages declare in their entry points. Listing these imports nothing."""

from functools import cache
from importlib import metadata
from typing import Any, Literal

from liveoct.model.errors import InputError

Role = Literal["recorder", "console", "navigation", "simulator", "headerless"]
"""What a run needs a plugin for without naming one: `--record`, the picture, `--igtl`, checks, and bare samples."""
ObjectRole = Literal["drawing", "demo"]
"""Likewise for what is no plugin: the function that draws a frame in a notebook, and the arguments of the demo."""


@cache
def installed(group: str) -> dict[str, metadata.EntryPoint]:
    """The entry points of `liveoct.<group>` by name. No other package can take a name from liveoct's own."""
    points = sorted(metadata.entry_points(group=f"liveoct.{group}"), key=_is_from_another_package)
    by_name: dict[str, metadata.EntryPoint] = {}
    for point in points:
        by_name.setdefault(point.name, point)
    return by_name


def is_trusted(module: str) -> bool:
    """Whether the module's package has declared, in `liveoct.trusted`, that its code may share the run's process."""
    return any(f"{module}.".startswith(f"{point.module}.") for point in installed("trusted").values())


def name_for(role: Role) -> str:
    """The name of the plugin that `liveoct.roles` gives this job."""
    return _filling(role).value


def object_for(role: ObjectRole) -> Any:
    """What `liveoct.roles` names for this job, as `module:name`."""
    return _filling(role).load()


def _filling(role: str) -> metadata.EntryPoint:
    if role not in installed("roles"):
        raise InputError(f"no plugin is installed as the {role}; install liveoct again")
    return installed("roles")[role]


def _is_from_another_package(point: metadata.EntryPoint) -> bool:
    return point.dist is None or point.dist.name != "liveoct"
