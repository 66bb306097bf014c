"""An MCAP file with one message to a chunk, each with its CRC and its channel.

The `mcap` library's writer would copy each frame several times, name each channel only once, and keep its index in
memory, which grows for as long as the operation lasts.
"""

import errno
import os
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from typing import IO, Any

from mcap import records
from mcap.data_stream import RecordBuilder
from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from liveoct.files.locks import hold_open_file
from liveoct.files.outputs import is_device
from liveoct.recording import layout
from liveoct.recording.layout import Topic

SYNC_PERIOD_S = 0.5
RESERVE_BYTES = 256_000


def _bytes_of(record: records.McapRecord) -> bytes:
    builder = RecordBuilder()
    record.write(builder)
    return bytes(builder.end())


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


class ChunkFile:
    """A write that fails leaves nothing behind, so the file can go on once the disk has room again."""

    def __init__(self, path: Path) -> None:
        self.size = self._first_ns = self._last_ns = 0
        self._counts = dict.fromkeys(Topic, 0)
        self._closing, self._deleted = threading.Event(), False
        self._sync_error: OSError | None = None
        with ExitStack() as undo:
            self._file = undo.enter_context(path.open("wb" if is_device(path) else "xb", buffering=0))
            hold_open_file(self._file.fileno())
            # Windows serves a handle one call at a time, so a flush through the writer's own would hold up its frames.
            self._flushed = undo.enter_context(path.open("ab", buffering=0))
            library = f"liveoct {metadata.version('liveoct')}"
            self._append(layout.MAGIC + _bytes_of(records.Header(profile=layout.PROFILE, library=library)))
            self._index: IO[bytes] | None = None
            self._reserve = undo.enter_context(ExitStack())
            with suppress(OSError):
                self._index = undo.enter_context(tempfile.TemporaryFile(buffering=0))
            with suppress(OSError):  # room in which to end the file on a full disk
                room = self._reserve.enter_context(tempfile.TemporaryFile(dir=path.parent, buffering=0))
                room.write(os.urandom(RESERVE_BYTES))
            # In a thread of its own: frames that wait for the disk in our memory would be lost in a kill.
            syncing = threading.Thread(target=self._sync, name="sync", daemon=True)
            syncing.start()
            undo.callback(syncing.join)
            undo.callback(self._closing.set)
            self._resources = undo.pop_all()

    def write(self, *messages: tuple[Topic, list[Any], int]) -> None:
        """All of them or none. Each is its topic, its parts and its sequence number."""
        self._check_not_deleted()
        if error := self._sync_error:
            self._sync_error = None
            raise error
        start = self.size
        try:
            entries = [self._write_chunk(*message) for message in messages]
        except OSError:
            self._cut_back(start)
            raise
        for topic, *_ in messages:
            self._counts[topic] += 1
        self._add_to_index(b"".join(entries))

    def _write_chunk(self, topic: Topic, parts: list[Any], seq: int) -> bytes:
        """Its record for the index."""
        # MCAP readers sort by this time, so it must not step back when the clock does.
        now_ns, channel = max(time.time_ns(), self._last_ns + 1), _CHANNELS[topic]
        data: list[Any] = [piece for part in parts for piece in (layout.PART.pack(len(part)), part)]
        length = layout.MESSAGE.size - layout.RECORD.size + sum(map(len, data))
        body = [channel + layout.MESSAGE.pack(Opcode.MESSAGE, length, topic, seq % 2**32, now_ns, now_ns), *data]
        size, crc = sum(map(len, body)), 0
        for piece in body:
            crc = zlib_ng.crc32(piece, crc)
        start, chunk_length = self.size, layout.CHUNK.size + size
        head = layout.CHUNK.pack(Opcode.CHUNK, chunk_length - layout.RECORD.size, now_ns, now_ns, size, crc, 0, size)
        index_length = layout.MESSAGE_INDEX.size - layout.RECORD.size
        index = layout.MESSAGE_INDEX.pack(Opcode.MESSAGE_INDEX, index_length, topic, 16, now_ns, len(channel))
        self._append(head + b"".join(body[:4]), *body[4:], index)
        self._first_ns, self._last_ns = self._first_ns or now_ns, now_ns
        place = (start, chunk_length, 10, topic, start + chunk_length, len(index), 0, size, size)
        record_length = layout.CHUNK_INDEX.size - layout.RECORD.size
        return layout.CHUNK_INDEX.pack(Opcode.CHUNK_INDEX, record_length, now_ns, now_ns, *place)

    def use_reserve(self) -> None:
        self._reserve.close()

    def finish(self) -> None:
        """With the summary if there is room for it. Readers can do without."""
        self._append(_bytes_of(records.DataEnd(data_section_crc=0)))
        summary_start = self.size
        if self._index:
            try:
                self._write_summary(self._index)
                return
            except OSError:
                self._cut_back(summary_start)
        self._append(layout.FOOTER.pack(Opcode.FOOTER, layout.FOOTER.size - layout.RECORD.size, 0, 0, 0), layout.MAGIC)

    def close(self) -> None:
        with self._resources:
            self._sync_now()
        self._check_not_deleted()
        if self._sync_error:
            raise self._sync_error

    def _check_not_deleted(self) -> None:
        if self._deleted:
            raise OSError(errno.ENOENT, "the file was deleted")

    def _add_to_index(self, record: bytes) -> None:
        index, self._index = self._index, None
        with suppress(OSError):
            if index and index.write(record) == len(record):
                self._index = index

    def _write_summary(self, index: IO[bytes]) -> None:
        start, messages = self.size, sum(self._counts.values())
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
        block, crc = b"".join(_CHANNELS.values()) + _bytes_of(statistics), 0
        index.seek(0)
        while block:
            self._append(block)
            block, crc = index.read(1 << 20), zlib_ng.crc32(block, crc)
        footer = (Opcode.FOOTER, layout.FOOTER.size - layout.RECORD.size, start, 0)
        crc = zlib_ng.crc32(layout.FOOTER.pack(*footer, 0)[:-4], crc)
        self._append(layout.FOOTER.pack(*footer, crc), layout.MAGIC)

    def _append(self, *pieces: Any) -> None:
        for piece in pieces:
            rest = memoryview(piece)
            while rest:  # a nearly full disk takes only a part
                written = self._file.write(rest)
                self.size += written
                rest = rest[written:]

    def _cut_back(self, size: int) -> None:
        if self.size > size:
            self._file.truncate(size)
            self.size = self._file.seek(size)

    def _sync(self) -> None:
        while not self._closing.wait(SYNC_PERIOD_S):
            try:
                self._sync_now()
            except OSError as error:
                self._sync_error = error

    def _sync_now(self) -> None:
        os.fsync(self._flushed.fileno())
        self._deleted = not os.fstat(self._file.fileno()).st_nlink
