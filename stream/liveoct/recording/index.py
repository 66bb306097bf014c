"""Finding the chunks of a recording: by its summary, or else by walking past any damage."""

import mmap
from collections.abc import Iterator
from io import BufferedReader

import numpy as np
from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from liveoct.ipc import wire
from liveoct.model import buffers
from liveoct.recording import layout

MAX_CHUNK_BYTES = 2_000_000_000
MAX_SUMMARY_BYTES = 1_000_000_000
CHUNKS = np.dtype([("topic", "u2"), ("offset", "u8"), ("size", "u8"), ("time_ns", "u8")])

# In each chunk's channel record: the id, then the schema and the topic's length, then the topic.
_ID_AT = layout.CHUNK.size + layout.RECORD.size
_TOPIC_AT = _ID_AT + 8
_MARK = layout.TOPIC_PREFIX.encode()
_TAIL = layout.FOOTER.size + len(layout.MAGIC)


def find_chunks(file: BufferedReader, end: int) -> tuple[np.ndarray, bool]:
    """All chunks in order, and whether the file has its footer."""
    file.seek(max(end - _TAIL, 0))
    tail = file.read(_TAIL)
    ended = len(tail) == _TAIL and tail.endswith(layout.MAGIC)
    chunks = _from_summary(file, tail, end) if ended else None
    return np.fromiter(_walk(file, end), CHUNKS) if chunks is None else chunks, ended


def read_chunk(file: BufferedReader, chunk: np.void) -> tuple[wire.Message, wire.Arrays] | None:
    """Its message, or None if it is damaged."""
    size = int(chunk["size"])
    file.seek(int(chunk["offset"]))
    head, data = file.read(layout.CHUNK.size), buffers.empty(size, "uint8").data
    if file.readinto(data) != size or zlib_ng.crc32(data) != layout.CHUNK.unpack(head)[5]:
        return None
    at = layout.RECORD.size + layout.RECORD.unpack_from(data)[1] + layout.MESSAGE.size
    parts: list[memoryview] = []
    while at + layout.PART.size <= size and len(parts) <= wire.MAX_ARRAYS + 1:
        start = at + layout.PART.size
        at = start + layout.PART.unpack_from(data, at)[0]
        parts.append(data[start:at])
    try:
        return wire.decode(parts)
    except wire.MessageError:
        return None


def _from_summary(file: BufferedReader, tail: bytes, end: int) -> np.ndarray | None:
    _, _, start, _, crc = layout.FOOTER.unpack_from(tail)
    if not start or not 0 < (length := end - _TAIL - start) <= MAX_SUMMARY_BYTES or not _is_record(file, start):
        return None
    file.seek(start)
    summary, at = file.read(length), 0
    if zlib_ng.crc32(tail[: layout.FOOTER.size - 4], zlib_ng.crc32(summary)) != crc:
        return None
    while at + layout.RECORD.size <= length and summary[at] != Opcode.CHUNK_INDEX:
        at += layout.RECORD.size + layout.RECORD.unpack_from(summary, at)[1]
    if at > length or (length - at) % layout.CHUNK_INDEX.size:
        return None
    records = np.frombuffer(summary, layout.CHUNK_INDEX_FIELDS, offset=at)
    chunks = np.empty(len(records), CHUNKS)
    for name in CHUNKS.names or ():
        chunks[name] = records[name]
    offsets, sizes = chunks["offset"], chunks["size"]
    plausible = (offsets < start) & (sizes > _TOPIC_AT - layout.CHUNK.size) & (sizes <= min(start, MAX_CHUNK_BYTES))
    # Chunks that overlap would let a small file ask for any amount of reading.
    return chunks if plausible.all() and (offsets + sizes <= np.append(offsets[1:], np.uint64(start))).all() else None


def _is_record(file: BufferedReader, offset: int) -> bool:
    """Spares a long read where the footer's offset is damaged."""
    file.seek(offset)
    head = file.read(_TOPIC_AT - layout.CHUNK.size + len(_MARK))
    return head[0] == Opcode.CHANNEL and head.endswith(_MARK)


def _walk(file: BufferedReader, end: int) -> Iterator[tuple[int, int, int, int]]:
    offset = 0
    while offset + _TOPIC_AT <= end:
        file.seek(offset)
        head = file.read(_TOPIC_AT)
        opcode, length, time_ns, _, size, _, _, size_again = layout.CHUNK.unpack_from(head)
        start = offset + layout.CHUNK.size
        # The size stands three times, so a damaged one can't lead the walk astray.
        agrees = size == size_again == length + layout.RECORD.size - layout.CHUNK.size
        if (
            opcode == Opcode.CHUNK
            and agrees
            and _TOPIC_AT - layout.CHUNK.size < size <= min(end - start, MAX_CHUNK_BYTES)
        ):
            yield head[_ID_AT], offset, size, time_ns
            offset = start + size + layout.MESSAGE_INDEX.size
            continue
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
            offset = whole.find(_MARK, offset + _TOPIC_AT + 1) - _TOPIC_AT
        if offset < 0:
            return
