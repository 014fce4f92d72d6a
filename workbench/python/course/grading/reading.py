"""Read the cells of a notebook that may be damaged. Outputs and most metadata are left behind."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorglass.workbench.course.grading.record import valid_text

LIMIT_BYTES = 256 * 2**20

# Quotes inside a JSON string are escaped, so this never matches in a cell's text.
_CELL_START = re.compile(r'\{\s*"(?:attachments|cell_type|execution_count|id|metadata|source)"')
_DECODER = json.JSONDecoder(strict=False)


@dataclass(frozen=True)
class SubmittedCell:
    kind: str  # code, markdown or raw
    source: str
    name: str  # nbgrader's grade_id, or "" for a cell that has none
    tags: tuple[str, ...]
    attachments: dict[str, dict[str, str]]  # the pictures of a written answer


def read_cells(path: Path) -> tuple[list[SubmittedCell], str]:
    """The cells that can be read, and a sentence on the damage, if there is any."""
    try:
        with path.open("rb") as file:
            data = file.read(LIMIT_BYTES)
    except OSError as error:
        return [], f"The file cannot be read: {error.strerror}."
    text = data.decode(json.detect_encoding(data), "replace")
    try:
        entries = part_of(_DECODER.decode(text), "cells", list)
    except (ValueError, RecursionError) as error:
        cells = [_cell(entry) for entry in _whole_objects(text) if _is_cell(entry)]
        place = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        return cells, f"The file's JSON is damaged{place}. Cells recovered: {len(cells)}."
    cells = [_cell(entry) for entry in entries if _is_cell(entry)]
    if not entries:
        return [], "The file holds no notebook cells."
    if len(cells) < len(entries):
        return cells, f"Damaged cells left out: {len(entries) - len(cells)}."
    return cells, ""


def _whole_objects(text: str) -> Iterator[Any]:
    """Damage in one place, such as a cut-off end, leaves the cells elsewhere whole."""
    position = 0
    while start := _CELL_START.search(text, position):
        try:
            entry, position = _DECODER.raw_decode(text, start.start())
            yield entry
        except (ValueError, RecursionError):
            position = start.end()


def _is_cell(entry: Any) -> bool:
    return part_of(entry, "cell_type", str) in ("code", "markdown", "raw") and "source" in entry


def _cell(entry: dict[str, Any]) -> SubmittedCell:
    metadata = part_of(entry, "metadata", dict)
    attachments = part_of(entry, "attachments", dict)
    return SubmittedCell(
        kind=entry["cell_type"],
        source=text_of(entry.get("source")),
        name=part_of(part_of(metadata, "nbgrader", dict), "grade_id", str),
        tags=tuple(text_of(tag) for tag in part_of(metadata, "tags", list)),
        attachments={
            text_of(name): {
                text_of(kind): text_of(data)
                for kind, data in part_of(attachments, name, dict).items()
            }
            for name in attachments
        },
    )


def part_of(entry: Any, key: str, kind: type) -> Any:
    """`entry[key]`, or an empty `kind` where the file has something else."""
    value = entry.get(key) if isinstance(entry, dict) else None
    return value if isinstance(value, kind) else kind()


def text_of(value: Any) -> str:
    """A notebook stores text either whole or as a list of lines."""
    lines = value if isinstance(value, list) else [value]
    text = "".join(line for line in lines if isinstance(line, str))
    # JSON can spell half of a surrogate pair, which no UTF-8 file can hold.
    return valid_text(text.replace("\r\n", "\n"))
