"""Computes scalar expressions for many iterations at once.

A result is remembered until a counter that it depends on moves. That hoists what does not change
out of loops, and lets the statements of an unrolled tile share their loads.
"""

import operator
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

import numpy as np

from tensorglass.compiler.arith.expr import Apply, Cast, Const, Expr, Load, Ramp, Var
from tensorglass.compiler.arith.numeric import convert, erf
from tensorglass.compiler.arith.scalar_ops import LANE_REDUCTIONS
from tensorglass.compiler.arith.walk import subexpressions
from tensorglass.compiler.interpreter.memory import Location, Mask, Storage, Values
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.core.errors import DivisionByZeroError, OutOfRangeError

_FUNCTIONS: dict[str, Callable[..., Values]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "abs", "mod")},
    **{name: getattr(operator, name) for name in ("floordiv", "lt", "le", "eq", "ne")},
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "tanh", "sin", "cos")},
    "div": operator.truediv,
    "truncdiv": lambda a, b: (a - np.fmod(a, b)) // b,
    "pow": np.power,
    "fmod": np.fmod,
    "atan": np.arctan,
    "bitwise_and": np.bitwise_and,
    "min": np.minimum,
    "max": np.maximum,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "erf": erf,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "select": np.where,
    "if_else": np.where,
}
_FOLDS = {"add": np.add, "mul": np.multiply, "min": np.minimum, "max": np.maximum}
_DIVISIONS = ("floordiv", "mod", "truncdiv")


class Facts:
    """What can be told about a kernel's expressions without running it."""

    def __init__(self, roots: Iterable[Expr], inputs: Collection[str]) -> None:
        uses = Counter(roots)
        self.fallible: set[Expr] = set()  # may raise, so it matters which lanes are active
        self.volatile: set[Expr] = set()  # reads a buffer that the kernel writes
        for node in subexpressions(*uses):
            uses.update(node.operands)
            if _can_fail(node) or not self.fallible.isdisjoint(node.operands):
                self.fallible.add(node)
            is_written = isinstance(node, Load) and node.buffer.name not in inputs
            if is_written or not self.volatile.isdisjoint(node.operands):
                self.volatile.add(node)
        self.shared = {node for node, count in uses.items() if count > 1}


def _can_fail(node: Expr) -> bool:
    if isinstance(node, Apply) and node.op in _DIVISIONS:
        return not isinstance(divisor := node.operands[1], Const) or divisor.value == 0
    return isinstance(node, Load) or (isinstance(node, Apply) and node.op == "checked")


