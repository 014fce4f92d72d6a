"""Every lesson and how-to runs offline, and each exercise tells right answers from wrong ones.

The tour downloads a model, and is run by tests/workbench/test_notebooks.py.
"""

import pkgutil
import re
import subprocess
from importlib import import_module
from itertools import takewhile
from urllib.parse import unquote

import nbformat
import pytest
from lessons import HOW_TOS, NOTEBOOKS, SOURCES, STUDENT_VERSIONS, run_offline
from nbclient.exceptions import CellExecutionError
from nbformat.v4 import new_code_cell
from support.native import IS_FULL_RUN

from tensorglass import course
from tensorglass.workbench.course import catalog
from tensorglass.workbench.course.report import MIME_TYPE

TOUR = NOTEBOOKS / "tour.ipynb"
EVERY_NOTEBOOK = [TOUR, *SOURCES, *STUDENT_VERSIONS, *HOW_TOS]

REMEMBER_NAMES = "_shared_names = set(globals())"
FORGET_LATER_NAMES = "for _name in set(globals()) - _shared_names:\n    del globals()[_name]"


def for_each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def cells_of(path, kind):
    return [cell for cell in nbformat.read(path, as_version=4).cells if cell.cell_type == kind]


def graded(cells):
    """The cells that carry marks, each with the name of the exercise that it checks."""
    chosen = [cell for cell in cells if cell.metadata.get("nbgrader", {}).get("grade")]
    return [(re.search(r'course\.check\(\s*"(.+?)"', cell.source)[1], cell) for cell in chosen]


def report_of(cell):
    """Only a cell's result counts, since that is where nbgrader reads the marks."""
    [result] = [output for output in cell.outputs if output.output_type == "execute_result"]
    report = course.Report.from_json(result.data[MIME_TYPE])
    assert float(result.data["text/plain"]) == report.marks
    return report


def printed_by_teacher_cells(cells):
    chosen = [cell for cell in cells if "teacher" in cell.metadata.get("tags", ())]
    return "".join(output.get("text", "") for cell in chosen for output in cell.outputs)


def run_in_one_kernel(student, source, folder):
    """Both versions open with the same cells, which are the slow ones, so those run only once.

    The student's goes first and whole, so it cannot lean on a solution or on a teacher's cell.
    """
    pairs = zip(student, source, strict=False)
    shared = len(list(takewhile(lambda pair: pair[0].source == pair[1].source, pairs)))
    remember, forget = new_code_cell(REMEMBER_NAMES), new_code_cell(FORGET_LATER_NAMES)
    run_offline([*student[:shared], remember, *student[shared:], forget, *source[shared:]], folder)


@for_each(SOURCES)
def test_a_lesson(path, tmp_path):
    source = cells_of(path, "code")
    student = cells_of(NOTEBOOKS / "student" / path.name, "code")
    if IS_FULL_RUN:
        run_offline(student, tmp_path)
        run_offline(source, tmp_path)
    else:
        run_in_one_kernel(student, source, tmp_path)
    assert list(tmp_path.iterdir()) == [], "A lesson leaves no files beside it."

    assert graded(source)
    validated = printed_by_teacher_cells(source)
    for (name, solved), (_, started) in zip(graded(source), graded(student), strict=True):
        solution, starter = report_of(solved), report_of(started)
        assert solution.exercise == starter.exercise == name
        assert solution.passed, solution
        assert solution.marks == solution.points == solved.metadata.nbgrader.points, name
        assert starter.marks < starter.points, f"The starter of {name} gets full marks."
        refuted = re.search(rf"(?m)^{re.escape(name)}: .* do not: doing nothing, \S", validated)
        assert refuted, f"No teacher cell validates a wrong answer to {name}."


@for_each(HOW_TOS)
def test_a_how_to(path, tmp_path):
    cells = cells_of(path, "code")
    run_offline(cells, tmp_path)
    assert any(cell.outputs for cell in cells)


def test_a_notebook_that_needs_the_network_fails(tmp_path):
    # Were it let through, this lookup would still send nothing.
    lookup = "import socket\nsocket.getaddrinfo('a-server', None, flags=socket.AI_NUMERICHOST)"
    with pytest.raises(CellExecutionError, match="it asks for a-server"):
        run_offline([new_code_cell(lookup)], tmp_path)


def test_the_course_is_whole():
    assert [int(path.stem[:2]) for path in SOURCES] == list(range(1, 15))
    assert [path.parent.name for path in SOURCES] == [path.stem for path in STUDENT_VERSIONS]
    assert len(HOW_TOS) >= 4


def test_the_lessons_use_each_exercise_of_the_catalog_once():
    used = [name for path in SOURCES for name, _ in graded(cells_of(path, "code"))]
    assert len(used) == len(set(used)) >= 30
    topics = pkgutil.iter_modules(catalog.__path__, f"{catalog.__name__}.")
    values = [value for topic in topics for value in vars(import_module(topic.name)).values()]
    assert {value.name for value in values if isinstance(value, course.Exercise)} == set(used)


def test_notebooks_are_stored_without_outputs():
    for path in EVERY_NOTEBOOK:
        # `make lab` saves outputs into the working copy, so ask git first.
        command = f"git show :./{path.name}"
        staged = subprocess.run(command, shell=True, cwd=path.parent, capture_output=True).stdout
        notebook = nbformat.reads((staged or path.read_bytes()).decode(), as_version=4)
        assert "widgets" not in notebook.metadata, path
        assert not any(c.get("outputs") or c.get("execution_count") for c in notebook.cells), path


def linked_files(path):
    prose = "\n".join(cell.source for cell in cells_of(path, "markdown"))
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", prose)
    targets = re.findall(r"\]\(([^):#]+)(?:#[^)]*)?\)", prose)
    return {(path.parent / unquote(target)).resolve() for target in targets}


def test_links_stay_within_what_tensorglass_lab_copies():
    # A source's links are written for the folder of its student version.
    for path in [TOUR, *STUDENT_VERSIONS, *HOW_TOS]:
        assert linked_files(path) <= set(EVERY_NOTEBOOK), path


def test_the_tour_leads_to_every_lesson_and_how_to():
    assert linked_files(TOUR) == {*STUDENT_VERSIONS, *HOW_TOS}
