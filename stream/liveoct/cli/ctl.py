"""`liveoct ctl`, made from the table of commands."""

import json
from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import typer

from liveoct.cli.options import JsonOption, TableArgument, table_of
from liveoct.sdk.settings import parse_assignments
from liveoct.session.client import connect
from liveoct.session.command import Command, Help
from liveoct.session.controls import COMMANDS
from liveoct.session.replies import RunStatus

app = typer.Typer(help="Control a run that is going on.", no_args_is_help=True, rich_markup_mode=None)
_GROUPS = {"": app, "record": typer.Typer(help="Start or stop recording.", no_args_is_help=True, rich_markup_mode=None)}
app.add_typer(_GROUPS["record"], name="record")


@app.callback()
def choose(
    context: typer.Context,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Which run, if there are several.")] = None,
) -> None:
    context.obj = run


class _Typed(NamedTuple):
    """A command's parameter as it is typed."""

    parameter: Parameter
    """For Typer."""
    read: Callable[[Any], Any] = lambda value: value
    """Makes the command's argument of what Typer gives."""


def _as_typed(parameter: Parameter) -> _Typed:
    def for_typer(annotation: Any, default: Any = parameter.default) -> Parameter:
        return Parameter(parameter.name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

    if parameter.kind is Parameter.VAR_KEYWORD:
        return _Typed(for_typer(TableArgument, None), table_of)
    kind, help = parameter.annotation, Help()
    if get_origin(kind) is Annotated:
        kind, *notes = get_args(kind)
        help = next(note for note in notes if isinstance(note, Help))
    if help.option or parameter.kind is Parameter.KEYWORD_ONLY:
        place = typer.Option(help.option or f"--{parameter.name}", help=help.text, metavar=help.metavar)
    else:
        place = typer.Argument(help=help.text, metavar=help.metavar)
    if get_origin(kind) is Mapping:
        return _Typed(for_typer(Annotated[list[str], place]), parse_assignments)
    if help.takes_words:
        return _Typed(for_typer(Annotated[list[str] | None, place], None), lambda words: " ".join(words or ()))
    if {str, Path} & set(get_args(kind)):  # the alternatives are objects, which only Python can give
        kind = str
    return _Typed(for_typer(Annotated[kind, place]))


def _add(command: Command) -> None:
    typed = {parameter.name: _as_typed(parameter) for parameter in command.parameters}
    print_reply = _print_status if command.name == "status" else _print_reply

    def send(context: typer.Context, as_json: bool, **given: Any) -> None:
        arguments = {name: typed[name].read(value) for name, value in given.items()}
        reply = connect(context.obj).execute(command.name, arguments)
        (_print_json if as_json else print_reply)(reply)

    send.__signature__ = Signature(  # type: ignore[attr-defined]
        [
            Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context),
            *(one.parameter for one in typed.values()),
            Parameter("as_json", Parameter.KEYWORD_ONLY, annotation=JsonOption, default=False),
        ]
    )
    send.__annotations__ = {}  # Typer would prefer these to the signature's
    # Or the minus of a number would begin an option.
    takes_a_number = any(get_args(one.parameter.annotation)[0] is int for one in typed.values())
    group, _, name = command.ctl_name.rpartition(" ")
    _GROUPS[group].command(name, help=command.summary, context_settings={"ignore_unknown_options": takes_a_number})(
        send
    )


def _print_json(reply: Mapping[str, Any]) -> None:
    print(json.dumps(reply, indent=2, default=lambda array: array.tolist()))


def _print_reply(reply: Mapping[str, Any]) -> None:
    if "text" not in reply:
        _print_json(reply)
    elif "config_version" in reply:
        print(f"{reply['text']} (configuration {reply['config_version']})")
    else:
        print(reply["text"])


def _print_status(status: RunStatus) -> None:
    rate = f"{status['lines_per_s']:,.0f} lines/s"
    print(f"{status['source']}: {status['acquired']} frames, {rate}, {status['lost']} lost")
    state = [f"Configuration {status['config_version']}"]
    if status["locked"]:
        state.append("locked")
    if status["ended"]:
        state.append("source ended")
    print(", ".join(state))
    if status["recording_path"]:
        minutes = status.get("disk_minutes_left")
        left = f", {minutes:,.0f} minutes of disk left" if minutes else ""
        print(f"Recording to {status['recording_path']}{left}")
    if status["console"]:
        print(f"Console: {status['console']}")
    row = "{:<16}{state:<12}{run_in:<12}{processed:>10}{skipped:>9}{failed:>8}{restarts:>10}{cost:>10}"
    titles = {key: key for key in ("state", "processed", "skipped", "failed", "restarts")}
    print("\n" + row.format("", run_in="runs in", cost="ms/frame", **titles))
    for name, step in (status["stages"] | status["sinks"]).items():
        print(row.format(name, cost=f"{step['cost_ms'] or 0:.2f}", **step))
    for alarm in status["alarms"]:
        print(f"ALARM {alarm}")


for _command in COMMANDS.values():
    _add(_command)
