"""The `dcm` sink."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import Annotated

import numpy as np
import numpy.typing as npt
from pydantic import Field

from liveoct import Description, Frame, InputError, RunError, sink
from liveoct_plugins.export.one_file_each import OneFileEach
from liveoct_plugins.render import picture

LOWEST_DB, DB_PER_COUNT = -150.0, 0.005
"""A count of 0 means no data."""
MAX_PIXEL_BYTES = 2**32 - 2
Text = Annotated[str, Field(max_length=64, pattern=r"^[^\\\x00-\x1f]*$")]


@sink()
@dataclass(kw_only=True)
class Dicom(OneFileEach):
    """The image in dB as a multi-frame secondary capture, and attenuation as a parametric map in NAME-ARRAY.dcm."""

    patient_name: Annotated[Text, Field(description="Family^Given.")] = ""
    patient_id: Text = ""
    study_id: Annotated[Text, Field(max_length=16)] = ""
    body_part: Annotated[str, Field(pattern=r"^[A-Z_ ]{0,16}$", description="A DICOM term, such as BRAIN.")] = ""

    def _lay_out(self, description: Description) -> None:
        self._objects = import_module("liveoct_plugins.export.dicom_objects")  # pydicom is slow to import
        super()._lay_out(description)
        self._names = ["intensity", *(name for name in self._names if name != "intensity")]
        if other := next((name for name in self._names[1:] if description.arrays[name].unit != "1/mm"), None):
            raise InputError(f"arrays has '{other}', but DICOM takes only the image and attenuation; write it as .nrrd")
        if self._names[1:] and not all(self._spacing_mm[:2]):
            raise InputError("a DICOM map needs its pixel size; give line_pitch_um in a system file")
        if max(description.arrays["intensity"].shape) > 65_535:
            raise InputError("DICOM takes frames of 65,535 lines or depths at most; write .nrrd")
        for name in self._names:
            self._check_real(name, description.arrays[name].dtype)

    def write(self, frame: Frame) -> None:
        for name in frame.arrays.keys() & self._names:
            self._check_real(name, frame[name].dtype)
        super().write(frame)

    def _check_real(self, name: str, dtype: npt.DTypeLike | None) -> None:
        if np.dtype(dtype or float).kind == "c":
            raise InputError(f"'{name}' is complex, which DICOM can't hold; write .nrrd, .ome.tif, .h5 or .npz")

    def _usual(self, images: list[str]) -> list[str]:
        return [name for name in [picture.overlay_name(images)] if name]

    def _write_out(self) -> None:
        if np.prod(self._shape) * (4 if self._names[1:] else 2) > MAX_PIXEL_BYTES:
            raise RunError(f"{self.path} would pass DICOM's limit of 4 GB; write it in parts, with --range")
        identity = {"PatientName": self.patient_name, "PatientID": self.patient_id, "StudyID": self.study_id}
        scan = self._objects.Scan(
            self._shape, self._spacing_mm, self._layout[1], self._description.simulated, identity, self.body_part
        )
        middle = self._spools["intensity"].read(self._spools["intensity"].rows // 2, 1)[0]
        image = scan.image(LOWEST_DB, DB_PER_COUNT, picture.grey_range_db(middle) or (0, 1))
        for part, draft in self._draft_of.items():
            planes: Iterable[np.ndarray] = self._planes(part)
            if part.array == "intensity":
                dataset, frames, planes = image, scan.image_frames(), map(_counts, planes)
            else:
                label = self._description.arrays[part.array].label or part.array
                dataset = scan.attenuation_map(image, label, picture.ATTENUATION_RANGE_PER_MM)
                frames = scan.map_frames(image)
                if notes := picture.notes_of(self._description, [part.array]):
                    dataset.ImageComments = "; ".join(notes)
            self._objects.save(dataset, self._provenance([part]), frames, planes, draft)


def _counts(power: np.ndarray) -> np.ndarray:
    counts = np.clip(np.rint((picture.decibels(power) - LOWEST_DB) / DB_PER_COUNT), 1, 65_535)
    return np.asarray(np.nan_to_num(counts), "<u2")
