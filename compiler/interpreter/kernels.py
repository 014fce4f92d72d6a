"""Runs loop IR.

One statement at a time, Python would need hours for a real model. So, as on a GPU, a loop whose
iterations are independent runs them all in step: its counter becomes an array along an axis of
its own, each iteration gets its own copy of the buffers allocated inside, and a condition
becomes a mask. Any other loop runs in order. The result is the same either way.
"""

from collections.abc import Iterator, Mapping, Sequence
from math import prod

import numpy as np

from tensorglass.compiler.arith.dims import Dim, evaluate_dim
from tensorglass.compiler.arith.expr import Expr, Var
from tensorglass.compiler.interpreter.evaluator import Evaluator, Facts
from tensorglass.compiler.interpreter.independence import Footprint
from tensorglass.compiler.interpreter.memory import Storage, Values, uninitialised
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    If,
    Kernel,
    Store,
    bodies,
    expressions,
    walk,
)
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadValueError, Error

# Iterations run in chunks, which bounds memory.
_MOST_POINTS = 1 << 16  # elements computed by one statement
_MOST_PRIVATE = 1 << 24  # elements in all copies of the buffers allocated inside
_MOST_LOOP_AXES = 24  # NumPy limits the number of axes


def run_kernel(
    kernel: Kernel, arrays: Sequence[Array], sizes: Mapping[Var, int], in_order: bool = False
) -> None:
    """Fill the outputs, which come last in `arrays`. `in_order` runs every loop plainly."""
    with np.errstate(all="ignore"):
        _KernelRun(kernel, arrays, sizes, in_order).run(kernel.body, depth=0)


def concrete_shape(shape: Sequence[Dim], sizes: Mapping[Var, int]) -> tuple[int, ...]:
    concrete = tuple(evaluate_dim(dim, sizes) for dim in shape)
    if min(concrete, default=0) < 0:
        raise BadValueError(
            f"The shape {tuple(shape)} is {concrete} for these inputs.",
            remedy="Pass inputs that are large enough to make no size negative.",
        )
    if prod(filter(None, concrete)) >= 2**60:
        raise MemoryError
    return concrete


