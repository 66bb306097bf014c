"""Messages as bytes: a msgpack head, then one part per array. Links and recordings share this."""

import hashlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import msgpack
import numpy as np
from pydantic import BaseModel, ConfigDict, TypeAdapter
from pydantic_core import to_jsonable_python

from liveoct.model.frame import Header, read_only

MAX_HEAD_BYTES = 1_000_000
MAX_ARRAYS = 1024
MAX_ARRAY_BYTES = 512_000_000

_ARRAY_EXTENSION = 1
_NUMERIC = [np.dtype(code).newbyteorder(order) for code in "?bBhHiIqQefdFD" for order in ("little", "big")]
_DTYPES = {dtype.str: dtype for dtype in _NUMERIC}
_HEADER = TypeAdapter(Header, config=ConfigDict(arbitrary_types_allowed=True))

Message = dict[str, Any]
Arrays = dict[str, np.ndarray]


class MessageError(ValueError):
    """A message is malformed, or over a limit."""


def encode(message: Message, arrays: Mapping[str, Any] | None = None) -> list[Any]:
    """The parts of a message. Arrays, wherever they stand in it, are not copied if they are in C order."""
    parts: list[Any] = []

    def packable(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, BaseModel):
            return value.model_dump()
        if is_dataclass(value):
            return {field.name: getattr(value, field.name) for field in fields(value)}
        if not hasattr(value, "__array__"):
            return to_jsonable_python(value)
        array = np.asarray(value, order="C")
        if array.dtype.str not in _DTYPES:
            raise MessageError(f"an array of {array.dtype} can't cross a link; use numbers")
        parts.append(array.reshape(-1).view(np.uint8))
        return msgpack.ExtType(_ARRAY_EXTENSION, msgpack.packb((array.dtype.str, array.shape)))

    header = {"header": message["header"]._asdict()} if "header" in message else {}
    head = msgpack.packb(
        message | header | {"arrays": dict(arrays or {})}, default=packable, unicode_errors="backslashreplace"
    )
    return _within_limits([head, *parts])


def decode(parts: Sequence[Any]) -> tuple[Message, Arrays]:
    """Turn a message's parts into its map and its read-only arrays. It raises nothing but `MessageError`."""
    try:
        head, *rest = _within_limits(list(parts))
        # msgpack allocates for the length that a list declares, so first see that its items are really there.
        scanner = msgpack.Unpacker(max_buffer_size=len(head) + 1)
        scanner.feed(head)
        scanner.skip()
        remaining = iter(rest)
        message = msgpack.unpackb(head, ext_hook=lambda _, body: _next_array(body, remaining))
        arrays = message.pop("arrays")
        if next(remaining, None) is not None or not all(isinstance(a, np.ndarray) for a in arrays.values()):
            raise MessageError("the parts don't fit the head")
        if "header" in message:
            message["header"] = _HEADER.validate_python(message["header"])
    except (ValueError, TypeError, KeyError, AttributeError, OverflowError, msgpack.UnpackException) as error:
        raise MessageError(str(error)) from None
    return message, arrays


def digest(message: Message, arrays: Mapping[str, Any] | None = None) -> str:
    """SHA-256 of its parts."""
    return hashlib.sha256(b"".join(map(bytes, encode(message, arrays)))).hexdigest()


def _within_limits(parts: list[Any]) -> list[Any]:
    if not parts or len(parts[0]) > MAX_HEAD_BYTES:
        raise MessageError(f"a message needs a head of {MAX_HEAD_BYTES:,} bytes at most")
    if len(parts) > MAX_ARRAYS + 1 or max(map(len, parts)) > MAX_ARRAY_BYTES:
        raise MessageError(f"a message takes {MAX_ARRAYS} arrays at most, of {MAX_ARRAY_BYTES:,} bytes each")
    return parts


def _next_array(body: bytes, parts: Iterator[Any]) -> np.ndarray:
    name, shape = msgpack.unpackb(body, max_array_len=32, max_map_len=0)
    dtype, data = _DTYPES.get(name), next(parts, None)
    if data is None or dtype is None or not all(type(size) is int and size >= 0 for size in shape):
        raise MessageError(f"a part is not an array of {name!r:.20}")
    if math.prod(shape) * dtype.itemsize != len(data):
        raise MessageError(f"{len(data)} bytes are not an array of {dtype} with the shape {shape}")
    array = np.frombuffer(data, dtype).reshape(shape)
    # Parts that came through a socket may start at any address.
    return read_only(array if array.flags.aligned else array.copy())
