"""Reads the scalar expressions of a kernel.

A bare number has no dtype until it meets something that does: the other operand, or the target
of a store. So does a whole expression of bare numbers, such as `1 if c else 0`.
"""

import ast
from collections import ChainMap
from collections.abc import Callable
from functools import reduce
from typing import NamedTuple

import numpy as np

from tensorglass.compiler.arith.buffer import Buffer, as_index
from tensorglass.compiler.arith.expr import Expr, Load, Ramp, apply, as_expr, cast, const
from tensorglass.compiler.arith.extents import extent_of
from tensorglass.compiler.arith.scalar_ops import (
    CHOICES,
    COMPARISONS,
    FLOATS,
    SCALAR_OPS,
    dtype_family,
)
from tensorglass.compiler.ir.kernel_verifier import MAX_LANES
from tensorglass.compiler.text.scope import Scope, subscripts
from tensorglass.compiler.text.source import MAX_NESTING, SPLIT_IT, Node, suggestion
from tensorglass.runtime.core.dtypes import DTYPES, INDEX, is_integer

MAX_EXPRESSION_NODES = 100_000

_BINARY: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.Div: "div",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.Lt: "lt",
    ast.LtE: "le",
    ast.Eq: "eq",
    ast.NotEq: "ne",
}
_MIRRORED: dict[type[ast.AST], str] = {ast.Gt: "lt", ast.GtE: "le"}
_SYNONYMS = {"maximum": "max", "minimum": "min", "where": "select"}


class Untyped(NamedTuple):
    natural: str  # the dtype that it takes if nothing asks for another
    build: Callable[[str], Expr]


Scalar = Expr | Untyped


def typed(scalar: Scalar, dtype: str | None = None) -> Expr:
    return scalar.build(dtype or scalar.natural) if isinstance(scalar, Untyped) else scalar


