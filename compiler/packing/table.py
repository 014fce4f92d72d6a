"""Read buffers from a CSV file with the columns id, lower, upper and size."""

import csv
import io
import re
import reprlib
from collections.abc import Iterator
from decimal import Decimal
from itertools import islice

from tensorglass.compiler.packing.arguments import LARGEST, whole_number
from tensorglass.compiler.packing.problem import (
    BUFFER_LIMIT,
    Buffer,
    require_lifetime,
    too_many_buffers,
)
from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.core.files import PathLike, read_text
from tensorglass.runtime.core.stored import require_version

VERSION = 1  # of a file that states none, too
_VERSION_LINE = re.compile(r"#\s*tensorglass buffers\s+([0-9]{1,9})", re.IGNORECASE)

COLUMNS = ("lower", "upper", "size")
TOTALS = ("total", "totals", "grand total", "sum")
DELIMITERS = ",;\t|"
HEADER_WITHIN = 50  # lines, which leaves room for a title
LIMIT_BYTES = 16 * 2**20

# A zero fraction, as in 12.0, is fine. Three digits after the only mark could be either a
# fraction or thousands, so 1.000 and 1,024 match neither pattern.
PLAIN = re.compile(r"([+-]?[0-9]{1,30})(?:[.,](?:00?|0{4,}))?")
SCIENTIFIC = re.compile(r"[+-]?[0-9](?:[.,][0-9]{1,30})?[eE][+]?[0-9]{1,2}")
GROUPED = re.compile(
    r"[+-]?[0-9]{1,3}(?:(?:[\s'][0-9]{3}){1,9}|(?:,[0-9]{3}){2,9}|(?:\.[0-9]{3}){2,9})"
)


def read_buffers(path: PathLike) -> list[Buffer]:
    lines = io.StringIO(read_text(path, LIMIT_BYTES)).readlines()
    header_line, delimiter, header = _find_header(lines, path)
    for title in lines[: header_line - 1]:
        if stated := _VERSION_LINE.search(title):
            require_version(int(stated[1]), VERSION, str(path))
    buffers: dict[str, Buffer] = {}
    for place, cells in _rows(lines, header_line, delimiter, path):
        if len(buffers) == BUFFER_LIMIT:
            raise too_many_buffers(place)
        if any(cells[len(header) :]):
            cause = f"This row has {len(cells)} cells, but the header has {len(header)}."
            raise FormatError(cause, place, "Write numbers without thousands separators.")
        row = dict(zip(header, cells, strict=False))
        name = row.get("id") or f"{len(buffers)}" + (" (no id)" if "id" in header else "")
        if name in buffers:
            raise FormatError(f"The id {name!r} is used twice.", place, "Give each row its own id.")
        lower, upper, size = (_number(row.get(column, ""), column, place) for column in COLUMNS)
        if name.lower() in TOTALS and size == sum(other.size for other in buffers.values()):
            cause = f"The row {name!r} looks like the sum of the rows above it."
            raise FormatError(cause, place, "Delete it, or give it another id if it is a buffer.")
        alignment = _number(row.get("alignment") or "1", "alignment", place)
        if alignment < 1 or alignment.bit_count() != 1:
            raise FormatError(f"The alignment is {alignment}.", place, "Give a power of two.")
        require_lifetime(name, lower, upper, place)
        size = whole_number(size, "The size", place=place)
        buffers[name] = Buffer(name, size, lower, upper, alignment)
    return list(buffers.values())


def _find_header(lines: list[str], path: PathLike) -> tuple[int, str, list[str]]:
    """The header's line number, the delimiter that makes it a header, and its column names."""
    remedy = "Put the line id,lower,upper,size above the rows."
    nearest: tuple[int, int, list[str]] = (0, 1, [])
    for number, line in enumerate(lines[:HEADER_WITHIN], start=1):
        for delimiter in DELIMITERS:
            [cells] = csv.reader(
                [line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True
            )
            names = [cell.strip().lower() for cell in cells]
            missing = [column for column in COLUMNS if column not in names]
            if len(COLUMNS) - len(missing) > nearest[0]:
                nearest = (len(COLUMNS) - len(missing), number, missing)
            if missing:
                continue
            for column in ("id", "alignment", *COLUMNS):
                if names.count(column) > 1:
                    cause = f"The header has the column {column!r} more than once."
                    raise FormatError(cause, f"{path}, line {number}", "Keep one of them.")
            return number, delimiter, names
    _, number, missing = nearest
    cause = f"The header lacks {' and '.join(missing)}." if missing else "The file has no header."
    raise FormatError(cause, f"{path}, line {number}", remedy)


def _rows(
    lines: list[str], header_line: int, delimiter: str, path: PathLike
) -> Iterator[tuple[str, list[str]]]:
    """Each row under the header that is not blank, with its place."""
    reader = csv.reader(
        islice(lines, header_line, None), delimiter=delimiter, skipinitialspace=True
    )
    line = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells):
                yield f"{path}, line {line}", cells
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        cause = f"This row cannot be read: {error}."
        raise FormatError(cause, f"{path}, line {line}", "Check its quotation marks.") from None


def _number(text: str, column: str, place: str) -> int:
    if plain := PLAIN.fullmatch(text):
        digits = plain[1]
    elif GROUPED.fullmatch(text):
        digits = re.sub(r"[\s',.]", "", text)
    elif SCIENTIFIC.fullmatch(text) and _shows_every_digit(
        exact := Decimal(text.replace(",", "."))
    ):
        digits = str(int(exact))
    elif not text:
        cause = f"The column {column!r} is empty."
        raise FormatError(cause, place, "Fill it in, or delete the row if it is no buffer.")
    else:
        raise FormatError(
            f"The column {column!r} holds {reprlib.repr(text)}, which is not a plain integer.",
            place,
            "Write it in digits alone, without separators, exponent or unit.",
        )
    return whole_number(int(digits), f"The column {column!r}", -LARGEST, place)


def _shows_every_digit(number: Decimal) -> bool:
    """A spreadsheet saves 1048576 from a narrow column as 1.05E+06, which is another number."""
    return number == int(number) and int(number.as_tuple().exponent) <= 0
