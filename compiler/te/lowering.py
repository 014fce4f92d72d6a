"""From tensor expressions to a kernel, in the most naive way.

Each reduction, and each tensor that is not inlined, becomes a *stage*: a buffer and the loop
nest that fills it. Every other formula is substituted into its readers. For relu(a @ b):

    acc = alloc(f32[4, 8])
    for i in range(4):
        for j in range(8):
            acc[i, j] = 0.0
            for k in range(16):
                acc[i, j] = acc[i, j] + a[i, k] * b[k, j]
    for i in range(4):
        for j in range(8):
            y[i, j] = max(acc[i, j], 0.0)

Making this fast is the job of a schedule.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import symbols_of
from tensorglass.compiler.arith.expr import Apply, Expr, Load, Var, apply, as_expr
from tensorglass.compiler.arith.walk import (
    guarded_operands,
    is_op,
    loads,
    subexpressions,
    substitute,
    transform,
)
from tensorglass.compiler.diagnostics.errors import ShapeError
from tensorglass.compiler.diagnostics.span import Origins, merge_origins
from tensorglass.compiler.ir.loops import Allocate, Body, For, If, Kernel, Stmt, Store
from tensorglass.compiler.ir.names import NameSupply, identifier
from tensorglass.compiler.ir.simplify_loops import simplify_body
from tensorglass.compiler.te.tensor import Axis, Reduce, Tensor, identity_of
from tensorglass.runtime.core.dtypes import INDEX
from tensorglass.runtime.core.resources import within_resources


@within_resources("make the kernel")
def kernel(
    inputs: Sequence[Tensor],
    outputs: Tensor | Sequence[Tensor],
    name: str = "compute",
    origins: Origins = (),
) -> Kernel:
    """The naive kernel that computes `outputs` from the placeholders `inputs`."""
    results = [outputs] if isinstance(outputs, Tensor) else list(outputs)
    if any(t.body is not None for t in inputs) or any(t.body is None for t in results):
        raise ShapeError(
            "A kernel's inputs must be placeholders, and its outputs computed tensors.",
            remedy="Make inputs with te.placeholder, and outputs with te.compute.",
        )
    lowering = _Lowering(_symbols([*inputs, *results]), origins)
    input_buffers = tuple(map(lowering.declare, inputs))
    output_buffers = tuple(map(lowering.declare, results))
    lowering.filled.update(inputs)
    for tensor in results:
        lowering.fill(tensor)
    body = simplify_body(tuple(lowering.body))
    return Kernel(identifier(name), input_buffers, output_buffers, body, origins=origins)


def _symbols(tensors: list[Tensor]) -> set[str]:
    """The names of the symbolic sizes that the tensors, or those they read, mention."""
    names: set[str] = set()
    pending, seen = list(tensors), set(tensors)
    while pending:
        tensor = pending.pop()
        nodes = [] if tensor.body is None else list(subexpressions(tensor.body))
        extents = [axis.extent for node in nodes if isinstance(node, Reduce) for axis in node.axes]
        mentioned = symbols_of([*tensor.shape, *extents, tensor.body])
        names.update(var.name for var in mentioned if not isinstance(var, Axis))
        read = {n.buffer for n in nodes if isinstance(n, Load) and isinstance(n.buffer, Tensor)}
        pending += read - seen
        seen |= read
    return names


class _Lowering:
    def __init__(self, symbols: set[str], origins: Origins) -> None:
        self.origins = origins
        self.names = NameSupply(symbols)
        self.counters: dict[tuple[str, int], Var] = {}
        self.buffers: dict[Tensor, Buffer] = {}
        self.filled: set[Tensor] = set()
        self.formulas: dict[Tensor, Expr] = {}
        self.sources: dict[Tensor, Origins] = {}  # of a formula, and of all that it inlines
        self.body: list[Stmt] = []

    def declare(self, tensor: Tensor, scope: str = "") -> Buffer:
        buffer = Buffer(self.names.fresh(tensor.name), tensor.shape, tensor.dtype, scope)
        self.buffers[tensor] = buffer
        return buffer

    def fill(self, tensor: Tensor) -> Buffer:
        """Emit the stage of a tensor, after the stages that it reads."""
        if tensor not in self.filled:
            self.filled.add(tensor)
            value = self.formula(tensor)
            with self.attributed_to(self.sources[tensor]):
                if tensor not in self.buffers:
                    self.body.append(Allocate(self.declare(tensor, "local"), self.origins))
                self.emit_stage(self.buffers[tensor], tensor.axes, value)
        return self.buffers[tensor]

    def formula(self, tensor: Tensor) -> Expr:
        """A tensor's body, reading only real buffers."""
        if tensor.body is None:
            raise ShapeError(
                f"The placeholder {tensor.name} is read, but is not an input of the kernel.",
                remedy="Add it to the inputs.",
            )
        if tensor in self.formulas:
            return self.formulas[tensor]
        with self.attributed_to(tensor.origins):
            body = transform(tensor.body, self.resolve)
            read = [load.buffer for load in loads(tensor.body) if isinstance(load.buffer, Tensor)]
            inlined = [each for each in read if self.is_inlined(each)]
            # A reduction is all in its own stage, so nothing of it is inlined in its reader.
            inherited = [
                self.sources[each] for each in inlined if not isinstance(each.body, Reduce)
            ]
            self.sources[tensor] = merge_origins([self.origins, *inherited])
        with self.attributed_to(self.sources[tensor]):
            if isinstance(body, Reduce) and not self.is_inlined(tensor):
                # The tensor has a buffer already, and can accumulate straight into it.
                inner = self.extract_reductions(body.body, "acc", tensor.axes + body.axes, None, {})
                self.formulas[tensor] = body.with_operands((inner,))
            else:
                name = tensor.name if isinstance(body, Reduce) else f"{tensor.name}_acc"
                self.formulas[tensor] = self.extract_reductions(body, name, tensor.axes, None, {})
        return self.formulas[tensor]

    @contextmanager
    def attributed_to(self, origins: Origins) -> Iterator[None]:
        """Give these origins, if there are any, to the statements that the block emits."""
        outer, self.origins = self.origins, origins or self.origins
        yield
        self.origins = outer

    def is_inlined(self, tensor: Tensor) -> bool:
        return tensor.inline and tensor not in self.buffers

    def resolve(self, node: Expr) -> Expr:
        if not isinstance(node, Load) or not isinstance(node.buffer, Tensor):
            return node
        tensor = node.buffer
        if self.is_inlined(tensor):
            values = dict[Var, Expr](zip(tensor.axes, node.indices, strict=False))
            return substitute(self.formula(tensor), values)
        return Load(self.fill(tensor), node.indices)

    def extract_reductions(
        self,
        node: Expr,
        name: str,
        around: tuple[Axis, ...],
        guard: Expr | None,
        done: dict[Expr, Expr],
    ) -> Expr:
        """Give each reduction a stage over the axes `around` it that it depends on."""
        if node in done:
            return done[node]
        if isinstance(node, Reduce):
            value = self.extract_reductions(node.body, name, around + node.axes, guard, {})
            if guard is not None:  # the stage runs everywhere, so it takes its condition along
                value = apply("if_else", guard, value, identity_of(node.op, node.dtype))
            axes = tuple(axis for axis in around if axis in value.variables or axis.extent == 1)
            shape = tuple(axis.extent for axis in axes)
            buffer = Buffer(self.names.fresh(name), shape, node.dtype, "local")
            self.body.append(Allocate(buffer, self.origins))
            self.emit_stage(buffer, axes, Reduce(node.op, value, node.axes))
            done[node] = Load(buffer, axes)
            return done[node]
        operands: list[Expr] = []
        for position, (operand, condition) in enumerate(guarded_operands(node)):
            if condition is None or not _has_reduction(operand):
                operands.append(self.extract_reductions(operand, name, around, guard, done))
                continue
            lowered = node.with_operands((operands[0], *node.operands[1:]))
            inner = guarded_operands(lowered)[position][1]
            assert inner is not None
            both = inner if guard is None else guard & inner
            operands.append(self.extract_reductions(operand, name, around, both, {}))
        done[node] = node.with_operands(tuple(operands))
        return done[node]

    def emit_stage(self, buffer: Buffer, axes: tuple[Axis, ...], value: Expr) -> None:
        reduced = value.axes if isinstance(value, Reduce) else ()
        stray = [var for var in value.variables if isinstance(var, Axis) and var not in axes]
        if stray:
            raise ShapeError(
                f"The formula of {buffer.name} uses the axis {stray[0]}, but does not reduce it.",
                remedy=f"Wrap that part in te.sum(..., axis={stray[0]}) or another reduction.",
            )
        counters = self.name_counters(axes + reduced)
        target = Load(buffer, tuple(counters[axis] for axis in axes))

        def nest(axes: tuple[Axis, ...], body: Body) -> Body:
            for axis in reversed(axes):
                body = (For(counters[axis], as_expr(axis.extent), body, origins=self.origins),)
            return body

        if isinstance(value, Reduce):
            start = Store(target, identity_of(value.op, value.dtype), self.origins)
            condition, term = _split_condition(value)
            update = Apply(value.op, (target, substitute(term, counters)))
            loops = nest(reduced, self.store(target, update))
            if condition is not None:
                loops = (If(substitute(condition, counters), loops, origins=self.origins),)
            self.body += nest(axes, (start, *loops))
        else:
            self.body += nest(axes, self.store(target, substitute(value, counters)))

    def name_counters(self, axes: tuple[Axis, ...]) -> dict[Var, Var]:
        """Stages share the names of their loops, but no two loops in one nest do."""
        counters: dict[Var, Var] = {}
        repeats: Counter[str] = Counter()
        for axis in axes:
            key = (axis.name, repeats[axis.name])
            repeats[axis.name] += 1
            if key not in self.counters:
                self.counters[key] = Var(self.names.fresh(axis.name))
            counters[axis] = self.counters[key]
        return counters

    def store(self, target: Load, value: Expr) -> Body:
        """Store a value, first naming the parts that it uses twice, to keep the text short."""
        statements: list[Stmt] = []
        while (shared := _first_shared(value)) is not None:
            temporary = Buffer(self.names.fresh("t"), (), shared.dtype, "local")
            statements.append(Allocate(temporary, self.origins))
            statements.append(Store(temporary[()], shared, self.origins))
            value = _replace(value, shared, temporary[()])
        return (*statements, Store(target, value, self.origins))


