"""The pipeline files behind `--pipeline NAME`."""

from pathlib import Path

STRUCTURE = Path(__file__).with_name("structure.toml")
ATTENUATION = Path(__file__).with_name("attenuation.toml")
BRAIN = Path(__file__).with_name("brain.toml")
BREAST = Path(__file__).with_name("breast.toml")
ONNX = Path(__file__).with_name("onnx.toml")
SPECTROSCOPY = Path(__file__).with_name("spectroscopy.toml")
