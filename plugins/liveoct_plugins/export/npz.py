"""The `npz` sink."""

import json
import shutil
import tempfile
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import IO

import numpy as np

from liveoct import Description, Frame, RunError, Stacker, check_output, sink
from liveoct_plugins.export.partial import whole_file

FORMAT_VERSION = 1


@dataclass
class _Spool:
    """One array's rows. A zip file takes one member at a time, so they wait on disk, not in memory."""

    file: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype
    rows: int = 0


@sink()
class Npz:
    """Each array with frames as a new first axis, plus their numbers, the depth axis and `metadata`."""

    def __init__(self, *, path: Path, overwrite: bool = False) -> None:
        self._path, self._overwrite = check_output(path, overwrite), overwrite
        self._stacker = Stacker()
        self._spools: dict[str, _Spool] = {}
        self._files = ExitStack()

    def prepare(self, description: Description) -> None:
        self._stacker.describe(description)

    def write(self, frame: Frame) -> None:
        try:
            self._spool(self._stacker.rows(frame))
        except OSError as error:
            raise RunError(f"{self._path}: {error.strerror}; write to a disk that has room") from error

    def close(self, complete: bool) -> None:
        with self._files:
            if not complete:
                return
            self._spool(self._stacker.last_rows())
            constants = self._stacker.constants() | {"metadata": np.array(_metadata(self._stacker))}
            with whole_file(self._path, self._overwrite) as partial, zipfile.ZipFile(partial, "w") as archive:
                for name, spool in self._spools.items():
                    header = {"descr": spool.dtype.str, "fortran_order": False, "shape": (spool.rows, *spool.shape)}
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member, spool.file:
                        np.lib.format.write_array_header_1_0(member, header)
                        spool.file.seek(0)
                        shutil.copyfileobj(spool.file, member, 1 << 20)
                for name, array in constants.items():
                    with archive.open(f"{name}.npy", "w") as member:
                        np.save(member, array, allow_pickle=False)

    def _spool(self, rows: Mapping[str, np.ndarray]) -> None:
        for name, row in rows.items():
            if name not in self._spools:
                file = self._files.enter_context(tempfile.TemporaryFile(dir=self._path.parent))  # noqa: SIM115
                self._spools[name] = _Spool(file, row.shape, row.dtype)
            self._spools[name].file.write(row.reshape(-1).view(np.uint8).data)
            self._spools[name].rows += 1


def _metadata(stacker: Stacker) -> str:
    description = stacker.description
    return json.dumps(
        {
            "format": FORMAT_VERSION,
            "liveoct": metadata.version("liveoct"),
            "simulated": description.simulated,
            "refractive_index": description.system.refractive_index,
            "pipeline": description.pipeline,
            "pipeline_by_config_version": stacker.pipelines,
            "arrays": {name: spec.model_dump(exclude={"attrs"}) for name, spec in description.arrays.items()},
        }
    )
