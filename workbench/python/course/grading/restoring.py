"""Join a student's cells with the teacher's, as the gradebook has kept those.

The student's cells all stay, in their order, since an answer may use a helper from any of them.
The teacher's locked cells replace whatever became of them: edited, copied, moved or deleted.
"""

import re
from collections import Counter
from copy import deepcopy
from typing import Any

from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_notebook
from nbgrader.utils import is_grade, is_locked, is_task

from tensorglass.workbench.course.grading.mentions import answered_in, checked_in
from tensorglass.workbench.course.grading.reading import SubmittedCell
from tensorglass.workbench.course.grading.record import Record

_SKIP_TAG = "skip-execution"
_HIDDEN_TESTS = re.compile(r".*BEGIN HIDDEN TESTS(?s:.*?)END HIDDEN TESTS.*")


def teacher_cells(original: Any) -> dict[str, NotebookNode]:
    """The cells of a notebook in the gradebook, hidden tests included, by name and in order."""
    tasks = {cell.name for cell in original.task_cells}
    solutions = {cell.name for cell in original.solution_cells}
    points = {cell.name: cell.max_score for cell in (*original.grade_cells, *original.task_cells)}
    cells = {}
    for saved in original.source_cells:
        role = {
            "grade_id": saved.name,
            "grade": saved.name in points and saved.name not in tasks,
            "solution": saved.name in solutions,
            "task": saved.name in tasks,
            "locked": saved.locked,
            "schema_version": 3,
        }
        if saved.name in points:
            role["points"] = points[saved.name]
        cells[saved.name] = _new_cell(saved.cell_type, saved.source, {"nbgrader": role})
    return cells


def restore(
    submitted: list[SubmittedCell], teachers: dict[str, NotebookNode], record: Record
) -> NotebookNode:
    record.has_work = bool(submitted)
    if submitted:
        record.notes += _changes(submitted, teachers)
    cells = [
        _cell_to_run(cell, teachers.get(cell.name))
        for place, cell in enumerate(submitted)
        if not _is_spare_starter(cell, submitted[:place], teachers)
    ]
    cells = _without_early_checks(cells)
    _add_missing(cells, teachers)
    cells = _without_repeated_names(cells)

    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
    notebook: NotebookNode = new_notebook(cells=cells)  # type: ignore[no-untyped-call]
    record.save_in(notebook)
    return notebook


def _changes(submitted: list[SubmittedCell], teachers: dict[str, NotebookNode]) -> list[str]:
    copies = Counter(cell.name for cell in submitted)
    locked = [name for name, cell in teachers.items() if is_locked(cell)]
    edited = {
        cell.name
        for cell in submitted
        if cell.name in locked and cell.source.split() != _as_released(teachers[cell.name]).split()
    }
    found = {
        "Duplicated cells": [name for name in teachers if copies[name] > 1],
        "Edited cells restored": [name for name in locked if name in edited],
        "Missing cells restored": [name for name in locked if not copies[name]],
    }
    return [f"{what}: {', '.join(names)}." for what, names in found.items() if names]


def _as_released(cell: NotebookNode) -> str:
    return _HIDDEN_TESTS.sub("", cell.source)


def _is_spare_starter(
    cell: SubmittedCell, above: list[SubmittedCell], teachers: dict[str, NotebookNode]
) -> bool:
    """An untouched starter must not replace the answer that the student wrote above it."""
    starter = teachers.get(cell.name)
    if starter is None or is_locked(starter) or cell.source != starter.source:
        return False
    exercises = answered_in(cell.source)
    written = [other for other in above if other.source != cell.source]
    if exercises:
        return any(exercises <= answered_in(each.source) for each in written if each.kind == "code")
    return any(other.name == cell.name for other in written)


def _cell_to_run(cell: SubmittedCell, teachers: NotebookNode | None) -> NotebookNode:
    # A copy of a locked cell may have been reused for an answer, and is then the student's.
    if teachers is None or (is_locked(teachers) and answered_in(cell.source)):
        result = _new_cell(cell.kind, cell.source, {})
    else:
        result = deepcopy(teachers)
        if is_locked(teachers):
            return result
        result.source = cell.source
    if _SKIP_TAG in cell.tags:
        result.metadata.tags = [_SKIP_TAG]
    if cell.attachments and result.cell_type == "markdown":
        result.attachments = cell.attachments
    return result


def _without_repeated_names(cells: list[NotebookNode]) -> list[NotebookNode]:
    """The last copy of a cell keeps its name. Earlier ones are ordinary cells, or go if graded."""
    last = {_name(cell): cell for cell in cells}
    kept = []
    for cell in cells:
        if _name(cell) and last[_name(cell)] is not cell:
            if is_locked(cell) and is_grade(cell):
                continue
            del cell.metadata["nbgrader"]
        kept.append(cell)
    return kept


def _without_early_checks(cells: list[NotebookNode]) -> list[NotebookNode]:
    """A check above its answer would not see it. Taken out here, it comes back at the end."""
    answered_below: set[str] = set()
    kept = []
    for cell in reversed(cells):
        if not (is_locked(cell) and checked_in(cell.source) & answered_below):
            kept.append(cell)
        if cell.cell_type == "code":
            answered_below |= answered_in(cell.source)
    return kept[::-1]


def _add_missing(cells: list[NotebookNode], teachers: dict[str, NotebookNode]) -> None:
    """Graded cells go to the end. Other locked cells go before those that may need them."""
    for number, (name, missing) in enumerate(teachers.items()):
        if name in map(_name, cells):
            continue
        if is_grade(missing) or is_task(missing):
            cells.append(deepcopy(missing))
        elif is_locked(missing):
            later = {label for cell in list(teachers.values())[number:] for label in _labels(cell)}
            places = (place for place, cell in enumerate(cells) if _labels(cell) & later)
            cells.insert(next(places, len(cells)), deepcopy(missing))


def _labels(cell: NotebookNode) -> set[str]:
    """What a cell can be recognised by: its name, and the exercises that it answers."""
    return {_name(cell), *answered_in(cell.source)} - {""}


def _name(cell: NotebookNode) -> str:
    return str(cell.metadata.get("nbgrader", {}).get("grade_id", ""))


def _new_cell(kind: str, source: str, metadata: dict[str, Any]) -> NotebookNode:
    cell: dict[str, Any] = {"cell_type": kind, "source": source, "metadata": metadata}
    if kind == "code":
        cell |= {"outputs": [], "execution_count": None}
    node: NotebookNode = from_dict(cell)  # type: ignore[no-untyped-call]
    return node
