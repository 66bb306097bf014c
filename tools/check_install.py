"""Build the wheel, install it outside the checkout, and run the main job. Then the same from a git URL."""

import json
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[1]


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


def own_plugin(folder: Path, liveoct: Path, pip: tuple[str | Path, ...]) -> None:
    call(folder, liveoct, "plugins", "new", "my-filter")
    call(folder, *pip, "install", "./my-filter")
    shutil.rmtree(folder / "my-filter")
    assert "my_filter" in call(folder, liveoct, "plugins")
    assert "ms for a frame" in call(folder, liveoct, "plugins", "test", "my_filter")
    (folder / "own.toml").write_text("extends = 'structure'\n[stages.my_filter]")
    call(folder, liveoct, "process", "case.mcap", "--pipeline", "own.toml", "--out", "own.mcap")
    call(folder, liveoct, "process", "own.mcap", "--pipeline", "recorded", "--out", "own.png")


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        call(folder, sys.executable, "-m", "venv", "venv")
        scripts = folder / "venv" / ("Scripts" if sys.platform == "win32" else "bin")
        pip = (scripts / "python", "-m", "pip", "--quiet", "--disable-pip-version-check")
        call(folder, *pip, "wheel", "--no-deps", "--wheel-dir", "dist", CHECKOUT)
        call(folder, *pip, "install", next((folder / "dist").glob("liveoct-*.whl")))
        main_job(folder, scripts / "liveoct")
        own_plugin(folder, scripts / "liveoct", pip)
        print("The wheel installs and runs, and so does a plugin package made with it.")
        call(folder, *pip, "uninstall", "--yes", "liveoct")
        call(folder, *pip, "install", f"git+{CHECKOUT.as_uri()}")
        main_job(folder, scripts / "liveoct")
        print("The git URL installs and runs.")


if __name__ == "__main__":
    main()
