"""Reads the statements of a graph function into bindings."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction, SizeRange
from tensorglass.compiler.ir.module import Function
from tensorglass.compiler.ir.operator import as_tensor
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.compiler.text.constants import Constants
from tensorglass.compiler.text.scope import Scope, subscripts
from tensorglass.compiler.text.source import Node
from tensorglass.compiler.text.terms import Item, TermReader


class GraphReader:
    def __init__(
        self,
        scope: Scope,
        function: ast.FunctionDef,
        functions: Mapping[str, Function],
        constants: Constants,
    ) -> None:
        self.scope = scope
        self.source = scope.source
        self.function = function
        self.decorator: Node = function.decorator_list[-1] if function.decorator_list else function
        # Nested calls get made-up names, which must leave the user's own free.
        self.builder = GraphBuilder(
            node.arg if isinstance(node, ast.arg) else node.id
            for node in ast.walk(function)
            if isinstance(node, ast.arg)
            or (isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store))
        )
        self.terms = TermReader(scope, self.builder, function.name, functions, constants)
        self.annotations: dict[str, ast.expr] = {}  # each waits for its name's next assignment

    def read(self, fused: bool = False, bounds: Any = None, input_names: Any = ()) -> GraphFunction:
        params = tuple(
            Value(arg.arg, self.scope.tensor_type(annotation, binds_sizes=True))
            for arg, annotation in self.scope.parameters(self.function)
        )
        for param in params:
            self.terms.define(param.name, param)
        *statements, last = self.function.body
        for node in statements:
            with self.source.at(node):
                self.statement(node)
        with self.source.at(last):
            results = self.returned(last)
        return GraphFunction(
            self.function.name,
            params,
            tuple(self.builder.bindings),
            results,
            self.size_ranges({} if bounds is None else bounds),
            fused,
            self.input_names(input_names, len(params)),
            self.source.origins(self.function),
            tuple(self.terms.callees.values()),
        )

    def statement(self, node: ast.stmt) -> None:
        match node:
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case ast.Expr(value):
                self.effect(value)
            case ast.AnnAssign(ast.Name(name) as target, annotation, value):
                self.annotations[name] = annotation
                if value is not None:
                    self.assign([target], value)
            case ast.Assign([ast.Tuple(targets) | ast.List(targets)], value):
                self.assign(targets, value)
            case ast.Assign([target], value):
                self.assign([target], value)
            case ast.AugAssign(target, op, value):
                self.assign([target], ast.copy_location(ast.BinOp(target, op, value), node))
            case ast.If() | ast.For() | ast.While():
                cause = "A graph function cannot branch or loop."
                remedy = "Choose elements with where(condition, a, b), or loop in a @kernel."
                raise self.source.error(node, cause, remedy)
            case ast.Return():
                cause = "A graph function returns once, in its last statement."
                raise self.source.error(node, cause, "Remove what follows.")
            case _:
                cause = "A graph function cannot contain this statement."
                raise self.source.error(node, cause, "Write assignments, and then a return.")

    def effect(self, node: ast.expr) -> None:
        count = len(self.builder.bindings)
        results = self.terms.several(node)
        is_new = len(self.builder.bindings) > count
        if results and not (is_new and getattr(self.builder.bindings[-1].op, "has_effects", False)):
            raise self.source.error(node, "This result is thrown away.", "Assign it to a name.")

    def assign(self, targets: Sequence[ast.expr], value: ast.expr) -> None:
        names = [self.target_name(target) for target in targets]
        items = self.terms.several(value, names)
        if len(items) != len(names):
            cause = f"There are {len(names)} name(s) for {len(items)} result(s)."
            raise self.source.error(value, cause, "Give each result one name.")
        for name, item in zip(names, items, strict=True):
            if name in self.annotations:
                item = self.annotated(name, item, self.annotations.pop(name), value)
            self.terms.define(name, item)

    def target_name(self, target: ast.expr) -> str:
        if not isinstance(target, ast.Name):
            cause = "Only a name can be assigned to: tensors never change."
            raise self.source.error(target, cause, "To store single elements, write a @kernel.")
        return self.scope.name(target, target.id)

    def annotated(self, name: str, item: Item, annotation: ast.expr, value: ast.expr) -> Operand:
        """Check `f32[4]`, or `f32[4] @ workspace(64)`, against what was computed."""
        annotation, offset = self.source.unquoted(annotation), None
        match annotation:
            case ast.BinOp(type_, ast.MatMult(), ast.Call(ast.Name("workspace"), [place], [])):
                annotation, offset = type_, self.scope.number(place)
                if type(offset) is not int or offset < 0:
                    raise self.source.error(place, "An offset is a number of bytes, from 0 up.")
        expected = self.scope.tensor_type(annotation)
        operand = _as_operand(item, expected.dtype)
        self.require_type(annotation, name, expected, operand.type)
        if offset is None:
            return operand
        binding = self.builder.bindings[-1] if self.builder.bindings else None
        if isinstance(value, ast.Name) or binding is None or operand not in binding.results:
            raise self.source.error(annotation, "Only the result of a call has a place in memory.")
        assert isinstance(operand, Value)
        placed = replace(operand, offset=int(offset))
        results = tuple(placed if result is operand else result for result in binding.results)
        self.builder.bindings[-1] = replace(binding, results=results)
        return placed

    def require_type(
        self, node: ast.expr, what: str, expected: TensorType, actual: TensorType
    ) -> None:
        if expected != actual:
            cause = f"{what} is declared as {expected}, but is {actual}."
            raise self.source.error(node, cause, "Correct the annotation, or remove it.")

    def returned(self, node: ast.stmt) -> tuple[Operand, ...]:
        if not isinstance(node, ast.Return) or node.value is None:
            if not isinstance(node, ast.Return):
                self.statement(node)
            cause = f"{self.function.name} does not return a result."
            raise self.source.error(node, cause, "End it with, for example, `return y`.")
        results = tuple(map(_as_operand, self.terms.several(node.value)))
        for name, annotation in self.annotations.items():
            raise self.source.error(annotation, f"{name} is declared, but never assigned.")
        if self.function.returns is not None:
            self.check_result_types(self.source.unquoted(self.function.returns), results)
        return results

    def check_result_types(self, annotation: ast.expr, results: Sequence[Operand]) -> None:
        match annotation:
            case ast.Subscript(ast.Name("tuple")):
                declared = subscripts(annotation)
            case ast.Tuple(items):
                declared = items
            case _:
                declared = [annotation]
        if len(declared) != len(results):
            cause = f"{len(declared)} result(s) are declared, but {len(results)} are returned."
            raise self.source.error(annotation, cause, "Correct the annotation, or remove it.")
        for node, result in zip(declared, results, strict=True):
            self.require_type(node, "The result", self.scope.tensor_type(node), result.type)

    def size_ranges(self, bounds: Any) -> tuple[SizeRange, ...]:
        remedy = 'Write bounds={"n": (1, 512)}, with both ends included.'
        place = self.decorator
        if not isinstance(bounds, Mapping):
            raise self.source.error(place, "bounds must be a dictionary.", remedy)
        ranges = []
        for key, limits in bounds.items():
            symbol = self.scope.scalars.get(str(key))
            if not isinstance(symbol, Var):
                cause = f"{key} has bounds, but is not a size of {self.function.name}."
                raise self.source.error(place, cause, remedy)
            match limits:
                case (int(lowest), int(highest)) if 0 <= lowest <= highest < 2**63:
                    ranges.append(SizeRange(symbol, lowest, highest))
                case _:
                    raise self.source.error(place, f"{limits} is not a range of sizes.", remedy)
        return tuple(ranges)

    def input_names(self, names: Any, count: int) -> tuple[str, ...]:
        are_texts = isinstance(names, tuple | list) and all(isinstance(n, str) for n in names)
        if not are_texts or (names and not len(names) == len(set(names)) == count):
            cause = f"input_names must be {count} different string(s)."
            raise self.source.error(self.decorator, cause)
        return tuple(names)


def _as_operand(item: Item, dtype: str | None = None) -> Operand:
    operand = as_tensor(item, dtype)
    assert isinstance(operand, Value | Constant)
    return operand
