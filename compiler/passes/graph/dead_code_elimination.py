"""Remove what no result depends on.

Before:                      After:
    a = exp(x)                   c = tanh(x)
    b = relu(a)                  return c
    c = tanh(x)
    return c

This walk goes backwards, from the results. By the time that it reaches a binding, it has seen all
of that binding's users, so one walk removes a whole dead chain.

A binding with effects is alive in its own right. Kernels and functions go with their last call.
"""

from dataclasses import replace

from tensorglass.compiler.diagnostics.report import Rewrite, is_recording, record_rewrite
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.passes.infrastructure.call_graph import (
    entry_points,
    functions_with_effects,
    has_effects,
    keep_reachable,
    update_functions,
)
from tensorglass.compiler.passes.infrastructure.decorators import module_pass
from tensorglass.compiler.passes.rewriting.describe import describe


@module_pass(opt_level=1)
def DeadCodeElimination(module: IRModule) -> IRModule:
    """Remove the bindings and functions that no result depends on."""
    effectful = functions_with_effects(module)
    swept = [_sweep(function, effectful) for function in module.graphs if not function.is_fused]
    return keep_reachable(update_functions(module, swept), entry_points(module))


def _sweep(function: GraphFunction, effectful: set[str]) -> GraphFunction:
    needed = set(function.results)
    alive = []
    for binding in reversed(function.bindings):
        if has_effects(binding, effectful) or not needed.isdisjoint(binding.results):
            needed.update(binding.args)
            alive.append(binding)
        elif is_recording():
            before = describe(binding.results, [binding])
            record_rewrite(Rewrite("remove-unused", before, "nothing", binding.origins))
    if len(alive) == len(function.bindings):
        return function
    return replace(function, bindings=tuple(reversed(alive)))
