"""From a device's bytes to counts, which are unsigned and run from 0 to 2^bits - 1 whatever the device sends."""

import re
from dataclasses import dataclass
from typing import Any, Literal

import numba
import numpy as np

import liveoct
from liveoct import InputError


@dataclass(frozen=True)
class Encoding:
    """Offset binary is unsigned. A line is `skip` samples to leave out, then those that count."""

    bits: int
    word_bits: int = 16
    """8 or 16, unless it is packed."""
    packing: Literal["none", "lsb", "gige"] = "none"
    """`lsb` is a stream of bits, as in Mono12p. `gige` is Mono12Packed."""
    signed: bool = False
    left_aligned: bool = False
    big_endian: bool = False
    channels: int = 1
    """1, 2 or 4."""
    skip: int = 0

    @classmethod
    def of_pixel_format(cls, name: str) -> "Encoding":
        """By its GenICam name."""
        match = re.fullmatch(r"Mono(8|10|12|14|16)(p|Packed|s)?", name)
        if not match or (match[2] == "Packed" and match[1] not in ("10", "12")):
            raise InputError(f"pixel_format is '{name}'; give Mono8 to Mono16, or a packed one such as Mono12p")
        packing: Any = {"p": "lsb", "Packed": "gige"}.get(match[2], "none")
        return cls(int(match[1]), 8 if match[1] == "8" else 16, packing, signed=match[2] == "s")

    @property
    def dtype(self) -> str:
        return "uint8" if self.word_bits == 8 else "uint16"

    @property
    def stored_bits(self) -> int:
        """The room that a sample takes."""
        return {"none": self.word_bits, "lsb": self.bits, "gige": 12}[self.packing]

    def nbytes(self, lines: int, samples: int) -> int:
        bits = lines * (self.skip + samples) * self.channels * self.stored_bits
        return (bits + 7) // 8

    def decode(self, data: Any, lines: int, samples: int, channel: int = 0) -> np.ndarray:
        """(line, sample), as a copy: the device may have its buffer back at once."""
        raw = np.frombuffer(data, np.uint8, self.nbytes(lines, samples))
        shape = (lines, (self.skip + samples) * self.channels)
        counts = liveoct.empty((lines, samples), self.dtype)
        if self.packing == "none":
            words = raw.view(self.dtype).reshape(shape)
        else:
            words = liveoct.empty(shape, self.dtype)
            unpack = _unpack_bits if self.packing == "lsb" else _unpack_pairs
            unpack(liveoct.read_only(raw), self.bits, words.reshape(-1))
        shift = self.word_bits - self.bits if self.left_aligned else 0
        turn = 8 if self.big_endian and self.word_bits == 16 else 0
        # All channels of a sample as one wide word, since a shift vectorises and a stride doesn't.
        wide = liveoct.read_only(words.view(f"u{words.itemsize * self.channels}"))
        sign = 1 << (self.bits - 1) if self.signed else 0
        if wide.itemsize == 1 and self.bits == 8:  # x86 has no shift of bytes, and these need none
            return np.asarray(np.bitwise_xor(wide[:, self.skip :], sign, out=counts))
        _convert(wide, self.skip, channel * self.word_bits, turn, shift, 2**self.bits - 1, sign, counts)
        return counts


@numba.njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def _convert(
    wide: np.ndarray, skip: int, lane: int, turn: int, shift: int, mask: int, sign: int, counts: np.ndarray
) -> None:
    """One pass for every case. The casts and masks let the compiler keep to the narrowest type."""
    word, top = counts.dtype.type, np.iinfo(counts.dtype).bits - 1
    lane, right, left, down = lane & (np.iinfo(wide.dtype).bits - 1), turn & top, -turn & top, shift & top
    for line in range(len(counts)):
        source, target = wide[line, skip:], counts[line]
        for sample in range(len(target)):
            own = word(source[sample] >> lane)
            target[sample] = word(word(word(own >> right) | word(own << left)) >> down) & word(mask) ^ word(sign)


@numba.njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def _unpack_bits(raw: np.ndarray, bits: int, words: np.ndarray) -> None:
    last = np.uint64(len(raw) - 1)
    for index in range(len(words)):
        at = np.uint64(index * bits >> 3)
        held = raw[at] | raw[min(at + np.uint64(1), last)] << 8 | raw[min(at + np.uint64(2), last)] << 16
        words[index] = held >> (index * bits & 7) & ((1 << bits) - 1)


@numba.njit(nogil=True, cache=True)  # type: ignore[untyped-decorator]
def _unpack_pairs(raw: np.ndarray, bits: int, words: np.ndarray) -> None:
    """Three bytes: the high bits of one, the low bits of both, the high bits of the other."""
    low = bits - 8
    for index in range(len(words)):
        at, second = index // 2 * 3, index % 2
        words[index] = np.int64(raw[at + 2 * second]) << low | (raw[at + 1] >> 4 * second) & ((1 << low) - 1)
