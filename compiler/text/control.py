"""Reads what a graph function does with other functions: calls, closures and branches."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.calls import explicit_sizes, learn_sizes
from tensorglass.compiler.ir.graph import (
    Branch,
    Closure,
    Control,
    FunctionRef,
    GraphFunction,
    Invoke,
)
from tensorglass.compiler.ir.handles import FunctionType, Handle
from tensorglass.compiler.ir.module import Function
from tensorglass.compiler.ir.operator import as_tensor
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.compiler.text.outlining import Block, outline, read_from_outside
from tensorglass.compiler.text.source import Node
from tensorglass.runtime.core.dtypes import DTYPES

if TYPE_CHECKING:
    from tensorglass.compiler.text.terms import TermReader

Item = Operand | float  # a number becomes a tensor only when it is clear of which dtype
Names = Sequence[str]  # what the results are to be called, if anything


def as_operand(item: Item, like: TensorType | None = None) -> Operand:
    operand = as_tensor(item, None if like is None or isinstance(like, Handle) else like.dtype)
    assert isinstance(operand, Value | Constant)
    return operand


class ControlReader:
    def __init__(self, terms: TermReader) -> None:
        self.terms = terms
        self.scope, self.source = terms.scope, terms.source
        self.builder, self.functions = terms.builder, terms.functions

    def call(self, node: ast.Call, names: Names) -> Sequence[Value] | None:
        """Read a call of a function or of a closure. None if it is a call of something else."""
        target = node.func
        held = self.terms.values.get(target.id) if isinstance(target, ast.Name) else None
        if isinstance(target, ast.Subscript | ast.Call | ast.IfExp) or (
            held and isinstance(held.type, FunctionType)
        ):
            return self._invoke(node, target, node.args, names)
        if callee := self.functions.find(target):
            args = self._arguments(node.args, callee.input_types)
            sizes = self.terms.keywords(node, binds_sizes=False)
            return self._emit(node, FunctionRef(callee.name), [callee], args, sizes, names)
        match self.scope.builtin_name(target), node.args:
            case "invoke", [closure, *rest]:
                return self._invoke(node, closure, rest, names)
            case "closure", [named, *rest] if callee := self.functions.find(named):
                args = self._arguments(rest, callee.input_types)
                sizes = self.terms.keywords(node, binds_sizes=False)
                return [self.closure(node, callee, args, names, sizes)]
        return None

    def closure(
        self,
        node: Node,
        function: Function,
        captured: Sequence[Operand] = (),
        names: Names = (),
        sizes: dict[str, Dim] | None = None,
    ) -> Value:
        """A size that nothing else decides is ours of the same name."""
        sizes = self._namesakes(explicit_sizes(function, len(captured))) | (sizes or {})
        return self._emit(node, Closure(function.name), [function], captured, sizes, names)[0]

    def choice(self, node: ast.IfExp, names: Names) -> Sequence[Item]:
        """`a if condition else b`"""
        if (known := self.scope.number(node.test)) is not None:
            return self.terms.several(node.body if known else node.orelse, names)
        condition = self.terms.condition(node.test)
        if outlined := self._outlined_already(node):
            arms, call = outlined
            args = [condition, *self._arguments(call.args, arms[0].input_types)]
            sizes = self.terms.keywords(call, binds_sizes=False)
            return self._emit(node, Branch(*(arm.name for arm in arms)), arms, args, sizes, names)
        sides = [
            self.read_block(lambda side=side: self.terms.results(side))  # type: ignore[misc]
            for side in (node.body, node.orelse)
        ]
        return self.branch(node, condition, sides, names)

    @contextmanager
    def block(self) -> Iterator[Block]:
        """The bindings that are read inside go to the block, and their names are forgotten."""
        block, outside = Block([]), self.builder.bindings
        tables = (self.terms.values, self.scope.scalars, self.scope.shapes)
        for table in tables:
            table.maps.insert(0, {})
        self.builder.bindings = block.bindings
        yield block
        self.builder.bindings = outside
        for table in tables:
            del table.maps[0]

    def read_block(self, read: Callable[[], Sequence[Item]]) -> tuple[Block, Sequence[Item]]:
        with self.block() as block:
            return block, read()

    def branch(
        self,
        node: Node,
        condition: Operand,
        sides: Sequence[tuple[Block, Sequence[Item]]],
        names: Names,
    ) -> Sequence[Value]:
        """Make a function of each side, and choose between them."""
        origins = self.source.origins(node)
        for (block, items), (_, others) in zip(sides, sides[::-1], strict=True):
            likes = iter([getattr(other, "type", None) for other in others])
            results = [as_operand(item, next(likes, None)) for item in items]
            pinned = {each.result for each in block.bindings if each.op is ops.on_device}
            block.results = [self._unpinned(block, r, node) if r in pinned else r for r in results]
        blocks = [block for block, _ in sides]
        outside = read_from_outside(*blocks)
        arms = [
            self.functions.carry(outline(self.functions.name_for(role), block, outside, origins))
            for role, block in zip(("then", "else"), blocks, strict=True)
        ]
        sizes = self._namesakes([var for arm in arms for var in explicit_sizes(arm)])
        op = Branch(*(arm.name for arm in arms))
        return self._emit(node, op, arms, [condition, *outside], sizes, names)

    def _unpinned(self, block: Block, result: Operand, node: Node) -> Operand:
        """An `on` that a function returns decides where its caller is. That of an arm must not."""
        freed = self.builder.emit(ops.on_device(result, None, False), self.source.origins(node))
        block.bindings.append(self.builder.bindings.pop())
        return freed

    def _outlined_already(self, node: ast.IfExp) -> tuple[list[Function], ast.Call] | None:
        """Recognise `f(x, y) if p else g(x, y)`, which is how a branch is printed."""
        then, otherwise = node.body, node.orelse
        if not isinstance(then, ast.Call) or not isinstance(otherwise, ast.Call):
            return None
        given = [[*map(ast.dump, (*call.args, *call.keywords))] for call in (then, otherwise)]
        if given[0] != given[1] or not all(map(self._is_free, then.args)):
            return None
        targets = (then.func, otherwise.func)
        held = [self.terms.values.get(each.id) for each in targets if isinstance(each, ast.Name)]
        if any(each and isinstance(each.type, FunctionType) for each in held):
            return None
        found = (self.functions.find(each) for each in targets)
        arms: list[Function] = [f for f in found if isinstance(f, GraphFunction) and not f.is_fused]
        return (arms, then) if len(arms) == 2 else None

    def _is_free(self, node: ast.expr) -> bool:
        """Whether an argument needs no computing, so that it may come before the test."""
        if not isinstance(node, ast.Call):
            return isinstance(node, ast.Name)
        is_constant = self.scope.builtin_name(node.func) in ("const", *DTYPES)
        return is_constant and not any(isinstance(n, ast.Call) for n in node.args)

    def _invoke(
        self, node: ast.Call, target: ast.expr, rest: Sequence[ast.expr], names: Names
    ) -> Sequence[Value]:
        closure = as_operand(self.terms.one(target))
        params = closure.type.params if isinstance(closure.type, FunctionType) else ()
        args = [closure, *self._arguments(rest, params)]
        return self._emit(node, Invoke(), [], args, self.terms.keywords(node, False), names)

    def _arguments(self, nodes: Sequence[ast.expr], wanted: Sequence[TensorType]) -> list[Operand]:
        """A function that is passed by name takes its sizes from what the parameter expects."""
        args: dict[int, Operand] = {}
        passed: dict[int, tuple[Function, FunctionType]] = {}
        sizes: dict[Var, Dim] = {}
        for at, node in enumerate(nodes):
            type_ = wanted[at] if at < len(wanted) else None
            is_value = isinstance(node, ast.Name) and self.terms.values.get(node.id)
            if (
                isinstance(type_, FunctionType)
                and not is_value
                and (f := self.functions.find(node))
            ):
                passed[at] = f, type_
                continue
            args[at] = as_operand(self.terms.one(node), type_)
            learn_sizes(type_.tensors if type_ else (), args[at].type.tensors, sizes)
        for at, (function, type_) in passed.items():
            own: dict[Var, Dim] = {}
            for ours, expected in zip(function.input_types, type_.params, strict=False):
                learn_sizes(ours.tensors, expected.substitute(sizes).tensors, own)
            args[at] = self.closure(nodes[at], function, sizes={v.name: s for v, s in own.items()})
        return [args[at] for at in range(len(nodes))]

    def _namesakes(self, sizes: Sequence[Var]) -> dict[str, Dim]:
        return {var.name: var for var in sizes if self.scope.scalars.get(var.name) is var}

    def _emit(
        self,
        node: Node,
        op: Control,
        callees: Sequence[Function],
        args: Sequence[Operand],
        sizes: dict[str, Any],
        names: Names,
    ) -> Sequence[Value]:
        functions = {callee.name: callee for callee in callees}
        exact = [*map(self.terms.unique, names)] if all(names) else []
        with self.source.at(node):
            origins = self.source.origins(node)
            return self.builder.control(op, functions, args, sizes, origins, exact)
