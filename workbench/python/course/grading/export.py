"""`nbgrader export`, with a row for every file and the reason for its marks."""

import glob
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from nbgrader.api import MissingEntry
from nbgrader.plugins import ExportPlugin

from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.core.files import write_text
from tensorglass.runtime.profiling.tables import csv_text
from tensorglass.workbench.course.grading.autograded import read_autograded
from tensorglass.workbench.course.grading.marks import lost_marks
from tensorglass.workbench.course.grading.record import Record, valid_text
from tensorglass.workbench.course.grading.submission import submitted_files

# nbgrader's own columns, and two more.
COLUMNS = (
    *("assignment", "duedate", "timestamp", "student_id", "last_name", "first_name", "email"),
    *("raw_score", "late_submission_penalty", "score", "max_score", "file", "reason"),
)

Row = dict[str, object]


class ExportWithReasons(ExportPlugin):  # type: ignore[misc]
    def export(self, gradebook: Any) -> None:
        rows = [
            row
            for assignment in gradebook.assignments
            if _is_chosen(assignment.name, self.assignment)
            for student in self._students(gradebook, assignment)
            if _is_chosen(student, self.student)
            for row in self._rows(gradebook, assignment, student)
        ]
        destination = self.to or "grades.csv"
        lines = ([row.get(column) for column in COLUMNS] for row in rows)
        try:
            write_text(destination, csv_text([COLUMNS, *lines]))
        except Error as error:
            self.parent.fail("%s", error)
        self.log.info("Exported %d rows to %s", len(rows), destination)

    def _students(self, gradebook: Any, assignment: Any) -> list[str]:
        """Those in the gradebook, and those who have submitted but are not in it yet."""
        folders = self.parent.coursedir
        step = folders.submitted_directory
        pattern = folders.format_path(step, "(?P<id>.*)", re.escape(assignment.name), escape=True)
        paths = glob.glob(folders.format_path(step, "*", assignment.name))
        found = {match["id"] for path in paths if (match := re.match(pattern, path))}
        return sorted(found | {student.id for student in gradebook.students})

    def _rows(self, gradebook: Any, assignment: Any, student: str) -> Iterator[Row]:
        folders = self.parent.coursedir
        submitted, autograded = (
            Path(folders.format_path(step, student, assignment.name))
            for step in (folders.submitted_directory, folders.autograded_directory)
        )
        files = [valid_text(file) for file in submitted_files(folders, submitted)]
        who = _identity(gradebook, assignment, student)
        is_graded = autograded.is_dir()
        for notebook in assignment.notebooks:
            name = f"{notebook.name}.ipynb"
            row: Row = {"file": name if name in files else "", "max_score": notebook.max_score}
            try:
                graded = gradebook.find_submission_notebook(notebook.name, assignment.name, student)
                row |= _marks(graded) | _account(autograded / name, graded)
            except (MissingEntry, Error):
                if files:
                    row["reason"] = "Not graded yet: run nbgrader autograde, and read its log."
                else:
                    row |= {"raw_score": 0.0, "late_submission_penalty": 0.0, "score": 0.0}
                    row["reason"] = "Nothing was submitted."
            files = [file for file in files if file != row["file"]]
            yield who | row
        for file in files:
            reason = "Not graded: not a notebook of the assignment." if is_graded else "Not graded."
            yield who | {"file": file, "reason": reason}


def _is_chosen(name: str, chosen: list[object]) -> bool:
    return not chosen or name in map(str, chosen)


def _identity(gradebook: Any, assignment: Any, student: str) -> Row:
    row: Row = {"assignment": assignment.name, "duedate": assignment.duedate, "student_id": student}
    try:
        person = gradebook.find_student(student)
        row |= {key: getattr(person, key) for key in ("last_name", "first_name", "email")}
        row["timestamp"] = gradebook.find_submission(assignment.name, student).timestamp
    except MissingEntry:
        pass
    return row


def _marks(graded: Any) -> Row:
    penalty = graded.late_submission_penalty or 0.0
    score = max(0.0, graded.score - penalty)
    marks = {"raw_score": graded.score, "late_submission_penalty": penalty, "score": score}
    return {column: round(value, 6) for column, value in marks.items()}


def _account(path: Path, graded: Any) -> Row:
    notebook = read_autograded(path)
    record = Record.of(notebook) or Record(path.name, has_work=True)
    reasons = [*record.notes, *(lost_marks(notebook) if record.has_work else ())]
    for grade in sorted(graded.grades, key=lambda grade: grade.name):
        if grade.manual_score is not None:
            reasons.append(f"{grade.name}: a teacher gave {grade.manual_score:g}.")
        elif grade.needs_manual_grade:
            reasons.append(f"{grade.name}: waits for a teacher's marks.")
    if graded.score >= graded.max_score:
        reasons.insert(0, "Full marks.")
    if graded.late_submission_penalty:
        reasons.append("Submitted late.")
    return {"file": record.file, "reason": " ".join(reasons) or "No answer was written."}
