"""Headings, listings and tables, as text and as HTML that any notebook shows.

An untrusted notebook drops scripts, style sheets and theme variables, so this is plain HTML with
inline styles. Every part is cut off at a fixed size, and so is the plain text beside it.
"""

from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple

from tensorglass.workbench.views.highlight import Language, split_text
from tensorglass.workbench.views.static import shortened

_MOST_LINES = 200
_MOST_CHARACTERS = 10_000  # in one listing
_LINE_WIDTH = 240
MOST_ROWS = 60

# Middle tones, which stand out about equally from white and from black.
_COLOURS = {
    "tg-keyword": "#a65bd4",
    "tg-type": "#0e8694",
    "tg-call": "#3579dd",
    "tg-number": "#2f8a3c",
    "tg-string": "#d2504a",
    "tg-comment": "#7a7a7a",
}
_BOX = "margin: 4px 0; padding: 4px 8px; max-height: 420px; overflow: auto; white-space: pre"
_EDGE = "border-left: 2px solid"


class Part(NamedTuple):
    text: str
    html: str


def heading(title: str, facts: Sequence[str]) -> Part:
    title, summary = shortened(title), shortened(", ".join(facts), _LINE_WIDTH)
    html = f'<b>{escape(title)}</b>&ensp;<span style="opacity: 0.75">{escape(summary)}</span>'
    return Part(f"# {title}: {summary}", f"<div>{html}</div>")


def listing(lines: Iterable[str], where_the_rest_is: str) -> Part:
    """The start of some IR, highlighted."""
    text = "\n".join(_clipped(lines, where_the_rest_is))
    return Part(text, code_box(text, "ir"))


def code_box(text: str, language: Language) -> str:
    html = "".join(
        f'<span style="color:{_COLOURS[style]}">{escape(word)}</span>' if style else escape(word)
        for word, style in split_text(text, language)
    )
    return f'<pre style="{_BOX}; {_EDGE} #999">{html}</pre>'


def error_box(title: str, lines: Iterable[str], where_the_rest_is: str) -> Part:
    message = "\n".join([title, *_clipped(lines, where_the_rest_is)])
    style = f"{_BOX}; {_EDGE} {_COLOURS['tg-string']}"
    return Part(message, f'<pre style="{style}">{escape(message)}</pre>')


def _clipped(lines: Iterable[str], where_the_rest_is: str) -> list[str]:
    shown: list[str] = []
    length = 0
    for line in lines:
        if len(shown) == _MOST_LINES or length > _MOST_CHARACTERS:
            return [*shown, f"# \N{HORIZONTAL ELLIPSIS} and more: {where_the_rest_is}"]
        shown.append(shortened(line, _LINE_WIDTH))
        length += len(shown[-1])
    return shown


def table(headings: list[str], rows: list[list[str]], total: int, left: Sequence[int]) -> Part:
    """`total` counts the rows that are left out too. `left` lists the columns of words."""
    rows = [headings, *([shortened(cell, 80) for cell in row] for row in rows[:MOST_ROWS])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines, html = [], ""
    for row in rows:
        tag, cells = "th" if row is headings else "td", []
        html += "<tr>"
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            side = "left" if column in left else "right"
            cells.append(cell.ljust(width) if column in left else cell.rjust(width))
            html += f'<{tag} style="padding: 1px 8px; text-align: {side}">{escape(cell)}</{tag}>'
        html += "</tr>"
        lines.append("  ".join(cells).rstrip())
    html = f'<table style="margin: 4px 0">{html}</table>'
    if total > MOST_ROWS:
        lines.append(f"\N{HORIZONTAL ELLIPSIS} and {total - MOST_ROWS:,} more")
        html += f"<div>{lines[-1]}</div>"
    return Part("\n".join(lines), html)


def folded(title: str, part: Part) -> Part:
    summary = f'<summary style="cursor: pointer">{title}</summary>'
    return Part(f"\n{part.text}", f"<details>{summary}{part.html}</details>")
