"""Decides whether iterations of a loop may run at once.

The interpreter is the judge of the compiler's dependence analysis, so it cannot use it, nor
believe a loop that calls itself parallel. It simply computes every position that the iterations
could touch, and looks whether an element that one of them writes is touched by another.
Whenever in doubt, the answer is no.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tensorglass.compiler.arith.expr import Expr, Load, Var
from tensorglass.compiler.arith.walk import conjuncts, loads
from tensorglass.compiler.interpreter.evaluator import Evaluator
from tensorglass.compiler.interpreter.memory import Storage, Values
from tensorglass.compiler.ir.loops import Allocate, Body, For, If, Store, expressions
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error

_MOST_POSITIONS = 1 << 24


@dataclass(frozen=True)
class Touch:
    """A read or a write, inside a loop, of a buffer that was declared outside it."""

    element: Load
    is_write: bool
    loops: tuple[tuple[Var, Expr], ...]  # the inner counters that matter, with their extents
    conditions: tuple[Expr, ...]  # some of those under which it happens


class Footprint:
    """How a loop touches the outer buffers that it writes."""

    def __init__(self, loop: For) -> None:
        self.var = loop.var
        found = list(dict.fromkeys(_touches(loop.body, (), (), frozenset())))
        written = {touch.element.buffer.name for touch in found if touch.is_write}
        self.touches: defaultdict[str, list[Touch]] = defaultdict(list)
        mentioned: list[Expr] = []
        for touch in found:
            if touch.element.buffer.name in written:
                self.touches[touch.element.buffer.name].append(touch)
                mentioned += (*touch.element.indices, *touch.conditions)
                mentioned += (extent for _, extent in touch.loops)
        self.variables = list({var for expr in mentioned for var in expr.variables} - {loop.var})
        self.is_hopeless = any(expr.reads_memory for expr in mentioned) or any(
            touch.is_write and loop.var not in touch.element.variables for touch in found
        )
        self._last_question: tuple[range, list[Values]] = range(0), []
        self._last_answer = False

    def is_independent(self, evaluator: Evaluator, iterations: range, axis: int) -> bool:
        """Whether these iterations, laid out along `axis`, leave each other alone."""
        if self.is_hopeless:
            return False
        context: list[Values] = [evaluator.mask, *map(evaluator.known.get, self.variables)]
        last_iterations, last_context = self._last_question
        is_repeated = iterations == last_iterations and all(
            now is before or np.array_equal(now, before)
            for now, before in zip(context, last_context, strict=True)
        )
        if not is_repeated:
            self._last_question = iterations, context
            self._last_answer = self._examine(evaluator, iterations, axis)
        return self._last_answer

    def _examine(self, evaluator: Evaluator, iterations: range, axis: int) -> bool:
        counter = evaluator.along(axis, np.arange(iterations.start, iterations.stop))
        depth = len(evaluator.frames)
        evaluator.enter(self.var, counter)
        try:
            return all(
                _stay_apart(evaluator, touches, evaluator.storages[name], counter, axis)
                for name, touches in self.touches.items()
            )
        except (Error, _TooManyPositionsError):
            return False  # if the error is real, running in order will meet it
        finally:
            while len(evaluator.frames) > depth:
                evaluator.leave()


class _TooManyPositionsError(Exception):
    pass


def _touches(
    body: Body, loops: tuple[For, ...], conditions: tuple[Expr, ...], private: frozenset[str]
) -> Iterator[Touch]:
    for stmt in body:
        elements = [(load, False) for load in loads(*expressions(stmt))]
        match stmt:
            case Allocate(buffer):
                private |= {buffer.name}
            case For():
                yield from _touches(stmt.body, (*loops, stmt), conditions, private)
            case If(condition):
                yield from _touches(stmt.body, loops, (*conditions, *conjuncts(condition)), private)
                yield from _touches(stmt.orelse, loops, (*conditions, ~condition), private)
            case Store(target):
                elements.append((target, True))
        for element, is_write in elements:
            if element.buffer.name not in private:
                yield _touch(element, is_write, loops, conditions)


def _touch(
    element: Load, is_write: bool, loops: Sequence[For], conditions: Sequence[Expr]
) -> Touch:
    """Leaving out a loop or a condition can only add positions, so it is safe."""
    needed = set(element.variables)
    for loop in reversed(loops):
        if loop.var in needed:
            needed |= loop.extent.variables
    dropped = {loop.var for loop in loops} - needed
    usable = (
        condition
        for condition in conditions
        if not condition.reads_memory
        and condition.variables.isdisjoint(dropped)
        # A read under a mask may be inside a fold of lanes, which the mask does not narrow.
        and (condition.lanes == 1 or (is_write and condition.lanes == element.lanes))
    )
    kept = tuple((loop.var, loop.extent) for loop in loops if loop.var in needed)
    return Touch(element, is_write, kept, tuple(usable))


def _stay_apart(
    evaluator: Evaluator, touches: Sequence[Touch], storage: Storage, counter: Array, axis: int
) -> bool:
    visits = [
        (touch.is_write, *_visits(evaluator, touch, storage, counter, axis)) for touch in touches
    ]
    nobody = -1
    writer = np.empty(storage.size, np.int64)  # only the entries that are set here are read
    for is_write, positions, iterations in sorted(visits, key=lambda visit: visit[0]):
        writer[positions] = iterations if is_write else nobody
    for _, positions, iterations in visits:
        writers = writer[positions]
        if np.any((writers != iterations) & (writers != nobody)):
            return False
    return True


def _visits(
    evaluator: Evaluator, touch: Touch, storage: Storage, counter: Array, axis: int
) -> tuple[Array, Array]:
    """Every position that a touch may reach, each with the iteration that reaches it."""
    active = np.True_ if evaluator.mask is None else evaluator.mask.any(axis=0, keepdims=True)
    shapes = [counter.shape, (touch.element.lanes, *(1 for _ in counter.shape[1:]))]
    shapes += [np.shape(evaluator.known.get(var, 0)) for var in touch.element.variables]
    count = np.prod(np.broadcast_shapes(*shapes), dtype=float)
    for inner, (var, extent) in enumerate(touch.loops, axis + 1):
        limit = evaluator.value(extent)
        count *= limit.max()
        if count > _MOST_POSITIONS or inner > evaluator.loop_axes:
            raise _TooManyPositionsError
        values = evaluator.along(inner, np.arange(max(limit.max(), 1)))
        evaluator.enter(var, values)
        active = _both(active, values < limit)
    for condition in touch.conditions:
        active = _both(active, evaluator.value(condition))
    indices = touch.element.indices
    extents = storage.shape if len(indices) == len(storage.shape) else (storage.size,)
    position: Values = np.int64(0)
    for index, size in zip(indices, extents, strict=True):
        values = evaluator.value(index)
        active = _both(active, (values >= 0) & (values < size))  # elsewhere, the program stops
        position = position * size + values
    for _ in touch.loops:
        evaluator.leave()
    position, counter, active = np.broadcast_arrays(position, counter, active)
    return position[active], counter[active]


def _both(active: Values, condition: Values) -> Values:
    return active if condition.all() else active & condition
