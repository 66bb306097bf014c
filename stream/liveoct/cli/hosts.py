"""`liveoct worker` and `liveoct keys`, for stages on another computer."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from liveoct.ipc.host import DEFAULT_PORT
from liveoct.ipc.keys import make_keys
from liveoct.options import ForceOption, KeysOption


def worker(
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Any but loopback needs keys.")
    ] = f"127.0.0.1:{DEFAULT_PORT}",
    keys: KeysOption = None,
) -> None:
    """Run stages for a scanner on another computer, until Ctrl-C."""
    from liveoct.engine.host_server import serve

    with suppress(KeyboardInterrupt):
        serve(listen, keys, lambda address: print(f"Listening on {address}", flush=True))


def make_link_keys(
    folder: Annotated[Path | None, typer.Argument(help="Default: where run and worker look for them.")] = None,
    force: ForceOption = False,
) -> None:
    """Make the keys for a link between two computers."""
    scanner, worker = make_keys(folder, force)
    print(f"{scanner} stays on the scanner's computer.\nCopy {worker} to the worker's, and give it there with --keys.")