def _split_condition(reduction: Reduce) -> tuple[Expr | None, Expr]:
    """A test of the data that skips either all of a reduction or none of it, and what it guards."""
    if is_op(reduction.body, "if_else"):
        condition, term, otherwise = reduction.body.operands
        is_skipping = otherwise is identity_of(reduction.op, reduction.dtype)
        if (
            is_skipping
            and condition.reads_memory
            and condition.variables.isdisjoint(reduction.axes)
        ):
            return condition, term
    return None, reduction.body


def _has_reduction(expr: Expr) -> bool:
    return any(isinstance(node, Reduce) for node in subexpressions(expr))


def _replace(root: Expr, old: Expr, new: Expr) -> Expr:
    return transform(root, lambda node: new if node is old else node)


def _first_shared(value: Expr) -> Expr | None:
    """The innermost arithmetic on elements that `value` uses twice, and always computes."""
    nodes = list(subexpressions(value))
    uses = Counter(operand for node in nodes for operand in node.operands)
    always = {value}
    for node in reversed(nodes):
        if node in always:
            always.update(part for part, guard in guarded_operands(node) if guard is None)
    for node in nodes:
        is_arithmetic = node.reads_memory and not isinstance(node, Load) and node.dtype != INDEX
        if uses[node] > 1 and is_arithmetic and node in always:
            return node
    return None
