"""A picture of each buffer: in which order its elements are first touched, and which are now."""

import io
from base64 import b64encode
from dataclasses import dataclass
from math import ceil, isqrt, prod
from typing import Any

import numpy as np

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.interpreter.kernels import concrete_shape
from tensorglass.compiler.ir.accesses import Access, flat_index
from tensorglass.runtime.core.dtypes import Array
from tensorglass.workbench.session.playground.timeline import Statement, Timeline, is_known

_MOST_BUFFERS = 12
_MOST_CELLS = 256  # along a side; in a larger buffer, a cell stands for several elements
_LONGEST_TRAIL = 4096  # the time for which a touched element stays marked
_INK = (66, 133, 224)  # a blue that shows on white and on black


@dataclass
class Picture:
    """A buffer, folded at the axis that makes it most nearly square."""

    buffer: Buffer
    shape: tuple[int, ...]
    uses: list[tuple[Statement, Access]]

    def __post_init__(self) -> None:
        self.size = prod(self.shape)
        widths = [prod(self.shape[axis:]) for axis in range(1, len(self.shape))]
        if self.size in self.shape:  # a vector wraps, unless it is short
            widths = [self.size if self.size <= 64 else 1 << isqrt(self.size - 1).bit_length()]
        self.width = min(widths, key=lambda width: max(width, self.size / width))
        height = ceil(self.size / self.width)
        self.across, self.down = ceil(self.width / _MOST_CELLS), ceil(height / _MOST_CELLS)
        self.columns, self.rows = ceil(self.width / self.across), ceil(height / self.down)

    @property
    def drawn_uses(self) -> list[tuple[Statement, Access]]:
        return [use for use in self.uses if all(map(is_known, use[1].element.indices))]

    def cells(self, times: Array, positions: Array) -> tuple[Array, Array]:
        is_inside = (positions >= 0) & (positions < self.size)
        row, column = np.divmod(positions[is_inside], self.width)
        return times[is_inside], row // self.down * self.columns + column // self.across


def pictures_of(timeline: Timeline) -> list[Picture]:
    """Parameters first. Scalar variables are left out."""
    uses: dict[Buffer, list[tuple[Statement, Access]]] = {}
    for statement in timeline.statements:
        for access in statement.accesses:
            uses.setdefault(access.buffer, []).append((statement, access))
    shapes = {buffer: concrete_shape(buffer.shape, timeline.sizes) for buffer in uses}
    buffers = [buffer for buffer in uses if prod(shapes[buffer]) > 1]

    def place(buffer: Buffer) -> tuple[bool, bool, str]:
        return any(use[1].is_write for use in uses[buffer]), buffer in timeline.params, buffer.name

    buffers.sort(key=place)
    return [Picture(buffer, shapes[buffer], uses[buffer]) for buffer in buffers[:_MOST_BUFFERS]]


def describe(picture: Picture, timeline: Timeline) -> dict[str, Any]:
    return {
        "name": picture.buffer.name,
        "shape": list(picture.shape),
        "rows": picture.rows,
        "columns": picture.columns,
        "image": _order_image(picture, timeline),
        "stride": _stride(picture, timeline),
    }


def _order_image(picture: Picture, timeline: Timeline) -> str:
    """A PNG, faint where the first touch is early, strong where it is late, clear if never."""
    from PIL import Image  # slow to load, and most explorers draw none of these

    never = timeline.length
    first = np.full(picture.rows * picture.columns, never)
    distinct = {(id(s), a.element, a.place.conditions): (s, a) for s, a in picture.drawn_uses}
    for statement, access in distinct.values():
        times, cells = picture.cells(*timeline.first_touches(statement, access))
        np.minimum.at(first, cells, times)
    is_touched = first < never
    moments, ranks = np.unique(first[is_touched], return_inverse=True)
    pixels = np.full((len(first), 4), (*_INK, 0), np.uint8)
    pixels[is_touched, 3] = 24 + 190 * ranks / max(len(moments) - 1, 1)
    file = io.BytesIO()
    Image.fromarray(pixels.reshape(picture.rows, picture.columns, 4)).save(file, "PNG")
    return f"data:image/png;base64,{b64encode(file.getvalue()).decode()}"


def _stride(picture: Picture, timeline: Timeline) -> str:
    """How far the busiest access moves from one iteration of its innermost loop to the next."""
    statement, access = max(picture.uses, key=lambda use: use[0].runs)
    if access.element.lanes > 1:
        return "in vectors, not drawn"
    if not all(map(is_known, access.element.indices)):
        return "data decides the index"
    moving = [digit.var for digit in statement.digits if digit.extent > 1]
    if not moving:
        return "in no loop"
    counter = moving[-1]
    position = simplify(substitute(flat_index(access.element), timeline.sizes))
    step = simplify(substitute(position, {counter: counter + 1}) - position)
    if step.variables:
        return f"irregular along {counter}"
    return f"stride {polynomial_of(step).to_expr()} along {counter}"


def moment(timeline: Timeline, pictures: list[Picture], time: int, way: int) -> dict[str, Any]:
    """The first store that runs from `time` on, or back if `way` is -1, and the trail behind it."""
    time = max(0, min(time, timeline.length - 1))
    found = _nearest_store(timeline, time, way) or _nearest_store(timeline, time, -way)
    if found is None:
        found = time, None
    time, number = found
    current = None if number is None else timeline.statements[number]
    lanes = current.lanes if current else 1
    if current:  # go back to the first lane
        time -= _lane_at(current, time)
    trail = min(_LONGEST_TRAIL, timeline.length // 32)
    window = np.arange(max(0, time - trail), time + lanes)
    running = {id(each): timeline.running(each, window) for each in timeline.statements}

    def marks(picture: Picture) -> dict[str, list[int]]:
        now, before = set(), set()
        for statement, access in picture.drawn_uses:
            times, cells = picture.cells(*timeline.touched(access, *running[id(statement)]))
            now.update(cells[times >= time].tolist())
            before.update(cells[times < time].tolist())
        return {"now": sorted(now), "trail": sorted(before)}

    counters = []
    if current:
        times, values = running[id(current)]
        for var, seen in values.items():
            low, high = seen[times >= time].min(), seen[times >= time].max()
            counters.append(f"{var} = {low}" if low == high else f"{var} = {low}..{high}")
    return {
        "time": time,
        "next": time + lanes,
        "trail": trail,
        "store": number,
        "counters": counters,
        "marks": [marks(picture) for picture in pictures],
    }


def _nearest_store(timeline: Timeline, time: int, way: int) -> tuple[int, int | None] | None:
    """Skip idle time. Returns a time, and the number of the store that runs then."""
    times = time + way * np.arange(_LONGEST_TRAIL)
    found = [
        (int(running[0]), number)
        for number, statement in enumerate(timeline.statements)
        if len(running := timeline.running(statement, times)[0])
    ]
    return min(found, key=lambda each: abs(each[0] - time), default=None)


def _lane_at(statement: Statement, time: int) -> int:
    rest = time - statement.start
    for digit in statement.digits:
        if digit.weight >= statement.lanes:
            rest %= digit.weight
    return rest
