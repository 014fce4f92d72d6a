"""Reads the statements of a kernel into loop IR."""

import ast
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tensorglass.compiler.arith.buffer import Buffer, is_scope
from tensorglass.compiler.arith.expr import Const, Expr, Load, Var, as_expr, cast
from tensorglass.compiler.arith.extents import extent_of, require_small_size
from tensorglass.compiler.arith.simplifier import simplify
from tensorglass.compiler.ir.accesses import flat_index
from tensorglass.compiler.ir.kernel_verifier import verify_kernel
from tensorglass.compiler.ir.loops import (
    GPU_AXES,
    Allocate,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    LoopKind,
    Prefetch,
    Stmt,
    Store,
)
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.text.expressions import ExpressionReader, Scalar, typed
from tensorglass.compiler.text.scope import Scope
from tensorglass.runtime.core.dtypes import INDEX, is_integer

_LOOP_KINDS: dict[str, LoopKind] = {
    "range": "serial",
    "parallel": "parallel",
    "vectorized": "vectorized",
    "unrolled": "unrolled",
    "tensorized": "tensorized",
    **{axis: axis for axis in GPU_AXES},
}
_MAX_SUBSTITUTED_NODES = 100


class KernelReader:
    def __init__(self, scope: Scope, function: ast.FunctionDef) -> None:
        self.scope = scope
        self.source = scope.source
        self.function = function
        self.expressions = ExpressionReader(scope)
        mentions = [node for node in ast.walk(function) if isinstance(node, ast.Name)]
        self.names = NameSupply(node.id for node in mentions)
        # For each name, the places where it is assigned, in order.
        self.assignments: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        for node in sorted(mentions, key=_start):
            if isinstance(node.ctx, ast.Store):
                self.assignments[node.id].append(_start(node))

    def read(
        self, auto_schedule: bool = False, target: str = "", in_place: Any = (), scratch: Any = 0
    ) -> Kernel:
        if not isinstance(target, str):
            cause = "The target of a kernel must be a string."
            raise self.source.error(self.function, cause, 'Write @kernel(target="cpu").')
        inputs: list[Buffer] = []
        outputs: list[Buffer] = []
        for arg, annotation in self.scope.parameters(self.function):
            group = inputs
            annotation, scope = self.without_scope(annotation)
            match annotation:
                case ast.Subscript(base, inner) if self.scope.builtin_name(base) == "Out":
                    group, annotation = outputs, inner
            type_ = self.scope.tensor_type(annotation, binds_sizes=True)
            group.append(Buffer(arg.arg, type_.shape, type_.dtype, scope))
        for buffer in inputs + outputs:
            self.declare(buffer)
        for name in [*self.expressions.buffers, *self.scope.scalars]:
            self.names.reserve(name)
        returns = self.function.returns
        if returns and not (isinstance(returns, ast.Constant) and returns.value is None):
            remedy = "Make each result a parameter, as in y: Out[f32[n]]."
            raise self.source.error(returns, "A kernel returns nothing.", remedy)
        body, origins = self.block(self.function.body), self.source.origins(self.function)
        name = self.function.name
        kernel = Kernel(name, (*inputs,), (*outputs,), body, auto_schedule, origins, target=target)
        kernel = replace(kernel, in_place=in_place, scratch=scratch)
        verify_kernel(kernel)
        return kernel

    def without_scope(self, annotation: ast.expr) -> tuple[ast.expr, str]:
        """Take `f32[4] @ "/B"` apart into the type and the scope B."""
        match annotation:
            case ast.BinOp(type_, ast.MatMult(), place):
                text = self.scope.attribute(place)
                if isinstance(text, str) and text[:1] == "/" and text[1:] and is_scope(text[1:]):
                    return type_, text[1:]
                cause = "A parameter's scope is a slash, then letters, digits and underscores."
                raise self.source.error(place, cause, 'Write x: f32[4] @ "/scratchpad".')
        return annotation, ""

    def declare(self, buffer: Buffer) -> None:
        self.expressions.buffers[buffer.name] = buffer
        self.scope.shapes[buffer.name] = buffer.shape

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Names defined inside are forgotten afterwards."""
        tables = (self.scope.scalars, self.scope.shapes, self.expressions.buffers)
        for table in tables:
            table.maps.insert(0, {})
        yield
        for table in tables:
            del table.maps[0]

    def block(self, nodes: list[ast.stmt]) -> Body:
        body: list[Stmt] = []
        with self.nested():
            for node in nodes:
                with self.source.at(node):
                    body += self.statement(node, _end(nodes[-1]))
        return tuple(body)

    def statement(self, node: ast.stmt, block_end: tuple[int, int]) -> Body:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                return ()
            case ast.For(ast.Name() as counter, ast.Call() as loop, _, []):
                return self.loop(node, counter, loop)
            case ast.For():
                remedy = "Write `for i in range(n):`, with no else."
                raise self.source.error(node, "A loop counts through a range.", remedy)
            case ast.If(test, body, orelse):
                condition = typed(self.expressions.read(test))
                origins = self.source.origins(node)
                return (If(condition, self.block(body), self.block(orelse), origins),)
            case ast.Expr(ast.Call(ast.Name("prefetch"), [target], [])):
                element = self.expressions.element(target)
                return (Prefetch(element.buffer, flat_index(element), self.source.origins(node)),)
            case ast.Expr(ast.Call(ast.Name("barrier"), [], [])):
                return (Barrier(self.source.origins(node)),)
            case ast.Assign([ast.Name(name)], ast.Call(function) as call) if (
                self.scope.builtin_name(function) == "alloc"
            ):
                return (self.allocation(node, name, call),)
            case ast.Assign([ast.Name(name)], value) if name not in self.expressions.buffers:
                return self.definition(node, name, value, block_end)
            case ast.Assign([target], value):
                element = self.expressions.element(target)
                return (self.store(node, element, self.expressions.read(value)),)
            case ast.AnnAssign(ast.Name(name), annotation, ast.expr() as value):
                shape, dtype = self.scope.shaped(annotation)
                scalar = self.expressions.read(value)
                allocate = self.allocate(node, Buffer(name, shape, dtype, "local"))
                return (allocate, self.store(node, allocate.buffer[()], scalar))
            case ast.AugAssign(target, op, value):
                element = self.expressions.element(target)
                updated = self.expressions.binary(node, op, element, self.expressions.read(value))
                return (self.store(node, element, updated),)
        raise self.source.error(
            node,
            "A kernel cannot contain this statement.",
            "Use for, if, alloc and single assignments. Store results in the Out parameters.",
        )

    def loop(self, node: ast.For, counter: ast.Name, call: ast.Call) -> Body:
        kind = _LOOP_KINDS.get(self.scope.builtin_name(call.func))
        if kind is None or call.keywords or not 1 <= len(call.args) <= 3:
            remedy = "Call range, parallel, vectorized or unrolled with ([start,] stop[, step])."
            raise self.source.error(call, "A loop counts through a range.", remedy)
        self.require_unused(counter, counter.id)
        var = Var(self.scope.name(counter, counter.id))
        instruction = self.instruction(call) if kind == "tensorized" else ""
        arguments = call.args[:1] if instruction else call.args
        limits = [self.expressions.index(arg) for arg in arguments]
        before: list[Stmt] = []
        if len(limits) == 1:
            extent, value = limits[0], as_expr(var)
        else:
            for limit in limits:
                require_small_size(limit)
            start, stop, step = (*limits, as_expr(1))[:3]
            step = simplify(step)
            if not isinstance(step, Const) or step.value == 0:
                cause = "The step of a loop must be a constant other than zero."
                raise self.source.error(call, cause, "Count the steps, and multiply in the body.")
            if start.reads_memory:  # the body might change what it reads
                first = Buffer(self.names.fresh(f"{var}_start"), (), INDEX, "local")
                before = [self.allocate(call, first), self.store(call, first[()], start)]
                start = first[()]
            distance = stop - start if step.value > 0 else start - stop
            extent = simplify((distance + abs(step.value) - 1) // abs(step.value))
            value = simplify(start + var * step)
        with self.nested():
            self.scope.scalars[var.name] = value
            body, origins = self.block(node.body), self.source.origins(node)
            return (*before, For(var, extent, body, kind, origins, instruction))

    def instruction(self, call: ast.Call) -> str:
        match call.args:
            case [_, ast.Constant(str(name))]:
                return self.scope.name(call, name)
        cause = "tensorized takes an extent and the name of an instruction."
        raise self.source.error(call, cause, 'Write tensorized(16, "tile_mma").')

    def require_unused(self, node: ast.stmt | ast.expr, name: str) -> None:
        if name in self.scope.scalars:
            cause = f"{name} is already a size, a loop counter or a constant here."
            raise self.source.error(node, cause, "Choose another name.")

    def allocation(self, node: ast.stmt, name: str, call: ast.Call) -> Allocate:
        scope: Any
        match call.args, call.keywords:
            case [type_], []:
                scope = "local"
            case ([type_, named], []) | ([type_], [ast.keyword("scope", named)]):
                scope = self.scope.attribute(named)
            case _:
                scope = None
        if not is_scope(scope):
            remedy = 'Write alloc(f32[4], scope="local"). A scope has letters, digits, underscores.'
            raise self.source.error(call, "alloc takes a type and, optionally, a scope.", remedy)
        return self.allocate(node, Buffer(name, *self.scope.shaped(type_), scope))

    def allocate(self, node: ast.stmt | ast.expr, buffer: Buffer) -> Allocate:
        self.scope.name(node, buffer.name)
        if buffer.rank == 0:
            self.require_unused(node, buffer.name)
        self.declare(buffer)
        return Allocate(buffer, self.source.origins(node))

    def definition(
        self, node: ast.stmt, name: str, value: ast.expr, block_end: tuple[int, int]
    ) -> Body:
        """The first assignment to a name."""
        self.require_unused(node, self.scope.name(node, name))
        places = self.assignments[name]
        following = bisect_right(places, _start(value))
        is_final = following == len(places) or places[following] > block_end
        if is_final and (number := self.scope.number(value)) is not None:
            self.scope.scalars[name] = number
            return ()
        expr = typed(self.expressions.read(value))
        is_small = extent_of(expr).nodes <= _MAX_SUBSTITUTED_NODES
        if is_final and is_small and expr.dtype == INDEX and not expr.reads_memory:
            self.scope.scalars[name] = expr  # substituted, so that schedules can see through it
            return ()
        allocate = self.allocate(node, Buffer(name, (), expr.dtype, "local"))
        return (allocate, self.store(node, allocate.buffer[()], expr))

    def store(self, node: ast.stmt | ast.expr, target: Load, scalar: Scalar) -> Store:
        value: Expr = typed(scalar, target.dtype)
        if INDEX in (value.dtype, target.dtype) and all(
            is_integer(e.dtype) for e in (value, target)
        ):
            value = cast(value, target.dtype)
        return Store(target, value, self.source.origins(node))


def _start(node: ast.expr) -> tuple[int, int]:
    return node.lineno, node.col_offset


def _end(node: ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0
