"""The command line: its commands, its signals, and how it ends on an error."""

import atexit
import gc
import logging
import signal
import sys

import typer

from liveoct.cli import ctl, hosts, info, live, plugins, process, terminal
from liveoct.model.errors import InputError, LiveOCTError, one_line
from liveoct.sdk import packages
from liveoct.sdk.packages import is_trusted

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


def _told(error: BaseException) -> str:
    """One line, but for the traceback of a plugin."""
    return str(error) if isinstance(error, LiveOCTError) and "\nTraceback" in str(error) else one_line(error)


def _add_other_commands(wanted: str) -> None:
    """Only the one that is asked for is imported, so a run starts quickly, and a broken package stops no other."""
    for name, point in packages.installed("commands").items():
        if name == wanted or (wanted in ("", "--help") and is_trusted(point.module)):
            try:
                command = point.load()
                app.command(name, cls=getattr(command, "command_class", None))(command)
            except Exception as error:
                raise InputError(f"the command {name} can't be loaded: {one_line(error)}; reinstall it") from None
        elif not is_trusted(point.module):
            app.command(name, help=f"From the package {point.dist and point.dist.name}.")(lambda: None)


@terminal.attached()
def main() -> None:
    # Libraries leave few cycles but very many objects. Searching those takes a quarter of a short command's time.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:  # not under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    try:
        _add_other_commands("".join(sys.argv[1:2]))
        app(prog_name="liveoct")
    except (LiveOCTError, OSError) as error:
        log.error("%s", _told(error))
        sys.exit(1)
