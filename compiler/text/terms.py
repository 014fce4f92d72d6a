"""Reads the expressions of a graph function. Each call in them becomes a binding."""

import ast
import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorglass.compiler import ops  # noqa: F401 (importing it registers the operators)
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import Function
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.operator import OPERATORS, Call, Operator, as_tensor
from tensorglass.compiler.ir.values import Constant, Operand, Value
from tensorglass.compiler.text.constants import Constants
from tensorglass.compiler.text.scope import Scope
from tensorglass.compiler.text.source import suggestion
from tensorglass.runtime.core.dtypes import NUMPY_DTYPES
from tensorglass.runtime.core.errors import Error

Item = Operand | float  # a number becomes a tensor only when it is clear of which dtype

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.USub: "negative",
    ast.Invert: "logical_not",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Eq: "equal",
}
_MIRRORED: dict[type[ast.AST], str] = {ast.Gt: "less", ast.GtE: "less_equal"}


class TermReader:
    def __init__(
        self,
        scope: Scope,
        builder: GraphBuilder,
        own_name: str,
        functions: Mapping[str, Function],
        constants: Constants,
    ) -> None:
        self.scope = scope
        self.source = scope.source
        self.builder = builder
        self.own_name = own_name
        self.functions = functions  # those of the same text
        self.constants = constants
        self.values: dict[str, Operand] = {}
        self.used_names: set[str] = set()
        self.callees: dict[int, Function] = {}  # functions from outside, by the original's identity
        self.callee_names = NameSupply([own_name, "main"])

    def define(self, name: str, item: Item) -> None:
        if isinstance(item, Value | Constant):
            if not isinstance(self.scope.scalars.get(name), Expr):
                self.scope.scalars.pop(name, None)
            self.values[name] = item
            self.scope.shapes[name] = item.type.shape
            self.used_names.add(name)
        elif isinstance(self.scope.scalars.get(name), Expr):
            raise DiagnosticError(f"{name} is a size.", remedy="Choose another name.")
        else:
            self.values.pop(name, None)
            self.scope.shapes.pop(name, None)
            self.scope.scalars[name] = item

    def several(self, node: ast.expr, names: Sequence[str] = ()) -> Sequence[Item]:
        """Read an expression that may have any number of results, to be called `names`."""
        if isinstance(node, ast.Tuple):
            hints = names if len(names) == len(node.elts) else [""] * len(node.elts)
            return [self.one(item, hint) for item, hint in zip(node.elts, hints, strict=True)]
        if isinstance(node, ast.Call) and (callee := self.callee(node.func)):
            return self.call_function(node, callee, names)
        return [self.one(node, names[0] if names else "")]

    def one(self, node: ast.expr, name: str = "") -> Item:
        if isinstance(node, ast.Name) and node.id in self.values:
            return self.values[node.id]
        if (number := self.scope.number(node)) is not None:
            return number
        match node:
            case ast.Call():
                return self.call(node, name)
            case ast.BinOp(left, op, right):
                sides = [self.one(left), self.one(right)]
                if all(isinstance(side, int | float) for side in sides):
                    result: float = self.scope.calculate(node, op, *sides)
                    return result
                return self.infix(node, op, sides, name)
            case ast.UnaryOp(ast.UAdd(), operand):
                return self.one(operand, name)
            case ast.UnaryOp(sign, operand):
                item = self.one(operand)
                if isinstance(item, int | float) and isinstance(sign, ast.USub):
                    return -item
                return self.infix(node, sign, [item], name)
            case ast.Compare(left, [comparison], [right]):
                return self.infix(node, comparison, [self.one(left), self.one(right)], name)
            case ast.Subscript(ast.Attribute(_, "shape")) if isinstance(
                size := self.scope.attribute(node), int
            ):
                return size
            case ast.Name() | ast.Attribute() if isinstance(
                array := self.scope.look_outside(node), np.ndarray
            ):
                return self.constants.of_array(self.scope, node, ast.unparse(node), array)
            case ast.Name():
                raise self.not_a_tensor(node)
        raise self.source.error(
            node,
            "A graph function cannot compute this.",
            "Call an operator, such as slice, transpose, where or logical_and.",
        )

    def not_a_tensor(self, node: ast.Name) -> DiagnosticError:
        name = node.id
        if name in self.scope.scalars:
            remedy = f"Make a tensor of it with sizes(values=({name},), shape=())."
            return self.source.error(node, f"{name} is a size, not a tensor.", remedy)
        if (outside := self.scope.look_outside(node)) is not None:
            cause = f"{name} is a {type(outside).__name__}, not a tensor."
            return self.source.error(node, cause, "Use a NumPy array or a number.")
        remedy = suggestion(name, self.values, "Assign it first, or make it a parameter.")
        return self.source.error(node, f"Unknown name {name}.", remedy)

    def infix(self, node: ast.expr, op: ast.AST, args: list[Item], name: str) -> Operand:
        if isinstance(op, ast.NotEq):
            op, args = ast.Invert(), [self.infix(node, ast.Eq(), args, "")]
        if type(op) in _MIRRORED:
            return self.emit(node, OPERATORS[_MIRRORED[type(op)]](*reversed(args)), name)
        if type(op) not in _OPERATORS:
            remedy = "Use + - * / ** @, comparisons, and & | ~ for conditions."
            raise self.source.error(node, "Tensors do not have this operator.", remedy)
        return self.emit(node, OPERATORS[_OPERATORS[type(op)]](*args), name)

    def call(self, node: ast.Call, name: str) -> Item:
        if callee := self.callee(node.func):
            results = self.call_function(node, callee, [name] if name else [])
            if len(results) != 1:
                cause = f"{callee.name} has {len(results)} results, but one is needed here."
                raise self.source.error(node, cause, "Name them first, as in `a, b = f(x)`.")
            return results[0]
        called, outside = self.scope.builtin_name(node.func), self.scope.look_outside(node.func)
        only_operators = isinstance(node.func, ast.Attribute) and (
            self.scope.builtin_name(node.func.value) == "ops"
        )
        if isinstance(outside, Operator):
            return self.call_operator(node, outside, name)
        if called == "const" and not only_operators:
            return self.constants.named(self.scope, node)
        if called in NUMPY_DTYPES and not only_operators:
            return self.conversion(node, called, name)
        if called in OPERATORS:
            return self.call_operator(node, OPERATORS[called], name)
        remedy = "See tg.ops for the operators. Your own functions need @graph or @kernel."
        raise self.source.error(
            node.func,
            f"Unknown operator or function {ast.unparse(node.func)}.",
            suggestion(called, [*OPERATORS, *self.functions], remedy),
        )

    def conversion(self, node: ast.Call, dtype: str, name: str) -> Operand:
        """`f32([1, 2])` is a constant, and `f32(x)` is a cast."""
        if len(node.args) != 1 or node.keywords:
            raise self.source.error(node, f"{dtype} takes one argument.", f"Write {dtype}([1, 2]).")
        [argument] = node.args
        is_list = isinstance(argument, ast.List | ast.Tuple)
        if not is_list and not isinstance(self.scope.look_outside(argument), list | tuple):
            item = self.one(argument)
            if isinstance(item, Value | Constant):
                return self.emit(node, OPERATORS["cast"](item, dtype=dtype), name)
        return self.constants.literal(self.scope, argument, dtype)

    def callee(self, node: ast.expr) -> Function | None:
        if isinstance(node, ast.Name) and node.id == self.own_name:
            remedy = f"For the operator, write ops.{node.id}(...)." if node.id in OPERATORS else ""
            cause = f"{node.id} calls itself, and recursion is not supported."
            raise self.source.error(node, cause, remedy)
        if isinstance(node, ast.Name) and node.id in self.functions:
            return self.functions[node.id]
        outside = self.scope.look_outside(node)
        if not isinstance(outside, GraphFunction | Kernel):
            return None
        if id(outside) not in self.callees:
            # Kernels from `te` often share a name, and any function may be called "main".
            unique = self.callee_names.fresh(outside.name)
            self.callees[id(outside)] = replace(outside, name=unique)
        return self.callees[id(outside)]

    def call_function(
        self, node: ast.Call, callee: Function, names: Sequence[str]
    ) -> tuple[Value, ...]:
        dtypes = iter(type_.dtype for type_ in callee.input_types)
        args: list[Any] = [as_tensor(self.one(arg), next(dtypes, None)) for arg in node.args]
        sizes = self.keywords(node, binds_sizes=False)
        exact = [*map(self.unique, names)] if len(names) == len(callee.result_types) else []
        with self.source.at(node):
            results = self.builder.call(callee, args, sizes, self.source.origins(node), exact)
            self.require_plain_types(node, results)
        return results

    def call_operator(self, node: ast.Call, op: Operator, name: str) -> Operand:
        kinds = [parameter.kind for parameter in op.signature.parameters.values()]
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            count = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)
            inputs, rest = node.args[:count], node.args[count:]
        elif node.args and isinstance(listed := node.args[0], ast.List | ast.Tuple):
            inputs, rest = listed.elts, node.args[1:]  # concat([a, b], 1)
        else:
            inputs, rest = node.args, []
        args = tuple([self.one(arg) for arg in inputs])
        attrs = self.keywords(node, op.binds_sizes)
        free = [key for key in op.defaults if key not in attrs]
        if len(rest) > len(free):
            remedy = f"Write {op.name}({', '.join(op.signature.parameters)})."
            raise self.source.error(node, f"{op.name} got too many arguments.", remedy)
        for key, arg in zip(free, rest, strict=False):
            attrs[key] = self.scope.attribute(arg, op.binds_sizes)
        return self.emit(node, Call(op, args, attrs), name)

    def keywords(self, node: ast.Call, binds_sizes: bool) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg is None or keyword.arg in attrs:
                raise self.source.error(keyword, "Give each attribute once, by its name.")
            attrs[keyword.arg] = self.scope.attribute(keyword.value, binds_sizes)
        return attrs

    def emit(self, node: ast.expr, call: Call, name: str) -> Operand:
        with self.source.at(node):
            try:
                _, attrs = call.inferred
            except (Error, RecursionError):
                raise
            except Exception as error:  # a type rule, perhaps the user's, met an odd attribute
                cause = f"{call.op.name} cannot use these arguments: {error}."
                remedy = f"Write {call.op.name}({', '.join(call.op.signature.parameters)})."
                raise self.source.error(node, cause, remedy) from error
            for symbol in attrs.symbols:  # a string in a shape names a size too
                self.scope.known_sizes(node, symbol, call.op.binds_sizes)
            result = self.builder.emit(call, self.source.origins(node), name and self.unique(name))
            self.require_plain_types(node, [result])
        return result

    def unique(self, name: str) -> str:
        """A name that is assigned again is a new value, which needs a name of its own."""
        if name in self.used_names:
            return self.builder.names.fresh(name)
        self.used_names.add(name)
        return name

    def require_plain_types(self, node: ast.expr, results: Sequence[Operand]) -> None:
        for result in results:
            for dim in result.type.shape:
                if isinstance(dim, Expr):
                    self.scope.require_small(node, dim)
