"""Digests of the files that stages read, such as models."""

import hashlib
import mmap
import os
import re
from collections.abc import Iterator
from pathlib import Path

# In protobuf, a tensor that lies in another file has the key "location", and then a value after its length.
_LOCATION = re.compile(rb"\x0a\x08location\x12([\x80-\xff]?[\x01-\x7f])")
_ONNX_START = b"\x08"
_WINDOW_BYTES, _OVERLAP_BYTES = 1 << 18, 16


def digest_of(path: Path) -> str:
    """SHA-256 of the file. Of a network with external weights, that of all its files' digests."""
    digests = [_sha256(part) for part in parts_of(path)]
    if len(digests) == 1:
        return digests[0]
    return hashlib.sha256("".join(digests).encode()).hexdigest()


def parts_of(path: Path) -> list[Path]:
    """The file and, if it is an ONNX network, those that hold its weights."""
    external = (path.parent / name for name in sorted(set(_locations_in(path))))
    return [path, *filter(os.path.isfile, external)]


def _locations_in(path: Path) -> Iterator[str]:
    """A search finds them at any depth of subgraphs and functions, and needs no `onnx`, which is an extra."""
    with path.open("rb") as file:
        start = file.read(1)
        if not start or (start != _ONNX_START and path.suffix.lower() != ".onnx"):
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            # A window at a time, since a search holds the GIL, and a picture may be live.
            windows = ((at, at + _WINDOW_BYTES + _OVERLAP_BYTES) for at in range(0, len(content), _WINDOW_BYTES))
            places = [(match.end(), match[1]) for window in windows for match in _LOCATION.finditer(content, *window)]
            for first, varint in places:
                length = sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(varint))
                yield content[first : first + length].decode(errors="replace")


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
