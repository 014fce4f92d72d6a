"""Marks need explicit success.

nbgrader gives full marks to any test cell without an error, even to one that never ran. So before
it counts, each test cell is left with either an error that says why, or its marks.
"""

from collections.abc import Collection, Iterator

from nbformat import NotebookNode
from nbformat.v4 import new_output

from tensorglass.workbench.course.grading.autograded import (
    Json,
    is_check_cell,
    outputs_of,
    report_of,
    scored_cells,
)
from tensorglass.workbench.course.grading.reading import text_of
from tensorglass.workbench.course.report import Report
from tensorglass.workbench.views.static import shortened

_BLANK = {"text/plain": ""}  # what is left of the progress line


def settle_marks(notebook: NotebookNode, finished: Collection[str]) -> None:
    """`finished` has the ids of the cells that a kernel ran to their end."""
    for cell in scored_cells(notebook).values():
        if errors := outputs_of(cell, "error"):
            # nbgrader stops reading at the first result, and would miss an error after it.
            if outputs_of(cell, "execute_result"):
                cell["outputs"] = errors
        elif cell["id"] not in finished:
            cell["outputs"] = [error_output("NotRun", "This cell was not run.")]
        elif report := report_of(cell):
            _award(cell, report)
        elif is_check_cell(cell):
            cause = "The cell's result is not a report. End the cell with course.check(...)."
            cell["outputs"] = [error_output("NoReport", cause)]


def error_output(name: str, message: str) -> NotebookNode:
    details = {"ename": name, "evalue": message, "traceback": [message]}
    output: NotebookNode = new_output("error", **details)  # type: ignore[no-untyped-call]
    return output


def lost_marks(notebook: Json) -> Iterator[str]:
    """A sentence for each test cell that has not simply passed."""
    for name, cell in scored_cells(notebook).items():
        if errors := outputs_of(cell, "error"):
            yield _sentence(f"{name}: {errors[0].get('ename')}: {errors[0].get('evalue')}")
        elif report := report_of(cell):
            if not report.passed:
                marks = f"{_marks(cell, report):g} of {cell['metadata']['nbgrader']['points']:g}"
                yield f"{report.exercise}, {marks}: {_why(report)}"
        elif any(output.get("name") == "stderr" for output in outputs_of(cell, "stream")):
            yield f"{name}: It wrote to standard error."
        elif results := outputs_of(cell, "execute_result"):
            result = text_of(results[0]["data"].get("text/plain"))
            yield _sentence(f"{name}: Its result was {result}")


def _award(cell: Json, report: Report) -> None:
    result = outputs_of(cell, "execute_result")[-1]
    result["data"]["text/plain"] = str(_marks(cell, report))
    others = [output for output in cell["outputs"] if output["output_type"] != "execute_result"]
    cell["outputs"] = [output for output in others if output.get("data") != _BLANK] + [result]
    for stream in outputs_of(cell, "stream"):
        stream["name"] = "stdout"  # nbgrader would take a mere warning for a failure


def _marks(cell: Json, report: Report) -> float:
    """The cell's points count, so a teacher can weight an exercise differently."""
    points = float(cell["metadata"]["nbgrader"]["points"])
    return min(points, round(points * report.marks / report.points, 6))


def _why(report: Report) -> str:
    failure = report.failure
    if failure is None:
        return "It did not pass."
    where = f"{failure.failed} fails on {failure.case}. " if failure.case else ""
    return where + _sentence(failure.message)


def _sentence(text: str) -> str:
    line = shortened(text.strip().partition("\n")[0].removesuffix(":"), 300)
    return line if line.endswith((".", "?", "!")) else f"{line}."
