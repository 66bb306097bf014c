"""Checking what users type against a model: a plugin's settings, a system file or `--set`."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from liveoct.files.typed_values import Typed, as_type, is_huge_integer
from liveoct.model.errors import InputError, suggest

Model = TypeVar("Model", bound=BaseModel)


def parse_assignments(assignments: Iterable[str], *, bare_keys: bool = False) -> dict[str, Any]:
    """`STAGE.KEY=VALUE` strings as a mapping. A value stays as it was typed, until `validate` knows its type."""
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not ("." in key or bare_keys):
            form = "KEY=VALUE, as in window=hann" if bare_keys else "STAGE.KEY=VALUE, as in reconstruct.window=hann"
            raise InputError(f"setting '{assignment}': write {form}")
        values[key] = Typed(text)
    return values


def validate(model: type[Model], values: Mapping[str, Any], where: str) -> Model:
    """Check `values` against `model`, taking keys and fixed choices in any letter case."""
    try:
        return model.model_validate(matched(model, values, where))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(part for part in fault["loc"] if isinstance(part, str) and "[" not in part)
        if fault["type"] == "missing":
            raise InputError(f"{where}: '{key}' is missing; add it") from None
        if fault["type"] == "value_error":
            raise InputError(
                f"{where}: {key} {fault['msg'].removeprefix('Value error, ')}".replace("  ", " ")
            ) from None
        wanted = fault["msg"].replace("Input should", "it should")
        raise InputError(f"{where}: {key} is {fault['input']!r:.60}, but {wanted}") from None


def matched(model: type[BaseModel], values: Mapping[str, Any], where: str) -> dict[str, Any]:
    """Under the model's own keys, with what was typed read as each key's type."""
    names = {name.lower(): name for name, field in model.model_fields.items() if not field.exclude}
    result: dict[str, Any] = {}
    for key, value in values.items():
        name = names.get(str(key).strip().lower())
        if name is None:
            raise InputError(f"{where}: unknown key '{key}'; {suggest(str(key), names.values())}")
        if name in result:
            raise InputError(f"{where}: '{name}' is given twice; keep one")
        kind = model.model_fields[name].annotation
        value = as_type(value, kind)
        if is_huge_integer(value):
            raise InputError(f"{where}: {name} is an integer of over 64 bits; give a smaller one")
        kind = get_args(kind)[0] if get_args(kind)[1:] == (type(None),) else kind
        if isinstance(value, Mapping) and isinstance(kind, type) and issubclass(kind, BaseModel):
            value = matched(kind, value, f"{where}, [{name}]")
        elif isinstance(value, str) and get_origin(kind) is Literal:
            value = next((c for c in get_args(kind) if str(c).lower() == value.strip().lower()), value)
        result[name] = value
    return result
