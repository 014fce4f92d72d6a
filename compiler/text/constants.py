"""The constants of a graph: weights by name, and small tensors written out."""

import ast
from collections.abc import Mapping
from typing import Any

import numpy as np

from tensorglass.compiler.arith.expr import const
from tensorglass.compiler.ir.names import NameSupply
from tensorglass.compiler.ir.values import MAX_RANK, Constant
from tensorglass.compiler.text.scope import Scope
from tensorglass.compiler.text.source import suggestion
from tensorglass.runtime.core.dtypes import Array, as_saved, dtype_name, to_numpy


class Constants:
    def __init__(self, arrays: Mapping[str, Any]) -> None:
        self.arrays = arrays
        self.made: dict[str, Constant] = {}
        # Literals must not push a weight out of its name when the module is printed again.
        self.literal_name = NameSupply(arrays).fresh("literal")

    def named(self, scope: Scope, node: ast.Call) -> Constant:
        """`const("name")`"""
        name = scope.attribute(node.args[0]) if len(node.args) == 1 else None
        if not isinstance(name, str) or node.keywords:
            raise scope.source.error(node, "const takes the name of a weight.", 'Write const("w").')
        if name not in self.arrays:
            remedy = "Pass the weights along, as in parse(text, module.constants)."
            cause = f"There is no constant called {name!r}."
            raise scope.source.error(node, cause, suggestion(name, self.arrays, remedy))
        return self.of_array(scope, node, name, self.arrays[name])

    def of_array(self, scope: Scope, node: ast.expr, name: str, array: Any) -> Constant:
        if name not in self.made:
            if not hasattr(array, "__array__"):
                cause = f"The constant {name!r} is a {type(array).__name__}."
                raise scope.source.error(node, cause, "Make it a NumPy array.")
            with scope.source.at(node):
                self.made[name] = Constant(name, _safe_to_keep(as_saved(np.asarray(array))))
        return self.made[name]

    def literal(self, scope: Scope, node: ast.expr, dtype: str) -> Constant:
        """The argument of `f32(0.5)` or `i64([1, 2])`."""
        shape: list[int] = []
        level = [scope.attribute(node)]
        while level and all(isinstance(item, tuple) for item in level) and len(shape) < MAX_RANK:
            if any(len(item) != len(level[0]) for item in level):
                break
            shape.append(len(level[0]))
            level = [element for item in level for element in item]
        if not all(isinstance(item, int | float) for item in level):
            remedy = "Write numbers, in nested lists of equal lengths."
            raise scope.source.error(node, "This is not a tensor of numbers.", remedy)
        with scope.source.at(node):
            elements = [const(item, dtype).value for item in level]
        return Constant(self.literal_name, np.array(elements, to_numpy(dtype)).reshape(shape))


def _safe_to_keep(array: Array) -> Array:
    """A module never changes, so an array that its owner can still write to is copied."""
    dtype = to_numpy(dtype_name(array.dtype))
    if array.flags.writeable or array.dtype != dtype:
        return np.array(array, dtype, order="C")
    return array
