"""The `import-octproz` command."""

from pathlib import Path
from typing import Annotated, Any

import numpy as np
import tomli_w
import typer

from liveoct import InputError, check_output, make_system, note_input, tracks_files, whole_files
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.octproz_settings import Settings


@tracks_files
def import_octproz(
    settings: Annotated[Path, typer.Argument(help="OCTproZ's settings.ini, or a recording's _meta.txt.")],
    out: Annotated[Path, typer.Option(metavar="FILE.toml", help="The system file to write.")],
    samples: Annotated[int | None, typer.Option(min=16, max=65_536, help="If the settings don't say.")] = None,
    band_nm: Annotated[
        tuple[float, float] | None, typer.Option(metavar="FIRST LAST", help="Wavelengths at the ends of a raw line.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Overwrite an existing file.")] = False,
) -> None:
    """Turn OCTproZ's resampling and dispersion into a system file."""
    note_input(settings)
    check_output(out, force)
    read = Settings(settings)
    if not (samples := samples or read.acquired("width")):
        raise InputError(f"{settings} doesn't give the line length of the system that was in use; add --samples N")
    given: dict[str, Any] = {"version": 1, "samples": samples} | ({"band_nm": band_nm} if band_nm else {})
    values = given | read.calibration(samples, make_system(given, "the options"))
    system = make_system(values, str(settings))
    system.check_fits(samples, str(settings))
    tables = {key: value.tolist() for key in values if isinstance(value := getattr(system, key), np.ndarray)}
    with whole_files([out], force) as (draft,):
        draft.write_text(tomli_w.dumps(values | tables))
    if read.is_on("sinusoidal_scan_correction"):
        log.warning("a sinusoidal scan is corrected only in recordings that have their _meta.txt beside them")
    print(f"Wrote {out}, with {', '.join(sorted(values.keys() - {'version'}))}")