class _KernelRun:
    def __init__(
        self, kernel: Kernel, arrays: Sequence[Array], sizes: Mapping[Var, int], in_order: bool
    ) -> None:
        self.sizes = {var: sizes[var] for var in kernel.sizes}
        statements = list(walk(kernel.body))
        roots = [expr for stmt in statements for expr in expressions(stmt)]
        roots += [stmt.target for stmt in statements if isinstance(stmt, Store)]
        buffers = [stmt.buffer for stmt in statements if isinstance(stmt, Allocate)]
        roots += [dim for buffer in buffers for dim in buffer.shape if isinstance(dim, Expr)]
        facts = Facts(roots, {buffer.name for buffer in kernel.inputs})
        loop_axes = 0 if in_order else min(_loop_depth(kernel.body), _MOST_LOOP_AXES)
        self.evaluator = Evaluator(facts, self.sizes, loop_axes)
        self.batch = (1,) * loop_axes  # how many iterations of each loop are running
        for buffer, array in zip(kernel.params, arrays, strict=True):
            self.evaluator.storages[buffer.name] = Storage(array, array.shape, self.batch)
        self.plans: dict[int, tuple[Footprint, int]] = {}  # by the identity of the loop

    def run(self, body: Body, depth: int) -> None:
        evaluator = self.evaluator
        outside = evaluator.storages
        for stmt in body:
            try:
                if isinstance(stmt, Store):
                    values = evaluator.value(stmt.value)
                    storage = evaluator.storages[stmt.target.buffer.name]
                    location = evaluator.locate(stmt.target, storage)
                    storage.write(
                        location, values, evaluator.mask, (stmt.target.lanes, *self.batch)
                    )
                elif isinstance(stmt, For):
                    self.loop(stmt, depth + 1)
                elif isinstance(stmt, If):
                    self.branch(stmt, depth)
                elif isinstance(stmt, Allocate):
                    evaluator.storages = {**evaluator.storages, stmt.buffer.name: self.alloc(stmt)}
            except Error as error:
                error.place = error.place or (str(stmt.origins[0]) if stmt.origins else "")
                raise
        evaluator.storages = outside

    def alloc(self, stmt: Allocate) -> Storage:
        # A buffer with an element for each iteration of `range(n - 2)` may be empty, as that is.
        lengths = [max(evaluate_dim(dim, self.sizes), 0) for dim in stmt.buffer.shape]
        shape = concrete_shape(lengths, self.sizes)
        data = uninitialised((prod(shape), *self.batch), stmt.buffer.dtype)
        return Storage(data, shape, self.batch, self.evaluator.mask)

    def branch(self, stmt: If, depth: int) -> None:
        evaluator = self.evaluator
        condition = evaluator.value(stmt.condition)
        sides = [(stmt.body, *evaluator.narrowed(condition))]
        if stmt.orelse:
            sides.append((stmt.orelse, *evaluator.narrowed(~condition)))
        for body, is_taken, mask in sides:
            if is_taken:
                evaluator.enter(mask=mask)
                self.run(body, depth)
                evaluator.leave()

    def loop(self, loop: For, axis: int) -> None:
        evaluator = self.evaluator
        extent = evaluator.value(loop.extent).copy()
        is_uniform = extent.size == 1
        if not is_uniform and evaluator.mask is not None:
            extent = np.where(evaluator.mask, extent, 0)
        outside = self.batch
        for counter in self.counters(loop, int(extent.max()), axis):
            if counter.ndim:
                self.batch = (*outside[: axis - 1], counter.size, *outside[axis:])
            mask = None if is_uniform else evaluator.narrowed(counter < extent)[1]
            evaluator.enter(loop.var, counter, mask)
            self.run(loop.body, axis)
            evaluator.leave()
            self.batch = outside

    def counters(self, loop: For, count: int, axis: int) -> Iterator[Values]:
        """The counter's values in order: whole chunks where that is safe, else one by one."""
        chunk = 1
        if count > 1 and axis <= self.evaluator.loop_axes:
            if id(loop) not in self.plans:
                self.plans[id(loop)] = Footprint(loop), self.most_iterations(loop)
            footprint, most = self.plans[id(loop)]
            chunk = 1 if footprint.is_hopeless else most // prod(self.batch)
        if chunk <= 1:
            yield from map(np.int64, range(count))
            return
        for start in range(0, count, chunk):
            iterations = range(start, min(start + chunk, count))
            if footprint.is_independent(self.evaluator, iterations, axis):
                yield self.evaluator.along(axis, np.arange(iterations.start, iterations.stop))
            else:
                yield from map(np.int64, iterations)

    def most_iterations(self, loop: For) -> int:
        """How many copies of a loop's body may run at once. Only speed depends on this."""
        allocations = (stmt.buffer for stmt in walk(loop.body) if isinstance(stmt, Allocate))
        private = sum(prod(map(self.estimate, buffer.shape)) for buffer in allocations)
        # Leave room for the inner loops that the busiest store can spread over.
        _, width = max(self.work(loop.body, ()), default=(0, 1))
        return min(_MOST_POINTS // max(width, 1), _MOST_PRIVATE // max(private, 1))

    def work(self, body: Body, loops: tuple[For, ...]) -> Iterator[tuple[int, int]]:
        """For each store, how often it runs and how many different elements it writes."""
        for stmt in body:
            if isinstance(stmt, Store):
                trips = {loop.var: self.estimate(loop.extent) for loop in loops}
                width = prod(trips.get(var, 1) for var in stmt.target.variables)
                yield prod(trips.values()), width * stmt.target.lanes
            for inner in bodies(stmt):
                yield from self.work(inner, (*loops, stmt) if isinstance(stmt, For) else loops)

    def estimate(self, extent: Expr | int) -> int:
        if isinstance(extent, int):
            return extent
        if extent in self.evaluator.facts.fallible or not extent.variables <= self.sizes.keys():
            return 8
        return int(self.evaluator.value(extent).max())


def _loop_depth(body: Body) -> int:
    inner = (isinstance(stmt, For) + _loop_depth(each) for stmt in body for each in bodies(stmt))
    return max(inner, default=0)
