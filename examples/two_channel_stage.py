"""Retardation from the two channels of a polarisation-sensitive scanner. Run this file to try it on a simulated one."""

import numpy as np

import liveoct

RETARDATION = liveoct.ArraySpec(axes=("line", "depth"), dtype="float32", unit="degrees", range=(0, 90))


@liveoct.stage(gives={"retardation": RETARDATION})
def retardation(intensity, intensity_1, *, lowest_power: float = 1.0):
    """arctan(sqrt(cross-polarised / co-polarised power)), for circular light going in. NaN in the noise."""
    degrees = np.degrees(np.arctan2(np.sqrt(intensity_1), np.sqrt(intensity)))
    return np.where(intensity + intensity_1 > lowest_power, degrees, np.nan).astype(np.float32)


def pipeline() -> liveoct.Pipeline:
    """The built-in reconstruction once for each channel, and then the stage."""
    second = {"inputs": {"spectra": "channel_1"}, "outputs": {"intensity": "intensity_1", "line_flags": "flags_1"}}
    both = liveoct.Pipeline().with_stage("reconstruct").with_stage("reconstruct", "reconstruct_1", **second)
    return both.with_stage(retardation)


def birefringent_slab(degrees_per_px: float, surface_px: int = 60) -> np.ndarray:
    """Simulated spectra, as (frame, line, sample, channel)."""
    random = np.random.default_rng(0)
    below_px = np.arange(513) - surface_px
    real, imaginary = random.normal(size=(2, 3, 400, 513))
    field = (real + 1j * imaginary) * np.where(below_px > 0, np.exp(-below_px / 90), 0)
    turned = np.radians(degrees_per_px * below_px)
    fringes = np.stack([np.fft.irfft(field * np.cos(turned)), np.fft.irfft(field * np.sin(turned))], axis=-1)
    return random.normal(2000 + 8000 * fringes, 1).astype(np.uint16)


if __name__ == "__main__":
    from matplotlib.figure import Figure

    np.save("two-channels.npy", birefringent_slab(degrees_per_px=1.5))
    results = liveoct.process("two-channels.npy", pipeline(), system={"simulated": True})
    for below_px in (10, 30, 50):
        degrees = np.nanmedian(results["retardation"][:, :, 60 + below_px])
        print(f"{below_px} px below the surface: {degrees:.1f} degrees")

    figure = Figure((8, 3.5), layout="constrained")
    pane = figure.subplots(subplot_kw={"title": "SIMULATED: retardation", "xlabel": "line", "ylabel": "depth (px)"})
    figure.colorbar(pane.imshow(results["retardation"][0].T, aspect="auto"), label="degrees")
    figure.savefig("retardation.png", dpi=130)
