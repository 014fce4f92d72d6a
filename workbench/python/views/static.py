"""Pieces of the static forms: HTML that needs no script and no style sheet."""

from collections.abc import Iterable
from html import escape
from itertools import islice

EXCERPT_LINES = 24
_WIDTH = 160


def excerpt(lines: Iterable[str]) -> str:
    """The start of a text, of bounded size."""
    shown = [shortened(line) for line in islice(lines, EXCERPT_LINES + 1)]
    if len(shown) > EXCERPT_LINES:
        shown[-1] = "\N{HORIZONTAL ELLIPSIS}"
    text = escape("\n".join(shown))
    return f'<pre style="white-space: pre; overflow-x: auto; margin: 4px 0">{text}</pre>'


def shortened(text: str, width: int = _WIDTH) -> str:
    return text if len(text) <= width else text[:width] + "\N{HORIZONTAL ELLIPSIS}"
