"""Results kept in memory, for notebooks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from liveoct.engine.status import Report
from liveoct.model.description import Description
from liveoct.model.errors import InputError, RunError
from liveoct.model.frame import Frame, Header, Place
from liveoct.sdk.drawing import DescribedFrame
from liveoct.sdk.extras import require_extra
from liveoct.sdk.plugin import sink
from liveoct.session.stacking import Rows, Stacker

if TYPE_CHECKING:
    import xarray


@dataclass(eq=False, repr=False)
class Results(Mapping[str, np.ndarray]):
    """Arrays by name with frames as the first axis, as in an `.npz` file. Empty if they went to a file.

    As the last line of a notebook's cell, they draw their middle frame.
    """

    description: Description
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    report: Report = field(init=False)
    _constants: frozenset[str] = field(default=frozenset(), init=False)
    """The arrays that have no row for each frame, such as `depth_mm`."""

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return f"Results({', '.join(f'{name}{array.shape}' for name, array in self.items())})"

    def frame(self, index: int) -> DescribedFrame:
        """The results of the frame in this row, with those of its group and its volume."""
        self._check_are_in_memory()
        place = self._place(index)
        header = Header(
            seq=int(self["seq"][index]),
            utc_ns=int(self["utc_ns"][index]),
            place=place,
            line_positions_mm=self["line_positions_mm"][index] if "line_positions_mm" in self else None,
            config_version=int(self["config_version"][index]),
        )
        rows = {per: np.cumsum(self._begins_row(per))[index] - 1 for per in ("frame", "group", "volume")}
        specs = self.description.arrays
        arrays = {name: array[rows[specs[name].per]] for name, array in self.items() if name in specs}
        return DescribedFrame(header, arrays, self.description)

    def to_xarray(self) -> "xarray.Dataset":
        """The same arrays, not copied, with named axes, coordinates and units. It needs the extra `xarray`."""
        require_extra("xarray", "xarray", "to_xarray()")
        from liveoct.session.dataset import as_dataset

        self._check_are_in_memory()
        row_labels = {
            "frame": self["seq"],
            "group": self["seq"][self._begins_row("group")],
            "volume": self["volume"][self._begins_row("volume")],
        }
        stacked = {name: array for name, array in self.items() if name not in self._constants}
        return as_dataset(self.description, stacked, row_labels)

    def _repr_png_(self) -> bytes | None:
        """Jupyter calls this. Of repeats it draws the last, since the first may lack results."""
        if not self.arrays:
            return None
        begins_group = self._begins_row("group")
        index = len(begins_group) // 2
        while index + 1 < len(begins_group) and not begins_group[index + 1]:
            index += 1
        return self.frame(index)._repr_png_()

    def _begins_row(self, per: str) -> np.ndarray:
        """bool (frame,): whether each is the first of those that share a row."""
        begins = np.ones(len(self["seq"]), bool)
        places = [self._place(index) for index in range(len(begins))]
        for index, (earlier, place) in enumerate(pairwise(places), 1):
            if per == "group":
                begins[index] = not place.repeats(earlier)
            elif per == "volume":
                begins[index] = place.volume != earlier.volume
        return begins

    def _place(self, index: int) -> Place:
        return Place(*(int(self[key][index]) for key in Place._fields))

    def _check_are_in_memory(self) -> None:
        if not self.arrays:
            raise InputError("these results went to a file; leave out `out` to have them in memory")


@sink()
class Collect:
    def __init__(self, *, into: Any) -> None:
        self._results: Results = into
        self._stacker = Stacker()
        self._rows: dict[str, list[np.ndarray]] = {}

    def prepare(self, description: Description) -> None:
        self._stacker.describe(description)

    def write(self, frame: Frame) -> None:
        self._keep(self._stacker.rows(frame))

    def close(self, complete: bool) -> None:
        if complete and not self._stacker.description.arrays:
            raise RunError("the pipeline gives no result; add a stage, or read the raw frames with liveoct.open")
        if complete and not self._rows:
            raise RunError("no frame came; check the ranges")
        if complete:
            self._keep(self._stacker.last_rows())
            stacked = {name: np.stack(self._rows.pop(name)) for name in list(self._rows)}
            self._results.description = self._stacker.description
            constants = self._stacker.constants()
            self._results.arrays = stacked | constants
            self._results._constants = frozenset(constants)

    def _keep(self, rows: Rows) -> None:
        for name, row in rows:
            self._rows.setdefault(name, []).append(row)
