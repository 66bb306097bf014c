"""The command line: its commands, its signals, and how it ends on an error."""

import atexit
import gc
import logging
import sys
from importlib.metadata import EntryPoint

import typer

from liveoct.cli import ctl, hosts, info, live, plugins, process, signals, terminal
from liveoct.model.errors import InputError, LiveOCTError, one_line
from liveoct.options import HasCommandClass
from liveoct.sdk import packages

log = logging.getLogger("liveoct")
app = typer.Typer(
    help="Real-time optical coherence tomography. For research use, not a medical device.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(live.demo)
app.command()(live.run)
app.command()(process.process)
app.command()(info.info)
app.command()(hosts.worker)
app.command("keys")(hosts.make_link_keys)
app.add_typer(ctl.app, name="ctl")
app.add_typer(plugins.app, name="plugins")

_OBJECTS_PER_COLLECTION = 10_000


def _message_for(error: BaseException) -> str:
    """One line, but for the traceback of a plugin."""
    return str(error) if isinstance(error, LiveOCTError) and "\nTraceback" in str(error) else one_line(error)


def _add_other_commands(wanted: str) -> None:
    """Only the one that is asked for is imported, so a run starts quickly, and a broken package stops no other."""
    is_listing = wanted in ("", "--help")
    for name, point in packages.installed("commands").items():
        is_trusted = packages.is_trusted(point.module)
        if name == wanted or (is_listing and is_trusted):
            _load_command(name, point)
        elif not is_trusted:
            app.command(name, help=f"From the package {point.dist and point.dist.name}.")(lambda: None)


def _load_command(name: str, point: EntryPoint) -> None:
    try:
        command = point.load()
        command_class = command.command_class if isinstance(command, HasCommandClass) else None
        app.command(name, cls=command_class)(command)
    except Exception as error:
        raise InputError(f"the command {name} can't be loaded: {one_line(error)}; reinstall it") from None


@terminal.attached()
def main() -> None:
    # Libraries leave few cycles but very many objects. Searching those takes a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    signals.end_as_on_ctrl_c()
    carry_out()


def carry_out() -> None:
    """The command in `sys.argv`. It ends with `SystemExit`."""
    try:
        _add_other_commands(sys.argv[1] if len(sys.argv) > 1 else "")
        app(prog_name="liveoct")
    except (LiveOCTError, OSError) as error:
        log.error("%s", _message_for(error))
        sys.exit(1)
