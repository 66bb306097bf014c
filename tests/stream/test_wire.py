"""The decoder meets what no sender of ours would write."""

import tracemalloc
from contextlib import suppress

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from liveoct import Gap, Header, Place
from liveoct.ipc import wire

ARRAYS = arrays.arrays(
    arrays.boolean_dtypes() | arrays.integer_dtypes() | arrays.floating_dtypes() | arrays.complex_number_dtypes(),
    arrays.array_shapes(min_dims=0, min_side=0),
)
PLAIN = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text() | st.binary(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
)
HEADER = Header(7, 8, 9, Place(1, 2, 3), line_flags=np.ones(2, np.uint8), gaps=(Gap(2, "overrun", 5),))


def array_of(dtype, shape):
    return msgpack.ExtType(1, msgpack.packb([dtype, shape]))


@given(PLAIN, st.dictionaries(st.text(), ARRAYS, max_size=4), ARRAYS)
def test_what_is_encoded_comes_back_in_any_layout(value, named, table):
    named = {name: array.T[..., ::-1] if array.ndim else array for name, array in named.items()}
    parts = wire.encode({"value": value, "table": table, "header": HEADER}, named)
    message, decoded = wire.decode([bytes(part) for part in parts])
    assert message["value"] == value and message["header"][:4] == HEADER[:4] and message["header"].gaps == HEADER.gaps
    assert decoded.keys() == named.keys()
    for got, sent in zip((message["table"], *decoded.values()), (table, *named.values()), strict=True):
        assert (got.dtype, got.shape, got.tobytes()) == (sent.dtype, sent.shape, sent.tobytes())
        assert not got.flags.writeable


@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 255)), min_size=1, max_size=4), st.integers(0, 999))
def test_a_damaged_head_raises_one_kind_of_error(changes, length):
    head, *rest = wire.encode({"header": HEADER}, {"x": np.ones((2, 3), np.float32)})
    head = bytearray(head)
    for at, byte in changes:
        head[at % len(head)] = byte
    with suppress(wire.MessageError):
        message, decoded = wire.decode([bytes(head[:length]), *rest])
        assert sum(array.nbytes for array in decoded.values()) <= 26
        assert isinstance(message.get("header", HEADER).seq, int)


@given(st.lists(st.binary(), max_size=3) | st.builds(lambda value: [msgpack.packb(value)], PLAIN))
def test_random_parts_are_refused(parts):
    with pytest.raises(wire.MessageError):
        wire.decode(parts)


@pytest.mark.parametrize(
    "parts",
    [
        [msgpack.packb({"arrays": {"x": array_of("<f8", [10**6, 10**6])}}), bytes(8)],
        [msgpack.packb({"arrays": {"x": array_of("|O", [1])}}), bytes(8)],
        [msgpack.packb({"arrays": {"x": array_of("<f8", [-1, -1])}}), bytes(8)],
        [msgpack.packb({"arrays": {"x": array_of("<f8", [1])}})],
        [msgpack.packb({"arrays": {}}), bytes(8)],
        [msgpack.packb({"arrays": {}, "header": {"seq": "first"}})],
        [b"\xdd\x00\x0c\x00\x00" * 1000 + bytes(900_000)],  # nested lists that each claim 786,432 items
        [b"\xc6\xff\xff\xff\xff"],
        [msgpack.packb({"arrays": {}, "padding": bytes(wire.MAX_HEAD_BYTES)})],
        [msgpack.packb({"arrays": {str(n): array_of("|u1", [0]) for n in range(1025)}}), *[b""] * 1025],
    ],
    ids=lambda _: "",
)
def test_a_malformed_or_oversized_message_allocates_nothing_large(parts):
    tracemalloc.start()
    try:
        with pytest.raises(wire.MessageError):
            wire.decode(parts)
        assert tracemalloc.get_traced_memory()[1] < 3 * wire.MAX_HEAD_BYTES
    finally:
        tracemalloc.stop()
