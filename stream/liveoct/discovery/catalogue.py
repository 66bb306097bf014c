"""What is installed, and what each plugin takes and gives."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, get_args

from liveoct.discovery import finding, loading
from liveoct.model.errors import InputError, one_line, suggest
from liveoct.sdk import packages
from liveoct.sdk.plugin import Kind, Plugin
from liveoct.sdk.threads import thread_budget

KINDS: tuple[Kind, ...] = get_args(Kind)
_BOUNDS = {"exclusiveMinimum": "above", "minimum": "from", "exclusiveMaximum": "below", "maximum": "to"}


def catalogue() -> list[dict[str, Any]]:
    """One that can't be loaded has the reason under `broken`."""

    def entry(kind: Kind, name: str) -> dict[str, Any]:
        point = loading.entry_point(name, kind)
        known = {"name": name, "kind": kind, "package": point.dist and point.dist.name}
        try:
            return known | facts_of(finding.find(name, kind))
        except InputError as error:
            return known | {"broken": one_line(error)}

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


def facts_of(plugin: Plugin) -> dict[str, Any]:
    facts: dict[str, Any] = {"kind": plugin.kind, "summary": plugin.summary, "settings": plugin.schema}
    if plugin.kind == "stage":
        needs = [p.name + " (optional)" * p.optional for p in plugin.parameters if p.role == "array"]
        facts |= {"needs": needs, "gives": list(plugin.gives), "memory": plugin.memory}
    return facts


def described(name: str, facts: dict[str, Any]) -> Iterator[str]:
    yield f"{name} ({facts['kind']})"
    yield from (f"  {line}".rstrip() for line in facts["summary"].splitlines())
    for key in ("needs", "gives"):
        if key in facts:
            yield f"  {key.capitalize()}: {', '.join(facts[key]) or 'nothing'}"
    if "memory" in facts:
        yield f"  Memory: {facts['memory']}"
    schema = facts["settings"]
    yield "  Settings:" + " none" * (not schema["properties"])
    for key, setting in schema["properties"].items():
        default = "required" if key in schema.get("required", ()) else f"= {setting.get('default')}"
        allowed = " or ".join(_allowed(option) for option in setting.get("anyOf", [setting]))
        yield f"    {f'{key} {default}':<34}{allowed}  {setting.get('description', '')}".rstrip()


def _allowed(schema: dict[str, Any]) -> str:
    if "enum" in schema:
        return ", ".join(map(str, schema["enum"]))
    bounds = "".join(f" {word} {schema[key]:g}" for key, word in _BOUNDS.items() if key in schema)
    return f"{schema.get('format') or schema.get('type', 'anything')}{bounds}".replace("null", "none")
