"""Reading a recording, finished or not, past any damage in it."""

import mmap
from collections.abc import Iterator
from io import BufferedReader
from pathlib import Path

from mcap.opcode import Opcode
from zlib_ng import zlib_ng

from liveoct import buffers, wire
from liveoct.description import Description
from liveoct.errors import InputError
from liveoct.frame import Frame, Gap
from liveoct.recording import layout
from liveoct.recording.layout import Topic

MAX_CHUNK_BYTES = 2_000_000_000

# In each chunk's channel record: the id, then the schema and the topic's length, then the topic.
_ID_AT = layout.CHUNK.size + layout.RECORD.size
_TOPIC_AT = _ID_AT + 8
_MARK = layout.TOPIC_PREFIX.encode()


class Recording:
    """A recording on disk. Iterating gives its descriptions, frames and gaps in order, one at a time.

    Opening walks the chunks' heads, so it needs no index, and an unfinished file needs no repair.
    """

    DAMAGED = "damaged in the recording"
    """The cause of a gap that this reader found."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.frames = 0
        """Frames that are there at full length. Their CRCs are checked when they are read."""
        descriptions: list[Description] = []
        ended, first_ns, last_ns = False, 0, 0
        with self.path.open("rb") as file:
            for topic, offset, size, crc, time_ns in self._chunks(file):
                if topic == Topic.FRAME:
                    self.frames += 1
                    first_ns, last_ns = first_ns or time_ns, time_ns
                elif content := self._read(file, offset, size, crc):
                    ended = content[0].get("event") == "end"
                    if "description" in content[0] and not descriptions:
                        descriptions.append(self._description(content[0]))
            file.seek(max(self.path.stat().st_size - len(layout.MAGIC), 0))
            self.complete = ended and file.read() == layout.MAGIC
        if not descriptions:
            raise InputError(f"{path} is cut before its first frame, or is not a liveoct recording; copy it again")
        self.description = descriptions[0]
        self.duration_s = (last_ns - first_ns) / 1e9

    def __iter__(self) -> Iterator[Description | Frame | Gap]:
        next_seq, version, damaged = 0, None, 0
        with self.path.open("rb") as file:
            for topic, offset, size, crc, _ in self._chunks(file):
                if not (content := self._read(file, offset, size, crc)):
                    damaged += topic == Topic.FRAME
                    continue
                message, arrays = content
                item: Frame | Gap
                if "description" in message:
                    if message["description"]["version"] != version:
                        version = message["description"]["version"]
                        yield self._description(message)
                    continue
                if "header" in message:
                    item = Frame(wire.header_from(message["header"]), arrays)
                    seq, count = item.header.seq, 1
                elif message["event"] == "gap":
                    item = Gap(message["frames"], message["cause"], message["first_seq"])
                    seq, count = item.first_seq, item.frames
                else:
                    continue
                if seq > next_seq:
                    yield Gap(seq - next_seq, self.DAMAGED, next_seq)
                yield item
                next_seq, damaged = seq + count, 0
        if damaged:
            yield Gap(damaged, self.DAMAGED, next_seq)

    def _description(self, message: wire.Message) -> Description:
        if message["format"] > layout.FORMAT_VERSION:
            raise InputError(f"{self.path} has format {message['format']}, from a later liveoct; upgrade to open it")
        return Description.model_validate(message["description"])

    def _chunks(self, file: BufferedReader) -> Iterator[tuple[int, int, int, int, int]]:
        """Topic, offset, size, CRC and time of each chunk's records."""
        end, offset = self.path.stat().st_size, 0
        while offset + _TOPIC_AT <= end:
            file.seek(offset)
            head = file.read(_TOPIC_AT)
            opcode, length, time_ns, _, size, crc, _, size_again = layout.CHUNK.unpack_from(head)
            start = offset + layout.CHUNK.size
            # The size stands three times, so a damaged one can't lead the walk astray.
            agrees = size == size_again == length + layout.RECORD.size - layout.CHUNK.size
            if opcode == Opcode.CHUNK and agrees and 0 < size <= min(end - start, MAX_CHUNK_BYTES):
                yield head[_ID_AT], start, size, crc, time_ns
                offset = start + size + layout.MESSAGE_INDEX.size
                continue
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as whole:
                offset = whole.find(_MARK, offset + _TOPIC_AT + 1) - _TOPIC_AT
            if offset < 0:
                return

    @staticmethod
    def _read(file: BufferedReader, offset: int, size: int, crc: int) -> tuple[wire.Message, wire.Arrays] | None:
        """The chunk's message, or None if it is damaged."""
        data = buffers.empty(size, "uint8").data
        file.seek(offset)
        if file.readinto(data) != size or zlib_ng.crc32(data) != crc:
            return None
        at = layout.RECORD.size + layout.RECORD.unpack_from(data)[1] + layout.MESSAGE.size
        parts = []
        while at < size:
            start = at + layout.PART.size
            at = start + layout.PART.unpack_from(data, at)[0]
            parts.append(data[start:at])
        return wire.decode(parts)
