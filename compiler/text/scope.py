"""What graphs and kernels read alike: numbers, sizes, types, attributes and outer names."""

import ast
import math
import operator
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

import numpy as np

from tensorglass.compiler.arith.dims import Dim, as_dim, symbols_of
from tensorglass.compiler.arith.expr import Expr, Var, apply
from tensorglass.compiler.arith.extents import require_small_size
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.names import is_identifier
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.ir.virtual_device import VirtualDevice
from tensorglass.compiler.target import Target
from tensorglass.compiler.text.source import Node, Source, suggestion
from tensorglass.runtime.core.devices import DEVICE_KINDS, Device, DeviceKind
from tensorglass.runtime.core.dtypes import DTYPES, INDEX

SPECIAL_FLOATS = {"inf": math.inf, "nan": math.nan}
_PREFIXES = ("tg", "tensorglass", "ops", "te", "math", "np", "numpy")
_ARITHMETIC: dict[type[ast.operator], Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
}


class Scope:
    """The names that one function can see, other than its tensors."""

    def __init__(self, source: Source, outer: Mapping[str, object]) -> None:
        self.source = source
        self.outer = outer  # the Python variables around a decorated function
        # Sizes, loop counters, and names for numbers and for expressions of these.
        self.scalars: ChainMap[str, Expr | float] = ChainMap()
        self.shapes: ChainMap[str, tuple[Dim, ...]] = ChainMap()  # for `x.shape`

    def name(self, node: Node, name: str) -> str:
        """Check a name that the text defines."""
        if not is_identifier(name):
            raise self.source.error(node, f"{name!r} cannot be a name.", "Choose another.")
        return name

    def look_outside(self, node: ast.expr) -> object:
        """What a name, or a path through modules, means in the Python around; else None."""
        match node:
            case ast.Name(name) if name not in self.scalars and name not in self.shapes:
                return self.outer.get(name)
            case ast.Attribute(base, name) if isinstance(
                module := self.look_outside(base), ModuleType
            ):
                return getattr(module, name, None)
        return None

    def builtin_name(self, node: ast.expr) -> str:
        """The name in `f32`, `tg.f32` or `tg.ops.relu`; empty for anything else."""
        match node:
            case ast.Name(name):
                return name
            case ast.Attribute(base, name):
                is_module = isinstance(self.look_outside(base), ModuleType)
                return name if is_module or self.builtin_name(base) in _PREFIXES else ""
        return ""

    def number(self, node: ast.expr) -> float | None:
        """The plain number that `node` spells or names, or None if it is anything else."""
        value: object = None
        match node:
            case ast.Constant():
                value = node.value
            case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, operand):
                value = self.number(operand)
                if value is not None and isinstance(sign, ast.USub):
                    value = -value
            case ast.Name(name) if name in self.scalars:
                value = self.scalars[name]
            case ast.Name() | ast.Attribute():
                value = SPECIAL_FLOATS.get(self.builtin_name(node), self.look_outside(node))
        if isinstance(value, np.generic):
            value = value.item()
        return self._bounded(node, value) if isinstance(value, int | float) else None

    def _bounded(self, node: Node, value: Any) -> Any:
        if isinstance(value, int) and value.bit_length() > 64:
            raise self.source.error(node, "This number does not fit in 64 bits.", "Write a float.")
        return value

    def calculate(self, node: Node, op: ast.operator, left: Any, right: Any) -> Any:
        """Arithmetic on numbers and sizes."""
        if isinstance(op, ast.Pow) and isinstance(left, int) and _is_above(right, 64):
            left = float(left)  # whose powers overflow at once, where an integer's go on growing
        result = None
        with self.source.at(node):
            if type(op) in _ARITHMETIC and _is_scalar(left) and _is_scalar(right):
                try:
                    result = _ARITHMETIC[type(op)](left, right)
                except ArithmeticError:
                    result = None
        if not _is_scalar(result):
            raise self.source.error(
                node,
                "This cannot be calculated.",
                "Combine numbers or sizes with + - * / // % **, and do not divide by zero.",
            )
        return self._bounded(node, result)

    def attribute(self, node: ast.expr, binds_sizes: bool = False) -> Any:
        """Read what is known at compile time. With `binds_sizes`, a new name is a new size."""
        if (number := self.number(node)) is not None:
            return number

        def read(part: ast.expr) -> Any:
            return self.attribute(part, binds_sizes)

        match node:
            case ast.Constant(None | str() as value):
                return value
            case ast.Tuple(items) | ast.List(items):
                return tuple(map(read, items))
            case ast.BinOp(left, op, right):
                return self.calculate(node, op, read(left), read(right))
            case ast.UnaryOp(ast.USub(), operand):
                return self.calculate(node, ast.Sub(), 0, read(operand))
            case ast.Call(ast.Name("min" | "max" as name), [left, right], []):
                with self.source.at(node):
                    return self.checked_dim(node, apply(name, read(left), read(right)))
            case ast.Call(function, args, keywords) if maker := self._device_maker(function):
                named = {str(each.arg): read(each.value) for each in keywords}
                with self.source.at(node), suppress(TypeError):
                    return str(maker(*map(read, args), **named))
            case ast.Attribute(base, "shape") if (shape := self._shape_of(base)) is not None:
                return shape
            case ast.Subscript(base) if self.builtin_name(base) in DTYPES:
                return self.tensor_type(node, binds_sizes)
            case ast.Subscript(base, index):
                items, position = read(base), self.number(index)
                count = len(items) if isinstance(items, tuple) else 0
                if isinstance(position, int) and -count <= position < count:
                    return items[position]
            case ast.Name() | ast.Attribute():
                return self._named_attribute(node, binds_sizes)
        raise self.source.error(
            node,
            "Expected something that is known at compile time.",
            "Write a number, a string, None, a size, a type or a tuple of these.",
        )

    def _device_maker(self, node: ast.expr) -> Callable[..., object] | None:
        """`tg.cpu`, `tg.VirtualDevice` and their like, which only make a description."""
        outside, name = self.look_outside(node), self.builtin_name(node)
        if isinstance(outside, DeviceKind):
            return outside
        return VirtualDevice if name == VirtualDevice.__name__ else DEVICE_KINDS.get(name)

    def _shape_of(self, node: ast.expr) -> tuple[Dim, ...] | None:
        if isinstance(node, ast.Name) and node.id in self.shapes:
            return self.shapes[node.id]
        array = self.look_outside(node)
        return array.shape if isinstance(array, np.ndarray) else None

    def _named_attribute(self, node: ast.expr, binds_sizes: bool) -> Any:
        name, outside = self.builtin_name(node), self.look_outside(node)
        if isinstance(node, ast.Name) and name in self.scalars:
            return self.scalars[name]
        if isinstance(outside, Expr):
            return self.known_sizes(node, outside, binds_sizes)
        if isinstance(outside, Device | VirtualDevice):
            return str(outside)
        if isinstance(outside, Target):
            return outside.description
        if outside is not None and _is_plain(outside):
            return Attrs({name: outside})[name]  # lists become tuples, and NumPy's numbers plain
        if isinstance(node, ast.Name) and binds_sizes:
            return self.declare_size(node, name)
        if name in DTYPES:
            return name
        if name in self.shapes:
            cause = f"{name} is a tensor, but this must be known at compile time."
            raise self.source.error(node, cause, "Write a number or a size.")
        remedy = "A size comes from a parameter's shape, or is declared as in `*, n: index`."
        cause = f"Unknown name {ast.unparse(node)}."
        raise self.source.error(node, cause, suggestion(name, self.scalars, remedy))

    def known_sizes(self, node: Node, size: Expr, binds_sizes: bool) -> Expr:
        for var in symbols_of([size]):
            if binds_sizes:
                self.declare_size(node, var.name)
            elif self.scalars.get(var.name) is not var:
                cause = f"No parameter gives the size {var} a value."
                raise self.source.error(node, cause, f"Declare it as in `*, {var}: index`.")
        return size

    def declare_size(self, node: Node, name: str) -> Var:
        self.scalars[self.name(node, name)] = Var(name)
        return Var(name)

    def shaped(self, node: ast.expr, binds_sizes: bool = False) -> tuple[tuple[Dim, ...], str]:
        """The shape and the dtype in `f32[n, 8]`, `f32[()]` or a bare `f32`."""
        node = self.source.unquoted(node)
        base = node.value if isinstance(node, ast.Subscript) else node
        dtype = self.builtin_name(base)
        if dtype not in DTYPES and dtype != INDEX:
            remedy = f"Write a type such as f32[n, 8]. The dtypes are {', '.join(DTYPES)}."
            raise self.source.error(base, f"{ast.unparse(base)} is not a dtype.", remedy)
        dims: list[Dim] = []
        for item in subscripts(node) if isinstance(node, ast.Subscript) else ():
            value = self.attribute(self.source.unquoted(item), binds_sizes)
            for size in value if isinstance(value, tuple) else (value,):
                if isinstance(size, str) and binds_sizes:
                    size = self.declare_size(item, size)
                dims.append(self.checked_dim(item, size))
        return tuple(dims), dtype

    def tensor_type(self, node: ast.expr, binds_sizes: bool = False) -> TensorType:
        with self.source.at(node):
            return TensorType(*self.shaped(node, binds_sizes))

    def checked_dim(self, node: Node, size: Any) -> Dim:
        if type(size) is int:
            return size
        if not isinstance(size, Expr):
            remedy = "Use whole numbers and named sizes."
            raise self.source.error(node, f"{size!r} cannot be a size.", remedy)
        with self.source.at(node):
            require_small_size(size)
            require_small_size(dim := as_dim(size))
        return dim

    def parameters(self, function: ast.FunctionDef) -> list[tuple[ast.arg, ast.expr]]:
        """Declare the keyword-only sizes. Return the other parameters with their annotations."""
        args = function.args
        defaults = [*args.defaults, *args.kw_defaults]
        for extra in filter(None, (args.vararg, args.kwarg, *defaults)):
            cause = "Parameters cannot have defaults, or be starred."
            raise self.source.error(extra, cause, "List each with its type, as in x: f32[n, 8].")
        for arg in args.kwonlyargs:
            if arg.annotation and self.shaped(arg.annotation) != ((), INDEX):
                cause = "A keyword-only parameter must be a size."
                raise self.source.error(arg, cause, f"Write {arg.arg}: index.")
            self.declare_size(arg, arg.arg)
        typed: dict[str, tuple[ast.arg, ast.expr]] = {}
        for arg in args.posonlyargs + args.args:
            if arg.annotation is None:
                cause = f"The parameter {arg.arg} has no type."
                raise self.source.error(arg, cause, f"Write, for example, {arg.arg}: f32[n, 8].")
            if self.name(arg, arg.arg) in typed:
                raise self.source.error(arg, f"Two parameters are called {arg.arg}.", "Rename one.")
            typed[arg.arg] = arg, self.source.unquoted(arg.annotation)
        return list(typed.values())


def subscripts(node: ast.Subscript) -> list[ast.expr]:
    return node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]


def _is_scalar(value: object) -> bool:
    return isinstance(value, int | float | Expr)


def _is_above(value: object, limit: int) -> bool:
    return isinstance(value, int) and value > limit


def _is_plain(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, int | float | str | Expr | TensorType | np.generic)
