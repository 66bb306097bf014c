"""Taking a calibration's measurements from a scanner, with prompts."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import typer

from liveoct import System, unused_path
from liveoct_plugins.calibration.measurements import Measurement, fringes_of
from liveoct_plugins.calibration.phases import Fringe


def measure(source: str, system: System, out: Path) -> dict[str, Any]:
    """The arguments of `calibrate`. Each measurement is also saved, so that a failed fit costs none of them."""
    folder = unused_path(out.parent, "", f"{out.stem}-measurements")

    def take(name: str) -> Measurement:
        """The device is opened each time, so that no line is from before the prompt."""
        measurement = Measurement.of(source, system, f"{name}.npy")
        folder.mkdir(exist_ok=True)
        np.save(unused_path(folder, ".npy", name), measurement.lines.astype(measurement.description.dtype))
        return measurement

    def fault_of(mirror: Measurement) -> str:
        if mirror.is_saturated:
            return "It is saturated. Lower the light"
        fringes = fringes_of(mirror, reference.lines.mean(axis=0), None, None)
        return "" if Fringe.of(fringes, 0) else "It has no clear reflection"

    _ask("Block the sample arm, and press Enter")
    reference = take("reference")
    while reference.is_saturated:
        _ask("It is saturated. Lower the reference arm's light, and press Enter")
        reference = take("reference")
    print("Put a mirror in the focus. Move the REFERENCE arm to each of several depths over the whole range.")
    depths = _series(
        "Depth from zero delay in mm, or nothing to go on", lambda text: take(f"mirror{_mm(text):+g}"), fault_of
    )
    print("For the focus, leave the reference arm where it is in use, and move the MIRROR through the focus.")
    series = _series("Type y to measure, or nothing to finish", lambda _: take("focus"), fault_of)
    print(f"The measurements are in {folder}")
    return {
        "mirrors": [mirror for _, mirror in depths],
        "depths_mm": [_mm(text) for text, _ in depths],
        "reference": [reference],
        "focus": [mirror for _, mirror in series],
    }


def _series(
    prompt: str, take: Callable[[str], Measurement], fault_of: Callable[[Measurement], str]
) -> list[tuple[str, Measurement]]:
    taken = []
    while text := _ask(prompt):
        try:
            measurement = take(text)
        except ValueError:
            print(f"'{text}' is no depth. Type a number other than 0, such as 0.5.")
            continue
        if fault := fault_of(measurement):
            print(f"{fault}. Take it again.")
        else:
            taken.append((text, measurement))
    return taken


def _mm(text: str) -> float:
    depth_mm = float(text.replace(",", ".").lower().removesuffix("mm"))
    if not 0 < abs(depth_mm) < 1000:
        raise ValueError(text)
    return depth_mm


def _ask(prompt: str) -> str:
    return str(typer.prompt(prompt, default="", show_default=False)).strip()
