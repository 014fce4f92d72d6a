"""Which records the builds in a block use."""

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from tensorglass.compiler.records.logs import RecordsLike, load_records
from tensorglass.compiler.records.record import Key, Record, TuningWarning, best_records

History = Mapping[Key, Record]

_applied: ContextVar[History | None] = ContextVar("history", default=None)


@contextmanager
def apply_history_best(records: RecordsLike) -> Iterator[None]:
    """Builds in this block use the best of these records. An inner block wins over an outer."""
    token = _applied.set(history_with(records))
    try:
        yield
    finally:
        _applied.reset(token)


def history_with(records: RecordsLike | None) -> History | None:
    """These records over those of the blocks around. None if nobody has asked for any."""
    if records is None:
        return _applied.get()
    return {**(_applied.get() or {}), **best_records(load_records(records))}


def warn_of_default(name: str, key: Key, why_stale: str = "") -> None:
    processor, workload = key
    subject = f"{name} {list(workload[1:])} on {processor}"
    if why_stale:
        problem = f"The tuning record of {subject} is stale. {why_stale}"
    else:
        problem = f"There is no tuning record of {subject}."
    warnings.warn(f"{problem} It gets the default schedule.", TuningWarning, stacklevel=3)
