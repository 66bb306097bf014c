from pathlib import Path

import numpy as np

import liveoct


@liveoct.sink(takes=("surface",))
class SurfaceLog:
    """Each frame's median distance to the surface, as CSV."""

    def __init__(self, *, path: Path, overwrite: bool = False):
        self.draft = liveoct.Draft(path, overwrite)  # refuses a file that exists, or that another run writes
        self.file = self.draft.path.open("w", encoding="utf-8")
        self.file.write("frame,distance_mm,share_with_surface\n")

    def prepare(self, description):
        if description.depth_pitch_mm is None:
            raise liveoct.InputError("the surface log needs a pixel size; give depth_pitch_um in a system file")
        self.pitch_mm = description.depth_pitch_mm

    def write(self, frame):
        surface_px = frame["surface"]  # NaN for a line that has none
        found_px = surface_px[np.isfinite(surface_px)]
        distance_mm = np.median(found_px) * self.pitch_mm if found_px.size else np.nan
        self.file.write(f"{frame.header.seq},{distance_mm:.4f},{found_px.size / surface_px.size:.2f}\n")

    def close(self, complete):
        with self.draft:  # unless it is committed, the draft is thrown away
            self.file.close()
            if complete:
                self.draft.commit()
