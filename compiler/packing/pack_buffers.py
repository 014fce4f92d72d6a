"""`tg.pack_buffers`: the algorithms on a plain list of buffers, without a model."""

import os
import reprlib
from collections.abc import Iterable, Mapping, Sequence, Set

from tensorglass.compiler.packing.arguments import whole_number
from tensorglass.compiler.packing.packers import pack
from tensorglass.compiler.packing.problem import (
    BUFFER_LIMIT,
    Buffer,
    Pool,
    Problem,
    too_many_buffers,
)
from tensorglass.compiler.packing.table import read_buffers
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.core.files import PathLike

_REMEDY = "Give a list of (lower, upper, size), or the path of a CSV file."


def pack_buffers(
    buffers: Iterable[Sequence[int]] | PathLike,
    capacity: int | None = None,
    algorithm: str = "best",
    seconds: float = 10,
) -> list[int]:
    """Return an offset for each (lower, upper, size), so that no two live buffers overlap.

    A buffer is live from `lower` until just before `upper`. `buffers` may also be the path of a
    CSV file with the columns id, lower, upper and size. `best` searches for up to `seconds`: for
    a plan within `capacity`, or without one for the smallest plan.
    """
    if capacity is not None:
        capacity = whole_number(capacity, "The capacity")
    listed = read_buffers(buffers) if isinstance(buffers, str | os.PathLike) else _listed(buffers)
    plan = pack(Problem(listed, [Pool("main", capacity, alignment=1)]), algorithm, seconds)
    return [plan.placements[buffer.name][1] for buffer in listed]


def _listed(rows: Iterable[Sequence[int]]) -> list[Buffer]:
    if not _is_ordered(rows):
        raise BadTypeError(f"Cannot pack {reprlib.repr(rows)}.", remedy=_REMEDY)
    buffers = []
    for index, row in enumerate(rows):
        if index == BUFFER_LIMIT:
            raise too_many_buffers()
        try:
            lower, upper, size = row if _is_ordered(row) else ()
        except (TypeError, ValueError):
            cause = f"Buffer {index} is {reprlib.repr(row)}, not three numbers."
            raise BadTypeError(cause, remedy=_REMEDY) from None
        buffers.append(Buffer(str(index), size, lower, upper))
    return buffers


def _is_ordered(items: object) -> bool:
    return isinstance(items, Iterable) and not isinstance(items, Mapping | Set | bytes)
