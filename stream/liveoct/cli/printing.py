"""What several commands print."""

from liveoct.engine.status import Report
from liveoct.model.description import UNCORRECTED


def printable(value: object) -> str:
    """A file's text must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in str(value))


def summary_of(report: Report) -> str:
    stages = report["stages"].values()
    counts = {
        "recorded": report["recorded"],
        "lost": report["lost"],
        "skipped": max((stage["skipped"] for stage in stages), default=0),
        "failed": max((stage["failed"] for stage in stages), default=0),
    }
    frames = "1 frame" if report["acquired"] == 1 else f"{report['acquired']} frames"
    parts = [f"{frames} in {report['seconds']:.2f} s"]
    parts += [f"{count} {what}" for what, count in counts.items() if count]
    return ", ".join(parts)


def tell_uncorrected(*reports: Report) -> None:
    causes: list[str] = []
    for report in reports:
        causes += [cause for cause in report.get("uncorrected", ()) if cause not in causes]
    if causes:
        text = f"Values are {UNCORRECTED}{', '.join(causes)}. See liveoct calibrate --phantom."
        print(printable(text), flush=True)
