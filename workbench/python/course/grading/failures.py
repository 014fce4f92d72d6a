"""A class's failures, grouped by counterexample: the largest group is the next lecture's topic."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tensorglass.runtime.core.errors import Error, MissingFileError, OutOfRangeError
from tensorglass.runtime.core.files import PathLike, as_path
from tensorglass.runtime.profiling.tables import Table, Tabular
from tensorglass.workbench.course.grading.autograded import (
    is_check_cell,
    read_autograded,
    report_of,
    scored_cells,
)
from tensorglass.workbench.course.report import Counterexample, Report
from tensorglass.workbench.views.static import shortened

if TYPE_CHECKING:
    from tensorglass.workbench.widgets.explorer import Explorer


@dataclass(frozen=True)
class Group:
    students: list[str]
    report: Report  # the first student's

    def explore(self) -> Explorer:
        """The counterexample, and what the first student's answer made of it, in the pass view."""
        return self.report.explore()


class Failures(Tabular):
    """Shows as a table. `failures[0]` is the group in its first row."""

    def __init__(self, groups: list[Group], notes: list[str]) -> None:
        self._groups, self._notes = groups, notes

    def __len__(self) -> int:
        return len(self._groups)

    def __iter__(self) -> Iterator[Group]:
        return iter(self._groups)

    def __getitem__(self, number: int) -> Group:
        if not -len(self) <= number < len(self):
            raise OutOfRangeError(
                f"There is no group {number}.", remedy="Use a number from the table's first column."
            )
        return self._groups[number]

    def as_table(self) -> Table:
        headings = (
            "Group",
            "Exercise",
            "Fails",
            "Count",
            "Students",
            "The first student's failure",
        )
        lines = [
            (
                *(str(number), group.report.exercise, failure.failed),
                *(str(len(group.students)), ", ".join(group.students), _summary(failure)),
            )
            for number, group in enumerate(self)
            if (failure := group.report.failure)
        ]
        return Table(headings, lines, numeric=(0, 3), notes=self._notes)


def failures(assignment: str, autograded: PathLike = "autograded") -> Failures:
    """Group the failed checks of an assignment that `nbgrader autograde` has graded."""
    groups: dict[Hashable, Group] = {}
    notes: list[str] = []
    unreported: dict[str, None] = {}
    for student, path in _notebooks(as_path(autograded), assignment):
        try:
            checks = filter(is_check_cell, scored_cells(read_autograded(path)).values())
        except Error as error:
            notes.append(f"{error.cause} {error.remedy}")
            continue
        for report in map(report_of, checks):
            if report is None:
                unreported[student] = None
            elif report.failure:
                key = report.exercise, _identity(report.failure)
                group = groups.setdefault(key, Group([], report))
                if student not in group.students:
                    group.students.append(student)
    if unreported:
        notes.append(f"Some checks gave no report (see nbgrader export): {', '.join(unreported)}.")
    ordered = sorted(groups.values(), key=lambda each: (-len(each.students), each.report.exercise))
    return Failures(ordered, notes if ordered or notes else ["Every check passed."])


def _notebooks(autograded: Path, assignment: str) -> list[tuple[str, Path]]:
    found = [
        (student.name, path)
        for student in sorted(autograded.glob("*"))
        for path in sorted((student / assignment).glob("*.ipynb"))
    ]
    if not found:
        raise MissingFileError(
            f"No notebook of {assignment!r} has been graded.",
            str(autograded.absolute()),
            "Run nbgrader autograde, or name the course's autograded folder with autograded=.",
        )
    return found


def _identity(failure: Counterexample) -> Hashable:
    """The case that fails, and how. What each answer made of the case may differ."""
    case = failure.before or next(iter(failure.sections.values()), failure.case)
    # A hang, a crash and an exception are different mistakes, even on the same case.
    cause = "" if failure.failed in ("equivalence", "goal") else _summary(failure)
    return case, failure.failed, cause


def _summary(failure: Counterexample) -> str:
    return shortened(failure.message.partition("\n")[0])
