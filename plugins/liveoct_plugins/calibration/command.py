"""The `calibrate` command."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from liveoct import InputError, System, load_system, tracks_files
from liveoct.options import ForceOption

_LISTS = ("--reference", "--sample", "--dark", "--focus", "--phantom", "--depths-mm", "--sides")
Files = list[Path] | None


class _ListsCommand(TyperCommand):
    """After the mirrors, an option takes all values up to the next, so that a shell's pattern can follow it."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt: list[str] = []
        option, has_mirrors = "", bool(args) and not args[0].startswith("--")
        for word in args:
            if word.startswith("--"):
                option = word if word in _LISTS else ""
            elif option and spelt[-1] != option:
                if _is_another_value(word, option, has_mirrors):
                    spelt.append(option)
                else:
                    option = ""
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def _is_another_value(word: str, option: str, has_mirrors: bool) -> bool:
    """Of the option before it. Otherwise it is a mirror."""
    if option == "--phantom":
        return "=" in word
    if option in ("--depths-mm", "--sides"):
        return bool(re.fullmatch(r"[-+\d.,;]+", word))
    return has_mirrors or option == "--focus"


@tracks_files
def calibrate(
    out: Annotated[Path, typer.Option(metavar="FILE.toml", help="The system file. Its report goes beside it.")],
    mirrors: Annotated[Files, typer.Argument(metavar="MIRROR...", help="One file for each depth.")] = None,
    system: Annotated[Path | None, typer.Option(metavar="FILE", help="To start from.")] = None,
    depths_mm: Annotated[list[str] | None, typer.Option(metavar="MM...", help="Positive on the tissue's side.")] = None,
    sides: Annotated[
        list[str] | None, typer.Option(metavar="+|-...", help="In place of depths that aren't known.")
    ] = None,
    reference: Annotated[
        Files, typer.Option(metavar="FILE...", help="The sample arm blocked: one, or one each.")
    ] = None,
    sample: Annotated[
        Files, typer.Option(metavar="FILE...", help="The reference arm blocked: one, or one each.")
    ] = None,
    dark: Annotated[Files, typer.Option(metavar="FILE...", help="Both arms blocked.")] = None,
    focus: Annotated[Files, typer.Option(metavar="FILE...", help="A mirror, moved through the focus.")] = None,
    tissue: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A scan, for the dispersion by sharpness.")
    ] = None,
    phantom: Annotated[
        list[str] | None, typer.Option(metavar="FILE=PER_MM...", help="Of known attenuation, at several distances.")
    ] = None,
    live: Annotated[str | None, typer.Option(metavar="DRIVER", help="Measure with it now, with prompts.")] = None,
    force: ForceOption = False,
) -> None:
    """Make a system file from mirrors and phantoms: k table, dispersion, pitch, roll-off, focus, scattering, noise."""
    from liveoct_plugins.calibration import api, report  # they import Numba, which --help can do without
    from liveoct_plugins.calibration.live import measure

    given: dict[str, Any] = {"mirrors": mirrors, "reference": reference, "sample": sample, "dark": dark, "focus": focus}
    given = {key: files or () for key, files in given.items()}
    given |= {"depths_mm": _numbers(depths_mm, "--depths-mm"), "sides": _numbers(sides, "--sides")}
    if live and any(given.values()):
        raise InputError("--live takes its own measurements; leave out the files and the depths")
    phantoms = [_phantom(word) for word in phantom or ()]
    start = load_system(system) if system else System()
    _, report_path = api.outputs_of(out, force)
    result = api.calibrate(
        out=out,
        system=start,
        tissue=tissue,
        phantoms=phantoms,
        force=force,
        **measure(live, start, out) if live else given,
    )
    for row in report.mirror_rows(result):
        print("{:<24}{:>8}{:>14}{:>13}{:>7}".format(*row))
    for row in report.phantom_rows(result):
        print("{:<24}{:>7}{:>7}{:>8}{:>8}{:>17}".format(*row))
    for name, text in report.summary(result):
        print(f"{name:<13}{text}")
    for note in result.notes:
        print(note)
    print(f"Wrote {out} and {report_path}")


calibrate.command_class = _ListsCommand  # type: ignore[attr-defined]


def _phantom(word: str) -> tuple[Path, float]:
    path, _, value = word.rpartition("=")
    value = value.strip().removesuffix("/mm")
    if not (path and re.fullmatch(r"\d*[.,]?\d+", value)):
        raise InputError(f"--phantom is '{word}'; give a file and its attenuation per mm, as in phantom.npy=4.5")
    return Path(path), float(value.replace(",", "."))


def _numbers(words: list[str] | None, option: str) -> list[float]:
    """A sign by itself is 1 or -1."""
    text = " ".join(words or ())
    # With spaces or semicolons between the numbers, a comma inside one is its decimal mark.
    if "." not in text and re.search(r"[; ]", text):
        text = re.sub(r"(?<=\d),(?=\d)", ".", text)
    try:
        return [float(f"{word}1" if word in "+-" else word) for word in re.findall(r"[^,;\s]+", text)]
    except ValueError:
        raise InputError(f"{option} is '{text}'; give one value for each mirror, as in 0.2,0.5,1.0") from None
