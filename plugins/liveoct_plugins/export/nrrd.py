"""The `nrrd` sink, for 3D Slicer."""

import numpy as np

from liveoct import sink
from liveoct_plugins.export.complex_parts import Part
from liveoct_plugins.export.one_file_each import OneFileEach


@sink()
class Nrrd(OneFileEach):
    """A volume for each array: the first under the name given, the others as NAME-ARRAY.nrrd."""

    def _write_out(self) -> None:
        for part, draft in self._draft_of.items():
            dtype = np.dtype("<i2" if self._description.arrays[part.array].class_names else "<f4")
            with draft.open("wb") as file:
                file.write(self._header(part, "short" if dtype.kind == "i" else "float").encode())
                file.writelines(plane.astype(dtype, copy=False).data for plane in self._planes(part))

    def _header(self, part: Part, type_name: str) -> str:
        times, bscans, depths, lines = self._shape
        sizes = [lines, depths, bscans, times] if min(times, bscans) > 1 else [lines, depths, bscans * times]
        steps_mm = self._steps_mm()
        time_axes = len(sizes) - 3
        fields = {"type": type_name, "dimension": len(sizes), "sizes": " ".join(map(str, sizes))}
        fields |= {"kinds": _by_axis(["domain"] * 3, "list", time_axes), "endian": "little", "encoding": "raw"}
        if all(steps_mm):
            directions = [f"({','.join(map(repr, row))})" for row in np.diag(np.array(steps_mm)).tolist()]
            fields |= {"space": "left-posterior-superior", "space directions": _by_axis(directions, "none", time_axes)}
            fields |= {"space units": '"mm" "mm" "mm"', "space origin": f"(0,0,{self._first_z_mm!r})"}
        else:
            fields["spacings"] = _by_axis([repr(step) if step else "nan" for step in steps_mm], "nan", time_axes)
            fields["units"] = _by_axis(['"mm"' if step else '""' for step in steps_mm], '""', time_axes)
        record = self._provenance([part]).replace("\\", "\\\\")
        return "NRRD0005\n" + "".join(f"{key}: {value}\n" for key, value in fields.items()) + f"liveoct:={record}\n\n"

    def _steps_mm(self) -> tuple[float | None, float | None, float | None]:
        """Along the file's first three axes."""
        times, bscans, _, _ = self._shape
        line_mm, depth_mm, bscan_mm = self._spacing_mm
        if bscans > 1:
            return line_mm, depth_mm, bscan_mm
        if times > 1:  # the third axis is time
            return line_mm, depth_mm, None
        return line_mm, depth_mm, bscan_mm or line_mm  # one slice has no spacing to get wrong


def _by_axis(of_space: list[str], of_time: str, time_axes: int) -> str:
    return " ".join(of_space + [of_time] * time_axes)
