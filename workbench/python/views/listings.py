"""Aligned rows as JSON, which workbench/ui/src/listing folds, pages, colours and searches."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from tensorglass.workbench.session.alignment import Row, Side
from tensorglass.workbench.session.changes import Status
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.registry import JSON

_CONTEXT_LINES = 3  # unchanged lines kept on each side of a change
_BLOCK_ROWS = 20  # The browser draws a block when it comes into sight.


def encode_listing(
    session: Session, rows: list[Row], status: Status, room: int | None = None
) -> JSON:
    """With `room`, only that many rows are filled in, and none that is folded."""
    origins: dict[int, int] = {}  # Many lines share one tuple of origins, which is sent once.
    table: list[list[int]] = []

    def encode(side: Side | None) -> JSON:
        if side is None:
            return None
        line = side.line
        if origins.setdefault(id(line.origins), len(table)) == len(table):
            table.append(session.origins.ids(line.origins))
        return [side.kind, line.number, line.text, origins[id(line.origins)], line.key]

    blocks, filled = [], 0
    for run, is_folded in _blocks(rows, status):
        block: JSON = {"count": len(run), "isFolded": is_folded, "rows": None}
        if room is None or (filled < room and not is_folded):
            block["rows"] = [[encode(rows[i].before), encode(rows[i].after)] for i in run]
            filled += len(run)
        blocks.append(block)
    return {"summary": _summary(rows, status), "blocks": blocks, "origins": table}


def _blocks(rows: list[Row], status: Status) -> Iterator[tuple[range, bool]]:
    """Runs of rows, and whether each is folded. The middle of a long unchanged run is."""
    start = 0
    for fold in [*(_folds(rows) if status == "changed" else ()), range(len(rows), len(rows))]:
        for first in range(start, fold.start, _BLOCK_ROWS):
            yield range(first, min(first + _BLOCK_ROWS, fold.start)), False
        if fold:
            yield fold, True
        start = fold.stop


def _folds(rows: list[Row]) -> Iterator[range]:
    for is_changed, group in groupby(range(len(rows)), key=lambda index: rows[index].is_changed):
        run = list(group)
        start, stop = run[0], run[-1] + 1
        hidden = range(
            start + _CONTEXT_LINES if start > 0 else start,
            stop - _CONTEXT_LINES if stop < len(rows) else stop,
        )
        if not is_changed and len(hidden) > _CONTEXT_LINES:
            yield hidden


def _summary(rows: list[Row], status: Status) -> str:
    if status != "changed":
        return f"{len(rows):,} lines"
    left = Counter(row.before.kind for row in rows if row.before)
    right = Counter(row.after.kind for row in rows if row.after)
    kinds = (left | right).items()
    counts = [f"{number:,} {kind}" for kind, number in sorted(kinds) if kind != "same"]
    return ", ".join(counts) or "the same text, with new values for its constants"
