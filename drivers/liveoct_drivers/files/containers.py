"""MAT, HDF5 and `.npz` files: several named arrays, whose axes no rule fixes."""

from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field

from liveoct import Description, Frame, InputError, System, reader
from liveoct.stored import Variable, Variables, container_format, open_variables
from liveoct.stored.axes import (
    MAX_CHANNELS,
    ORDERS,
    AxesSetting,
    ChannelSetting,
    Names,
    ambiguous,
    typed_axes,
    usual_axes,
)
from liveoct_drivers.files.axes import found_axes
from liveoct_drivers.files.base import FileReader
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.own_exports import IMAGE, Export, StoredHeaders
from liveoct_drivers.files.scales import check_no_other_scale
from liveoct_drivers.files.stack import Stack

VariableSetting = Annotated[str | None, Field(description="The array's name, such as scan.data, if there are several.")]
MIN_SAMPLES = 16


class Container(FileReader):
    def __init__(
        self, path: Path, *, variable: VariableSetting = None, axes: AxesSetting = None, channel: ChannelSetting = None
    ) -> None:
        super().__init__(path)
        self._variable, self._channel = variable, channel
        self.axes = axes
        """As the file shows them. Once it is open, those that were found."""
        self._headers: StoredHeaders | None = None
        self._resources = ExitStack()

    def close(self) -> None:
        self._resources.close()

    def _open(self, system: System) -> Description:
        self._variables = variables = self._resources.enter_context(closing(open_variables(self._path)))
        export = Export.described_by(variables.metadata())
        name = _chosen(variables, self._variable or (IMAGE if export and IMAGE in variables.shapes else None))
        variable, where = variables.open(name), f"{self._path}, {name!r:.60}"
        is_our_image = export is not None and name == IMAGE
        if is_our_image:
            self.axes = self.axes or ORDERS[3][0]
        names = self._stored_axes(variable, variables.is_matlab, system, where)
        self.axes = names[::-1] if variable.is_reversed else names
        self._stack = Stack(variable.array, names, self._channel, where, variable.whole_frames)
        if variable.whole_frames == 0:
            raise InputError(f"{self._path} is unfinished, and has no whole frame; record it again")
        if variable.whole_frames:
            self._note_unfinished(variable.whole_frames)
        if export and is_our_image:
            check_no_other_scale(system, "intensity", f"{self._path} is liveoct's", export)
            self._headers = StoredHeaders.of(variables, *self._stack.shape[:2])
            carried = export.calibration | {"content": "intensity"}
            return self._stack.describe(system, carried).changed(has_scale=export.has_scale)
        self._mention_tables(variables, system)
        return self._stack.describe(system, export.mark if export else None)

    def _frames_from(self, first: int) -> Iterator[np.ndarray | Frame]:
        for number, frame in enumerate(self._stack.frames_from(first), first):
            if self._headers and not isinstance(frame, Frame):
                yield Frame(self._headers[number], {IMAGE: frame})
            else:
                yield frame
        if first == 0:
            self._variables.verify()

    def _stored_axes(self, variable: Variable, is_matlab: bool, system: System, where: str) -> Names:
        shape, step = variable.array.shape, -1 if variable.is_reversed else 1
        if variable.whole_frames == 0 and 0 in shape:
            raise InputError(f"{self._path} is unfinished, and has no whole frame; record it again")
        if self.axes:
            return typed_axes(self.axes, shape[::step], where)[::step]
        if len(shape) in (2, 3) and 0 not in shape:
            habit = None if is_matlab else ORDERS[len(shape)][0][::step]
            return found_axes(variable.array, system, where, habit, variable.is_reversed)
        if not is_matlab:
            return usual_axes(shape[::step], where)[::step]
        if len(shape) == 4 and shape[-1] > MAX_CHANNELS:
            raise ambiguous(shape[::-1], [("sample", "line", "frame", "volume")], where)
        return usual_axes(shape, where)

    def _mention_tables(self, variables: Variables, system: System) -> None:
        _, lines, samples = self._stack.shape
        tables = [name for name, shape in variables.shapes.items() if _long_sizes(shape) == [samples]]
        if tables and lines > 1 and system.content == "spectra" and not system.has_k_table:
            log.warning(
                "%s also holds %s; if that is its calibration, give it as in --set system.wavelengths_nm=%s:NAME",
                *(self._path, ", ".join(f"{name!r:.60}" for name in tables[:5]), self._path),
            )


@reader(recognises=lambda path, head: container_format(path) == "mat")
class Mat(Container):
    """One array of a MAT v5 file, which may lie in a struct or a cell."""


@reader(recognises=lambda path, head: container_format(path) == "hdf5")
class Hdf5(Container):
    """One dataset of an HDF5 file, which includes vortex's output, MAT v7.3 and liveoct's own export."""


@reader(recognises=lambda path, head: container_format(path) == "npz")
class Npz(Container):
    """One array of NumPy's archive, which includes liveoct's own export."""


def _chosen(variables: Variables, asked: str | None) -> str:
    """The one that was asked for, or else the only one that could hold frames."""
    path, shapes = variables.path, variables.shapes
    if asked and (found := variables.find(asked)):
        return found
    if variables.largest and variables.largest not in shapes and not asked:
        raise InputError(
            f"{path}: its largest variable, {variables.largest!r:.60}, is no array of numbers; "
            "save the scans as one, or name another with --set source.variable=NAME"
        )
    long = [name for name, shape in shapes.items() if max(shape, default=0) >= MIN_SAMPLES]
    likely = [name for name in long if len(_long_sizes(shapes[name])) > 1] or long
    if not likely:
        raise InputError(f"{path} holds no array of numbers that could be scans; save them as one")
    if len(likely) == 1 and not asked:
        return likely[0]
    fault = f"has no array '{asked}'" if asked else "holds several arrays"
    raise InputError(f"{path} {fault}; choose with --set source.variable=NAME from {variables.choices(likely)}")


def _long_sizes(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]
