"""What liveoct's own exports say about their image, so that it reads back as it was."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from liveoct import Header, Place
from liveoct.stored import Stored, Variables

IMAGE = "intensity"
_KEYS_OF_AN_IMAGE = (
    "name", "calibrated_at", "line_pitch_um", "frame_pitch_um", "noise_db", "ignore_depths_px", "rolloff_w",
    "rolloff_db", "focus_mm", "rayleigh_mm", "na", "multiple_scattering", "refractive_index", "medium_index",
)  # fmt: skip
_KEYS_OF_A_SCAN = ("frames_per_volume", "repeats", "compounded", "slow_axis")


@dataclass(frozen=True)
class Export:
    provenance: dict[str, Any]

    @classmethod
    def described_by(cls, text: object) -> "Export | None":
        """None for any other text."""
        if not (isinstance(text, str) and text.startswith('{"format": ') and '"liveoct": ' in text[:100]):
            return None
        return cls(json.loads(text))

    @property
    def arrays(self) -> list[str]:
        return list(self.provenance["arrays"])

    @property
    def has_scale(self) -> bool:
        """False if the image was made from a picture, at a guessed scale."""
        return bool(self.provenance.get("has_scale", True))

    @property
    def mark(self) -> dict[str, Any]:
        """The key of a system file that holds for all of its arrays."""
        return {"simulated": self.provenance["simulated"]}

    @property
    def calibration(self) -> dict[str, Any]:
        """The keys of a system file that hold for its image. Those of raw spectra have had their effect."""
        stored = self.provenance["calibration"]
        keys = {key: stored[key] for key in _KEYS_OF_AN_IMAGE if key in stored}
        depth = self.provenance["arrays"][IMAGE]["axes"][1]
        if depth["unit"] == "mm":
            keys["depth_pitch_um"] = 1000 * depth["step"]
        keys["scan"] = {key: stored["scan"][key] for key in _KEYS_OF_A_SCAN if key in stored["scan"]}
        if "seq" in self.provenance:  # a format of volumes, where each repeat is another time
            keys["scan"] |= {"frames_per_volume": len(self.provenance["seq"][0]), "repeats": 1, "compounded": False}
        return keys | self.mark

    def order_of_scan(self, planes: int) -> Sequence[int]:
        """The numbers of a file's planes, as they were taken. A volume may be stored with its last B-scan first."""
        bscans = self.provenance.get("bscan", [])
        if bscans == sorted(bscans):
            return range(planes)
        return sorted(range(planes), key=lambda plane: (plane // len(bscans), -plane))


@dataclass(frozen=True)
class StoredHeaders:
    """Of an `.npz` or HDF5 export, which may begin within a volume and lack frames. Older ones have only places."""

    places: np.ndarray
    """(frame, 3)."""
    utc_ns: np.ndarray
    line_positions_mm: Stored | None

    @classmethod
    def of(cls, variables: Variables, frames: int, lines: int) -> "StoredHeaders | None":
        shapes = variables.shapes
        if any(shapes.get(name) != (frames,) for name in Place._fields):
            return None
        places = np.column_stack([variables.open(name).array[()] for name in Place._fields]).astype(np.int64)
        utc_ns, positions_mm = np.zeros(frames, np.int64), None
        if shapes.get("utc_ns") == (frames,):
            utc_ns = variables.open("utc_ns").array[()].astype(np.int64)
        if shapes.get("line_positions_mm") == (frames, lines, 2):
            positions_mm = variables.open("line_positions_mm").array
        return cls(places, utc_ns, positions_mm)

    def __getitem__(self, number: int) -> Header:
        positions_mm = None if self.line_positions_mm is None else self.line_positions_mm[number,]
        place = Place(*self.places[number].tolist())
        return Header(utc_ns=int(self.utc_ns[number]), place=place, line_positions_mm=positions_mm)
