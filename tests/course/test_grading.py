"""A teacher's own assignment goes through nbgrader's commands, with a class that breaks things."""

import csv
import json
import re
import shutil
import sys
from contextlib import suppress
from copy import deepcopy
from pathlib import Path

import nbformat
import pytest
from jupyter_core.application import NoStart
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output
from nbgrader.apps import NbGraderApp
from nbgrader.preprocessors import ClearOutput
from nbgrader.utils import determine_grade
from playwright.sync_api import expect
from support.lab import run_cell, run_command
from support.native import IS_FULL_RUN
from traitlets.config import Config

import tensorglass as tg
from tensorglass import course
from tensorglass.workbench.course.grading.marks import settle_marks
from tensorglass.workbench.course.grading.reading import read_cells
from tensorglass.workbench.course.grading.record import Record
from tensorglass.workbench.course.grading.release import RequireReports
from tensorglass.workbench.course.grading.restoring import restore
from tensorglass.workbench.course.grading.running import LimitedExecute
from tensorglass.workbench.course.grading.student_versions import student_versions
from tensorglass.workbench.course.report import MIME_TYPE, Counterexample, Outcome

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"

# nbgrader's gradebook draws this warning from SQLAlchemy for every new submission.
pytestmark = pytest.mark.filterwarnings("ignore:Object of type <Submitted")

# The assignment

SETUP = """\
from dataclasses import replace

from tensorglass import course


def program(*lines):
    body = "".join(f"    {line}\\n" for line in lines)
    return f"@graph\\ndef main(x: f32[4]):\\n{body}"


def nothing_unused(before, after):
    [function] = after.graphs
    used = {*function.results, *(arg for each in function.bindings for arg in each.args)}
    unused = [each for each in function.bindings if not used & set(each.results)]
    return f"{len(unused)} unused calls are left." if unused else None


course.PassExercise(
    "own.prune",
    cases=[program("a = exp(x)", "b = tanh(x)", "return b")],
    goal=nothing_unused,
    points=2,
    seconds=0.5,
);"""
SOLUTION = """\
    live, kept = set(function.results), []
    for binding in reversed(function.bindings):
        if live & set(binding.results):
            live.update(binding.args)
            kept.insert(0, binding)
    function = replace(function, bindings=tuple(kept))
"""
CHECK = """\
course.check(
    "own.prune",
    ### BEGIN HIDDEN TESTS
    hidden=[program("secret = exp(x)", "b = exp(secret)", "c = tanh(x)", "return c")],
    ### END HIDDEN TESTS
)"""
ANSWER, CHECKED = 2, 3  # the cells' places


def answer(body):
    return f'@course.answer("own.prune")\ndef prune(function):\n{body}    return function\n'


def graded(cell, name, **role):
    defaults = {"grade": False, "solution": False, "locked": False, "schema_version": 3}
    cell.metadata.nbgrader = {"grade_id": name, **defaults, **role}
    return cell


def source_notebook():
    """As a teacher saves it after running it: the solution is in its outputs and widgets too."""
    solution = answer(f"    ### BEGIN SOLUTION\n{SOLUTION}    ### END SOLUTION\n")
    printed = [new_output("stream", text="secret")]
    cells = [
        new_markdown_cell("Remove the calls that nothing uses."),
        graded(new_code_cell(SETUP), "setup", locked=True),
        graded(new_code_cell(solution), "answer", solution=True),
        graded(new_code_cell(CHECK, outputs=printed), "check", grade=True, locked=True, points=4),
        new_code_cell('course.validate("own.prune")  # secret', metadata={"tags": ["teacher"]}),
        # An ordinary nbgrader test, to show what else a student's accident costs.
        graded(new_code_cell("assert callable(prune)"), "plain", grade=True, locked=True, points=1),
    ]
    metadata = {
        "kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"},
        "widgets": {"application/vnd.jupyter.widget-state+json": {"state": {"secret": {}}}},
    }
    return new_notebook(cells=cells, metadata=metadata)


# The class. Each student turns the released notebook into the files that they submit.

