"""The classes of `line_state`, and what each means to the person who holds the probe."""

from enum import IntEnum

import numpy as np

from liveoct import Description, Place, read_only


class State(IntEnum):
    """Recordings and exports hold these numbers, so a new state goes at the end."""

    TISSUE = 0
    AIR = 1
    SATURATED = 2
    FOLDED = 3
    OBSTRUCTED = 4
    FLOWING = 5
    FAINT = 6
    MOVED = 7
    FLUID = 8
    NO_SIGNAL = 9


NAMES = tuple(state.name.lower() for state in State)
ADVICE = {
    "air": "No tissue",
    "saturated": "Glare: tilt the probe",
    "folded": "Too close: raise the probe",
    "obstructed": "Instrument",
    "flowing": "Blood: rinse",
    "faint": "Too faint: move closer",
    "moved": "Moved: hold still",
    "fluid": "Fluid: suction",
    "no_signal": "No signal",
}


def tissue_surface(surface: np.ndarray, line_state: np.ndarray | None) -> np.ndarray:
    """The surface of the lines that may have values, and NaN in all others. It takes CuPy's arrays too."""
    if line_state is None:
        return surface
    blanked = surface.copy()
    blanked[line_state != State.TISSUE.value] = np.nan
    return read_only(blanked) if type(blanked) is np.ndarray else blanked


def looks_for_flow(description: Description) -> bool:
    scan = description.system.scan
    return scan.repeats > 1 and not scan.compounded


def is_unchecked(description: Description, place: Place) -> bool:
    """Whether it is a first repeat, whose blood only the next can show. Nothing draws its values."""
    return place.repeat == 0 and looks_for_flow(description) and "line_state" in description.arrays
