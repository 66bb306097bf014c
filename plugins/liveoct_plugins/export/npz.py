"""The `npz` sink."""

import shutil
import zipfile

import numpy as np

from liveoct import sink
from liveoct_plugins.export.provenance import provenance
from liveoct_plugins.export.spool import Spooling


@sink()
class Npz(Spooling):
    """Each array with frames as a new first axis, plus their numbers, the depth axis and `metadata`."""

    def _write_out(self) -> None:
        constants = self._stacker.constants() | {"metadata": np.array(provenance(self._stacker))}
        with zipfile.ZipFile(self._draft, "w") as archive:
            for name, spool in self._spools.items():
                header = {"descr": spool.dtype.str, "fortran_order": False, "shape": (spool.rows, *spool.shape)}
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member, spool.file:
                    np.lib.format.write_array_header_1_0(member, header)
                    spool.file.seek(0)
                    shutil.copyfileobj(spool.file, member, 1 << 20)
            for name, array in constants.items():
                with archive.open(f"{name}.npy", "w") as member:
                    np.save(member, array, allow_pickle=False)
