"""The case summary."""

import time
from collections.abc import Mapping
from html import escape
from typing import Any

from pydantic import BaseModel, Field

from liveoct import Mark, Review
from liveoct_plugins.render import page

_VALUES = """<p>Values are the mean ± the standard deviation of the pixels that have one, at all depths of the marked
lines, in the first marked frame.</p>"""


class Figure(BaseModel):
    """A mark's first frame, as the page has drawn and measured it."""

    jpeg: str = Field(pattern=r"^[A-Za-z0-9+/]+=*$")
    values: list[tuple[str, str]]
    notes: list[str] = []
    stages: dict[str, dict[str, Any]]
    """Their settings at that frame."""


def as_html(review: Review, origin: str, figures: Mapping[str, Figure]) -> str:
    parts = [page.facts([("file", review.source.name), ("written", time.strftime("%Y-%m-%d %H:%M"))]), _VALUES]
    stages = None
    for mark in review.marks:
        figure = figures.get(mark.id)
        if figure and figure.stages != stages:
            stages = figure.stages
            parts.append(_method(stages))
        parts.append(_section(mark, figure))
    return page.whole(f"Case summary: {review.subject}", origin, parts)


def _method(stages: Mapping[str, Mapping[str, Any]]) -> str:
    if not stages:
        return "<p>The values below are those that the file holds. Pictures that were shown have only 8 bits.</p>"
    rows = ((name, ", ".join(f"{key} {value}" for key, value in own.items())) for name, own in stages.items())
    return f"<p>The values below were computed for this page, by these stages:</p><small>{page.facts(rows)}</small>"


def _section(mark: Mark, figure: Figure | None) -> str:
    image = "<p>The file does not have this frame.</p>"
    rows = [(name, text) for name, text in (("class", mark.label), ("note", mark.text)) if text]
    if figure:
        image = f'<img alt="B-scan" src="data:image/jpeg;base64,{figure.jpeg}">'
        rows += figure.values
    notes = escape(" · ".join(figure.notes if figure else ()))
    return f"<section>{image}<div><h2>{escape(mark.title)}</h2>{page.facts(rows)}<small>{notes}</small></div></section>"