class Evaluator:
    def __init__(self, facts: Facts, sizes: Mapping[Var, int], loop_axes: int) -> None:
        self.facts = facts
        self.loop_axes = loop_axes
        self.storages: dict[str, Storage] = {}
        self.known: dict[Expr, Values] = {var: np.int64(size) for var, size in sizes.items()}
        # A frame begins with each new value of a counter, and each new mask. It lists what must
        # be forgotten when it ends.
        self.frames: list[list[tuple[dict[Expr, Any], Expr]]] = [[]]
        self.frame_of = dict.fromkeys(sizes, 0)
        self.mask: Mask = None
        self.mask_frame = 0
        self._outer_masks: list[tuple[Mask, int]] = []

    def enter(self, var: Var | None = None, values: Values = None, mask: Mask = None) -> None:
        """Begin a frame, in which a counter has these values or this mask is in force."""
        self._outer_masks.append((self.mask, self.mask_frame))
        self.frames.append([] if var is None else [(self.known, var)])
        if var is not None:
            self.known[var] = values
            self.frame_of[var] = len(self.frames) - 1
        if mask is not None and mask is not self.mask:
            self.mask, self.mask_frame = mask, len(self.frames) - 1

    def leave(self) -> None:
        for table, expr in self.frames.pop():
            del table[expr]
        self.mask, self.mask_frame = self._outer_masks.pop()

    def narrowed(self, condition: Values) -> tuple[bool, Mask]:
        """Whether `condition` holds in any active lane, and the mask of those where it does."""
        count = np.count_nonzero(condition)
        if count in (0, condition.size):
            return bool(count), self.mask
        if self.mask is None:
            return True, condition.copy()  # it may be a view of a buffer that will change
        mask = self.mask & condition
        return bool(mask.any()), mask

    def along(self, axis: int, values: Values) -> Values:
        """Lay values out along one axis: 0 for lanes, and from 1 for loops."""
        return values.reshape([-1 if each == axis else 1 for each in range(self.loop_axes + 1)])

    def value(self, expr: Expr) -> Values:
        result = self.known.get(expr)
        if result is None:
            result = self._compute(expr)
            if expr not in self.facts.volatile:
                self._remember(self.known, expr, result, expr in self.facts.fallible)
        return result

    def _remember(self, table: dict[Expr, Any], expr: Expr, result: Any, is_masked: bool) -> None:
        frame = max(map(self.frame_of.__getitem__, expr.variables), default=0)
        if is_masked:
            frame = max(frame, self.mask_frame)
        if frame < len(self.frames) - 1 or expr in self.facts.shared:
            table[expr] = result
            self.frames[frame].append((table, expr))

    def _compute(self, expr: Expr) -> Values:
        if isinstance(expr, Apply):
            return self._apply(expr)
        if isinstance(expr, Load):
            storage = self.storages[expr.buffer.name]
            return storage.read(self.locate(expr, storage))
        if isinstance(expr, Cast):
            return convert(self.value(expr.value), expr.dtype)
        if isinstance(expr, Ramp):
            return self.along(0, np.arange(expr.lanes))
        assert isinstance(expr, Const)
        return to_numpy(expr.dtype).type(expr.value)

    def _apply(self, expr: Apply) -> Values:
        op, operands = expr.op, expr.operands
        if op in ("add", "mul"):  # by far the commonest
            left, right = self.value(operands[0]), self.value(operands[1])
            return left + right if op == "add" else left * right
        if op in LANE_REDUCTIONS:
            return self._fold_lanes(LANE_REDUCTIONS[op], operands[0])
        if op in ("if_else", "and", "or") and expr in self.facts.fallible:
            return self._lazily(op, *operands)
        values = [self.value(operand) for operand in operands]
        if op == "checked":
            self._require_in_range(values[0], values[1], expr, "the limit")
            return values[0]
        if op in _DIVISIONS and _can_fail(expr) and self.narrowed(values[1] == 0)[0]:
            raise DivisionByZeroError(f"`{expr}` divides by zero.", remedy="Check the divisor.")
        return _FUNCTIONS[op](*values)

    def _lazily(self, op: str, first: Expr, *others: Expr) -> Values:
        condition = self.value(first)
        if op == "and":
            return condition & self._where(condition, others[0])
        if op == "or":
            return condition | self._where(~condition, others[0])
        if_true, if_false = self._where(condition, others[0]), self._where(~condition, others[1])
        return np.where(condition, if_true, if_false)

    def _where(self, condition: Values, expr: Expr) -> Values:
        """The value of `expr` wherever `condition` holds, and anything elsewhere."""
        if expr not in self.facts.fallible:
            return self.value(expr)
        is_needed, mask = self.narrowed(condition)
        return self._under(mask, expr) if is_needed else to_numpy(expr.dtype).type(0)

    def _under(self, mask: Mask, expr: Expr) -> Values:
        if mask is self.mask:
            return self.value(expr)
        self.enter(mask=mask)
        result = self.value(expr)
        self.leave()
        return result

    def _fold_lanes(self, op: str, vector: Expr) -> Values:
        mask = self.mask
        if mask is not None and len(mask) > 1:
            mask = mask.max(axis=0, keepdims=True)  # a fold always takes all of its own lanes
        lanes = self.along(0, np.empty(vector.lanes))
        values = np.broadcast_arrays(self._under(mask, vector), lanes)[0]
        return _FOLDS[op].reduce(values, axis=0, keepdims=True, dtype=values.dtype)

    def locate(self, element: Load, storage: Storage) -> Location:
        location = storage.locations.get(element)
        if location is not None:
            return location
        indices = element.indices
        extents = storage.shape if len(indices) == len(storage.shape) else (storage.size,)
        position, is_masked = np.int64(0), False
        for axis, (index, extent) in enumerate(zip(indices, extents, strict=True)):
            values = self.value(index)
            is_masked |= not self._require_in_range(values, extent, element, "the size")
            position = position * extent + values if axis else values
        # Looking for a view takes time, which pays for accumulators and for single elements.
        is_promising = element in self.facts.volatile or position.size == 1
        location = storage.locate(position, try_view=is_promising and not is_masked)
        if self.facts.volatile.isdisjoint(indices):
            is_masked |= not self.facts.fallible.isdisjoint(indices)
            self._remember(storage.locations, element, location, is_masked)
        return location

    def _require_in_range(self, index: Values, extent: Values, expr: Expr, limit: str) -> bool:
        """Raise if an active lane is out of range. Return whether every lane is in range."""
        if isinstance(extent, int):
            # Seen as unsigned, a negative index is huge, so one pass finds both faults.
            largest = index.view(np.uint64).max() if index.ndim else int(index) % 2**64
            if largest < extent:
                return True
        is_wrong, mask = self.narrowed(outside := (index < 0) | (index >= extent))
        if is_wrong:
            where = outside if mask is None else mask & outside
            index, extent, where = np.broadcast_arrays(index, extent, where)
            raise OutOfRangeError(
                f"In `{expr}`, the index {index[where][0]} is out of range: "
                f"{limit} is {extent[where][0]}.",
                remedy="An index must be at least 0, and below the size of its axis.",
            )
        return False
