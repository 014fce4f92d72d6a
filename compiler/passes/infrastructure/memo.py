"""Lets a branch of a compilation reuse the work that does not depend on what it changed.

Kernels are immutable and the built-in passes are pure, so a pass that meets a kernel that it has
seen before can return its earlier result. That is why a change to a few kernels is quick.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from tensorglass.compiler.diagnostics.report import Remark, collecting_remarks, record_remark
from tensorglass.compiler.ir.loops import Kernel

T = TypeVar("T")

# For each key: the kernels that were seen, each with its result and the remarks made on the way.
Memo = dict[Hashable, list[tuple[Kernel | None, Any, list[Remark]]]]

_current: ContextVar[Memo | None] = ContextVar("memo", default=None)


@contextmanager
def remembering_in(memo: Memo) -> Iterator[None]:
    token = _current.set(memo)
    try:
        yield
    finally:
        _current.reset(token)


def remembered(key: Hashable, compute: Callable[[], T], kernel: Kernel | None = None) -> T:
    """The result of `compute`, which must depend on nothing but `key` and `kernel`."""
    memo = _current.get()
    if memo is None:
        return compute()
    entries = memo.setdefault((key, kernel.name if kernel else None), [])
    for seen, result, remarks in entries:
        # Equality ignores origins, but results carry them.
        if seen is kernel or (
            seen and kernel and seen.origins == kernel.origins and seen == kernel
        ):
            for each in remarks:
                record_remark(each)
            earlier: T = result
            return earlier
    with collecting_remarks() as remarks:
        fresh = compute()
    entries.append((kernel, fresh, remarks))
    return fresh
