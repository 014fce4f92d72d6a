"""Keeps what each pass did, for traces. Without a listener, nothing is kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from tensorglass.compiler.diagnostics.report import Remark, Rewrite, record_remark, record_rewrite
from tensorglass.compiler.ir.module import IRModule


@dataclass(frozen=True)
class PassRecord:
    name: str
    before: IRModule
    after: IRModule
    seconds: float  # the pass alone, without instruments and verification
    remarks: tuple[Remark, ...]
    rewrites: tuple[Rewrite, ...]

    def __repr__(self) -> str:
        counts = f"{len(self.rewrites)} rewrites, {len(self.remarks)} remarks"
        return f"<{self.name}: {self.seconds * 1000:.1f} ms, {counts}>"


_records: ContextVar[list[PassRecord] | None] = ContextVar("records", default=None)


@contextmanager
def record_passes() -> Iterator[list[PassRecord]]:
    """Yield a list that gains a record as each pass finishes.

    A `Sequential` has no record of its own, and a pass that another calls counts as part of its
    caller. So in a pipeline, each record starts from the module that the previous one ended with.
    """
    records: list[PassRecord] = []
    with _recording_into(records):
        yield records


@contextmanager
def inside_a_pass() -> Iterator[None]:
    with _recording_into(None):
        yield


def is_listened_to() -> bool:
    return _records.get() is not None


def keep(record: PassRecord) -> None:
    if (records := _records.get()) is not None:
        records.append(record)
        return
    for each in record.remarks:
        record_remark(each)
    for rewrite in record.rewrites:
        record_rewrite(rewrite)


@contextmanager
def _recording_into(records: list[PassRecord] | None) -> Iterator[None]:
    token = _records.set(records)
    try:
        yield
    finally:
        _records.reset(token)
