"""Listings as HTML: a changed function side by side, and any other in one column."""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from html import escape
from itertools import groupby

from tensorglass.workbench.session.diff import Line, Row, changed_words
from tensorglass.workbench.session.stages import Language, Listing
from tensorglass.workbench.views.fragments import Fragment, count, fold, join, paged
from tensorglass.workbench.views.highlight import Word, split_words, words_html

CONTEXT_LINES = 3  # unchanged lines kept on each side of a change
PAGE_SIZE = 30_000  # characters of HTML: a screen or two

_SIGNS = {"del": "\N{MINUS SIGN}", "ins": "+", "same": ""}


def listings_view(listings: Sequence[Listing]) -> Fragment:
    return paged(listings, _listing_view, "functions", "function", PAGE_SIZE)


def _listing_view(listing: Listing) -> Fragment:
    status = count(len(listing.rows), "line")
    pieces: Sequence[Row | range] = listing.rows
    if listing.status == "changed":
        status = _summary(listing.rows)
        pieces = list(_folded(listing.rows))
    elif listing.status != "generated":
        status = f"{listing.status}, {status}"
    heading = f'<div class="tg-function"><b>{escape(listing.name)}</b> <span>{status}</span></div>'
    return join(["<section>", heading, _pieces_view(listing, pieces, "all"), "</section>"])


def _summary(rows: list[Row]) -> str:
    changed = [row for row in rows if row.is_changed]
    if not changed:
        return "the same text, with new values for its constants"
    removed = sum(row.before is not None for row in changed)
    added = sum(row.after is not None for row in changed)
    return f"{_SIGNS['del']}{removed:,} +{added:,} lines"


def _folded(rows: list[Row]) -> Iterator[Row | range]:
    """The rows, with the middle of each long unchanged run replaced by its positions."""
    for is_changed, group in groupby(range(len(rows)), key=lambda index: rows[index].is_changed):
        run = list(group)
        start, stop = run[0], run[-1] + 1
        hidden = range(
            start + CONTEXT_LINES if start > 0 else start,
            stop - CONTEXT_LINES if stop < len(rows) else stop,
        )
        if is_changed or len(hidden) <= CONTEXT_LINES:
            yield from rows[start:stop]
        else:
            yield from rows[start : hidden.start]
            yield hidden
            yield from rows[hidden.stop : stop]


def _pieces_view(listing: Listing, pieces: Sequence[Row | range], part: str) -> Fragment:
    def render(piece: Row | range) -> Fragment:
        if isinstance(piece, Row):
            return Fragment(_row_html(piece, listing))
        hidden = listing.rows[piece.start : piece.stop]
        unfold = partial(_pieces_view, listing, hidden, str(piece.start))
        return fold(f"{listing.name}/{piece.start}", count(len(piece), "unchanged line"), unfold)

    return paged(pieces, render, f"{listing.name}/{part}", "line", PAGE_SIZE)


def _row_html(row: Row, listing: Listing) -> str:
    before, after = (_words(line, listing.language) for line in row)
    if listing.status == "removed":
        return f'<div class="tg-row">{_side_html(row.before, before, "del")}</div>'
    if listing.status != "changed":
        kind = "ins" if listing.status == "added" else "same"
        return f'<div class="tg-row">{_side_html(row.after, after, kind)}</div>'
    if row.is_changed:
        removed, added = changed_words([w.text for w in before], [w.text for w in after])
        if not (before and after):
            removed = added = set()
        sides = _side_html(row.before, before, "del", removed)
        sides += _side_html(row.after, after, "ins", added)
    else:
        sides = _side_html(row.before, before, "same") + _side_html(row.after, after, "same")
    return f'<div class="tg-row tg-pair">{sides}</div>'


def _words(line: Line | None, language: Language) -> list[Word]:
    # A tab stop of 16 lines up the operands of assembly.
    return split_words(line.text.lstrip().expandtabs(16), language) if line else []


def _side_html(line: Line | None, words: list[Word], kind: str, marked: Container[int] = ()) -> str:
    if line is None:
        return '<div class="tg-side tg-absent"></div>'
    # Indentation is a margin, so that a line which wraps stays within its loop.
    text = line.text.expandtabs(4)
    indent = len(text) - len(text.lstrip())
    return (
        f'<div class="tg-side tg-{kind}"><i>{line.number}</i><i>{_SIGNS[kind]}</i>'
        f'<code style="--indent:{indent}">{words_html(words, marked, kind)}</code></div>'
    )
