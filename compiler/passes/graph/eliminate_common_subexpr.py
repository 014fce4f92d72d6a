"""Merge bindings that compute the same value.

Before:                      After:
    a = exp(x)                   a = exp(x)
    b = exp(x)                   c = add(a, a)
    c = add(a, b)

When a binding's turn comes, its arguments have already been merged. So equal values have equal
calls, and a dictionary finds them. Small constants are compared by their contents.

Calls with effects never merge: each one must happen. The survivor keeps the origins of both.

Runs before fusion, which would hide the duplicates inside kernels.
"""

from collections.abc import Hashable

from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.values import Value
from tensorglass.compiler.passes.infrastructure.call_graph import (
    functions_with_effects,
    has_effects,
)
from tensorglass.compiler.passes.infrastructure.decorators import module_pass
from tensorglass.compiler.passes.rewriting.constants import identity_of
from tensorglass.compiler.passes.rewriting.rewriter import Rewriter, rewrite_bindings


@module_pass(opt_level=1)
def EliminateCommonSubexpr(module: IRModule) -> IRModule:
    """Merge bindings that compute the same value."""
    effectful = functions_with_effects(module)
    return module.with_functions(_merge(f, effectful) for f in module.graphs if not f.is_fused)


def _merge(function: GraphFunction, effectful: set[str]) -> GraphFunction:
    seen: dict[Hashable, Binding] = {}

    def merge_duplicate(binding: Binding, graph: Rewriter) -> tuple[Value, ...] | None:
        if has_effects(binding, effectful):
            return None
        first = seen.setdefault(_key(binding), binding)
        return None if first is binding else first.results

    return rewrite_bindings(function, merge_duplicate)


def _key(binding: Binding) -> Hashable:
    args = tuple(map(identity_of, binding.args))
    is_commutative = isinstance(binding.op, Operator) and binding.op.is_commutative
    places = tuple(result.place for result in binding.results)
    return binding.op, frozenset(args) if is_commutative else args, binding.attrs, places
