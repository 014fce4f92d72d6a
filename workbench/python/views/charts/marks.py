"""A chart as plain data. Each plot is written once, in these terms, and drawn in two ways: by
figure.py with matplotlib, and by workbench/ui/src/charts/chart.ts as linked SVG."""

from dataclasses import dataclass, field
from typing import Literal

from tensorglass.compiler.diagnostics.span import Origins

Tone = Literal["main", "light", "plain", "good", "bad"]

_NAME_LENGTH = 44


@dataclass(frozen=True)
class Subject:
    """What a mark stands for."""

    heading: str
    facts: tuple[str, ...] = ()
    calls: tuple[int, ...] = ()  # indices into the profile's rows
    step: int | None = None  # of the compilation
    view: str = ""  # one that says more, and that a click brings forward
    origins: Origins = ()  # what a click selects, beside the calls
    nodes: tuple[str, ...] = ()
    key: str = ""  # by which its view knows it, as a kernel's name or a trial's number


@dataclass(frozen=True)
class Axis:
    label: str
    low: float
    high: float
    is_log: bool = False
    ticks: tuple[float, ...] | None = None  # None leaves them to whoever draws


@dataclass(frozen=True)
class Box:
    left: float
    right: float
    bottom: float
    top: float
    tone: Tone = "main"
    label: str = ""  # drawn inside, if it fits
    subject: Subject | None = None


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    radius: float = 3.5  # in points
    tone: Tone = "main"
    label: str = ""
    subject: Subject | None = None


@dataclass(frozen=True)
class Line:
    points: list[tuple[float, float]]
    tone: Tone = "plain"
    label: str = ""  # for the legend
    dashes: int = 0  # their length, or 0 for a solid line


@dataclass
class Chart:
    title: str
    x: Axis
    y: Axis
    boxes: list[Box] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    # A chart of rows has a name left of each, and maybe a note to its right. Row 0 is at the top.
    names: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    caption: str = ""
    can_zoom: bool = False


def row_axis(rows: int) -> Axis:
    return Axis("", max(rows, 1) - 0.5, -0.5, ticks=())


def in_row(row: int, left: float, right: float, tone: Tone, subject: Subject | None) -> Box:
    return Box(left, right, row + 0.36, row - 0.36, tone, subject=subject)


def time_unit(longest_us: float) -> tuple[str, float]:
    """A unit, and its microseconds."""
    return ("ms", 1000) if longest_us >= 1000 else ("\N{MICRO SIGN}s", 1)


def short_name(name: str) -> str:
    """Keep both ends: the start says what a kernel does, and the end tells it from its like."""
    if len(name) <= _NAME_LENGTH:
        return name
    return f"{name[: _NAME_LENGTH - 17]}\N{HORIZONTAL ELLIPSIS}{name[-16:]}"
