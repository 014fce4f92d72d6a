"""The verdict on an answer. It is plain data, so it can be kept in a notebook and read back."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from tensorglass.runtime.core.stored import JsonReader, require_version

if TYPE_CHECKING:
    from tensorglass.workbench.widgets.explorer import Explorer

MIME_TYPE = "application/vnd.tensorglass.report+json"
VERSION = 1

QUESTIONS = ("validity", "equivalence", "goal")
NOT_RUN = "not run"


@dataclass(frozen=True)
class Outcome:
    case: str  # such as "given case 2"
    failed: str = ""  # the first of QUESTIONS that it failed, NOT_RUN, or "" if it passed
    message: str = ""


@dataclass(frozen=True)
class Counterexample:
    case: str  # the one that it was shrunk from
    failed: str
    message: str
    is_shrunk: bool = False
    sections: dict[str, str] = field(default_factory=dict)  # titled texts
    before: str = ""  # IR text, if the case is a program
    after: str = ""
    constants: dict[str, Any] = field(default_factory=dict)  # for each: dtype, shape, hex bytes
    rewrites: list[list[str]] = field(default_factory=list)  # for each: rule, before, after


@dataclass(frozen=True)
class Report:
    """The verdict on an answer: its marks, each case's outcome, and one counterexample."""

    exercise: str
    points: float
    marks: float
    outcomes: tuple[Outcome, ...]
    failure: Counterexample | None = None
    hints: tuple[str, ...] = ()

    @property
    def passed(self) -> bool:
        return bool(self.outcomes) and not any(each.failed for each in self.outcomes)

    def explore(self) -> Explorer:
        """The counterexample in the pass view."""
        from tensorglass.workbench.course.pass_view import pass_view

        return pass_view(self)

    def to_json(self) -> dict[str, Any]:
        """Plain data with a version, which `from_json` reads."""
        lists = {"outcomes": list(map(asdict, self.outcomes)), "hints": list(self.hints)}
        return {"version": VERSION, **asdict(self), **lists}

    @staticmethod
    def from_json(data: Any) -> Report:
        """Read what `to_json` returned.

        The data may come from a student's notebook, so every type is checked.
        """
        reader = JsonReader("This report", "Check the answer again.", allows_negatives=False)
        require_version(reader.read(dict[str, object], data).get("version"), VERSION, "This report")
        report = reader.read(Report, data)
        if report.marks > report.points:
            raise reader.wrong("marks", report.marks, f"at most its {report.points:g} points")
        for rewrite in report.failure.rewrites if report.failure else ():
            reader.read(tuple[str, str, str], rewrite, "a rewrite")
        return report

    def __repr__(self) -> str:
        from tensorglass.workbench.course.feedback import feedback_text

        return feedback_text(self)

    def _repr_mimebundle_(self, **options: object) -> dict[str, Any]:
        """nbgrader takes the plain text of a cell's result for its marks."""
        from tensorglass.workbench.course.feedback import marks_html

        return {
            "text/plain": str(float(self.marks)),
            "text/html": marks_html(self),
            MIME_TYPE: self.to_json(),
        }