class ExpressionReader:
    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.source = scope.source
        self.buffers: ChainMap[str, Buffer] = ChainMap()

    def index(self, node: ast.expr) -> Expr:
        scalar = self.read(node)
        with self.source.at(node):
            return as_index(typed(scalar))

    def read(self, node: ast.expr) -> Scalar:
        if (number := self.scope.number(node)) is not None:
            return self._number(node, number)
        match node:
            case ast.Name(name) if name in self.buffers and name not in self.scope.scalars:
                return self.element(node)
            case ast.Subscript(ast.Name(name) | ast.Attribute(ast.Name(name), "flat")) if (
                name in self.buffers or not isinstance(self.scope.outer.get(name), tuple | list)
            ):
                return self.element(node)
            case ast.Name() | ast.Attribute() | ast.Subscript():
                return self._known(node)
            case ast.BinOp(left, op, right):
                return self.binary(node, op, self.read(left), self.read(right))
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.read(operand)
            case ast.UnaryOp(sign, operand):
                name = "neg" if isinstance(sign, ast.USub) else "not"
                return self.combine(node, name, self.read(operand))
            case ast.BoolOp(connective, values):
                name = "and" if isinstance(connective, ast.And) else "or"
                return self._fold(node, name, [self.read(value) for value in values])
            case ast.Compare(left, ops, others):
                sides = [self.read(side) for side in (left, *others)]
                links = zip(ops, sides, sides[1:], strict=False)
                return self._fold(node, "and", [self.binary(node, *link) for link in links])
            case ast.IfExp(test, if_true, if_false):
                return self.combine(node, "if_else", *map(self.read, (test, if_true, if_false)))
            case ast.Call(function, args, []):
                return self._call(node, function, args)
        raise self.source.error(
            node,
            "A kernel cannot compute this.",
            "Use numbers, elements such as x[i, j], arithmetic, and functions such as exp(...).",
        )

    def _number(self, node: Node, number: float) -> Scalar:
        if isinstance(number, bool):
            return as_expr(number)

        def build(dtype: str) -> Expr:
            with self.source.at(node):
                return const(number, dtype)

        return Untyped(INDEX if isinstance(number, int) else "f32", build)

    def _known(self, node: ast.expr) -> Scalar:
        """A size, a counter, or a number from outside."""
        if isinstance(node, ast.Name):
            self._require_defined(node)
        value = self.scope.attribute(node)
        if isinstance(value, int | float):
            return self._number(node, value)
        if not isinstance(value, Expr):
            raise self.source.error(node, "Expected a number.", "Index it, as in shape[0].")
        return value

    def _require_defined(self, node: ast.Name) -> None:
        name, outside = node.id, self.scope.look_outside(node)
        if isinstance(outside, np.ndarray):
            cause = f"A kernel cannot read the array {name} from outside."
            raise self.source.error(node, cause, "Pass it as a parameter.")
        if name not in self.scope.scalars and outside is None:
            remedy = (
                "A variable lasts from its first assignment to the end of that block. "
                f"Declare a size as in `*, {name}: index`."
            )
            known = [*self.scope.scalars, *self.buffers]
            raise self.source.error(node, f"Unknown name {name}.", suggestion(name, known, remedy))

    def element(self, node: ast.expr) -> Load:
        """`x[i, j]`, `x.flat[i]`, or the bare name of a scalar."""
        match node:
            case ast.Subscript(ast.Attribute(ast.Name() as base, "flat"), position):
                return Load(self._buffer(base), (self.index(position),))
            case ast.Subscript(ast.Name() as base):
                buffer, indices = self._buffer(base), [*map(self.index, subscripts(node))]
            case ast.Name():
                buffer, indices = self._buffer(node), []
            case _:
                raise self.source.error(node, "Expected an element.", "Write it as y[i, j].")
        with self.source.at(node):
            return buffer[indices]

    def _buffer(self, node: ast.Name) -> Buffer:
        if node.id not in self.buffers:
            self._require_defined(node)
            remedy = "Only parameters, and what alloc(...) makes, have elements."
            raise self.source.error(node, f"{node.id} is not a buffer.", remedy)
        return self.buffers[node.id]

    def _call(self, node: ast.Call, function: ast.expr, args: list[ast.expr]) -> Scalar:
        name = self.scope.builtin_name(function)
        name = _SYNONYMS.get(name, name)
        if name in SCALAR_OPS:
            operands = [self.read(arg) for arg in args]
            if name in ("min", "max") and len(operands) > 2:
                return self._fold(node, name, operands)
            return self.combine(node, name, *operands)
        known = ["ramp", INDEX, *DTYPES]
        if name not in known:
            remedy = "A kernel calls scalar functions only, such as exp, max and f32."
            cause = f"Unknown function {ast.unparse(function)}."
            raise self.source.error(node, cause, suggestion(name, [*known, *SCALAR_OPS], remedy))
        if len(args) != 1:
            raise self.source.error(node, f"{name} takes one argument, but got {len(args)}.")
        number = self.scope.number(args[0])
        if name == "ramp":
            if type(number) is not int or not 1 <= number <= MAX_LANES:
                cause = f"The length of a ramp must be a constant from 1 to {MAX_LANES}."
                raise self.source.error(node, cause, "Loop over several shorter vectors.")
            return Ramp(number)
        with self.source.at(node):
            if number is None:
                return cast(typed(self.read(args[0])), name)
            # A literal never passes through f32, so every digit counts.
            is_direct = isinstance(number, int) and is_integer(name)
            return cast(const(number, name if is_direct else "f64"), name)

    def binary(self, node: Node, op: ast.AST, left: Scalar, right: Scalar) -> Scalar:
        if type(op) in _MIRRORED:
            return self.combine(node, _MIRRORED[type(op)], right, left)
        if type(op) not in _BINARY:
            remedy = "Use + - * / // % **, comparisons, and, or, not."
            raise self.source.error(node, "Kernels do not have this operator.", remedy)
        return self.combine(node, _BINARY[type(op)], left, right)

    def _fold(self, node: Node, op: str, operands: list[Scalar]) -> Scalar:
        return reduce(lambda left, right: self.combine(node, op, left, right), operands)

    def combine(self, node: Node, op: str, *operands: Scalar) -> Scalar:
        conditions = operands[:1] if op in CHOICES else ()
        values = operands[len(conditions) :]
        accepts = SCALAR_OPS[op].accepts
        naturals = [value.natural for value in values if isinstance(value, Untyped)]
        natural = "f32" if "f32" in naturals or accepts == FLOATS else INDEX

        def build(dtype: str) -> Expr:
            parts = [*map(typed, conditions), *[typed(value, dtype) for value in values]]
            with self.source.at(node):
                result = apply(op, *parts)
                nodes, levels = extent_of(result)
            if nodes > MAX_EXPRESSION_NODES or levels > MAX_NESTING:
                limits = f"{MAX_EXPRESSION_NODES:,} parts or {MAX_NESTING} levels"
                raise self.source.error(node, f"This expression has more than {limits}.", SPLIT_IT)
            return result

        def adapt(dtype: str) -> Expr:
            if natural == INDEX and dtype_family(dtype) not in accepts:
                return cast(build(INDEX), dtype)  # as in `x[i] * (7 // 2)`
            return build(dtype)

        for value in values:
            if isinstance(value, Expr):
                return build(value.dtype)
        if op in (*COMPARISONS, "and", "or", "not"):
            return build(natural)
        return Untyped(natural, adapt)
