"""Writing a recording, so that whatever has been written can be read after a crash."""

import os
import tempfile
import time
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from liveoct import wire
from liveoct.description import Description
from liveoct.frame import Frame, Gap
from liveoct.recording import layout
from liveoct.recording.layout import Topic

SYNC_PERIOD_S = 1.0


def _bytes_of(record: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    record.write(builder)
    return bytes(builder.end())  # type: ignore[no-untyped-call]


_CHANNELS = {
    topic: _bytes_of(
        records.Channel(
            id=topic,
            topic=layout.TOPIC_PREFIX + topic.name.lower(),
            message_encoding=layout.PROFILE,
            metadata={},
            schema_id=0,
        )
    )
    for topic in Topic
}


class RecordingWriter:
    """One message to a chunk, each with its CRC and its channel.

    The `mcap` library's writer would copy each frame several times, name each channel only once, and keep
    its index in memory, which grows for as long as the operation lasts.
    """

    def __init__(self, path: Path, *, overwrite: bool = False) -> None:
        self._file = path.open("wb" if overwrite else "xb", buffering=0)
        self._index = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `close`)
        self._offset = 0
        self._counts = dict.fromkeys(Topic, 0)
        self._first_ns = self._last_ns = 0
        self._synced_s = time.monotonic()
        library = f"liveoct {metadata.version('liveoct')}"
        self._header = layout.MAGIC + _bytes_of(records.Header(profile=layout.PROFILE, library=library))

    def describe(self, description: Description) -> None:
        """Before the first frame, and at each change."""
        if not self._offset:
            self._write(self._header)
        # Twice: no frame can be used without it, and one damaged chunk must not cost them all.
        for _ in range(2):
            self._message(Topic.DESCRIPTION, {"format": layout.FORMAT_VERSION, "description": description.model_dump()})

    def write(self, frame: Frame) -> None:
        header = wire.header_fields(frame.header) | {"gaps": ()}
        self._message(Topic.FRAME, {"header": header}, frame.arrays, frame.header.seq)

    def mark_gap(self, gap: Gap) -> None:
        self._message(Topic.EVENT, {"event": "gap", **gap._asdict()})

    def close(self, complete: bool = True) -> None:
        """Without `complete`, the file stays unfinished, and says so when it is opened."""
        with self._file, self._index:
            if complete:
                self._message(Topic.EVENT, {"event": "end"})
                self._write_summary()
            os.fsync(self._file.fileno())

    def _message(
        self, topic: Topic, message: wire.Message, arrays: Mapping[str, np.ndarray] | None = None, seq: int = 0
    ) -> None:
        # MCAP readers sort by this time, so it must not step back when the clock does.
        self._last_ns = now_ns = max(time.time_ns(), self._last_ns + 1)
        self._first_ns = self._first_ns or now_ns
        parts = wire.encode(message, arrays or {})
        data: list[Any] = [piece for part in parts for piece in (layout.PART.pack(len(part)), part)]
        length = layout.MESSAGE.size - layout.RECORD.size + sum(map(len, data))
        channel = _CHANNELS[topic]
        body = [channel + layout.MESSAGE.pack(Opcode.MESSAGE, length, topic, seq % 2**32, now_ns, now_ns), *data]
        size, crc = sum(map(len, body)), 0
        for piece in body:
            crc = zlib_ng.crc32(piece, crc)
        start, chunk_length = self._offset, layout.CHUNK.size + size
        head = layout.CHUNK.pack(Opcode.CHUNK, chunk_length - layout.RECORD.size, now_ns, now_ns, size, crc, 0, size)
        index_length = layout.MESSAGE_INDEX.size - layout.RECORD.size
        index = layout.MESSAGE_INDEX.pack(Opcode.MESSAGE_INDEX, index_length, topic, 16, now_ns, len(channel))
        self._write(head + b"".join(body[:3]), *body[3:], index)
        self._counts[topic] += 1
        chunk_index = records.ChunkIndex(
            message_start_time=now_ns,
            message_end_time=now_ns,
            chunk_start_offset=start,
            chunk_length=chunk_length,
            message_index_offsets={topic: start + chunk_length},
            message_index_length=len(index),
            compression="",
            compressed_size=size,
            uncompressed_size=size,
        )
        self._index.write(_bytes_of(chunk_index))
        if time.monotonic() - self._synced_s > SYNC_PERIOD_S:
            os.fsync(self._file.fileno())
            self._synced_s = time.monotonic()

    def _write_summary(self) -> None:
        self._write(_bytes_of(records.DataEnd(data_section_crc=0)))
        summary_start, messages = self._offset, sum(self._counts.values())
        statistics = records.Statistics(
            attachment_count=0,
            channel_count=len(Topic),
            channel_message_counts={int(topic): count for topic, count in self._counts.items()},
            chunk_count=messages,
            message_count=messages,
            message_end_time=self._last_ns,
            message_start_time=self._first_ns,
            metadata_count=0,
            schema_count=0,
        )
        self._write(*_CHANNELS.values(), _bytes_of(statistics))
        self._index.seek(0)
        while block := self._index.read(1 << 20):
            self._write(block)
        footer = records.Footer(summary_start=summary_start, summary_offset_start=0, summary_crc=0)
        self._write(_bytes_of(footer) + layout.MAGIC)

    def _write(self, *pieces: Any) -> None:
        for piece in pieces:
            rest = memoryview(piece)
            while rest:  # a nearly full disk takes only a part
                written = self._file.write(rest)
                self._offset += written
                rest = rest[written:]
