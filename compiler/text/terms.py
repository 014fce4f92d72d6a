"""Reads the expressions of a graph function. Each call in them becomes a binding."""

import ast
import inspect
from collections import ChainMap
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from tensorglass.compiler import ops
from tensorglass.compiler.arith.expr import Expr
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.handles import TupleType
from tensorglass.compiler.ir.operator import OPERATORS, Call, Operator
from tensorglass.compiler.ir.values import MAX_RANK, Constant, Operand, Value
from tensorglass.compiler.ops.devices import SHORT_FORMS
from tensorglass.compiler.text.constants import Constants
from tensorglass.compiler.text.control import ControlReader, Item, as_operand
from tensorglass.compiler.text.functions import Functions
from tensorglass.compiler.text.scope import Scope
from tensorglass.compiler.text.source import Node, suggestion
from tensorglass.runtime.core.dtypes import DTYPES
from tensorglass.runtime.core.errors import Error

_OPERATORS: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Pow: "power",
    ast.MatMult: "matmul",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.And: "logical_and",
    ast.Or: "logical_or",
    ast.Not: "logical_not",
    ast.USub: "negative",
    ast.Invert: "logical_not",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Eq: "equal",
}
_MIRRORED: dict[type[ast.AST], str] = {ast.Gt: "less", ast.GtE: "less_equal"}


