"""The tissue's surface in a tracker's coordinates. Run this file to try it with a simulated hand-held probe."""

import numpy as np

import liveoct
from liveoct import ArraySpec, Axis

POSE = ArraySpec(axes=(Axis(name="row", size=4), Axis(name="column", size=4)), dtype="float64", unit="mm")
POINTS = ArraySpec(axes=("line", Axis(name="xyz", size=3)), dtype="float64", unit="mm")


@liveoct.stage(gives={"surface_points": POINTS})
def surface_points(surface, pose, description: liveoct.Description):
    """`pose` takes the probe's x (along the lines), y and z (along the beam) to the tracker's, in mm."""
    line, depth = description.axis("line"), description.axis("depth")
    if line.unit != "mm" or depth.unit != "mm":
        raise liveoct.InputError("points need the pixel size; give line_pitch_um and depth_pitch_um in a system file")
    in_probe = np.column_stack([line.values(), np.zeros(line.size), surface * depth.step, np.ones(line.size)])
    return (in_probe @ pose.T)[:, :3]


@liveoct.source()
class TrackedProbe:
    """An unsteady hand moves it over a flat, simulated slab, whose surface lies at z = 1 mm."""

    LINES, DEPTHS, FRAMES, PITCH_MM = 128, 256, 8, 0.01

    def open(self, system):
        pitch_um = 1000 * self.PITCH_MM
        return liveoct.Description(
            frames=self.FRAMES,
            lines=self.LINES,
            samples=self.DEPTHS,
            dtype="float32",
            system=liveoct.System(content="intensity", line_pitch_um=pitch_um, depth_pitch_um=pitch_um, simulated=True),
            arrays={"pose": POSE},
        )

    def frames(self):
        random = np.random.default_rng(0)
        for number in range(self.FRAMES):
            pose = np.eye(4)
            pose[:3, 3] = 0.0, 0.1 * number, 0.3 * np.sin(number)
            below_mm = np.arange(self.DEPTHS) * self.PITCH_MM + pose[2, 3] - 1.0
            power = 1 + np.where(below_mm >= 0, 1e4 * np.exp(-6 * below_mm), 0)
            speckled = power * random.exponential(size=(self.LINES, self.DEPTHS))
            yield {"intensity": speckled.astype(np.float32), "pose": pose}


if __name__ == "__main__":
    liveoct.process(TrackedProbe(), liveoct.Pipeline(), out="tracked.mcap", force=True)
    results = liveoct.process("tracked.mcap", liveoct.Pipeline.load("structure").with_stage(surface_points))
    for name, z_mm in (
        ("from the probe", np.nanmedian(results["surface"], axis=1) * TrackedProbe.PITCH_MM),
        ("for the tracker", np.nanmedian(results["surface_points"][:, :, 2], axis=1)),
    ):
        print(f"the surface {name}: {z_mm.min():.2f} to {z_mm.max():.2f} mm")
