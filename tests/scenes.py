"""Random scenes of an operation on the simulator, and how the map does on each."""

import numpy as np
from scipy import ndimage

import liveoct

INSTRUMENTS = ("swept-1310", "spectral-930")
TOLERANCE = 0.25
RIM_UM = 100
"""Beside blood or steel, unknown is a fair answer."""

KINDS = {
    "dry": lambda u: {},
    "dim": lambda u: {"snr_db": u(18, 26)},
    "grey over white": lambda u: {"layers_per_mm": [u(2.3, 3), u(5.5, 7)], "layer_um": u(260, 600)},
    "clear saline": lambda u: {"fluid_um": u(30, 300), "closer_um": -150},
    "turbid saline": lambda u: {"fluid_um": u(50, 350), "fluid_per_mm": u(0.1, 1), "closer_um": -200},
    "probe in turbid saline": lambda u: {"fluid_um": u(230, 280), "fluid_per_mm": u(0.1, 1), "closer_um": 0},
    "deep turbid saline": lambda u: {"fluid_um": 2500, "fluid_per_mm": u(0.2, 0.8), "closer_um": -3300},
    "window": lambda u: {"window_um": u(100, 200), "reflection_db": u(10, 22), "snr_db": u(25, 33), "closer_um": -100},
    "instrument": lambda u: {"steel_um": u(300, 1500), "snr_db": u(22, 36)},
    "half folded": lambda u: {"closer_um": u(450, 1000)},
    "upside down": lambda u: {"closer_um": u(1200, 1900)},
    "autocorrelation": lambda u: {"autocorrelation": True, "snr_db": u(42, 50)},
    "pulsing": lambda u: {"repeats": 4, "pulsation_um": u(5, 80)},
    "slipping": lambda u: {"repeats": 3, "pulsation_um": u(5, 40), "drift_lines": round(u(1, 6))},
    "blood": lambda u: {"repeats": round(u(2, 4)), "blood_um": u(50, 400), "pulsation_um": u(0, 30), "closer_um": -300},
    "pool of blood": lambda u: {"repeats": 2, "blood_um": u(60, 250), "blood_width_um": u(300, 700), "closer_um": -100},
    "vessel": lambda u: {"repeats": round(u(2, 4)), "vessel_um": u(80, 350), "vessel_depth_um": u(10, 150)},
}


def draw(kind, instrument, seed):
    """The simulator's settings."""
    uniform = np.random.default_rng([seed, list(KINDS).index(kind)]).uniform
    common = {"layers_per_mm": [uniform(3.3, 8.5)], "snr_db": uniform(26, 42), "reflection_db": uniform(0, 15)}
    fixed = {"scene": "phantom", "instrument": instrument, "bscans": 1, "truth": True, "seed": seed, "moving": False}
    return fixed | common | {"closer_um": uniform(-150, 100)} | KINDS[kind](uniform)


def run(values, own_floor=False, pipeline="attenuation"):
    """With `own_floor`, the stages get no reference lines, and so estimate the noise floor."""
    feed = liveoct.open("simulator", settings={f"source.{key}": value for key, value in values.items()})
    truth, system = list(feed), feed.description.system
    reference = feed.description.reference_lines
    background = liveoct.make_system({"background": reference.mean(axis=0) if own_floor else reference})
    spectra = np.array([frame["spectra"] for frame in truth])
    return liveoct.process(spectra, pipeline, system=system.overridden_by(background)), truth[-1]


def score(values, own_floor=False):
    """The share of lines with a wrong value, and that of the owed lines with a right one, or NaN if none is owed."""
    results, truth = run(values, own_floor)
    description, found = results.description, results["en_face"][0, 0]
    states = truth["true_state"] if "true_state" in truth else np.zeros(len(found), int)
    is_right = (np.abs(found / values["layers_per_mm"][0] - 1) <= TOLERANCE) & (states != 2)
    is_clear = (states == 0) & (truth["true_surface"] < 0.6 * description.depths) & (truth["true_surface"] > 8)
    is_owed = ndimage.minimum_filter1d(is_clear, 2 * round(RIM_UM / description.system.line_pitch_um) + 1)
    return np.mean(np.isfinite(found) & ~is_right), is_right[is_owed].mean() if is_owed.any() else np.nan
