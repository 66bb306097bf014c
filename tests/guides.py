"""Follows a page of the manual in the current folder, as a reader would.

A code block whose first line is a comment with a file's name is saved under that name. An `sh` block with a `text`
block right after it is run, and the text is what it prints. There, `...` stands for lines that are left out. A run or
a worker with no end of its own goes on, as in another terminal, until the mark `<!-- Ctrl-C -->` or the guide's end.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import nbclient
import nbformat

DOCS = Path(__file__).resolve().parents[1] / "docs"
_PARTS = re.compile(
    r"```sh\n(?P<commands>[^`]*)```\n\n```text\n(?P<shown>[^`]*)```"
    r"|```\w+\n(?P<content># (?P<file>\w+\.\w+)\n[^`]*)```"
    r"|!\[[^]]*\]\(\.\./images/guides/(?P<picture>[\w-]+)\.jpg\)"
    r"|(?P<interrupt><!-- Ctrl-C -->)"
)
_GOES_ON = re.compile(r"liveoct (run|worker)(?!.*--(seconds|frames)).*\n")


class Output(NamedTuple):
    commands: str
    shown: str
    printed: str

    def missing_lines(self) -> list[str]:
        """Those that the guide shows and the commands didn't print. Numbers and tokens differ from run to run."""
        printed = {_wording(line) for line in self.printed.splitlines()}
        return [line for line in self.shown.splitlines() if line != "..." and _wording(line) not in printed]


class Picture(NamedTuple):
    """The place in a guide where it shows the picture of this name."""

    name: str


def page_of(guide: str) -> Path:
    """A guide goes by its name, and any other page by its path in the manual, as in `reference/faults`."""
    page = DOCS / "guides" / f"{guide}.md"
    return page if page.exists() else DOCS / f"{guide}.md"


def worked_pages() -> list[str]:
    """Those that show what a command prints, or a picture of a result."""
    found = []
    for page in sorted(DOCS.rglob("*.md")):
        parts = _PARTS.finditer(page.read_text(encoding="utf-8"))
        if any(part["commands"] or part["picture"] for part in parts):
            found.append(page.relative_to(DOCS).with_suffix("").as_posix().removeprefix("guides/"))
    return found


def follow(guide: str) -> Iterator[Output | Picture]:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    terminal = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    terminal["env"] = os.environ | {"PATH": path}
    running: list[subprocess.Popen] = []
    if "examples/" in page_of(guide).read_text(encoding="utf-8"):
        shutil.copytree(DOCS.parent / "examples", "examples", dirs_exist_ok=True)
    try:
        for part in _PARTS.finditer(page_of(guide).read_text(encoding="utf-8")):
            if part["file"]:
                Path(part["file"]).write_text(part["content"], encoding="utf-8")
            elif part["picture"]:
                yield Picture(part["picture"])
            elif part["interrupt"]:
                _interrupt(running.pop())
            elif _GOES_ON.fullmatch(part["commands"]):
                running.append(subprocess.Popen(["bash", "-c", f"exec {part['commands']}"], **terminal))
                printed = "".join(running[-1].stdout.readline() for _ in part["shown"].splitlines())
                yield Output(part["commands"], part["shown"], printed)
            else:
                ran = subprocess.run(["bash", "-ec", part["commands"]], **terminal)
                ends_in_error = part["shown"].strip().rpartition("\n")[2].startswith("error: ")
                assert ran.returncode == int(ends_in_error), part["commands"] + ran.stdout
                yield Output(part["commands"], part["shown"], ran.stdout)
    finally:
        while running:
            _interrupt(running.pop())


def executed(notebook: Path) -> list[nbformat.NotebookNode]:
    """The outputs of all its cells, from a kernel in the current folder."""
    ran = nbclient.execute(nbformat.read(notebook, 4), timeout=280)
    return [output for cell in ran.cells for output in cell.get("outputs", ())]


def _interrupt(process: subprocess.Popen) -> None:
    process.send_signal(signal.SIGINT)
    process.communicate()


def _wording(line: str) -> str:
    return re.sub(r"token=\S+|-?\d[\d.,]*|\s+", "", line)
