"""Decorators that turn a function, or a class with a `transform` method, into a pass.

    @graph_pass                      @module_pass(opt_level=1, required=["FoldConstant"])
    def Tidy(function):              class Scale:
        return ...                       def __init__(self, factor): ...
                                         def transform(self, module, context): ...

The function takes the module, graph function or kernel. If it has a second parameter, that gets
the `PassContext`. With three, it gets the function, its module and the context.
"""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, overload

from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.base import Pass, is_ours, require_returned
from tensorglass.compiler.passes.infrastructure.call_graph import update_functions
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.memo import remembered
from tensorglass.compiler.passes.infrastructure.registry import PassInfo, pass_names, register_pass
from tensorglass.runtime.core.errors import BadTypeError

Transform = Callable[..., Any]
Unit = type[IRModule] | type[GraphFunction] | type[Kernel]


class FunctionPass(Pass):
    """A pass made from a Python function."""

    def __init__(self, info: PassInfo, unit: Unit, transform: Transform) -> None:
        self.info = info
        self.unit = unit
        self.transform = transform
        self.__doc__ = transform.__doc__
        _count_arguments(transform, info.name)
        register_pass(info.name, self, self.is_builtin)

    @property
    def is_builtin(self) -> bool:
        return is_ours(self.transform)

    def transform_module(self, module: IRModule, context: PassContext) -> IRModule:
        return _apply(self.transform, self.unit, self.info.name, module, context)


@dataclass(frozen=True)
class PassDecorator:
    """Make a pass of a function that transforms each graph function, each kernel or the module."""

    unit: Unit  # what the decorated function takes and returns

    @overload
    def __call__(
        self,
        definition: Transform,
        /,
        *,
        name: str | None = None,
        opt_level: int = 0,
        required: Iterable[str] = (),
        is_essential: bool = False,
    ) -> Pass: ...
    @overload
    def __call__(
        self,
        /,
        *,
        name: str | None = None,
        opt_level: int = 0,
        required: Iterable[str] = (),
        is_essential: bool = False,
    ) -> Callable[[Transform], Pass]: ...
    def __call__(
        self,
        definition: Transform | None = None,
        /,
        *,
        name: str | None = None,
        opt_level: int = 0,
        required: Iterable[str] = (),
        is_essential: bool = False,
    ) -> Any:
        prerequisites = pass_names(required, "required")

        def decorate(definition: Transform) -> Pass | type[Pass]:
            if not callable(definition):
                raise BadTypeError(
                    f"A pass is made from a function or a class, but got {definition!r}.",
                    remedy="Give options by keyword, as in opt_level=1.",
                )
            own_name = getattr(definition, "__name__", type(definition).__name__)
            info = PassInfo(name or own_name, opt_level, prerequisites, is_essential)
            if isinstance(definition, type):
                return _pass_class(info, self.unit, definition)
            return FunctionPass(info, self.unit, definition)

        return decorate if definition is None else decorate(definition)


module_pass = PassDecorator(IRModule)
graph_pass = PassDecorator(GraphFunction)  # for each graph function, but for the fused groups
kernel_pass = PassDecorator(Kernel)  # for each kernel


def _pass_class(info: PassInfo, unit: Unit, definition: type) -> type[Pass]:
    """A subclass of `definition` whose instances are passes."""
    if not hasattr(definition, "transform"):
        raise BadTypeError(
            f"The class {definition.__name__} has no method called transform.",
            remedy="Add `def transform(self, ...)`, which returns the changed program.",
        )

    def transform_module(self: Any, module: IRModule, context: PassContext) -> IRModule:
        return _apply(self.transform, unit, info.name, module, context)

    members = {
        "info": info,
        "transform_module": transform_module,
        "__module__": definition.__module__,
        "__doc__": definition.__doc__,
    }
    return type(definition.__name__, (definition, Pass), members)


def _apply(
    transform: Transform, unit: Unit, name: str, module: IRModule, context: PassContext
) -> IRModule:
    extras = [(), (context,), (module, context)][_count_arguments(transform, name) - 1]
    if unit is IRModule:
        result: IRModule = transform(module, *extras)
        return result
    changed = []
    for function in module.kernels if unit is Kernel else module.graphs:
        if isinstance(function, GraphFunction) and function.is_fused:
            continue
        if isinstance(function, Kernel) and is_ours(transform):
            new = remembered(transform, partial(transform, function, *extras), function)
        else:
            new = transform(function, *extras)
        require_returned(new, unit, name)
        # Callers know the function by its name, so a replacement must answer to it.
        changed.append(new if new.name == function.name else replace(new, name=function.name))
    return update_functions(module, changed)


def _count_arguments(transform: Transform, name: str) -> int:
    """How many arguments to pass: the fewest that the function accepts."""
    signature = inspect.signature(transform)
    for count in (1, 2, 3):
        try:
            signature.bind(*range(count))
        except TypeError:
            continue
        return count
    raise BadTypeError(
        f"The pass {name} cannot have the parameters {signature}.",
        remedy="Take (program), (program, context) or (function, module, context).",
    )
