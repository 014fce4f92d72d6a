"""A profile, and its forms: a table, HTML, CSV and JSON."""

import csv
import html
import io
import json
from collections import defaultdict
from dataclasses import asdict, astuple, dataclass, fields
from typing import Any

from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.core.hooks import find_hook

_FORMAT = "tensorglass-profile"
_VERSION = 1

_HEADINGS = ("Name", "Duration (us)", "Percent", "Device", "Count", "Argument Shapes")
_NUMERIC_COLUMNS = (1, 2, 4)


@dataclass(frozen=True)
class Row:
    """One call."""

    name: str
    kind: str  # "kernel" or "builtin"
    device: str
    duration_us: float
    flops: int  # Useful operations. A multiply-add is two.
    bytes: int  # The sizes of the tensor arguments, added up.
    shapes: str
    origins: tuple[str, ...]


@dataclass(frozen=True)
class Group(Row):
    """The calls of equal name, shapes and device, added up."""

    count: int
    percent: float


@dataclass(frozen=True, repr=False)
class Profile:
    """The time of each call in one run of a function. `rows` are in the order of execution."""

    function: str
    rows: tuple[Row, ...]
    configuration: dict[str, Any]

    @property
    def total_us(self) -> float:
        return sum(row.duration_us for row in self.rows)

    def groups(self) -> list[Group]:
        """Merge calls of equal name, shapes and device. The slowest come first."""
        merged: dict[tuple[str, str, str], list[Row]] = defaultdict(list)
        for row in self.rows:
            merged[row.name, row.shapes, row.device].append(row)
        total_us = self.total_us
        groups = [_merge(rows, total_us) for rows in merged.values()]
        return sorted(groups, key=lambda group: -group.duration_us)

    def table(self) -> str:
        lines = [_HEADINGS, *map(_cells, self.groups()), self._total_cells()]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(
                cell.rjust(width) if column in _NUMERIC_COLUMNS else cell.ljust(width)
                for column, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )

    def __repr__(self) -> str:
        return self.table()

    def _repr_html_(self) -> str:
        body = "".join(_html_row("td", _cells(group), group.origins) for group in self.groups())
        return (
            f"<table><thead>{_html_row('th', _HEADINGS)}</thead><tbody>{body}</tbody>"
            f"<tfoot>{_html_row('th', self._total_cells())}</tfoot></table>"
        )

    def plot(self, *args: Any, **kwargs: Any) -> Any:
        """Draw the time of each kernel with matplotlib."""
        return find_hook("profile.plot")(self, *args, **kwargs)

    def to_csv(self) -> str:
        """Return a header and one line for each call, in the order of execution."""
        text = io.StringIO()
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(field.name for field in fields(Row))
        writer.writerows(map(_csv_cell, astuple(row)) for row in self.rows)
        return text.getvalue()

    def to_json(self) -> str:
        device_totals: dict[str, float] = defaultdict(float)
        for row in self.rows:
            device_totals[row.device] += row.duration_us
        data = {
            "format": _FORMAT,
            "version": _VERSION,
            "function": self.function,
            "configuration": self.configuration,
            "device_totals_us": device_totals,
            "calls": [asdict(row) for row in self.rows],
        }
        return json.dumps(data, indent=1)

    @staticmethod
    def from_json(text: str | bytes) -> "Profile":
        """Restore a profile from what `to_json` returned."""
        remedy = "Pass the text that profile.to_json() returned."
        try:
            data = json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
        except (TypeError, ValueError, RecursionError) as error:
            raise FormatError(f"The profile is not valid JSON: {error}.", remedy=remedy) from None
        match data:
            case {"format": kind, "version": version} if kind == _FORMAT and version != _VERSION:
                raise FormatError(
                    f"The profile has version {version}, but this Tensorglass reads {_VERSION}.",
                    remedy="Upgrade Tensorglass.",
                )
            case {
                "format": kind,
                "version": _,
                "function": str(function),
                "configuration": dict(configuration),
                "calls": list(calls),
            } if kind == _FORMAT:
                rows = tuple(_read_row(call, index) for index, call in enumerate(calls))
                return Profile(function, rows, configuration)
        raise FormatError("This JSON is not a Tensorglass profile.", remedy=remedy)

    def _total_cells(self) -> tuple[str, ...]:
        percent = 100 if self.total_us else 0
        return ("Total", f"{self.total_us:,.1f}", f"{percent:.1f}", "", str(len(self.rows)), "")


def _merge(rows: list[Row], total_us: float) -> Group:
    duration_us = sum(row.duration_us for row in rows)
    return Group(
        name=rows[0].name,
        kind=rows[0].kind,
        device=rows[0].device,
        duration_us=duration_us,
        flops=sum(row.flops for row in rows),
        bytes=sum(row.bytes for row in rows),
        shapes=rows[0].shapes,
        origins=tuple(dict.fromkeys(origin for row in rows for origin in row.origins)),
        count=len(rows),
        percent=100 * duration_us / total_us if total_us else 0.0,
    )


def _cells(group: Group) -> tuple[str, ...]:
    duration, percent = f"{group.duration_us:,.1f}", f"{group.percent:.1f}"
    return (group.name, duration, percent, group.device, str(group.count), group.shapes)


def _html_row(tag: str, cells: tuple[str, ...], origins: tuple[str, ...] = ()) -> str:
    parts = []
    for column, cell in enumerate(cells):
        side = "right" if column in _NUMERIC_COLUMNS else "left"
        parts.append(f'<{tag} style="text-align: {side}">{html.escape(cell)}</{tag}>')
    tooltip = html.escape("\n".join(origins))
    return f'<tr title="{tooltip}">{"".join(parts)}</tr>'


def _csv_cell(value: object) -> object:
    if isinstance(value, tuple):
        value = "; ".join(value)
    if not isinstance(value, str):
        return value
    # The csv module would leave a lone carriage return unquoted, and that would end the row.
    text = value.replace("\r", "\n")
    # A spreadsheet would take such a name for a formula.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _read_row(call: object, index: int) -> Row:
    match call:
        case {
            "name": str(name),
            "kind": str(kind),
            "device": str(device),
            "duration_us": int() | float() as duration_us,
            "flops": int(flops),
            "bytes": int(size),
            "shapes": str(shapes),
            "origins": list(origins),
        }:
            texts = tuple(map(str, origins))
            return Row(name, kind, device, duration_us, flops, size, shapes, texts)
    raise FormatError(f"Call {index} of the profile lacks a field, or has one of the wrong type.")