RIGHT = answer(SOLUTION)
ONE_SWEEP = answer("""\
    used = {*function.results, *(arg for each in function.bindings for arg in each.args)}
    kept = [each for each in function.bindings if used & set(each.results)]
    function = replace(function, bindings=tuple(kept))
""")
CHANGES_MEANING = answer("    function = replace(function, results=function.bindings[0].results)\n")
CRASH = "__import__('ctypes').string_at(0)"
HOARD = "hoard = [b'x' * 2**24 for _ in range(200)]"


def writes(source, *changes, name="prune.ipynb", encoding="utf-8", edit=lambda text: text):
    def files(notebook):
        notebook.cells[ANSWER].source = source or notebook.cells[ANSWER].source
        for change in changes:
            change(notebook.cells)
        return {name: edit(json.dumps(notebook, indent=1, ensure_ascii=False)).encode(encoding)}

    return files


def adds(source, place=ANSWER):
    return lambda cells: cells.insert(place, new_code_cell(source))


def duplicates(cells):
    cells[ANSWER:ANSWER] = deepcopy(cells[ANSWER : CHECKED + 1])


def fakes_marks(cells):
    cells[CHECKED].source = "4.0"
    cells[CHECKED].outputs = [new_output("execute_result", {"text/plain": "4.0"})]
    cells[CHECKED].metadata.nbgrader.points = 100


def deletes_checks(cells):
    del cells[CHECKED:]


def loses_metadata(cells):
    for cell in cells:
        cell.metadata = {}


def cut_after_answer(text):
    return text[: text.index("course.check")]


def with_extra_file(files):
    return lambda notebook: files(notebook) | {"=1+1, <b>.txt": b"notes"}


# For each: the files, the marks out of 5, and part of the reason.
CLASS = {
    "right": (with_extra_file(writes(RIGHT)), 5, "Full marks."),
    "does-nothing": (writes(None, fakes_marks), 1, "0 of 4: goal fails on given case 1"),
    "half-right-duplicated": (writes(ONE_SWEEP, duplicates), 3, "Duplicated cells: answer, check."),
    "loops-in-answer": (writes(answer("    while True: pass\n")), 1, "endless loop"),
    "crashes-in-cell": (writes(f"{RIGHT}\n{CRASH}"), 5, "ended the kernel"),
    "cut-off-and-renamed": (
        writes(ONE_SWEEP, name="prune (1).ipynb", edit=cut_after_answer),
        3,
        "Cells recovered: 3. Missing cells restored: check, plain.",
    ),
    "not-a-notebook": (lambda notebook: {"prune.ipynb": b"\x89PNG\0\xff"}, 0, "recovered: 0"),
    "forgets-notebook": (lambda notebook: {"essay.txt": b"."}, 0, "prune.ipynb was not submitted"),
}
if IS_FULL_RUN:
    CLASS |= {
        "crashes-in-answer": (writes(answer(f"    {CRASH}\n")), 1, "crashed its process"),
        "hoards-in-answer": (writes(answer("    b'x' * 2**32\n")), 1, "MB of memory"),
        "sleeps-in-answer": (writes(answer("    __import__('time').sleep(1e6)\n")), 1, "of time"),
        "raises-in-answer": (writes(answer("    1 / 0\n")), 1, "ZeroDivisionError"),
        "prints-in-answer": (writes(answer(f"    print('<script>')\n{SOLUTION}")), 5, "Full"),
        "loops-in-cell": (writes(RIGHT, adds("while True: pass")), 5, "s of processor time"),
        "loops-after-answer": (writes(f"{RIGHT}\nwhile True: pass"), 5, "s of processor time"),
        "loops-before-answer": (writes(f"while True: pass\n{RIGHT}"), 0, "No answer is handed in"),
        "prints-for-ever": (writes(RIGHT, adds("while True: print('x' * 999)")), 5, "processor"),
        "hoards-in-cell": (writes(RIGHT, adds(HOARD)), 5, "MiB of memory"),
        "exits": (writes(f"{RIGHT}\nexit()"), 5, "ended the kernel"),
        "asks-for-input": (writes(RIGHT, adds("input()")), 5, "Full marks."),
        "syntax-error": (writes(answer("    return (\n")), 0, "No answer is handed in"),
        "changes-meaning": (writes(CHANGES_MEANING), 1, "equivalence fails"),
        "changes-meaning-too": (writes(CHANGES_MEANING, duplicates), 1, "equivalence fails"),
        "deletes-checks": (writes(ONE_SWEEP, deletes_checks), 3, "restored: check, plain."),
        "deletes-setup": (writes(RIGHT, lambda cells: cells.pop(1)), 5, "restored: setup."),
        "loses-metadata": (writes(RIGHT, loses_metadata), 5, "Full marks."),
        "answers-at-the-end": (writes(None, adds(RIGHT, 9)), 5, "Full marks."),
        "saves-on-windows": (
            writes(
                f"# café\n{RIGHT}", encoding="utf-8-sig", edit=lambda t: t.replace("\n", "\r\n")
            ),
            5,
            "Full marks.",
        ),
        "empty-file": (lambda notebook: {"prune.ipynb": b""}, 0, "JSON is damaged"),
        "zoë with spaces": (writes(RIGHT, name="old/prune.ipynb.txt"), 5, "in place of"),
    }


