"""The pipeline files behind `--pipeline NAME`."""

from pathlib import Path

STRUCTURE = Path(__file__).with_name("structure.toml")
ATTENUATION = Path(__file__).with_name("attenuation.toml")
