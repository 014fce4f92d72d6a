"""A module: graph functions and kernels, by name. It is what every pass takes and returns."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.printable import Printable
from tensorglass.compiler.ir.values import Constant
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import BadTypeError, BadValueError, UnknownNameError
from tensorglass.runtime.core.once import cached_property

Function = GraphFunction | Kernel


class IRModule(Printable):
    """A program: graph functions and kernels, by name.

    Immutable, so keeping a snapshot of it costs one reference.
    """

    # The public function that made this very module, and its arguments, if a script can call it.
    recipe: tuple[str, tuple[Any, ...]] | None = None

    def __init__(self, functions: Iterable[Function] | Mapping[str, Function] = ()) -> None:
        """Take functions under their own names, or under the keys of a mapping."""
        if isinstance(functions, Mapping):
            functions = [renamed(_require_function(f), name) for name, f in functions.items()]
        self._functions: dict[str, Function] = {}
        for function in functions:
            self._add(_require_function(function))

    def _add(self, function: Function) -> None:
        if isinstance(function, GraphFunction) and function.callees:
            for callee in function.callees:
                self._add(_require_function(callee))
            function = replace(function, callees=())
        if self._functions.setdefault(function.name, function) not in (function,):
            raise BadValueError(
                f"Two different functions are called {function.name}.", remedy="Rename one."
            )

    @property
    def functions(self) -> Mapping[str, Function]:
        """The graph functions and kernels, by name."""
        return MappingProxyType(self._functions)

    @property
    def graphs(self) -> list[GraphFunction]:
        """The graph functions, fused groups included."""
        return [f for f in self._functions.values() if isinstance(f, GraphFunction)]

    @property
    def kernels(self) -> list[Kernel]:
        return [f for f in self._functions.values() if isinstance(f, Kernel)]

    def __contains__(self, name: str) -> bool:
        return name in self._functions

    def __getitem__(self, name: str) -> Function:
        if name not in self._functions:
            raise UnknownNameError(
                f"The module has no function called {name!r}.",
                remedy=f"It has: {', '.join(self._functions) or 'none'}.",
            )
        return self._functions[name]

    def with_functions(self, functions: Iterable[Function]) -> IRModule:
        """A module with these functions added, in place of any of the same names."""
        updated = self._functions | {function.name: function for function in functions}
        unchanged = all(self._functions.get(name) is f for name, f in updated.items())
        return self if unchanged else IRModule(updated.values())

    @cached_property
    def constant_names(self) -> Mapping[Constant, str]:
        """A different name for each constant: its own, with a number where several share one."""
        constants = dict.fromkeys(c for function in self.graphs for c in function.constants())
        taken = {constant.name for constant in constants}
        repeats: dict[str, int] = {}
        names = {}
        for constant in constants:
            name = constant.name
            while constant.name in repeats and name in taken:
                repeats[constant.name] += 1
                name = f"{constant.name}.{repeats[constant.name]}"
            repeats.setdefault(constant.name, 0)
            taken.add(name)
            names[constant] = name
        return MappingProxyType(names)

    @property
    def constants(self) -> dict[str, Array]:
        """The weights, under the names that the text form gives them."""
        return {name: constant.data for constant, name in self.constant_names.items()}


def main_of(module: IRModule) -> GraphFunction:
    main = module["main"]
    if not isinstance(main, GraphFunction):
        raise BadValueError("main is a kernel.", remedy="Call it from `@graph def main(...)`.")
    return main


def renamed(function: Function, name: str) -> Function:
    """Under another name, which is also what it and the callees that it carries call it."""
    old = function.name

    def redirected(binding: Binding) -> Binding:
        if old not in binding.op.functions:
            return binding
        op: Any = type(binding.op)
        return replace(binding, op=op(*(name if f == old else f for f in binding.op.functions)))

    def visit(each: Any) -> Any:
        if not isinstance(each, GraphFunction):
            return each
        bindings, callees = map(redirected, each.bindings), map(visit, each.callees)
        return replace(each, bindings=tuple(bindings), callees=tuple(callees))

    return function if name == old else replace(visit(function), name=name)


def _require_function(function: object) -> Function:
    if not isinstance(function, GraphFunction | Kernel):
        raise BadTypeError(
            f"Expected a module, graph function or kernel, but got a {type(function).__name__}.",
            remedy="Make one with tg.from_onnx, tg.parse, @tg.graph or @tg.kernel.",
        )
    return function
