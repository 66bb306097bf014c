"""Fetch the wheels that Windows needs, on another system."""

import subprocess
import sys
import zipfile
from collections.abc import Iterable, Iterator
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement

PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")
FOR_WINDOWS = ("--only-binary=:all:", "--platform", "win_amd64")
_MARKERS = {"os_name": "nt", "sys_platform": "win32", "platform_system": "Windows", "platform_machine": "AMD64"}


def download_for_windows(requirements: Iterable[str], folder: Path) -> None:
    """pip picks dependencies for the system that it runs on, so those that only Windows needs are asked for by name."""
    asked: set[str] = set()
    wanted = set(requirements)
    while wanted - asked:
        subprocess.run([*PIP, "download", *FOR_WINDOWS, "--dest", folder, *(wanted - asked)], check=True)
        asked |= wanted
        wanted = {name for wheel in folder.glob("*.whl") for name in _needs_only_on_windows(wheel)}


def _needs_only_on_windows(wheel: Path) -> Iterator[str]:
    with zipfile.ZipFile(wheel) as archive:
        (info,) = (path for path in zipfile.Path(archive).iterdir() if path.name.endswith(".dist-info"))
        requirements = PathDistribution(info).requires or []
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if marker and marker.evaluate(_MARKERS) and not marker.evaluate():
            yield f"{requirement.name}{requirement.specifier}"
