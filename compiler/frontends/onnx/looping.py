"""Loops, as a recursion that stays shallow.

A function that made one trip and then called itself would nest as deep as the loop is long, and
would copy the rows that it stacks once for every trip. So it shares the rest between two calls:

    def trips(go, state, *, trip, count):
        go, state, row = body(trip, state)
        some = min(count // 2, trip + 1)
        go, state, early = (trips if go and some > 0 else no_trips)(go, state, trip + 1, some)
        go, state, late = ...  # likewise, the count - 1 - some that are left
        return go, state, concat(row, early, late)

The first call takes at most half of what is left, and no more than has been done already. So n
trips nest, and copy each row, at most about 2 log n times, even if `count` is only a distant limit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.arith.expr import Var, apply
from tensorglass.compiler.frontends.emitter import Emitter
from tensorglass.compiler.frontends.onnx.blocks import (
    add_function,
    captured_by,
    function_name,
    inside,
    is_known_outside,
    revealed,
)
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.graph import Binding, Branch
from tensorglass.compiler.ir.operator import Operator, Term
from tensorglass.compiler.ir.values import Constant, Operand, TensorType
from tensorglass.compiler.text.outlining import Block
from tensorglass.runtime.core.dtypes import to_numpy

TRUE = Constant("true", np.array(True))


@dataclass(frozen=True)
class Outcome:
    """What one trip leaves, or a whole loop, whose rows are stacked along a new first axis."""

    states: Sequence[Operand]
    rows: Sequence[Operand] = ()
    go: Operand = TRUE  # a bool scalar: whether there may be another trip


Body = Callable[[Var, Sequence[Operand]], Outcome]  # takes the trip's number and the states


def repeat(
    node: Emitter, count: Dim, states: Sequence[Operand], body: Body, go: Operand = TRUE
) -> Outcome:
    """Make `count` trips, or fewer if `go` turns false. A state may change its sizes on the way."""
    return _Loop(node, states, body).emit(count, Outcome(states, go=go))


class _Loop:
    def __init__(self, node: Emitter, initial: Sequence[Operand], body: Body) -> None:
        self.node = node
        self.is_outer = node.builder.names.taken_so_far()
        self.trip, self.count = node.new_size("trip"), node.new_size("count")
        self.arms = Branch(function_name(node, "trips"), function_name(node, "no_trips"))
        # The shapes of the states, with None for each size that changes from trip to trip.
        self.shapes: list[list[Dim | None]] = [list(state.type.shape) for state in initial]
        self.block, self.outcome = self.import_body(initial, body)
        self.captured = captured_by(node, self.is_outer, self.block)
        # Some sizes of a row are known only during a trip. `no_trips` is told them by name.
        self.row_sizes = {
            dim: node.new_size("width")
            for row in self.outcome.rows
            for dim in row.type.shape
            if not is_known_outside(dim, self.is_outer)
        }

    def import_body(self, initial: Sequence[Operand], body: Body) -> tuple[Block, Outcome]:
        """Suppose that the states keep their sizes, and try again without each that does not."""
        node, functions_before = self.node, len(self.node.outlined)
        while True:
            states = [
                node.builder.new_value("state", TensorType(self.named(shape), state.type.dtype))
                for state, shape in zip(initial, self.shapes, strict=True)
            ]
            block = Block([], params=(node.builder.new_value("go", TRUE.type), *states))
            with inside(node, block):
                outcome = body(self.trip, states)
            block.results = [outcome.go, *outcome.states, *outcome.rows]
            steady = list(map(self.steady_sizes, states, outcome.states, self.shapes))
            if steady == self.shapes:
                return block, outcome
            self.shapes = steady
            while len(node.outlined) > functions_before:
                node.outlined.popitem()

    def named(self, shape: Sequence[Dim | None]) -> list[Dim]:
        return [self.node.new_size() if dim is None else dim for dim in shape]

    def steady_sizes(
        self, before: Operand, after: Operand, shape: Sequence[Dim | None]
    ) -> list[Dim | None]:
        if (before.type.dtype, before.type.rank) != (after.type.dtype, after.type.rank):
            raise self.node.unsupported(
                f"a value that enters a trip as {before.type} and leaves it as {after.type}",
                "Give it one dtype and one number of axes throughout.",
            )
        pairs = zip(shape, after.type.shape, strict=True)
        return [dim if dim == new else None for dim, new in pairs]

    def emit(self, count: Dim, start: Outcome) -> Outcome:
        self.define_no_trips()
        self.define_trips()
        ends_early = not all(map(self.node.is_surely_true, (start.go, self.outcome.go)))
        return self.call(0, count, start, None if ends_early else count, is_outermost=True)

    def define_trips(self) -> None:
        node, trip, count = self.node, self.trip, self.count
        self.introduce_trip()
        with inside(node, self.block):
            some = as_dim(apply("min", count // 2, trip + 1))
            early = self.call(trip + 1, some, self.outcome)
            late = self.call(trip + 1 + some, count - 1 - some, early)
            stacks = [
                ops.concat(ops.reshape(row, shape=(1, *row.type.shape)), *others, axis=0)
                for row, *others in zip(self.outcome.rows, early.rows, late.rows, strict=True)
            ]
            self.block.results = self.returned(late.go, late.states, stacks)
        add_function(node, self.arms.then, self.block, self.captured)

    def introduce_trip(self) -> None:
        """A check that was the first to mention `trip` would take it for a new size."""
        checks = (b for b in self.block.bindings if isinstance(b.op, Operator) and b.op.binds_sizes)
        if any(self.trip in check.attrs.symbols for check in checks):
            opening, shape = Block([]), (0, self.trip)
            with inside(self.node, opening):  # revealing has an effect, so no pass removes this
                hidden = ops.hide_shape(ops.broadcast_to(np.uint8(0), shape=shape))
                self.node.emit(ops.reveal_shape(hidden, shape=shape))
            self.block.bindings[:0] = opening.bindings

    def define_no_trips(self) -> None:
        go, *states = self.block.params
        stacks = [
            ops.broadcast_to(
                np.zeros((), to_numpy(row.type.dtype)),
                shape=(0, *(self.row_sizes.get(dim, dim) for dim in row.type.shape)),
            )
            for row in self.outcome.rows
        ]
        block = Block([], params=self.block.params)
        with inside(self.node, block):
            block.results = self.returned(go, states, stacks)
        add_function(self.node, self.arms.otherwise, block, self.captured)

    def returned(
        self, go: Operand, states: Sequence[Operand], stacks: Sequence[Term]
    ) -> list[Operand]:
        pairs = zip(states, self.shapes, strict=True)
        passed = [ops.hide_shape(state) if None in shape else state for state, shape in pairs]
        return [go, *map(self.node.emit, [*passed, *map(ops.hide_shape, stacks)])]

    def call(
        self,
        first: Dim,
        count: Dim,
        start: Outcome,
        length: Dim | None = None,
        is_outermost: bool = False,
    ) -> Outcome:
        """Run up to `count` trips, numbered from `first`. `length` is how many, if that is sure."""
        node, rows = self.node, self.outcome.rows
        sizes = {self.trip.name: first, self.count.name: count}
        sizes |= {size.name: 0 if is_outermost else dim for dim, size in self.row_sizes.items()}
        test = node.emit(ops.logical_and(start.go, ops.less(0, ops.sizes(values=count))))

        # `trips` may be unfinished, but its results have the types that `no_trips` gives.
        types = node.outlined[self.arms.otherwise].result_types
        go, *others = (node.builder.new_value("looped", type_) for type_ in types)
        states, stacks = others[: len(self.shapes)], others[len(self.shapes) :]
        args = (test, *self.captured, start.go, *start.states)
        node.builder.bindings.append(
            Binding((go, *states, *stacks), self.arms, args, Attrs(sizes), (node.span,))
        )
        unknown = self.row_sizes if is_outermost else ()
        widths = [[None if dim in unknown else dim for dim in row.type.shape] for row in rows]
        return Outcome(
            [
                revealed(node, state, shape) if None in shape else state
                for state, shape in zip(states, self.shapes, strict=True)
            ],
            [
                revealed(node, stack, [length, *shape])
                for stack, shape in zip(stacks, widths, strict=True)
            ],
            go,
        )
