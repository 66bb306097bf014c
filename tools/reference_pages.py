"""An MkDocs hook that completes the reference pages from the code.

A page marks a table with `<!-- settings: KIND NAME -->`, and gives only what its settings mean. This adds each one's
default and allowed values, the settings that explain themselves in the code, and a stage's arrays. A page's table
under `<!-- shared settings -->` explains those that several plugins have. The API page gets each public name that it
doesn't list itself.
"""

import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic.json_schema import GenerateJsonSchema
from typing_extensions import is_protocol

import liveoct
from liveoct.discovery.catalogue import catalogue
from liveoct.model.system import Galvo
from liveoct_plugins.classification.card import Card

REFERENCE = Path(__file__).resolve().parents[1] / "docs" / "reference"
OTHER_NAMES = {"sink hdf5": "sink h5", "sink tiff": "sink tif"}
_TABLE = r"(?P<table>\n(?:\|.*\n)+)?"
_SETTINGS = re.compile(r"<!-- settings: (?P<subject>\w+ \w+) -->\n" + _TABLE)
_SHARED = re.compile(r"<!-- shared settings -->\n" + _TABLE)
_BOUNDS = {"exclusiveMinimum": "above", "minimum": "from", "exclusiveMaximum": "below", "maximum": "up to"}
_TYPES = {"array": "list", "boolean": "`true`, `false`", "object": "keys and values", "string": "text"}

Schema = dict[str, Any]


class Row(NamedTuple):
    keys: tuple[str, ...]
    meaning: str


class _WithTables(GenerateJsonSchema):
    def handle_invalid_for_json_schema(self, schema: Any, error_info: str) -> Schema:
        return {"type": "table"}


@cache
def plugins() -> dict[str, dict[str, Any]]:
    """What `liveoct plugins --json` says of each, by kind and name."""
    return {f"{entry['kind']} {entry['name']}": entry for entry in catalogue()}


@cache
def schemas() -> dict[str, Schema]:
    """Of all that has settings or keys."""
    found = {subject: entry["settings"] for subject, entry in plugins().items()}
    for model in (liveoct.System, liveoct.Scan, Galvo, Card):
        schema = model.model_json_schema(schema_generator=_WithTables)
        own = {key: value for key, value in schema["properties"].items() if not model.model_fields[key].exclude}
        found[f"file {model.__name__.lower()}"] = schema | {"properties": own}
    return found


def rows_of(table: str | None) -> list[Row]:
    rows = []
    for line in (table or "").strip().splitlines()[2:]:
        keys, meaning = line.strip("| ").split(" | ", 1)
        rows.append(Row(tuple(re.findall(r"`\[?(\w+)\]?`", keys)), meaning))
    return rows


def other_rows(subject: str, page: str) -> list[Row]:
    """For the settings that no table of the subject has. The meaning is empty where nothing explains one."""
    listed = set()
    for mark in _SETTINGS.finditer(page):
        if mark["subject"] == subject:
            listed.update(key for row in rows_of(mark["table"]) for key in row.keys)
    shared = {}
    for mark in _SHARED.finditer(page):
        shared.update({key: row.meaning for row in rows_of(mark["table"]) for key in row.keys})
    settings = schemas()[subject]["properties"]
    return [Row((key,), shared.get(key) or _description(settings[key])) for key in settings if key not in listed]


def page_by_subject() -> dict[str, Path]:
    pages = {}
    for path in sorted(REFERENCE.glob("*.md")):
        pages.update({mark["subject"]: path for mark in _SETTINGS.finditer(path.read_text(encoding="utf-8"))})
    return pages


def with_settings(page: str) -> str:
    last_mark = {mark["subject"]: mark.start() for mark in _SETTINGS.finditer(page)}

    def complete(mark: re.Match[str]) -> str:
        subject, rows = mark["subject"], rows_of(mark["table"])
        if mark.start() == last_mark[subject]:
            rows += other_rows(subject, page)
        anchor = f'<a id="{subject.replace(" ", "-")}"></a>\n\n' if mark.start() == last_mark[subject] else ""
        return anchor + _arrays(subject) + _table(schemas()[subject], rows)

    return _SETTINGS.sub(complete, page)


