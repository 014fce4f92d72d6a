"""Which functions of a module call which."""

from collections.abc import Iterable
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.module import Function, IRModule


def callees_of(function: Function) -> list[str]:
    bindings = function.bindings if isinstance(function, GraphFunction) else ()
    return [binding.op.name for binding in bindings if isinstance(binding.op, FunctionRef)]


def callees_first(module: IRModule) -> list[GraphFunction]:
    """The graph functions, each after all those that it calls."""
    graphs = {function.name: function for function in module.graphs}
    order = TopologicalSorter({name: callees_of(function) for name, function in graphs.items()})
    try:
        return [graphs[name] for name in order.static_order() if name in graphs]
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise DiagnosticError(
            f"{cycle[0]} calls itself: {' -> '.join(cycle)}.",
            next(iter(graphs[cycle[0]].origins), None),
            "A graph function cannot be recursive. Remove one of these calls.",
        ) from None


def entry_points(module: IRModule) -> list[str]:
    """What a user may run: main, and any other graph function that the module does not call."""
    called = {name for function in module.graphs for name in callees_of(function)}
    uncalled = [f.name for f in module.graphs if not f.is_fused and f.name not in called]
    if "main" in module:
        return list(dict.fromkeys(["main", *uncalled]))
    return uncalled or list(module.functions)


def keep_reachable(module: IRModule, roots: Iterable[str]) -> IRModule:
    reached = set(roots)
    waiting = list(reached)
    while waiting:
        new = set(callees_of(module[waiting.pop()])) - reached
        reached |= new
        waiting += new
    if len(reached) == len(module.functions):
        return module
    return IRModule(function for name, function in module.functions.items() if name in reached)


def functions_with_effects(module: IRModule) -> set[str]:
    names: set[str] = set()
    for function in callees_first(module):
        if any(has_effects(binding, names) for binding in function.bindings):
            names.add(function.name)
    return names


def has_effects(binding: Binding, effectful_functions: set[str]) -> bool:
    if isinstance(binding.op, FunctionRef):
        return binding.op.name in effectful_functions
    return binding.op.has_effects


def update_functions(module: IRModule, functions: Iterable[Function]) -> IRModule:
    """Replace functions. If one has lost its last use of a size, its callers stop passing it."""
    updated = module.with_functions(functions)
    if updated is module or not any(_passes_sizes(b) for f in updated.graphs for b in f.bindings):
        return updated
    latest = dict(updated.functions)
    for function in callees_first(updated):
        bindings = list(function.bindings)
        for position, binding in enumerate(bindings):
            if _passes_sizes(binding) and binding.op.name in latest:
                needed = {var.name for var in explicit_sizes(latest[binding.op.name])}
                if not needed.issuperset(binding.attrs):
                    kept = {name: size for name, size in binding.attrs.items() if name in needed}
                    bindings[position] = replace(binding, attrs=Attrs(kept))
        if tuple(bindings) != function.bindings:
            latest[function.name] = replace(function, bindings=tuple(bindings))
    return updated.with_functions(latest.values())


def _passes_sizes(binding: Binding) -> bool:
    return isinstance(binding.op, FunctionRef) and bool(binding.attrs)
