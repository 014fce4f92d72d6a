"""Errors in the user's program, shown with the line that caused them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

from tensorglass.compiler.diagnostics.span import Origins, Span
from tensorglass.runtime.core.errors import Error

Level = Literal["error", "warning", "note"]


@dataclass(frozen=True)
class Diagnostic:
    level: Level
    message: str
    span: Span | None = None
    remedy: str = ""

    def __str__(self) -> str:
        lines = [self.message if self.level == "error" else f"{self.level}: {self.message}"]
        if self.span is not None:
            lines += _excerpt(self.span)
        if self.remedy:
            lines.append(self.remedy)
        return "\n  ".join(lines)


def _excerpt(span: Span) -> list[str]:
    """The location, and under it the source line with the span underlined."""
    if not span.text.strip():
        return [str(span)]
    shown = span.text.strip().replace("\t", " ")
    indent = len(span.text) - len(span.text.lstrip())
    underline = " " * (span.column - indent) + "^" * max(1, span.end_column - span.column)
    return [f"{span}:", f"  {shown}", f"  {underline}"]


class DiagnosticError(Error, ValueError):
    """One or more errors in the user's program, each with its place."""

    def __init__(
        self,
        cause: str,
        place: Span | None = None,
        remedy: str = "",
        others: Sequence[Diagnostic] = (),
    ) -> None:
        super().__init__(cause, str(place or ""), remedy)
        self.args = (cause, place, remedy, tuple(others))
        self.diagnostics = (Diagnostic("error", cause, place, remedy), *others)

    @property
    def span(self) -> Span | None:
        return self.diagnostics[0].span

    def __str__(self) -> str:
        return "\n".join(map(str, self.diagnostics))


class ShapeError(DiagnosticError):
    """Operands whose shapes, dtypes or attributes do not suit their operator."""


@contextmanager
def located_at(origins: Origins) -> Iterator[None]:
    """Give a place to errors raised without one, so that type rules need not know about source."""
    try:
        yield
    except DiagnosticError as error:
        if error.span is None and origins:
            first, *others = error.diagnostics
            error.place = str(origins[0])
            error.diagnostics = (replace(first, span=origins[0]), *others)
        raise
