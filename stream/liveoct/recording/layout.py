"""The bytes that the writer and the reader agree on."""

import struct
from enum import IntEnum

import numpy as np

FORMAT_VERSION = 1
MAGIC = b"\x89MCAP0\r\n"
PROFILE = "liveoct"
TOPIC_PREFIX = "/liveoct/"


class Topic(IntEnum):
    """MCAP channel ids. They are fixed, so that no chunk depends on another."""

    DESCRIPTION = 1
    FRAME = 2
    EVENT = 3
    SHOWN = 4


RECORD = struct.Struct("<BQ")
"""Opcode and length."""
CHUNK = struct.Struct("<BQQQQIIQ")
"""Opcode, length, first and last time, size of the records, their CRC, empty compression name, size again."""
MESSAGE = struct.Struct("<BQHIQQ")
"""Opcode, length, channel, sequence, log time, publish time."""
MESSAGE_INDEX = struct.Struct("<BQHIQQ")
"""Opcode, length, channel, size of the one entry, its time and its offset in the chunk."""
PART = struct.Struct("<Q")
"""The length before each part of a message."""
FOOTER = struct.Struct("<BQQQI")
"""Opcode, length, start of the summary, start of its offsets (none), and the CRC from the summary's start to here."""
CHUNK_INDEX = struct.Struct("<BQQQQQIHQQIQQ")
"""Opcode, length, first and last time, the chunk's offset and length, size of the one entry, its channel and the
offset of its message index, that index's length, empty compression name, and the size of the records twice."""
CHUNK_INDEX_FIELDS = np.dtype(
    {
        "names": ["opcode", "time_ns", "offset", "topic", "size"],
        "formats": ["u1", "<u8", "<u8", "<u2", "<u8"],
        "offsets": [0, 9, 25, 45, 75],
        "itemsize": CHUNK_INDEX.size,
    }
)
"""The same record, to read a million of them at once."""
