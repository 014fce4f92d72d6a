"""Logs: files with one record on each line."""

import fcntl
import io
import json
import os
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tensorglass.compiler.records.record import Record, TuningWarning, best_records
from tensorglass.runtime.core.errors import BadTypeError, FormatError
from tensorglass.runtime.core.files import (
    PathLike,
    access_error,
    as_path,
    open_for_reading,
    write_text,
)
from tensorglass.runtime.core.stored import VersionError

# A log's path, or records, which may be in their JSON form.
RecordsLike = PathLike | Iterable[Record | dict[str, Any]]

LIMIT_BYTES = 2**30

_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_START = '{"version":'
_START_BYTES = 2**16
_MOST_WARNINGS = 5


def load_records(source: RecordsLike) -> list[Record]:
    """The records of a log, or of a list. A line that cannot be read gives a warning."""
    if isinstance(source, str | os.PathLike):
        return _read_log(source)
    listed = list(source) if isinstance(source, Iterable) else [source]
    for each in listed:
        if not isinstance(each, Record | dict):
            raise BadTypeError(
                f"Expected tuning records, but got a {type(each).__name__}.",
                remedy="Pass what tg.tune returned, or the path of its log.",
            )
    return [each if isinstance(each, Record) else Record.from_json(each) for each in listed]


def _read_log(path: PathLike) -> list[Record]:
    with open_for_reading(path) as file:
        if os.fstat(file.fileno()).st_size > LIMIT_BYTES:
            cause = f"{path} is larger than the limit of {LIMIT_BYTES:,} bytes."
            raise FormatError(cause, remedy="Split it between lines, and pick_best from each part.")
        data = file.read()
    # A torn line may end within a character, and must not spoil the others.
    text = data.decode("utf-16" if data.startswith(_UTF16_MARKS) else "utf-8", "replace")
    # Each of several logs that were joined may bring a BOM.
    lines = io.StringIO(text.replace("\ufeff", ""), newline=None)
    records, problems = [], []
    for number, line in enumerate(lines, start=1):
        try:
            records += [_read_line(line)] if line.strip() else []
        except VersionError as error:  # If it were skipped, `pick_best` would delete it.
            raise VersionError(error.cause, f"{path}, line {number}", error.remedy) from None
        except FormatError as error:
            problems.append(f"{path}, line {number}, is skipped. {error.cause}")
    if not records and not _starts_like_a_log(text):
        raise FormatError(f"{path} is not a tuning log.", remedy="Name a log that tg.tune wrote.")
    if len(problems) > _MOST_WARNINGS:
        problems[_MOST_WARNINGS:] = [f"{path}: {len(problems)} lines are skipped in all."]
    for problem in problems:
        warnings.warn(problem, TuningWarning, stacklevel=3)
    return records


def _read_line(line: str) -> Record:
    if "\N{REPLACEMENT CHARACTER}" in line:
        raise FormatError("It is not UTF-8 text.")
    try:
        data = json.loads(line)
    except (ValueError, RecursionError):
        raise FormatError("It is not whole JSON.") from None
    return Record.from_json(data)


def _starts_like_a_log(text: str) -> bool:
    """It may be empty, or torn in its first line. Other JSON files will not pass."""
    first = text.lstrip("\ufeff \t\r\n").partition("\n")[0]
    return '"workload"' in first or (first != "{" and _START.startswith(first[: len(_START)]))


def append_records(path: PathLike, records: Iterable[Record]) -> None:
    """Several processes may do this to one log at once."""
    text = as_lines(records)
    try:
        with as_path(path).open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # until the file is closed
            size = file.seek(0, os.SEEK_END)
            start = os.pread(file.fileno(), _START_BYTES, 0)
            if not _starts_like_a_log(start.decode(errors="replace")):
                remedy = "Name a new file, or a log that is saved as UTF-8."
                raise FormatError(f"Cannot add tuning records to {path}.", remedy=remedy)
            is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
            unwritten = ("\n" + text if is_torn and text else text).encode()
            try:
                while unwritten:
                    unwritten = unwritten[os.write(file.fileno(), unwritten) :]
            except OSError:
                file.truncate(size)  # A full disk takes part of a line.
                raise
    except OSError as error:
        raise access_error("write", as_path(path), error) from None


def log_to_file(path: PathLike) -> Callable[[Sequence[Record]], None]:
    """A callback that appends each batch. A path that cannot be written is refused now."""
    append_records(path, [])
    return lambda batch: append_records(path, batch)


def pick_best(source: RecordsLike, destination: PathLike) -> list[Record]:
    """Keep the best record of each processor and workload, among the destination's too."""
    records = load_records(source)
    append_records(destination, [])  # refuses to replace a file of another kind
    best = list(best_records([*load_records(destination), *records]).values())
    write_text(destination, as_lines(best))
    return best


def as_lines(records: Iterable[Record]) -> str:
    return "".join(json.dumps(each.to_json(), separators=(",", ":")) + "\n" for each in records)
