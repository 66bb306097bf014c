"""Results kept in memory, for notebooks."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from liveoct.engine.status import Report
from liveoct.model.description import Description
from liveoct.model.errors import RunError
from liveoct.model.frame import Frame
from liveoct.sdk.plugin import sink
from liveoct.session.stacking import Rows, Stacker


@dataclass(eq=False, repr=False)
class Results(Mapping[str, np.ndarray]):
    """Arrays by name with frames as the first axis, as in an `.npz` file. Empty if they went to a file."""

    description: Description
    arrays: dict[str, np.ndarray] = field(default_factory=dict)
    report: Report = field(init=False)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.arrays[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.arrays)

    def __len__(self) -> int:
        return len(self.arrays)

    def __repr__(self) -> str:
        return f"Results({', '.join(f'{name}{array.shape}' for name, array in self.items())})"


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
        if complete and not self._rows:
            raise RunError("no frame came; check the ranges")
        if complete:
            self._keep(self._stacker.last_rows())
            stacked = {name: np.stack(self._rows.pop(name)) for name in list(self._rows)}
            self._results.description = self._stacker.description
            self._results.arrays = stacked | self._stacker.constants()

    def _keep(self, rows: Rows) -> None:
        for name, row in rows:
            self._rows.setdefault(name, []).append(row)
