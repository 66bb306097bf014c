"""Arrays as files store them. Readers of scans and tables of calibration share this, as `liveoct.stored`."""

from liveoct.stored import axes, channels
from liveoct.stored.blocks import OnDisk, Stored
from liveoct.stored.containers import container_format, open_variables
from liveoct.stored.faults import check_regular, reported_as_damage
from liveoct.stored.text import read_numbered_rows, read_numbers, widest_row
from liveoct.stored.variables import Variable, Variables

__all__ = [
    "OnDisk", "Stored", "Variable", "Variables", "axes", "channels", "check_regular", "container_format",
    "open_variables", "read_numbered_rows", "read_numbers", "reported_as_damage", "widest_row",
]  # fmt: skip
