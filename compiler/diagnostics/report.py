"""What a running pass has to say: diagnostics for the user, remarks and rewrites for the views."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import get_args

from tensorglass.compiler.diagnostics.errors import Diagnostic, DiagnosticError, Level
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.runtime.core.errors import BadValueError


@dataclass(frozen=True)
class Remark:
    """The reason for a decision that a user may question."""

    message: str
    origins: Origins = ()
    # For a choice between yes and no: what it is about, such as "fusion"; the name of the value
    # or kernel that it concerns; and the answer.
    topic: str = ""
    subject: str = ""
    is_taken: bool | None = None

    def __str__(self) -> str:
        return f"{self.origins[0].label}: {self.message}" if self.origins else self.message


@dataclass(frozen=True)
class Rewrite:
    """One firing of a named rule."""

    rule: str
    before: str
    after: str
    origins: Origins = ()

    def __str__(self) -> str:
        return f"{self.rule}: {self.before} -> {self.after}"


@dataclass
class Report:
    is_recording: bool  # False if nobody will read the remarks and rewrites
    diagnostics: list[Diagnostic] = field(default_factory=list)
    remarks: list[Remark] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)


_current: ContextVar[Report | None] = ContextVar("report", default=None)


@contextmanager
def reporting(is_recording: bool) -> Iterator[Report]:
    """Collect what the block reports, and deliver its diagnostics when it ends."""
    report = Report(is_recording)
    token = _current.set(report)
    try:
        yield report
    except DiagnosticError as error:
        error.diagnostics += tuple(report.diagnostics)
        raise
    except Exception:
        _show(report.diagnostics)
        raise
    finally:
        _current.reset(token)
    _deliver(report.diagnostics)


def is_recording() -> bool:
    """Whether anybody listens. Ask before composing a remark that is costly to put into words."""
    report = _current.get()
    return report is not None and report.is_recording


def remark(message: str, origins: Origins = ()) -> None:
    """Explain a decision about the nodes with these origins. A trace shows it beside the pass."""
    record_remark(Remark(message, tuple(origins)))


def record_remark(made: Remark) -> None:
    if (report := _current.get()) and report.is_recording:
        report.remarks.append(made)


@contextmanager
def collecting_remarks() -> Iterator[list[Remark]]:
    """Yield a list that, after the block, holds the remarks which the block recorded."""
    report = _current.get()
    recorded = report.remarks if report else []
    start, collected = len(recorded), list[Remark]()
    yield collected
    collected += recorded[start:]


def record_rewrite(rewrite: Rewrite) -> None:
    if (report := _current.get()) and report.is_recording:
        report.rewrites.append(rewrite)


def emit(level: Level, message: str, origins: Origins = (), remedy: str = "") -> None:
    """Report an "error", a "warning" or a "note", and carry on.

    When the pass ends, its errors are raised together as one `DiagnosticError`.
    """
    if level not in get_args(Level):
        raise BadValueError(
            f"{level!r} is not a level of diagnostic.", remedy="Use error, warning or note."
        )
    diagnostic = Diagnostic(level, message, origins[0] if origins else None, remedy)
    if report := _current.get():
        report.diagnostics.append(diagnostic)
    else:
        _deliver([diagnostic])


def _deliver(diagnostics: Sequence[Diagnostic]) -> None:
    for position, first in enumerate(diagnostics):
        if first.level == "error":
            others = (*diagnostics[position + 1 :], *diagnostics[:position])
            raise DiagnosticError(first.message, first.span, first.remedy, others)
    _show(diagnostics)


def _show(diagnostics: Sequence[Diagnostic]) -> None:
    # Not Python warnings: a filter could hide those on a cell's second run, or make them fatal.
    for diagnostic in diagnostics:
        print(diagnostic, file=sys.stderr)
