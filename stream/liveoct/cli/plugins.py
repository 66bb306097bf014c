"""The `plugins` command."""

import json
from pathlib import Path
from typing import Annotated

import typer

from liveoct import testing
from liveoct.cli import scaffold
from liveoct.cli.arguments import TableArgument, table_of
from liveoct.discovery import catalogue
from liveoct.model.errors import InputError
from liveoct.options import JsonOption

app = typer.Typer(rich_markup_mode=None)

Name = Annotated[str, typer.Argument(help="An installed plugin, or FILE.py:NAME.")]


@app.callback(invoke_without_command=True)
def plugins(context: typer.Context, as_json: JsonOption = False) -> None:
    """List, describe, start and check plugins."""
    if not context.invoked_subcommand:
        list_(as_json)


@app.command("list")
def list_(as_json: JsonOption = False) -> None:
    """The installed stages, sinks, sources and readers. This is the default."""
    entries = catalogue.catalogue()
    if as_json:
        print(json.dumps(entries, indent=2))
        return
    for entry in entries:
        text = f"BROKEN: {entry['broken']}" if "broken" in entry else entry["summary"].partition("\n")[0]
        print(f"{entry['kind']:<7} {entry['name']:<14} {entry['package']:<12} {text}")
    print("\nliveoct plugins describe NAME gives a plugin's settings.")


@app.command()
def describe(name: Name) -> None:
    """What a plugin needs and gives, and its settings."""
    paragraphs = []
    for plugin in catalogue.named(name):
        lines = catalogue.described(name, catalogue.facts_of(plugin))
        paragraphs.append("\n".join(lines))
    print("\n\n".join(paragraphs))


@app.command()
def new(folder: Annotated[Path, typer.Argument(help="Its name is the package's, such as my-filter.")]) -> None:
    """Write a small package with a stage and its tests."""
    name = scaffold.new_package(folder)
    print(f"{folder} holds the stage {name}. Install it with: pip install -e {folder.absolute()}")


@app.command()
def test(
    name: Name,
    table: TableArgument = None,
    pipeline: Annotated[str, typer.Option(metavar="PRESET|FILE", help="Gives a stage its inputs.")] = "attenuation",
    replaces: Annotated[str | None, typer.Option(metavar="STAGE", help="The stage whose place it takes.")] = None,
    file: Annotated[Path | None, typer.Option(metavar="PATH", help="For a reader: a file to read.")] = None,
    system: Annotated[Path | None, typer.Option(metavar="FILE", help="For a driver or a reader.")] = None,
) -> None:
    """Check a stage, a driver or a reader against the contract, and give its cost per frame."""
    kinds = {plugin.kind for plugin in catalogue.named(name)}
    keys = table_of(table)
    try:
        if "stage" in kinds:
            passed = testing.check_stage(name, replaces, pipeline=pipeline, **keys)
        elif "source" in kinds or ("reader" in kinds and file):
            passed = testing.check_source(file or name, keys.get("settings"), system)
        else:
            raise InputError(f"{name} is a {min(kinds)}; give a stage, a driver, or a reader with --file")
    except AssertionError as error:
        print(f"FAILED: {error}")
        raise typer.Exit(1) from None
    for check in passed.checks:
        print(f"ok  {check}")
    rate = f"{1000 * passed.lines / max(passed.cost_ms, 1e-4):,.0f} lines/s"
    print(f"{passed.cost_ms:.3g} ms for a frame of {passed.lines} lines by {passed.samples} samples, or {rate}")
