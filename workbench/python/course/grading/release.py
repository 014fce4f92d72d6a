"""Two more steps for `nbgrader generate_assignment`."""

import ast
from contextlib import suppress
from typing import Any

from nbformat import NotebookNode
from nbgrader.preprocessors import NbGraderPreprocessor

from tensorglass.runtime.core.errors import FormatError
from tensorglass.workbench.course.grading.autograded import scored_cells
from tensorglass.workbench.course.grading.mentions import is_check

TEACHER_TAG = "teacher"


class RemoveTeacherMaterial(NbGraderPreprocessor):  # type: ignore[misc]
    """What nbgrader would leave in a student's notebook, and must not."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        nb.cells = [cell for cell in nb.cells if TEACHER_TAG not in cell.metadata.get("tags", ())]
        # Saved widgets outlive their outputs, and hold the programs that a solution made.
        nb.metadata.pop("widgets", None)
        for cell in nb.cells:
            cell.metadata.pop("execution", None)  # when the teacher last ran it
        return nb, resources


class RequireReports(NbGraderPreprocessor):  # type: ignore[misc]
    """A check whose report is not the cell's result would give a whole class no marks."""

    def preprocess(self, nb: NotebookNode, resources: Any) -> tuple[NotebookNode, Any]:
        for name, cell in scored_cells(nb).items():
            if is_check(cell["source"]) and _has_no_result(cell["source"]):
                raise FormatError(
                    "This test cell calls course.check, but the report is not its result.",
                    place=f"the cell {name!r}",
                    remedy="End the cell with course.check(...), without a semicolon.",
                )
        return nb, resources


def _has_no_result(source: str) -> bool:
    with suppress(SyntaxError):  # It may use IPython's magics.
        return not isinstance(ast.parse(source).body[-1], ast.Expr) or source.rstrip().endswith(";")
    return False
