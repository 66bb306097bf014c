"""Values as people type them, in TOML and after `--set`. Only a setting's type says whether 24E0123 is a number."""

import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from types import UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin

import numpy as np

MAX_NESTING = 32
_TAG = "as typed"
_LONG_DOTTED_KEY = re.compile(r"(?:\.[^.,=\n]++){200}")  # tomllib takes quadratic time over one
_FITS = {list: (list, tuple, set, frozenset, np.ndarray), dict: (dict, Mapping), int: (int, float)}


class Typed(str):
    """The text after an equals sign."""

    @classmethod
    def packed(cls, value: Any) -> Any:
        """For a message, in which it would become plain text."""
        if isinstance(value, Mapping):
            return {key: cls.packed(item) for key, item in value.items()}
        return {_TAG: str(value)} if isinstance(value, cls) else value

    @classmethod
    def unpacked(cls, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return cls(value[_TAG]) if _TAG in value else {key: cls.unpacked(item) for key, item in value.items()}


class _Decimal(float):
    """A number in a file that remembers its spelling."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def parse_toml(text: str) -> dict[str, Any]:
    """It raises nothing but ValueError."""
    too_deep = ValueError(f"it is nested over {MAX_NESTING} deep")
    if _LONG_DOTTED_KEY.search(text):
        raise too_deep
    try:
        table = tomllib.loads(text, parse_float=_Decimal)
    except RecursionError:
        raise too_deep from None
    level: list[Any] = [table]
    for _ in range(MAX_NESTING):
        if any(map(is_huge_integer, level)):
            raise ValueError("it has an integer of over 64 bits")
        level = [item for value in level for item in _items_of(value)]
    if level:
        raise too_deep
    return table


def is_huge_integer(value: object) -> bool:
    """Whether it has over 64 bits, which neither a message nor a recording can hold."""
    return isinstance(value, int) and value.bit_length() > 64


def as_type(value: Any, annotation: Any) -> Any:
    """What was typed, read for a setting of this type. Text stays as it is, and anything else is TOML."""
    if not isinstance(value, Typed | _Decimal):
        return value
    kinds = set(_alternatives(annotation))
    parsed = _parsed(value) if isinstance(value, Typed) else float(value)
    takes_text = any(isinstance(kind, type) and issubclass(kind, str | PurePath) for kind in kinds)
    if not takes_text or isinstance(parsed, str) or kinds.intersection(_FITS.get(type(parsed), [type(parsed)])):
        return parsed
    return str(value) if isinstance(value, Typed) else value.text


def _parsed(text: str) -> Any:
    """In an inline table, so that no part of the text can pass for a comment."""
    try:
        value, *others = parse_toml(f"table = {{ value = {text}, end = 0 }}")["table"].values()
    except ValueError:
        return str(text)
    if others != [0]:
        return str(text)
    return float(value) if isinstance(value, float) else value


def _alternatives(annotation: Any) -> Iterator[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        yield from map(type, arguments)
    elif origin is Annotated:
        yield from _alternatives(arguments[0])
    elif origin in (Union, UnionType):
        for argument in arguments:
            yield from _alternatives(argument)
    else:
        yield origin or annotation


def _items_of(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return list(value.values())
    return value if isinstance(value, list) else []