def nbgrader(folder, *arguments):
    """nbgrader's command line, in this process: starting a new one takes seconds each time."""
    app = NbGraderApp()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("PATH", "/usr/bin:/bin")  # as if the environment were not activated
        patch.setattr(sys, "path", list(sys.path))
        patch.setattr(sys, "excepthook", sys.excepthook)
        for name in ("JUPYTER_CONFIG_DIR", "IPYTHONDIR"):
            patch.setenv(name, str(folder.parent / "settings"))
        try:
            app.initialize(list(arguments))
            with suppress(NoStart):  # how the main command says that a subcommand has run
                app.start()
        finally:
            app.reset()


def exported(folder):
    nbgrader(folder, "export")
    with (folder / "grades.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The course folder, after grading."""
    folder = tmp_path_factory.mktemp("teacher") / "cours d'été"
    (folder / "source/week1").mkdir(parents=True)
    nbformat.write(source_notebook(), folder / "source/week1/prune.ipynb")
    limits = "c.LimitedExecute.cpu_seconds = 10\nc.LimitedExecute.memory_mib = 900\n"
    (folder / "nbgrader_config.py").write_text(
        (NOTEBOOKS / "nbgrader_config.py").read_text() + limits
    )
    nbgrader(folder, "generate_assignment", "week1")
    for student, (files, _, _) in CLASS.items():
        for name, content in files(nbformat.read(folder / "release/week1/prune.ipynb", 4)).items():
            path = folder / "submitted" / student / "week1" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
    nbgrader(folder, "autograde", "week1")
    shutil.copytree(folder / "submitted/right", folder / "submitted/arrives-after-grading")
    return folder


@pytest.fixture(scope="module")
def rows(folder):
    return exported(folder)


def test_release_keeps_nothing_of_the_teachers(folder):
    assert "secret" in (folder / "source/week1/prune.ipynb").read_text()
    released = (folder / "release/week1/prune.ipynb").read_text()
    assert "secret" not in released
    assert "reversed" not in released
    assert nbformat.reads(released, 4).cells[ANSWER].source == answer("    # YOUR CODE HERE\n")


@pytest.mark.parametrize("student", CLASS)
def test_marks_and_reason(rows, student):
    _, marks, reason = CLASS[student]
    [row] = [row for row in rows if row["student_id"] == student and row["max_score"]]
    assert (float(row["score"]), float(row["max_score"])) == (marks, 5), row["reason"]
    assert reason in row["reason"]


def test_every_file_has_a_row_and_a_reason(folder, rows):
    files = [path.relative_to(folder) for path in folder.glob("submitted/**/*") if path.is_file()]
    submitted = [(path.parts[1], "/".join(path.parts[3:])) for path in files]
    listed = [(row["student_id"], row["file"].removeprefix("'")) for row in rows if row["file"]]
    assert sorted(listed) == sorted(submitted)
    assert all(row["reason"] for row in rows)
    assert "'=1+1, <b>.txt" in [row["file"] for row in rows]  # no formula in a spreadsheet
    late = next(row for row in rows if row["student_id"] == "arrives-after-grading")
    assert late["score"] == ""
    assert "Not graded yet" in late["reason"]


def test_feedback_shows_the_exercise_view(folder):
    chosen = [] if IS_FULL_RUN else ["--student", "cut-off-and-renamed"]
    nbgrader(folder, "generate_feedback", "week1", *chosen)
    page = (folder / "feedback/cut-off-and-renamed/week1/prune.html").read_text(encoding="utf-8")
    for shown in ("Score: 3.0 / 5.0", "Equivalence", "unused calls are left", "JSON is damaged"):
        assert shown in page
    assert "widget-view" not in page
    assert re.search(r"<i>Program</i>.*<i>After your answer</i>", page, re.DOTALL)
    assert len(list(folder.glob("feedback/*/week1/prune.html"))) == (
        len(CLASS) if IS_FULL_RUN else 1
    )


def test_failures_are_grouped_by_counterexample(folder):
    found = course.failures("week1", folder / "autograded")
    assert {"cut-off-and-renamed", "half-right-duplicated"} <= set(found[0].students)
    groups = {student: number for number, group in enumerate(found) for student in group.students}
    assert len({groups[each] for each in ("cut-off-and-renamed", "loops-in-answer")}) == 2
    assert "right" not in groups
    assert re.search(r"gave no report.*not-a-notebook", found.table())
    view = found[0].explore()._repr_mimebundle_()
    assert "your answer" in str(view)


def test_regrading_gives_identical_rows(folder, rows):
    shutil.move(folder / "submitted/arrives-after-grading", folder.parent)
    chosen = [] if IS_FULL_RUN else ["--student", "half-right-duplicated"]
    nbgrader(folder, "autograde", "week1", "--force", *chosen)
    shutil.move(folder.parent / "arrives-after-grading", folder / "submitted")
    assert exported(folder) == rows


# One step at a time


def test_a_fatal_statement_costs_only_the_rest_of_its_cell():
    def test(source):
        return graded(new_code_cell(source), source, grade=True, locked=True, points=1)

    cells = [
        new_code_cell("before = 1\nimport os; os._exit(1)\nafter = 1"),
        new_code_cell("looped = 1\nwhile True:\n    try: print('x' * 999)\n    except: pass"),
        new_code_cell(f"hoarded = 1\n{HOARD}\n"),
        test("assert before and looped and hoarded"),
        test("exit()"),
        test("assert 'after' not in dir() and os.environ['PYTHONHASHSEED'] == '0'"),
    ]
    cells[0].source = "import os\n" + cells[0].source
    notebook = new_notebook(cells=cells)
    LimitedExecute(cpu_seconds=2, memory_mib=300).preprocess(notebook, {})
    assert [determine_grade(cell)[0] for cell in notebook.cells[-3:]] == [1, 0, 1]
    causes = ["ended the kernel", "2 s of processor time", "300 MiB of memory", "ended the kernel"]
    for cause, note in zip(causes, Record.of(notebook).notes, strict=True):
        assert cause in note


def test_a_cell_that_only_waits_is_stopped():
    notebook = new_notebook(cells=[new_code_cell("import time; time.sleep(1e6)")])
    LimitedExecute(timeout=1).preprocess(notebook, {})
    assert notebook.cells[-1].outputs[0].evalue == "This cell took longer than 1 s."


def result(marks, points=2, **failure):
    example = Counterexample("given case 1", "goal", **failure) if failure else None
    report = course.Report("own.prune", points, marks, (Outcome("given case 1"),), example)
    data = {"text/plain": "2.0", "text/html": "<script>", MIME_TYPE: report.to_json()}
    return new_output("execute_result", data)


WARNING = new_output("stream", name="stderr", text="A warning")
ERROR = new_output("error", ename="ValueError", evalue="", traceback=[])


@pytest.mark.parametrize(
    ("outputs", "has_finished", "marks"),
    [
        ([result(1)], True, 2),
        ([WARNING, result(2)], True, 4),
        ([result(2)], False, 0),
        ([], False, 0),
        ([], True, 0),
        ([new_output("execute_result", {"text/plain": "4.0"})], True, 0),
        ([result(2), ERROR], True, 0),
        ([result(-1)], True, 0),
        ([result(3)], True, 0),
        ([result(float("nan"))], True, 0),
    ],
)
def test_marks_need_explicit_success(outputs, has_finished, marks):
    cell = graded(new_code_cell(CHECK, outputs=deepcopy(outputs)), "check", grade=True, points=4)
    settle_marks(new_notebook(cells=[cell]), [cell.id] if has_finished else [])
    assert determine_grade(cell) == (marks, 4)


STARTER = answer("    # YOUR CODE HERE\n")


@pytest.mark.parametrize(
    ("submitted", "expected"),
    [
        ([("answer", RIGHT)], [SETUP, RIGHT, CHECK]),
        ([("setup", "1"), ("answer", RIGHT), ("check", "4")], [SETUP, RIGHT, CHECK]),
        ([("setup", ""), ("check", ""), ("answer", RIGHT)], [SETUP, RIGHT, CHECK]),
        ([("setup", ""), ("answer", RIGHT), ("answer", STARTER)], [SETUP, RIGHT, CHECK]),
        ([("setup", ""), ("answer", STARTER), ("check", RIGHT)], [SETUP, STARTER, RIGHT, CHECK]),
        ([("setup", ""), ("", RIGHT), ("check", ""), ("check", "")], [SETUP, RIGHT, CHECK]),
        ([("answer", "helper = 1"), ("answer", RIGHT)], [SETUP, "helper = 1", RIGHT, CHECK]),
        ([("", RIGHT)], [SETUP, RIGHT, CHECK]),
        (
            [("", "import os"), ("answer", RIGHT), ("check", ""), ("unknown", "x = 1")],
            ["import os", SETUP, RIGHT, CHECK, "x = 1"],
        ),
    ],
)
def test_the_teachers_cells_are_put_back(tmp_path, submitted, expected):
    teachers = {
        "setup": graded(new_code_cell(SETUP), "setup", locked=True),
        "answer": graded(new_code_cell(STARTER), "answer", solution=True),
        "check": graded(new_code_cell(CHECK), "check", grade=True, locked=True, points=4),
    }
    cells = [graded(new_code_cell(source), name) for name, source in submitted]
    (tmp_path / "work.ipynb").write_text(json.dumps({"cells": cells}))
    notebook = restore(read_cells(tmp_path / "work.ipynb")[0], teachers, Record("work.ipynb"))
    assert [cell.source for cell in notebook.cells] == expected


SOUND = json.dumps(
    {"cells": [{"cell_type": "code", "source": [each]} for each in ("é = 1", "b", "c")]},
    indent=1,
    ensure_ascii=False,
)


@pytest.mark.parametrize(
    ("content", "sources", "damage"),
    [
        (SOUND.replace("\n", "\r\n").encode("utf-8-sig"), ["é = 1", "b", "c"], ""),
        (SOUND.encode("utf-16"), ["é = 1", "b", "c"], ""),
        (SOUND.replace('"b"', '<<<<<<< HEAD\n"b"').encode(), ["é = 1", "c"], "at line 12"),
        (SOUND[: SOUND.index('"c"')].encode(), ["é = 1", "b"], "recovered: 2"),
        (b'{"cells": [7, {"cell_type": "code", "source": "\\ud800", "metadata": 1}]}', ["?"], "1"),
        (b"[" * 100_000, [], "damaged"),
        (b"null", [], "no notebook cells"),
    ],
    ids=["windows", "utf-16", "conflict", "cut off", "wrong types", "deep", "other JSON"],
)
def test_damage_costs_only_the_cells_that_it_touches(tmp_path, content, sources, damage):
    (tmp_path / "work.ipynb").write_bytes(content)
    cells, note = read_cells(tmp_path / "work.ipynb")
    assert [cell.source for cell in cells] == sources
    assert damage in note if damage else not note


def test_students_text_stays_text(tmp_path):
    cell = graded(new_code_cell(CHECK, outputs=[result(0, message="<img>")]), "check", grade=True)
    for student, text in {"<i>": json.dumps({"cells": [3, cell]}), "damaged": "{"}.items():
        (tmp_path / student / "week1").mkdir(parents=True)
        (tmp_path / student / "week1/prune.ipynb").write_text(text)
    found = course.failures("week1", tmp_path)
    table = found._repr_html_()
    assert all(text in table for text in ("&lt;img&gt;", "&lt;i&gt;", "prune.ipynb is damaged"))
    assert "script" not in table
    assert "&lt;img&gt;" in Record("", ["\n\n<img>"]).as_cell().source
    with pytest.raises(tg.Error, match="no group 1"):
        found[1]
    with pytest.raises(FileNotFoundError, match="nbgrader autograde"):
        course.failures("week2", tmp_path)


def test_a_teachers_own_settings_stay():
    config = Config()
    config.ClearSolutions.code_stub = {"R": "fail()"}
    config.Autograde.autograde_preprocessors.append(ClearOutput)
    config.ExportApp.plugin_class = "school.Exporter"
    course.configure_nbgrader(config)
    once = deepcopy(config)
    course.configure_nbgrader(config)
    assert config == once
    assert config.ClearSolutions.code_stub == {"R": "fail()", "python": "# YOUR CODE HERE"}
    steps = config.Autograde.autograde_preprocessors
    assert (steps[0], steps[-1]) == (LimitedExecute, ClearOutput)
    assert config.ExportApp.plugin_class == "school.Exporter"


@pytest.mark.parametrize("source", [f"{CHECK};", f"report = {CHECK}", f"assert {CHECK}.passed"])
def test_a_check_that_hides_its_report_is_not_released(source):
    cell = graded(new_code_cell(source), "check", grade=True, points=4)
    with pytest.raises(tg.Error, match=r"not its result\.\s+the cell 'check'"):
        RequireReports().preprocess(new_notebook(cells=[cell]), {})


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "nbgrader", None)
    with pytest.raises(ImportError, match=r"tensorglass\[course\]"):
        course.configure_nbgrader(Config())


