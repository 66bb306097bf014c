"""The `nrrd` sink, for 3D Slicer."""

from contextlib import ExitStack

import numpy as np

from liveoct import Description, sink
from liveoct_plugins.export.partial import whole_file
from liveoct_plugins.export.volumes import Volumes


@sink()
class Nrrd(Volumes):
    """A volume for each array: the first under the name given, the others as NAME-ARRAY.nrrd."""

    def prepare(self, description: Description) -> None:
        super().prepare(description)
        self._paths = self._one_file_each()

    def _finish(self) -> None:
        with ExitStack() as files:
            for name, path in zip(self._names, self._paths, strict=True):
                dtype = np.dtype("<i2" if self._description.arrays[name].class_names else "<f4")
                with files.enter_context(whole_file(path, self.overwrite)).open("wb") as file:
                    file.write(self._header(name, "short" if dtype.kind == "i" else "float").encode())
                    file.writelines(plane.astype(dtype, copy=False).data for plane in self._planes(name))

    def _header(self, name: str, type_name: str) -> str:
        times, bscans, depths, lines = self._shape
        sizes = [lines, depths, bscans, times] if min(times, bscans) > 1 else [lines, depths, bscans * times]
        line_mm, depth_mm, bscan_mm = self._spacing_mm
        # One slice has no spacing to get wrong, and a series in time has none at all.
        third_mm = bscan_mm if bscans > 1 else (bscan_mm or line_mm) if times == 1 else None
        steps_mm, more = (line_mm, depth_mm, third_mm), len(sizes) - 3
        fields = {"type": type_name, "dimension": len(sizes), "sizes": " ".join(map(str, sizes))}
        fields |= {"kinds": "domain domain domain" + " list" * more, "endian": "little", "encoding": "raw"}
        if all(steps_mm):
            directions = " ".join(f"({','.join(map(repr, row))})" for row in np.diag(np.array(steps_mm)).tolist())
            fields |= {"space": "left-posterior-superior", "space directions": directions + " none" * more}
            fields |= {"space units": '"mm" "mm" "mm"', "space origin": f"(0,0,{self._first_bscan_mm!r})"}
        else:
            fields["spacings"] = " ".join(repr(step) if step else "nan" for step in steps_mm) + " nan" * more
            fields["units"] = " ".join('"mm"' if step else '""' for step in steps_mm) + ' ""' * more
        record = self._provenance([name]).replace("\\", "\\\\")
        return "NRRD0005\n" + "".join(f"{key}: {value}\n" for key, value in fields.items()) + f"liveoct:={record}\n\n"
