"""Run the tests in the Windows build of Python, under Wine, with liveoct installed from wheels.

It needs micromamba, and Debian's wine, wine64 and gcc-mingw-w64-x86-64-win32. Other arguments go to pytest.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
from windows_wheels import FOR_WINDOWS, PIP, download_for_windows

CHECKOUT = Path(__file__).resolve().parents[1]
TEST_TOOLS = ("hypothesis", "pytest", "pytest-timeout", "pytest-xdist")
EXTRAS = "[video,xarray,zarr]"
ALL_TESTS = ("tests/stream", "tests/drivers", "tests/system")
_ISOLATION = "tests/stream/test_isolation.py"
QUICK_TESTS = (
    "tests/system/test_every_system.py",
    *(f"{_ISOLATION}::test_a_fault_is_reported_and_the_stage_comes_back[{how}]" for how in ("segfault", "hang", "eat")),
    f"{_ISOLATION}::test_a_stage_that_imports_scipy_loads",
    f"{_ISOLATION}::test_nothing_outlives_a_killed_parent_not_even_a_grandchild_or_a_stage_that_holds_the_gil",
    "tests/stream/test_recording.py",
)

# Wine 8 lacks this library, of which packages written in Rust call one function.
BCRYPT_PRIMITIVES = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return SystemFunction036(bytes, count); }
"""


class Windows:
    """A folder with Wine's files, Python, and a virtual environment as users make one."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._base = folder, folder / "python"
        self.python = folder / "venv" / "Scripts" / "python.exe"
        self._environment = os.environ | {"WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all"}
        self._environment.pop("PYTHONDONTWRITEBYTECODE", None)  # or each child process would compile all anew

    def set_up(self) -> None:
        if self.python.exists():
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        version = f"python={sys.version_info.major}.{sys.version_info.minor}"
        create = ("micromamba", "create", "--quiet", "--yes", "--platform", "win-64", "--channel", "conda-forge")
        subprocess.run([*create, "--prefix", self._base, version], check=True)
        compile_library = ("x86_64-w64-mingw32-gcc", "-shared", "-x", "c", "-", "-ladvapi32", "-o")
        library = self._base / "bcryptprimitives.dll"
        subprocess.run([*compile_library, library], input=BCRYPT_PRIMITIVES, text=True, check=True)
        subprocess.run(["wine", "wineboot", "--init"], env=self._environment, check=True, capture_output=True)
        if self.run(self._base / "python.exe", "-m", "venv", "--without-pip", _on_drive_z(self._folder / "venv")):
            sys.exit("Wine could not make a virtual environment")

    def install(self) -> None:
        packages = self._folder / "venv" / "Lib" / "site-packages"
        shutil.rmtree(packages)
        with tempfile.TemporaryDirectory() as name:
            own, wheels = Path(name, "own"), Path(name, "wheels")
            subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", own, CHECKOUT], check=True)
            download_for_windows([f"{next(own.glob('*.whl'))}{EXTRAS}", *TEST_TOOLS], wheels)
            install = (*PIP, "install", *FOR_WINDOWS, "--no-index", "--no-deps", "--target", packages)
            subprocess.run([*install, *wheels.glob("*.whl")], check=True)

    def run(self, program: Path, *arguments: str) -> int:
        """Its exit status. Python there wants pipes for its streams, and NumPy more than Wine's own C library has."""
        own = {"WINEDLLOVERRIDES": "ucrtbase=n,b", "WINEPATH": _on_drive_z(self._base / "Library" / "bin")}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        command = ["wine", program, *arguments]
        with subprocess.Popen(command, cwd=CHECKOUT, env=self._environment | own, bufsize=0, **pipes) as process:
            while printed := process.stdout.read(4096):
                sys.stdout.buffer.write(printed)
                sys.stdout.flush()
        return process.returncode

    def shut_down(self) -> None:
        """Only this folder's Wine."""
        subprocess.run(["wineserver", "--kill"], env=self._environment, check=False)


def _on_drive_z(path: Path) -> str:
    return "Z:" + str(path).replace("/", "\\")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=platformdirs.user_cache_path("liveoct-wine"))
    parser.add_argument("--quick", action="store_true", help="only isolation, recording and whole commands")
    parser.add_argument("--keep", action="store_true", help="test what was installed the last time")
    options, for_pytest = parser.parse_known_args()
    windows = Windows(options.folder.resolve())
    tests = QUICK_TESTS if options.quick else ALL_TESTS
    try:
        windows.set_up()
        if not options.keep:
            windows.install()
        pytest = ("-m", "pytest", "--numprocesses", "2", "-p", "no:cacheprovider", "--timeout", "600")
        status = windows.run(windows.python, *pytest, *(for_pytest or tests))
    finally:
        windows.shut_down()
    sys.exit(status)


if __name__ == "__main__":
    main()
