"""One tensor: where it is, its statistics, and a corner of its values."""

import numpy as np

from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.executable import TensorSpec
from tensorglass.runtime.vm.debugger import Debugger
from tensorglass.runtime.vm.debugging.ledger import State
from tensorglass.runtime.vm.debugging.values import Snapshot, TensorValue, number_text
from tensorglass.workbench.views.debugger.panels import result_snapshot, with_fields
from tensorglass.workbench.views.registry import JSON

_ROWS, _COLUMNS = 6, 6

_WHY_NO_VALUES = {
    State.UNWRITTEN: "Allocated, but not yet written: it has no values.",
    State.OVERWRITTEN: "Overwritten: another tensor has taken its place in the workspace.",
}


def describe_tensor(debugger: Debugger, name: str, frame: int, corner: list[int] | None) -> JSON:
    """With no `corner`, the values start near the first NaN. None if `name` is no tensor now."""
    value = _find(debugger, name, frame)
    if not isinstance(value, TensorValue):
        return None
    place = f"on {value.location}"
    if value.workspace_offset is not None:
        place += f", at byte {value.workspace_offset:,} of the workspace"
    about = {"name": name, "type": str(TensorSpec(value.dtype, value.shape)), "place": place}
    if value.state in _WHY_NO_VALUES:
        return about | {"note": _WHY_NO_VALUES[value.state]}
    elements = value.numpy()
    if elements.size == 0:
        return about | {"note": "It has no elements."}
    # The register may hold a tensor of another shape than when the corner was chosen.
    if corner is None or not _is_within(corner, elements.shape):
        corner = _corner_of_first_nan(elements)
    grid = {"shape": elements.shape, "corner": corner, "rows": _rows(elements, corner)}
    return about | {"statistics": _statistics(value, elements), "grid": grid}


def _find(debugger: Debugger, name: str, frame: int) -> "Snapshot | None":
    if debugger.status == "finished":
        return dict(with_fields("result", result_snapshot(debugger.result))).get(name)
    try:
        return debugger.inspect(name, frame)
    except Error:
        return None


def _statistics(value: TensorValue, elements: Array) -> list[tuple[str, str]]:
    figures = []
    if value.min is not None:
        figures += [("min", number_text(value.min)), ("max", number_text(value.max))]
    if (finite := elements[np.isfinite(elements)]).size:
        label = "mean" if finite.size == elements.size else "finite mean"
        with np.errstate(all="ignore"):
            figures.append((label, number_text(finite.mean(dtype=np.float64))))
    if infinite := np.isinf(elements).sum():
        figures.append(("infinite", f"{infinite:,}"))
    return [*figures, ("NaN", f"{value.nan_count:,} of {elements.size:,}")]


def _is_within(index: list[int], shape: tuple[int, ...]) -> bool:
    pairs = zip(index, shape, strict=False)
    return len(index) == len(shape) and all(0 <= at < size for at, size in pairs)


def _corner_of_first_nan(elements: Array) -> list[int]:
    """With no NaN, that is the first element."""
    corner = [int(at) for at in np.unravel_index(np.isnan(elements).argmax(), elements.shape)]
    for axis, length in zip(reversed(range(elements.ndim)), (_COLUMNS, _ROWS), strict=False):
        corner[axis] -= corner[axis] % length
    return corner


def _rows(elements: Array, corner: list[int]) -> list[list[str]]:
    *outer, row, column = [0, 0, *corner][-max(elements.ndim, 2) :]
    plane = np.atleast_2d(elements)[tuple(outer)]
    shown = plane[row : row + _ROWS, column : column + _COLUMNS]
    return [[number_text(each) for each in line] for line in shown]
