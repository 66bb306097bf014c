"""Install as docs/guides/install.md tells a computer with no internet to, and run the main job. Then from a git URL.

It also checks the size of a bare install, what is said of missing extras, and that Windows has all the wheels too.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from windows_wheels import download_for_windows

CHECKOUT = Path(__file__).resolve().parents[1]
MAX_BARE_MB = 780
"""Without bytecode."""
FILE_OF_EXTRA = {"video": "case.mp4", "zarr": "case.ome.zarr"}

Command = tuple[str | Path, ...]


def call(folder: Path, *command: str | Path) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True).stdout


def main_job(folder: Path, liveoct: Path) -> None:
    live = [liveoct, "run", "simulator", "--pipeline", "attenuation", "--seconds", "2", "--record", "case.mcap"]
    with subprocess.Popen([*live, "--force"], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        address = process.stdout.readline().split()[-1]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(address.partition("?")[0] + "verdict.js") as page:
            assert b"STALE" in page.read()
        process.communicate()
    assert process.returncode == 0
    facts = json.loads(call(folder, liveoct, "info", "case.mcap", "--json"))
    assert facts["complete"] and facts["frames"] > 0, facts
    call(folder, liveoct, "process", "case.mcap", "--pipeline", "attenuation", "--out", "case.png", "--force")
    assert (folder / "case.png").read_bytes().startswith(b"\x89PNG")


def own_plugin(folder: Path, liveoct: Path, pip: Command) -> None:
    call(folder, liveoct, "plugins", "new", "my-filter")
    call(folder, *pip, "install", "./my-filter")
    shutil.rmtree(folder / "my-filter")
    assert "my_filter" in call(folder, liveoct, "plugins")
    assert "ms for a frame" in call(folder, liveoct, "plugins", "test", "my_filter")
    (folder / "own.toml").write_text("extends = 'structure'\n[stages.my_filter]")
    call(folder, liveoct, "process", "case.mcap", "--pipeline", "own.toml", "--out", "own.mcap")
    call(folder, liveoct, "process", "own.mcap", "--pipeline", "recorded", "--out", "own.png")


def sizes_mb(folder: Path) -> tuple[float, float]:
    """Of the packages' own files, and of the bytecode that pip compiles from them."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    whole = sum(path.lstat().st_size for path in files)
    bytecode = sum(path.lstat().st_size for path in files if path.suffix == ".pyc")
    return (whole - bytecode) / 1e6, bytecode / 1e6


def missing_extras_are_named(folder: Path, liveoct: Path) -> None:
    for extra, name in FILE_OF_EXTRA.items():
        command = [liveoct, "process", "case.mcap", "--frames", "2", "--out", name]
        ran = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        assert ran.returncode != 0 and f"liveoct[{extra}]" in ran.stderr and "Traceback" not in ran.stderr, ran.stderr
        assert not (folder / name).exists()


def extras_work(folder: Path, liveoct: Path) -> None:
    for name in FILE_OF_EXTRA.values():
        call(folder, liveoct, "process", "case.mcap", "--frames", "2", "--out", name)
        assert (folder / name).exists()


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call(folder, sys.executable, "-m", "venv", "venv")
        scripts = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
        liveoct = scripts / "liveoct"
        pip = (scripts / "python", "-m", "pip", "--quiet", "--disable-pip-version-check")
        extras = f"[{','.join(FILE_OF_EXTRA)}]"
        call(folder, *pip, "wheel", "--only-binary=:all:", "--wheel-dir", "wheels", f"{CHECKOUT}{extras}")
        download_for_windows([str(next((folder / "wheels").glob("liveoct-*.whl")))], folder / "windows")
        print("All that it needs has wheels, here and for Windows.")

        install_offline = (*pip, "install", "--no-index", "--find-links", "wheels")
        call(folder, *install_offline, "liveoct")
        bare_mb, bytecode_mb = sizes_mb(folder / "venv")
        print(f"A bare install takes {bare_mb:.0f} MB, and its bytecode {bytecode_mb:.0f} MB more.")
        assert bare_mb < MAX_BARE_MB, f"a bare install is {bare_mb:.0f} MB, over {MAX_BARE_MB}"
        main_job(folder, liveoct)
        missing_extras_are_named(folder, liveoct)
        print("It installs from a folder of wheels, runs, and names the extras that it lacks.")

        call(folder, *install_offline, f"liveoct{extras}")
        extras_work(folder, liveoct)
        own_plugin(folder, liveoct, pip)
        print("Its extras work, and so does a plugin package made with it.")

        call(folder, *pip, "uninstall", "--yes", "liveoct")
        call(folder, *pip, "install", f"git+{CHECKOUT.as_uri()}")
        main_job(folder, liveoct)
        print("The git URL installs and runs.")


if __name__ == "__main__":
    main()