def plugin_index() -> str:
    """A row for each plugin, and the settings of those that no other page has."""
    pages, rows, sections = page_by_subject(), ["| Plugin | Kind | Does |", "|---|---|---|"], []
    for subject, entry in plugins().items():
        subject = OTHER_NAMES.get(subject, subject)
        link = f"{pages[subject].name if subject in pages else ''}#{subject.replace(' ', '-')}"
        rows.append(f"| [`{entry['name']}`]({link}) | {entry['kind']} | {entry['summary'].partition(chr(10))[0]} |")
        if subject not in pages:
            sections.append(f"## The {entry['kind']} `{entry['name']}`\n\n<!-- settings: {subject} -->\n")
    return "\n".join(rows) + "\n\n" + "\n".join(sections)


def command_help() -> str:
    def help_of(*command: str) -> str:
        arguments = [sys.executable, "-m", "liveoct", *command, "--help"]
        return subprocess.run(arguments, capture_output=True, text=True, check=True).stdout

    names = re.findall(r"^  (\S+)", help_of().partition("Commands:")[2], re.MULTILINE)
    with ThreadPoolExecutor(2) as pool:
        texts = list(pool.map(help_of, names))
    return "\n".join(f"## `{name}`\n\n```text\n{text}```\n" for name, text in zip(names, texts, strict=True))


def with_public_names(page: str) -> str:
    listed = re.findall(r"^::: liveoct\.(\w+)$", page, re.MULTILINE)
    unlisted = sorted(set(liveoct.__all__) - set(listed), key=str.lower)
    protocols = [name for name in unlisted if is_protocol(getattr(liveoct, name))]
    others = [name for name in unlisted if name not in protocols]
    for mark, names in {"<!-- all protocols -->": protocols, "<!-- all other names -->": others}.items():
        page = page.replace(mark, "\n\n".join(f"::: liveoct.{name}" for name in names))
    return page


def on_page_markdown(markdown: str, **_: Any) -> str:
    for mark, generate in {"<!-- all plugins -->": plugin_index, "<!-- all commands -->": command_help}.items():
        if mark in markdown:
            markdown = markdown.replace(mark, generate())
    return with_settings(with_public_names(markdown))


def _arrays(subject: str) -> str:
    if not subject.startswith("stage "):
        return ""
    entry = plugins()[subject]
    needs, gives = (re.sub(r"(^|, )(\w+)", r"\1`\2`", ", ".join(entry[key])) for key in ("needs", "gives"))
    return f"**Needs** {needs}. **Gives** {gives}.\n\n"


def _table(schema: Schema, rows: list[Row]) -> str:
    if not rows:
        return "It has no settings.\n"
    lines = ["| Name | Default | Allowed | Meaning |", "|---|---|---|---|"]
    for row in rows:
        names = "<br>".join(f"`{key}`" for key in row.keys)
        defaults = "<br>".join(_default(schema, key) for key in row.keys)
        allowed = "<br>".join(dict.fromkeys(_allowed(schema["properties"][key]) for key in row.keys))
        lines.append(f"| {names} | {defaults} | {allowed} | {row.meaning} |")
    return "\n".join(lines) + "\n"


def _default(schema: Schema, key: str) -> str:
    if key in schema.get("required", ()):
        return "required"
    value = schema["properties"][key].get("default")
    if value in (None, "", []) or isinstance(value, dict):
        return ""
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:g}"
    return f"`{value if isinstance(value, str) else json.dumps(value)}`"


def _allowed(setting: Schema) -> str:
    if "anyOf" in setting:
        return " or ".join(_allowed(option) for option in setting["anyOf"] if option.get("type") != "null")
    if "enum" in setting or "const" in setting:
        return ", ".join(f"`{choice}`" for choice in setting.get("enum") or [setting["const"]])
    kind = setting.get("format") or setting.get("type", "table")
    if "minimum" in setting and "maximum" in setting:
        return f"{kind} from {setting['minimum']:,.10g} to {setting['maximum']:,.10g}"
    bounds = [f"{word} {setting[key]:,.10g}" for key, word in _BOUNDS.items() if key in setting]
    return f"{_TYPES.get(kind, kind)} {', '.join(bounds)}".strip()


def _description(setting: Schema) -> str:
    """That of an optional setting stands in one of its alternatives."""
    texts = [option["description"] for option in [setting, *setting.get("anyOf", [])] if "description" in option]
    return texts[0] if texts else ""
