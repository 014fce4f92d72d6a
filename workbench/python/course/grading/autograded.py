"""Read an autograded notebook. A student's code wrote its outputs, so they are only data."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.core.files import read_text
from tensorglass.workbench.course.grading.mentions import is_check
from tensorglass.workbench.course.grading.reading import LIMIT_BYTES, part_of, text_of
from tensorglass.workbench.course.report import MIME_TYPE, Report

Json = dict[str, Any]


def read_autograded(path: Path) -> Json:
    text = read_text(path, LIMIT_BYTES)
    with suppress(ValueError, RecursionError):
        notebook: Json = json.loads(text)
        if part_of(notebook, "cells", list):
            return notebook
    raise FormatError(f"{path} is damaged.", remedy="Run nbgrader autograde --force.")


def scored_cells(notebook: Json) -> dict[str, Json]:
    """The cells that earn marks by running, by name. The others are marked by a teacher."""
    tests = {}
    for cell in notebook["cells"]:
        role = part_of(part_of(cell, "metadata", dict), "nbgrader", dict)
        if role.get("grade") and not role.get("solution") and cell.get("cell_type") == "code":
            tests[part_of(role, "grade_id", str)] = cell
    return tests


def is_check_cell(cell: Json) -> bool:
    return is_check(text_of(cell.get("source")))


def outputs_of(cell: Json, kind: str) -> list[Json]:
    outputs = part_of(cell, "outputs", list)
    return [output for output in outputs if part_of(output, "output_type", str) == kind]


def report_of(cell: Json) -> Report | None:
    """The cell's result, if that is a sound report."""
    for output in outputs_of(cell, "execute_result")[-1:]:
        with suppress(FormatError):
            report = Report.from_json(part_of(output, "data", dict).get(MIME_TYPE))
            if report.points > 0:
                return report
    return None
