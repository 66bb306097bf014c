"""IMAGE messages with a header of version 1, which every receiver understands."""

import struct

import numpy as np
from fastcrc import crc64

MAX_SIZE = 65_535
_FLOAT32, _LITTLE_ENDIAN, _RAS = 10, 2, 1


def image_message(name: str, voxels: np.ndarray, to_world: np.ndarray, utc_ns: int) -> list[memoryview]:
    """Its parts, of which the voxels are no copy. `voxels` is (k, j, i).
    `to_world` is 4 by 4, and takes (i, j, k, 1) to RAS millimetres."""
    sizes = voxels.shape[::-1]
    centre = to_world @ [*((size - 1) / 2 for size in sizes), 1]
    place = (*to_world[:3, :3].T.ravel(), *centre[:3])
    head = struct.pack(">H4B3H12f6H", 1, 1, _FLOAT32, _LITTLE_ENDIAN, _RAS, *sizes, *place, 0, 0, 0, *sizes)
    values = np.ascontiguousarray(voxels, "<f4").reshape(-1).view(np.uint8).data
    seconds, rest_ns = divmod(utc_ns, 10**9)
    stamp = (seconds, (rest_ns << 32) // 10**9)
    size_bytes, checksum = len(head) + len(values), crc64.ecma_182(values, crc64.ecma_182(head))
    header = struct.pack(">H12s20s2I2Q", 1, b"IMAGE", name.encode(), *stamp, size_bytes, checksum)
    return [memoryview(header + head), values]
