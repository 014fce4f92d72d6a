"""Which thread touches which element: one access of one block, laid out as a grid of cells."""

from collections import Counter, defaultdict

from tensorglass.compiler.driver.gpu_checking.report import AccessCounts
from tensorglass.compiler.driver.gpu_checking.study import MOST_TOUCHES
from tensorglass.workbench.views.registry import JSON

_MOST_CELLS = 8192


def grid_of(access: AccessCounts, row_length: int) -> JSON:
    """Rows and columns that nobody touches are left out. A cell lists (thread, turn) pairs, where
    a thread's turns count the times that it has made this access before."""
    turns = Counter[int]()
    cells = defaultdict[tuple[int, int], list[tuple[int, int]]](list)
    rows: set[int] = set()
    columns: set[int] = set()
    is_whole = len(access.touches) < MOST_TOUCHES
    for thread, first in access.touches:
        places = [divmod(element, row_length) for element in range(first, first + access.width)]
        rows.update(row for row, _ in places)
        columns.update(column for _, column in places)
        for place in places:
            cells[place].append((thread, turns[thread]))
        turns[thread] += 1
        if len(rows) * len(columns) > _MOST_CELLS:
            is_whole = False
            break
    return {
        "rows": sorted(rows),
        "columns": sorted(columns),
        "cells": [[cells.get((row, c), ()) for c in sorted(columns)] for row in sorted(rows)],
        "rowLength": row_length,
        "threads": max(turns, default=0) + 1,
        "turns": max(turns.values(), default=1),
        "isWhole": is_whole,
    }
