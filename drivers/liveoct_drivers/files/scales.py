"""What an image's values mean, where its file says so and where nobody does."""

from collections.abc import Callable

import numpy as np

from liveoct import ASSUMED_RANGE_DB, Description, InputError, System
from liveoct_drivers.files.notices import log
from liveoct_drivers.files.own_exports import Export


def check_no_other_scale(system: System, content: str, whose: str, export: Export | None = None) -> None:
    """For a file that knows its `content`. The system file of the data that it was made from would misread it."""
    has_other_content = "content" in system.model_fields_set and system.content != content
    if not has_other_content and system.db_per_count == 1:
        return
    if export and not export.has_scale:
        raise InputError(
            f"{whose}, made at a guessed scale that can't be changed now; "
            "export it again from the pictures, with content and db_per_count"
        )
    raise InputError(f"{whose}, and has its own scale; leave out content and db_per_count")


def picture_content(system: System) -> str:
    """A picture is a logarithmic image, unless the user says otherwise."""
    return system.content if "content" in system.model_fields_set else "db"


def as_picture(description: Description, system: System, first_frame: Callable[[], np.ndarray]) -> Description:
    """With a scale that is good enough to look at and to find a surface, if the user gives none."""
    keys: dict[str, object] = {"content": picture_content(system)}
    is_in_db = "content" in system.model_fields_set and np.dtype(description.dtype).kind == "f"
    is_guessed = keys["content"] == "db" and "db_per_count" not in system.model_fields_set and not is_in_db
    if is_guessed:
        keys["db_per_count"] = ASSUMED_RANGE_DB / (255 if description.dtype == "uint8" else _white(first_frame()))
        log.warning(
            "a picture is taken as a logarithmic image of %g dB; to measure it, give content and db_per_count",
            ASSUMED_RANGE_DB,
        )
    return description.changed(system=description.system.model_copy(update=keys), has_scale=not is_guessed)


def _white(frame: np.ndarray) -> float:
    """Wide types are seldom filled, so it is the power of two above the brightest pixel."""
    brightest = np.abs(frame[np.isfinite(frame)].astype(np.float64)).max(initial=0)
    return float(2 ** np.ceil(np.log2(brightest))) if brightest else 1.0
