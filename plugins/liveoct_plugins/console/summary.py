"""The case summary: one HTML file that needs no other, and runs no script."""

import time
from collections.abc import Iterable, Mapping
from html import escape
from typing import Any

from pydantic import BaseModel, Field

from liveoct_plugins import picture
from liveoct_plugins.console.review import Mark, Review

_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>Case summary: {subject}</title>
<style>
body {{ max-width: 66rem; margin: 2rem auto; padding: 0 1rem; color: #1a212b; font: 15px/1.45 system-ui, sans-serif; }}
h1 b {{ float: right; padding: 0.3em 0.7em; border: 2px solid; border-radius: 6px; font-size: 1rem; }}
section {{ display: grid; grid-template-columns: 3fr 2fr; gap: 1.5rem; padding: 1.2rem 0; break-inside: avoid; }}
section, footer {{ border-top: 1px solid #ccd3dc; overflow-wrap: anywhere; }}
img {{ width: 100%; border-radius: 6px; }}
h2 {{ margin: 0 0 0.5rem; font-size: 1.15rem; }}
table {{ margin-bottom: 1rem; }}
th {{ padding-right: 1.2rem; font-weight: 400; text-align: left; vertical-align: top; }}
td {{ white-space: pre-line; }}
th, footer, small {{ color: #566273; }}
</style>
<h1>Case summary: {subject} <b>{origin}</b></h1>
{facts}
{sections}
<footer>
<p>Values are the mean ± the standard deviation of the pixels that have one, at all depths of the marked lines, in the
first marked frame. They were computed for this page, by these stages:</p>
{stages}
<p><b>{disclaimer}.</b></p>
</footer>
</html>
"""


class Figure(BaseModel):
    """A mark's first frame, as the page has drawn and measured it."""

    jpeg: str = Field(pattern=r"^[A-Za-z0-9+/]+=*$")
    values: list[tuple[str, str]]
    notes: list[str] = []


def page(review: Review, origin: str, stages: Mapping[str, Any], figures: Mapping[str, Figure]) -> str:
    facts = [
        ("File", review.source.name),
        ("Marks", str(len(review.marks))),
        ("Written", time.strftime("%Y-%m-%d %H:%M")),
    ]
    settings = {name: [f"{key} {value}" for key, value in stage["settings"].items()] for name, stage in stages.items()}
    return _PAGE.format(
        subject=escape(review.subject),
        origin=escape(origin),
        facts=_table(facts),
        sections="\n".join(_section(mark, figures.get(mark.id)) for mark in review.marks),
        stages=_table((name, ", ".join(values)) for name, values in settings.items()),
        disclaimer=picture.DISCLAIMER,
    )


def _section(mark: Mark, figure: Figure | None) -> str:
    image = "<p>The file does not have this frame.</p>"
    rows = [(name, text) for name, text in (("class", mark.label), ("note", mark.text)) if text]
    if figure:
        image, rows = f'<img alt="B-scan" src="data:image/jpeg;base64,{figure.jpeg}">', rows + figure.values
    notes = escape(" · ".join(figure.notes if figure else ()))
    return f"<section>{image}<div><h2>{escape(mark.title)}</h2>{_table(rows)}<small>{notes}</small></div></section>"


def _table(rows: Iterable[tuple[str, str]]) -> str:
    return f"<table>{''.join(f'<tr><th>{escape(name)}<td>{escape(text)}' for name, text in rows)}</table>"
