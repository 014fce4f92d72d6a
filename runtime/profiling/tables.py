"""Tables as text, HTML and CSV. A name from the model is never anything but text in them."""

import csv
import html
import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    lines: Sequence[Sequence[str]]
    numeric: Sequence[int]  # the columns that are aligned to the right
    notes: Sequence[str] = ()  # shown below it
    tips: Sequence[str] = ()  # for each line, in HTML

    def text(self) -> str:
        lines = [self.headings, *self.lines]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        padded = (
            "  ".join(
                cell.rjust(width) if column in self.numeric else cell.ljust(width)
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )
        return "\n".join([*padded, *([""] if self.notes else []), *self.notes])

    def html(self) -> str:
        tips = [*self.tips, *[""] * len(self.lines)]
        body = "".join(self._row("td", *each) for each in zip(self.lines, tips, strict=False))
        notes = "".join(f"<div>{html.escape(note)}</div>" for note in self.notes)
        head = self._row("th", self.headings, "")
        return f"{notes}<table><thead>{head}</thead><tbody>{body}</tbody></table>"

    def _row(self, tag: str, cells: Sequence[str], tip: str) -> str:
        parts = []
        for column, cell in enumerate(cells):
            side = "right" if column in self.numeric else "left"
            parts.append(f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>')
        return f'<tr title="{html.escape(tip)}">{"".join(parts)}</tr>'


class Tabular:
    """Shows as a table, in a terminal and in a notebook."""

    def as_table(self) -> Table:
        raise NotImplementedError

    def table(self) -> str:
        """The table as plain text."""
        return self.as_table().text()

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        return self.as_table().html()


def csv_text(lines: Iterable[Iterable[object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(_csv_cell, line) for line in lines)
    return text.getvalue()


def _csv_cell(value: object) -> object:
    if isinstance(value, tuple):
        value = "; ".join(map(str, value))
    if not isinstance(value, str):
        return value
    # The csv module would leave a lone carriage return unquoted, and that would end the row.
    text = value.replace("\r", "\n")
    # A spreadsheet would take such a name for a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def duration(microseconds: float) -> str:
    """Three figures and a unit."""
    for unit, scale in (("s", 1e6), ("ms", 1e3)):
        if abs(microseconds) >= 0.9995 * scale:
            return f"{_figures(microseconds / scale)} {unit}"
    return f"{_figures(microseconds)} \N{MICRO SIGN}s"


def amount(number: float, unit: str) -> str:
    """As in "8.21 GFLOP"."""
    for prefix, scale in (("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3)):
        if number >= 0.9995 * scale:
            return f"{_figures(number / scale)} {prefix}{unit}"
    return f"{number:.0f} {unit}"


def _figures(number: float) -> str:
    return f"{number:,.{0 if abs(number) >= 99.95 else 1 if abs(number) >= 9.995 else 2}f}"
