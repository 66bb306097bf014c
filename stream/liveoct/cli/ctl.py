"""`liveoct ctl`, made from the table of commands."""

from collections.abc import Callable, Mapping
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple, get_args, get_origin

import typer

from liveoct.cli.arguments import TableArgument, table_of
from liveoct.cli.ctl_printing import print_json, print_reply, print_status
from liveoct.options import JsonOption
from liveoct.sdk.settings import parse_assignments
from liveoct.session.client import connect
from liveoct.session.command_signature import Command, Help
from liveoct.session.commands import COMMANDS

app = typer.Typer(help="Control a run that is going on.", no_args_is_help=True, rich_markup_mode=None)
_GROUPS = {"": app, "record": typer.Typer(help="Start or stop recording.", no_args_is_help=True, rich_markup_mode=None)}
app.add_typer(_GROUPS["record"], name="record")


@app.callback()
def choose(
    context: typer.Context,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Which run, if there are several.")] = None,
) -> None:
    context.obj = run


class _CliParameter(NamedTuple):
    """A command's parameter as it is typed."""

    parameter: Parameter
    """For Typer."""
    read: Callable[[Any], Any] = lambda value: value
    """Makes the command's argument of what Typer gives."""


def _cli_parameter(parameter: Parameter) -> _CliParameter:
    def for_typer(annotation: Any, default: Any = parameter.default) -> Parameter:
        return Parameter(parameter.name, Parameter.KEYWORD_ONLY, annotation=annotation, default=default)

    if parameter.kind is Parameter.VAR_KEYWORD:
        return _CliParameter(for_typer(TableArgument, None), table_of)
    kind, help = parameter.annotation, Help()
    if get_origin(kind) is Annotated:
        kind, *notes = get_args(kind)
        help = next(note for note in notes if isinstance(note, Help))
    if help.option or parameter.kind is Parameter.KEYWORD_ONLY:
        place = typer.Option(help.option or f"--{parameter.name}", help=help.text, metavar=help.metavar)
    else:
        place = typer.Argument(help=help.text, metavar=help.metavar)
    if get_origin(kind) is Mapping:
        return _CliParameter(for_typer(Annotated[list[str], place]), parse_assignments)
    if help.takes_words:
        return _CliParameter(for_typer(Annotated[list[str] | None, place], None), lambda words: " ".join(words or ()))
    if {str, Path} & set(get_args(kind)):  # the alternatives are objects, which only Python can give
        kind = str
    return _CliParameter(for_typer(Annotated[kind, place]))


def _add_to_app(command: Command) -> None:
    typed = {parameter.name: _cli_parameter(parameter) for parameter in command.parameters}

    def send(context: typer.Context, as_json: bool, **given: Any) -> None:
        arguments = {name: typed[name].read(value) for name, value in given.items()}
        reply = connect(context.obj).execute(command.name, arguments)
        if as_json:
            print_json(reply)
        elif command.name == "status":
            print_status(reply)
        else:
            print_reply(reply)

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
    parsing = {"ignore_unknown_options": takes_a_number}
    _GROUPS[group].command(name, help=command.summary, context_settings=parsing)(send)


for _command in COMMANDS.values():
    _add_to_app(_command)