# The course's own notebooks


def test_student_notebooks_are_current():
    committed = {path.name: path.read_bytes() for path in NOTEBOOKS.glob("student/*.ipynb")}
    current = student_versions(NOTEBOOKS)
    stale = [name for name in committed | current if committed.get(name) != current.get(name)]
    assert not stale, "Run make student."


@pytest.mark.parametrize("source", sorted(NOTEBOOKS.glob("source/*/*.ipynb")), ids=lambda p: p.stem)
def test_student_notebooks_leak_nothing(source):
    """Without nbgrader: a student's lines are the source's, less those that only teachers see."""
    secret = re.compile(r"(?ms)^[^\n]*BEGIN (SOLUTION|HIDDEN TESTS).*?END \1[^\n]*$")
    cells = [
        c for c in nbformat.read(source, 4).cells if "teacher" not in c.metadata.get("tags", ())
    ]
    student = nbformat.read(NOTEBOOKS / "student" / source.name, 4)
    assert set(student.metadata) <= {"kernelspec", "language_info"}
    for original, released in zip(cells, student.cells, strict=True):
        public = secret.sub("", original.source).replace("# YOUR CODE HERE", "")
        assert released.source.replace("# YOUR CODE HERE", "").split() == public.split()
        if released.cell_type == "code":  # A marker may be misspelt, or a tag forgotten.
            assert not re.search(r"### (BEGIN|END)|course\.validate\(", released.source)
        assert not released.get("outputs")
        assert set(released.metadata) <= {"nbgrader", "deletable", "editable", "tags"}


def test_nbgraders_extensions_work_beside_ours(lab):
    compiles = "import tensorglass as tg\ntrace = tg.trace(tg.parse(program('return exp(x)')))"
    lab.write_notebook("beside.ipynb", [f"{SETUP}\n{ONE_SWEEP}", CHECK, compiles])
    with lab.page("beside.ipynb", width=1600) as page:
        run_command(page, "tensorglass:show-panel")
        run_cell(page, 0)
        expect(run_cell(page, 1)).to_contain_text("own.prune: 1 of 2 points")
        run_cell(page, 2)
        expect(page.locator(".tgl-step").last).to_contain_text("GenerateCode")
        page.get_by_role("tab", name="Create Assignment").click()
        expect(page.locator(".nbgrader-CellWidget")).to_have_count(3)
