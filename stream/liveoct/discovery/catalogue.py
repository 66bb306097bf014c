"""What is installed, and what each plugin takes and gives."""

from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NotRequired, TypedDict, final, get_args

from liveoct.discovery import finding, loading
from liveoct.model.errors import InputError, one_line, suggest
from liveoct.sdk import packages
from liveoct.sdk.plugin import Kind, Memory, Plugin
from liveoct.sdk.threads import thread_budget

KINDS: tuple[Kind, ...] = get_args(Kind)
_BOUNDS = {"exclusiveMinimum": "above", "minimum": "from", "exclusiveMaximum": "below", "maximum": "to"}


class PluginFacts(TypedDict):
    kind: Kind
    summary: str
    settings: Mapping[str, Any]
    """A JSON schema."""
    needs: NotRequired[list[str]]
    gives: NotRequired[list[str]]
    memory: NotRequired[Memory]
    """These three are a stage's."""


@final
class Entry(PluginFacts):
    name: str
    package: str | None


@final
class BrokenEntry(TypedDict):
    name: str
    kind: Kind
    package: str | None
    broken: str
    """Why it can't be loaded."""


def catalogue() -> list[Entry | BrokenEntry]:
    def entry(kind: Kind, name: str) -> Entry | BrokenEntry:
        distribution = loading.entry_point(name, kind).dist
        package = distribution.name if distribution else None
        try:
            return {"name": name, "package": package, **facts_of(finding.find(name, kind))}
        except InputError as error:
            return BrokenEntry(name=name, kind=kind, package=package, broken=one_line(error))

    with ThreadPoolExecutor(thread_budget()) as pool:
        entries = [pool.submit(entry, kind, name) for kind in KINDS for name in packages.installed(f"{kind}s")]
        return [future.result() for future in entries]


def named(reference: str) -> list[Plugin]:
    """An installed name may be of several kinds, as `mcap` is."""
    if ":" not in reference and not reference.lower().endswith(".py"):
        installed = {kind: packages.installed(f"{kind}s") for kind in KINDS}
        if kinds := [kind for kind in KINDS if {reference, reference.lower()} & installed[kind].keys()]:
            return [finding.find(reference, kind) for kind in kinds]
        remedy = suggest(reference, {name for names in installed.values() for name in names})
        raise InputError(f"no plugin called '{reference}' is installed; {remedy}")
    errors = []
    for kind in KINDS:
        try:
            return [finding.find(finding.anchored(reference, Path()), kind)]
        except InputError as error:
            errors.append(error)
            if f"is not a {kind}" not in str(error):
                break
    raise errors[0]


def facts_of(plugin: Plugin) -> PluginFacts:
    facts = PluginFacts(kind=plugin.kind, summary=plugin.summary, settings=plugin.schema)
    if plugin.kind == "stage":
        arrays = [parameter for parameter in plugin.parameters if parameter.role == "array"]
        facts["needs"] = [f"{array.name} (optional)" if array.optional else array.name for array in arrays]
        facts["gives"] = list(plugin.gives)
        facts["memory"] = plugin.memory
    return facts


def described(name: str, facts: PluginFacts) -> Iterator[str]:
    yield f"{name} ({facts['kind']})"
    yield from (f"  {line}".rstrip() for line in facts["summary"].splitlines())
    if facts["kind"] == "stage":
        yield f"  Needs: {', '.join(facts['needs']) or 'nothing'}"
        yield f"  Gives: {', '.join(facts['gives']) or 'nothing'}"
        yield f"  Memory: {facts['memory']}"
    schema = facts["settings"]
    yield "  Settings:" if schema["properties"] else "  Settings: none"
    for key, setting in schema["properties"].items():
        default = "required" if key in schema.get("required", ()) else f"= {setting.get('default')}"
        allowed = " or ".join(_allowed(option) for option in setting.get("anyOf", [setting]))
        yield f"    {f'{key} {default}':<34}{allowed}  {setting.get('description', '')}".rstrip()


def _allowed(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(map(str, schema["enum"]))
    bounds = "".join(f" {word} {schema[key]:g}" for key, word in _BOUNDS.items() if key in schema)
    return f"{schema.get('format') or schema.get('type', 'anything')}{bounds}".replace("null", "none")
