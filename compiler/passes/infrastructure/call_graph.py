"""Which functions of a module call which."""

from collections.abc import Iterable
from dataclasses import replace

from tensorglass.compiler.ir.attrs import Attrs
from tensorglass.compiler.ir.calls import explicit_sizes
from tensorglass.compiler.ir.graph import Binding, Closure, FunctionRef, GraphFunction, Invoke
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.ordering import dependencies_first, on_cycles


def callees_of(function: Function) -> list[str]:
    """The functions that it names: by calling them, as arms, or in closures."""
    bindings = function.bindings if isinstance(function, GraphFunction) else ()
    return [name for binding in bindings for name in binding.op.functions]


def _calls_in(module: IRModule) -> dict[str, list[str]]:
    return {function.name: callees_of(function) for function in module.graphs}


def callees_first(module: IRModule) -> list[GraphFunction]:
    """The graph functions, each after all those that it calls, except round a recursion."""
    graphs = {function.name: function for function in module.graphs}
    return [graphs[name] for name in dependencies_first(_calls_in(module))]


def recursive_functions(module: IRModule) -> set[str]:
    return on_cycles(_calls_in(module))


def entry_points(module: IRModule) -> list[str]:
    """What a user may run: main, and any other graph function that the module does not call."""
    calls = _calls_in(module)
    called = {name for names in calls.values() for name in names}
    ordinary = [function.name for function in module.graphs if not function.is_fused]
    roots = dict.fromkeys(["main"] * ("main" in module) + [f for f in ordinary if f not in called])
    reached, recursive = _reached(module, roots), on_cycles(calls)
    for name in ordinary:
        if name not in reached and name in recursive:  # only its own recursion calls it
            roots[name] = None
            reached |= _reached(module, [name])
    return list(roots or module.functions)


def _reached(module: IRModule, roots: Iterable[str]) -> set[str]:
    reached = set(roots)
    waiting = list(reached)
    while waiting:
        new = set(callees_of(module[waiting.pop()])) - reached
        reached |= new
        waiting += new
    return reached


def keep_reachable(module: IRModule, roots: Iterable[str]) -> IRModule:
    reached = _reached(module, roots)
    if len(reached) == len(module.functions):
        return module
    return IRModule(function for name, function in module.functions.items() if name in reached)


def functions_with_effects(module: IRModule) -> set[str]:
    names: set[str] = set()
    count = -1
    while count < len(names):  # news of an effect may have to go round a recursion
        count = len(names)
        for function in callees_first(module):
            if any(has_effects(binding, names) for binding in function.bindings):
                names.add(function.name)
    return names


def has_effects(binding: Binding, effectful_functions: set[str]) -> bool:
    match binding.op:
        case Operator() as op:
            return op.has_effects
        case Invoke():
            return bool(effectful_functions)  # the closure might be of any of them
        case Closure():
            return False
    return not effectful_functions.isdisjoint(binding.op.functions)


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
