"""NumPy's `.npz`: a zip of `.npy` files. Nothing in it is ever unpickled."""

import struct
import zipfile
from dataclasses import dataclass, replace
from typing import IO

import numpy as np

from liveoct.model.errors import InputError
from liveoct.stored.blocks import OnDisk
from liveoct.stored.variables import MAX_METADATA_BYTES, METADATA, Variable, Variables

_PIECE_BYTES = 1 << 20
_LOCAL_HEADER = struct.Struct("<26x2H")
"""Before each member. It ends with the lengths of two fields that follow it."""


def is_npz(head: bytes) -> bool:
    """By the name of its first member, so that a cut one is known too."""
    if not head.startswith(b"PK\3\4") or len(head) < _LOCAL_HEADER.size:
        return False
    name_bytes, _ = _LOCAL_HEADER.unpack_from(head)
    return head[_LOCAL_HEADER.size : _LOCAL_HEADER.size + name_bytes].endswith(b".npy")


@dataclass(frozen=True)
class _Deflated:
    """Going forward in it is quick. Going back inflates it again from its start."""

    member: IO[bytes]
    layout: OnDisk

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def dtype(self) -> np.dtype:
        return self.layout.dtype

    def __getitem__(self, leading: tuple[int, ...]) -> np.ndarray:
        return self.layout.read_from(self.member, leading)


class NpzVariables(Variables):
    def _list(self) -> None:
        self._zip = self._resources.enter_context(zipfile.ZipFile(self.path))
        self._members: dict[str, tuple[zipfile.ZipInfo, OnDisk, bool]] = {}
        self._unverified: list[IO[bytes]] = []
        for info in self._zip.infolist():
            self._count_one(nesting=0)
            if not info.filename.endswith(".npy"):
                continue
            if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):  # others inflate with no limit
                raise InputError(f"{self.path} is compressed in a way that NumPy doesn't use; save it with np.savez")
            with self._zip.open(info) as member:
                layout, is_fortran = OnDisk.of_npy(self.path, member)
            name = info.filename.removesuffix(".npy")
            self._members[name] = (info, layout, is_fortran)
            if name != METADATA:
                self._note(name, layout.shape[::-1] if is_fortran else layout.shape, layout.dtype.kind in "iufc")

    def open(self, name: str) -> Variable:
        info, layout, is_fortran = self._members[name]
        if info.file_size < layout.end:
            raise InputError(f"{self.path} is cut within {name!r:.60}; copy it again")
        member = self._resources.enter_context(self._zip.open(info))
        self._unverified.append(member)
        if info.compress_type == zipfile.ZIP_DEFLATED:
            return Variable(_Deflated(member, layout), is_fortran)
        with self.path.open("rb") as file:
            file.seek(info.header_offset)
            start = info.header_offset + _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size)))
        return Variable(replace(layout, offset=start + layout.offset), is_fortran)

    def verify(self) -> None:
        """zipfile compares a member's checksum once it has read all of it. A deflated one goes on from where it is."""
        for member in self._unverified:
            try:
                while member.read(_PIECE_BYTES):
                    pass
            except zipfile.BadZipFile:
                member.seek(0)  # so that the next pass fails too
                raise
        self._unverified.clear()

    def metadata(self) -> str:
        if METADATA not in self._members:
            return ""
        _, layout, _ = self._members[METADATA]
        if layout.dtype.kind != "U" or layout.shape or layout.end > MAX_METADATA_BYTES:
            return ""
        return str(self.open(METADATA).array[()])
