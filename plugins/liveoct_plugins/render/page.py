"""HTML pages that need no other file, and run no script. All text that is given to these is escaped."""

import base64
import io
from collections.abc import Iterable, Sequence
from html import escape
from typing import TYPE_CHECKING

from liveoct_plugins.render.picture import DISCLAIMER

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { max-width: 66rem; margin: 2rem auto; padding: 0 1rem; color: #1a212b; font: 15px/1.45 system-ui, sans-serif; }
h1 b { float: right; padding: 0.3em 0.7em; border: 2px solid; border-radius: 6px; font-size: 1rem; }
h2 { margin: 1.6rem 0 0.5rem; font-size: 1.15rem; }
section { display: grid; grid-template-columns: 3fr 2fr; gap: 1.5rem; padding: 1.2rem 0; break-inside: avoid; }
section, footer { border-top: 1px solid #ccd3dc; overflow-wrap: anywhere; }
section h2 { margin-top: 0; }
img { max-width: 100%; border-radius: 6px; }
table { margin-bottom: 1rem; border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: 0.15rem 1.4rem 0.15rem 0; text-align: left; vertical-align: top; white-space: pre-line; }
th { font-weight: 400; }
thead { border-bottom: 1px solid #ccd3dc; }
th, footer, small { color: #566273; }
.warning { padding: 0.6rem 1rem; border-radius: 6px; background: #fff1c9; }
</style>
"""


def whole(title: str, badge: str, parts: Iterable[str]) -> str:
    """`parts` are markup."""
    badge_html = f"<b>{escape(badge)}</b>" if badge else ""
    heading = f"<title>{escape(title)}</title>\n<h1>{escape(title)} {badge_html}</h1>"
    return "\n".join([_HEAD + heading, *parts, f"<footer><p><b>{DISCLAIMER}.</b></p></footer>\n</html>\n"])


def facts(rows: Iterable[tuple[str, str]]) -> str:
    return f"<table>{''.join(f'<tr><th>{escape(name)}<td>{escape(text)}' for name, text in rows)}</table>"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    body = "".join("<tr>" + "".join(f"<td>{escape(str(cell))}" for cell in row) for row in rows)
    return f"<table><thead><tr>{''.join(f'<th>{escape(text)}' for text in headings)}<tbody>{body}</table>"


def warning(text: str) -> str:
    return f'<p class="warning">{escape(text)}</p>'


def figure(drawing: "Figure", alt: str) -> str:
    file = io.BytesIO()
    drawing.savefig(file, format="png", dpi=140)
    data = base64.b64encode(file.getvalue()).decode()
    width = round(100 * drawing.get_figwidth())
    return f'<img alt="{escape(alt)}" width="{width}" src="data:image/png;base64,{data}">'