class TermReader:
    def __init__(
        self, scope: Scope, builder: GraphBuilder, functions: Functions, constants: Constants
    ) -> None:
        self.scope = scope
        self.source = scope.source
        self.builder = builder
        self.functions = functions
        self.constants = constants
        self.values: ChainMap[str, Operand | None] = ChainMap()  # None hides an outer block's
        self.used_names: set[str] = set()
        self.is_in_condition = False
        self.control = ControlReader(self)

    def define(self, name: str, item: Item | None) -> None:
        """None takes the name's meaning away."""
        is_size = isinstance(self.scope.scalars.get(name), Expr)
        if isinstance(item, Value | Constant):
            if not is_size:
                self.scope.scalars.pop(name, None)
            self.values[name] = item
            self.scope.shapes[name] = item.type.shape
            self.used_names.add(name)
        elif is_size:
            raise DiagnosticError(f"{name} is a size.", remedy="Choose another name.")
        else:
            self.values[name] = None
            self.scope.shapes.pop(name, None)
            self.scope.scalars.pop(name, None)
            if item is not None:
                self.scope.scalars[name] = item

    def meaning_of(self, name: str) -> Item | None:
        number = self.scope.scalars.get(name)
        return self.values.get(name) or (None if isinstance(number, Expr) else number)

    def several(self, node: ast.expr, names: Sequence[str] = ()) -> Sequence[Item]:
        """Read an expression that may have any number of results, to be called `names`."""
        if isinstance(node, ast.Tuple) and len(node.elts) != 1:
            hints = names if len(names) == len(node.elts) else [""] * len(node.elts)
            return [self.one(item, hint) for item, hint in zip(node.elts, hints, strict=True)]
        if isinstance(node, ast.IfExp):
            return self.control.choice(node, names)
        if isinstance(node, ast.Call):
            results = self.control.call(node, names)
            name = names[0] if len(names) == 1 else ""
            return [self.call(node, name)] if results is None else results
        return [self.one(node, names[0] if len(names) == 1 else "")]

    def results(self, node: ast.expr) -> Sequence[Item]:
        """What a function returns. A tuple is several results, however it was made."""
        items = self.several(node)
        fields = self.unpacked(node, items[0]) if len(items) == 1 else None
        return items if fields is None or len(fields) == 1 else fields

    def unpacked(self, node: Node, item: Item, names: Sequence[str] = ()) -> list[Item] | None:
        if not isinstance(item, Value) or not isinstance(item.type, TupleType):
            return None
        count = len(item.type.fields)
        if count == 1 and not names:
            return [item]
        hints = names if len(names) == count else [""] * count
        return [self.emit(node, ops.tuple_item(item, at), hints[at]) for at in range(count)]

    def packed(self, node: Node, items: Sequence[Item], name: str) -> Item:
        return items[0] if len(items) == 1 else self.emit(node, ops.make_tuple(*items), name)

    def condition(self, node: ast.expr) -> Operand:
        """In a condition, a size may be compared as if it were a tensor."""
        outer, self.is_in_condition = self.is_in_condition, True
        condition = as_operand(self.one(node))
        self.is_in_condition = outer
        return condition

    def one(self, node: ast.expr, name: str = "") -> Item:
        if isinstance(node, ast.Name) and (value := self.values.get(node.id)):
            return value
        if (number := self.scope.number(node)) is not None:
            return number
        match node:
            case ast.Tuple([only]):
                return self.emit(node, ops.make_tuple(self.one(only)), name)
            case ast.Call() | ast.IfExp() | ast.Tuple():
                is_tuple = isinstance(node, ast.Tuple)
                return self.packed(node, self.several(node, [name] * (not is_tuple)), name)
            case ast.BoolOp(both, parts):
                items = map(self.one, parts)
                return reduce(lambda a, b: self.infix(node, both, [a, b], ""), items)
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
            case ast.Subscript(ast.Attribute(_, "shape")) | ast.Name() if (
                self.is_in_condition and getattr(node, "id", None) in (None, *self.scope.scalars)
            ):
                return self.emit(node, ops.sizes(values=self.scope.attribute(node)), "")
            case ast.Subscript(ast.Name() | ast.Call() | ast.Subscript() as base, index) if (
                self.scope.number(index) is not None
            ):
                return self.emit(
                    node, ops.tuple_item(self.one(base), self.scope.number(index)), name
                )
            case ast.Name() | ast.Attribute() if isinstance(
                array := self.scope.look_outside(node), np.ndarray
            ):
                return self.constants.of_array(self.scope, node, ast.unparse(node), array)
            case ast.Name() | ast.Attribute() if function := self.functions.find(node):
                return self.control.closure(node, function, names=[name])
            case ast.Name():
                raise self.not_a_tensor(node)
            case ast.Lambda():
                cause = "A lambda cannot declare the types of its parameters."
                raise self.source.error(node, cause, "Write an inner `def`.")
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
        known = [each for each, value in self.values.items() if value]
        remedy = suggestion(name, known, "Assign it first, on every path, or make it a parameter.")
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
        called, outside = self.scope.builtin_name(node.func), self.scope.look_outside(node.func)
        only_operators = isinstance(node.func, ast.Attribute) and (
            self.scope.builtin_name(node.func.value) == "ops"
        )
        if isinstance(outside, Operator):
            return self.call_operator(node, outside, name)
        if called == "const" and not only_operators:
            return self.constants.named(self.scope, node)
        if called in DTYPES and not only_operators:
            return self.conversion(node, called, name)
        if called in OPERATORS:
            return self.call_operator(node, OPERATORS[called], name)
        if called in SHORT_FORMS:
            flags = zip(("constrain_body", "constrain_result"), SHORT_FORMS[called], strict=True)
            return self.call_operator(node, ops.on_device, name, dict(flags))
        remedy = "See tg.ops for the operators. Your own functions need @graph or @kernel."
        raise self.source.error(
            node.func,
            f"Unknown operator or function {ast.unparse(node.func)}.",
            suggestion(called, [*OPERATORS, *self.functions.names], remedy),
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

    def call_operator(
        self, node: ast.Call, op: Operator, name: str, given: dict[str, Any] | None = None
    ) -> Operand:
        if op is ops.reshape and len(node.args) > 1 and self.is_tensor(node.args[1]):
            op = ops.reshape_by
        kinds = [parameter.kind for parameter in op.signature.parameters.values()]
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            count = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD)
            inputs, rest = node.args[:count], node.args[count:]
        elif node.args and isinstance(listed := node.args[0], ast.List | ast.Tuple):
            inputs, rest = listed.elts, node.args[1:]  # concat([a, b], 1)
        else:
            inputs, rest = node.args, []
        args = tuple([self.one(arg) for arg in inputs])
        attrs = (given or {}) | self.keywords(node, op.binds_sizes)
        free = [key for key in op.defaults if key not in attrs]
        if len(rest) > len(free):
            remedy = f"Write {op.name}({', '.join(op.signature.parameters)})."
            raise self.source.error(node, f"{op.name} got too many arguments.", remedy)
        for key, arg in zip(free, rest, strict=False):
            attrs[key] = self.scope.attribute(arg, op.binds_sizes)
        if op.host_inputs and "shape" not in attrs and len(args) > op.host_inputs[-1]:
            attrs["shape"] = self.shape_in(as_operand(args[op.host_inputs[-1]]))
        return self.emit(node, Call(op, args, attrs), name)

    def is_tensor(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Name):
            return self.values.get(node.id) is not None
        return isinstance(node, ast.Call) and self.scope.builtin_name(node.func) not in (
            "min",
            "max",
        )

    def shape_in(self, sizes: Operand) -> list[int | str]:
        """The shape that a tensor holds: its numbers if they are known, and else new symbols."""
        count = sizes.type.size
        if not isinstance(count, int) or count > MAX_RANK:
            cause = f"A shape must have a fixed number of axes, but is {sizes.type}."
            raise DiagnosticError(cause, remedy=f"A tensor has at most {MAX_RANK}.")
        known = sizes.data.reshape(-1).tolist() if isinstance(sizes, Constant) else [-1] * count
        return [size if size >= 0 else self.new_size() for size in known]

    def new_size(self) -> str:
        while (name := self.builder.names.fresh("size")) in self.scope.scalars:
            pass
        return name

    def keywords(self, node: ast.Call, binds_sizes: bool) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for keyword in node.keywords:
            if keyword.arg is None or keyword.arg in attrs:
                raise self.source.error(keyword, "Give each attribute once, by its name.")
            attrs[keyword.arg] = self.scope.attribute(keyword.value, binds_sizes)
        return attrs

    def emit(self, node: Node, call: Call, name: str) -> Operand:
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
        return result

    def unique(self, name: str) -> str:
        """A name that is assigned again is a new value, which needs a name of its own."""
        if name in self.used_names:
            return self.builder.names.fresh(name)
        self.used_names.add(name)
        return name
