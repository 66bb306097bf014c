"""The case summary."""

import time
from collections.abc import Mapping
from html import escape
from typing import Any

from pydantic import BaseModel, Field

from liveoct_plugins import page
from liveoct_plugins.console.review import Mark, Review

_METHOD = """<p>Values are the mean ± the standard deviation of the pixels that have one, at all depths of the marked
lines, in the first marked frame. They were computed for this page, by these stages:</p>"""


class Figure(BaseModel):
    """A mark's first frame, as the page has drawn and measured it."""

    jpeg: str = Field(pattern=r"^[A-Za-z0-9+/]+=*$")
    values: list[tuple[str, str]]
    notes: list[str] = []


def as_html(review: Review, origin: str, stages: Mapping[str, Any], figures: Mapping[str, Figure]) -> str:
    facts = page.facts([("file", review.source.name), ("written", time.strftime("%Y-%m-%d %H:%M"))])
    settings = {name: [f"{key} {value}" for key, value in stage["settings"].items()] for name, stage in stages.items()}
    sections = (_section(mark, figures.get(mark.id)) for mark in review.marks)
    method = _METHOD + page.facts((name, ", ".join(values)) for name, values in settings.items())
    return page.whole(f"Case summary: {review.subject}", origin, [facts, *sections, method])


def _section(mark: Mark, figure: Figure | None) -> str:
    image = "<p>The file does not have this frame.</p>"
    rows = [(name, text) for name, text in (("class", mark.label), ("note", mark.text)) if text]
    if figure:
        image, rows = f'<img alt="B-scan" src="data:image/jpeg;base64,{figure.jpeg}">', rows + figure.values
    notes = escape(" · ".join(figure.notes if figure else ()))
    return f"<section>{image}<div><h2>{escape(mark.title)}</h2>{page.facts(rows)}<small>{notes}</small></div></section>"
