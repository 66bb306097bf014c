"""The bytes that the writer and the reader agree on."""

import struct
from enum import IntEnum

FORMAT_VERSION = 1
MAGIC = b"\x89MCAP0\r\n"
PROFILE = "liveoct"
TOPIC_PREFIX = "/liveoct/"


class Topic(IntEnum):
    """MCAP channel ids. They are fixed, so that no chunk depends on another."""

    DESCRIPTION = 1
    FRAME = 2
    EVENT = 3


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
