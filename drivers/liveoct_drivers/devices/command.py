"""The `devices` command."""

from collections.abc import Callable
from typing import Annotated, Any, Protocol, runtime_checkable

import typer
from pydantic import TypeAdapter, ValidationError

import liveoct
from liveoct import InputError


@runtime_checkable
class _Searches(Protocol):
    search: Callable[..., list[str]]
    """Its parameters are the settings that a search needs."""


def devices(
    driver: Annotated[str, typer.Argument(help="basler, gentl, alazar or spectrum.")],
    settings: Annotated[
        list[str] | None, typer.Argument(metavar="KEY=VALUE...", help="transport, or producer.")
    ] = None,
) -> None:
    """Search for a driver's devices. Nothing else searches, and for GigE cameras this sends a broadcast."""
    point = liveoct.installed("sources").get(driver.lower())
    target: Any = point.load() if point else None
    if not isinstance(target, _Searches):
        raise InputError(f"'{driver}' is no driver that can search; choose from basler, gentl, alazar and spectrum")
    arguments = liveoct.parse_assignments(settings or (), bare_keys=True)
    try:
        found: list[str] = TypeAdapter(target.search).validate_python(arguments)
    except ValidationError as error:
        fault = error.errors()[0]
        raise InputError(f"{driver}: {fault['loc'][0]}: {fault['msg'].lower()}; write KEY=VALUE") from None
    print("\n".join(found) or "No device was found. Check its cable and its power, and that no other program has it.")
    raise typer.Exit(not found)
