"""Messages as bytes: a msgpack head, then one part per array. Links and recordings share this."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import msgpack
import numpy as np

from liveoct.frame import Gap, Header, Place, read_only

_ARRAY_EXTENSION = 1

Message = dict[str, Any]
Arrays = dict[str, np.ndarray]


def pack(value: Any) -> bytes:
    """msgpack, with small arrays such as calibration tables as an extension type."""
    return bytes(msgpack.packb(value, default=_pack_numpy))


def unpack(data: Any) -> Any:
    return msgpack.unpackb(data, ext_hook=lambda _, body: _as_array(*msgpack.unpackb(body)))


def encode(message: Message, arrays: Mapping[str, np.ndarray]) -> list[Any]:
    """The parts of a message. Arrays in C order are not copied."""
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    layout = [(name, array.dtype.str, array.shape) for name, array in ordered.items()]
    return [pack({**message, "arrays": layout}), *(a.reshape(-1).view(np.uint8) for a in ordered.values())]


def decode(parts: Sequence[Any]) -> tuple[Message, Arrays]:
    """The inverse of `encode`, giving read-only arrays. Raises ValueError if the parts don't fit the head."""
    message = unpack(parts[0])
    layout = zip(message.pop("arrays"), parts[1:], strict=True)
    return message, {name: _as_array(dtype, shape, part) for (name, dtype, shape), part in layout}


def header_fields(header: Header) -> Message:
    return header._asdict()


def header_from(fields: Message) -> Header:
    typed: Message = {"place": Place(*fields["place"]), "gaps": tuple(Gap(*gap) for gap in fields["gaps"])}
    return Header(**fields | typed)


def _pack_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return msgpack.ExtType(_ARRAY_EXTENSION, msgpack.packb((value.dtype.str, value.shape, value.tobytes())))
    raise TypeError(f"a {type(value).__name__} can't cross a link; use numbers, text, lists and arrays")


def _as_array(dtype: str, shape: Sequence[int], data: Any) -> np.ndarray:
    kind = np.dtype(dtype)
    if kind.kind not in "biufc" or math.prod(shape) * kind.itemsize != len(data):
        raise ValueError(f"{len(data)} bytes are not an array of {dtype} with the shape {shape}")
    array = np.frombuffer(data, kind).reshape(shape)
    # Parts that came through a socket may start at any address.
    return read_only(array if array.flags.aligned else array.copy())
