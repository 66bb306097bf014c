"""A report as one HTML page that needs no other file, and runs no script."""

from collections.abc import Iterable, Sequence
from typing import Any

from matplotlib.figure import Figure

from liveoct_plugins.render import page
from liveoct_plugins.render.colours import class_colours

NOT_VALIDATED = "Nothing was validated: all scans are of one subject, so none could be left out."
_NOTES = """<p>Sensitivity and specificity are means over subjects, of each class against the rest, and leave unknowns
out. In brackets is the 95% interval, which says how far other subjects like these could move them.</p>"""


def percent(share: float | None) -> str:
    return "\N{EN DASH}" if share is None else f"{100 * share:.1f}%"


def estimate(value: dict[str, Any]) -> str:
    interval = " ({} to {})".format(*map(percent, value["interval"])) if value["interval"] else ""
    return percent(value["value"]) + interval


def as_html(report: dict[str, Any]) -> str:
    facts = [
        (key.replace("_", " "), str(report[key])) for key in ("method", "labels", "subjects", "validation", "unit")
    ]
    setup = [(key, str(value)) for key, value in report["setup"].items()]
    parts = [page.warning(text) for text in report["warnings"]] + [page.facts(facts)]
    if report["scores"]:
        parts += _results(report["scores"], report["classes"])
    parts += ["<h2>Where the model belongs</h2>", page.facts(setup)]
    return page.whole(f"Report on {report['model']}", "SIMULATED" if report["simulated"] else "", parts)


def _results(scores: dict[str, Any], classes: Sequence[str]) -> Iterable[str]:
    overall = ("balanced_accuracy", "balanced_accuracy_with_unknown_as_wrong", "unknown_share", "calibration_error")
    yield page.facts((key.replace("_", " "), percent(scores[key])) for key in overall)
    if "window_accuracy" in scores:
        yield f"<p>Of the single windows that vote on layers, {percent(scores['window_accuracy'])} were right.</p>"
    yield "<h2>Classes</h2>"
    rows = (
        (name, estimate(own["sensitivity"]), estimate(own["specificity"]), percent(own["unknown_share"]), own["auc"])
        for name, own in scores["by_class"].items()
    )
    yield page.table(("class", "sensitivity", "specificity", "unknown", "area under the ROC"), rows) + _NOTES
    yield "<h2>Confusion matrix</h2>"
    counts = ((name, *(f"{count:,}" for count in row)) for name, row in zip(classes, scores["confusion"], strict=True))
    yield page.table(("label \N{DOWNWARDS ARROW}, result \N{RIGHTWARDS ARROW}", *classes, "unknown"), counts)
    yield "<h2>ROC</h2>" + page.figure(_roc(scores["by_class"]), "ROC curves")
    yield "<h2>Subjects</h2>"
    subjects = (
        (name, f"{own['samples']:,}", percent(own["unknown_share"]), *map(percent, own["sensitivity"].values()))
        for name, own in scores["by_subject"].items()
    )
    yield page.table(("subject", "samples", "unknown", *(f"{name} found" for name in classes)), subjects)


def _roc(by_class: dict[str, Any]) -> Figure:
    figure = Figure((4.8, 4.4), layout="constrained")
    pane = figure.subplots()
    pane.plot((0, 1), (0, 1), ":", color="0.7")
    colours = class_colours(len(by_class))
    curves = []
    for own, colour in zip(by_class.values(), colours, strict=True):
        false_positives, true_positives = zip(*own["roc"] or [(0, 0)], strict=True)
        curves += pane.plot(false_positives, true_positives, color=colour)
    for text in pane.legend(curves, by_class, loc="lower right").get_texts():
        text.set_parse_math(False)
    pane.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="sensitivity", aspect="equal")
    return figure
