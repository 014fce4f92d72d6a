"""Reorder calls that do not depend on each other, so that fewer bytes are live at the peak.

Before:                         After:
    a = large(x)                    a = large(x)
    b = large(y)                    c = shrink(a)
    c = shrink(a)                   b = large(y)
    d = shrink(b)                   d = shrink(b)

The best order is NP-hard to find. Two quick ones are tried, and one replaces the program's own
only if its memory pressure is lower. Nothing moves past a call that may have effects, or that
gives a size its value.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby

from tensorglass.compiler.diagnostics.report import remark
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Operator
from tensorglass.compiler.ir.virtual_device import memory_of
from tensorglass.compiler.packing.pressure import peak_load
from tensorglass.compiler.passes.infrastructure.context import PassContext
from tensorglass.compiler.passes.infrastructure.decorators import graph_pass
from tensorglass.compiler.passes.memory.demand import chains_of, demand_of
from tensorglass.compiler.passes.rewriting.rewriter import is_planned


@graph_pass(opt_level=2)
def OrderBindings(function: GraphFunction, module: IRModule, context: PassContext) -> GraphFunction:
    """Reorder independent calls, where that lowers the peak of memory."""
    if is_planned(function):
        return function
    sizes = {t.value.name: t.size for t in demand_of(function, module, False).tenants}
    runs = [(free, list(run)) for free, run in groupby(function.bindings, _mover(module))]
    best, lowest = function, (before := _pressures(function, module))
    for hungriest_first in (True, False):
        bindings = [
            binding
            for free, run in runs
            for binding in (_depth_first(run, sizes, hungriest_first) if free else run)
        ]
        if all(ours is theirs for ours, theirs in zip(bindings, function.bindings, strict=True)):
            continue
        other = replace(function, bindings=tuple(bindings))
        pressures = _pressures(other, module)
        if pressures != lowest and all(pressures[key] <= lowest[key] for key in pressures):
            best, lowest = other, pressures
    if best is not function:
        old, new = sum(before.values()), sum(lowest.values())
        remark(f"Reordering {function.name} lowers its memory pressure from {old:,} to {new:,}.")
    return best


def _mover(module: IRModule) -> Callable[[Binding], bool]:
    def may_move(binding: Binding) -> bool:
        if isinstance(op := binding.op, Operator):
            return not op.has_effects and not op.binds_sizes
        return isinstance(op, FunctionRef) and isinstance(module[op.name], Kernel)

    return may_move


def _pressures(function: GraphFunction, module: IRModule) -> dict[str, int]:
    """For each memory."""
    lifetimes = defaultdict(list)
    for chain in chains_of(demand_of(function, module, False).tenants, lambda *pair: True):
        first = chain[0]
        lifetimes[memory_of(first.value.place)].append((first.lower, chain[-1].upper, first.size))
    return {memory: peak_load(each) for memory, each in lifetimes.items()}


def _depth_first(
    run: Sequence[Binding], sizes: Mapping[str, int], hungriest_first: bool
) -> Iterator[Binding]:
    """Finish each argument before starting on the next, and compute nothing before it is needed.

    As in Sethi and Ullman's order for registers, it pays to start with the argument that needs
    the most memory beyond its own result.
    """
    made_by = {value: at for at, binding in enumerate(run) for value in binding.results}
    made = [sum(sizes.get(value.name, 0) for value in binding.results) for binding in run]
    inputs: list[list[int]] = []
    peaks: list[int] = []
    for at, binding in enumerate(run):
        earlier = sorted({made_by[arg] for arg in binding.args if arg in made_by})
        if hungriest_first:
            earlier.sort(key=lambda each: made[each] - peaks[each])
        held = peak = 0
        for each in earlier:
            peak, held = max(peak, held + peaks[each]), held + made[each]
        inputs.append(earlier)
        peaks.append(max(peak, held + made[at]))

    read = {each for earlier in inputs for each in earlier}
    stack = [(at, False) for at in reversed(range(len(run))) if at not in read]
    seen = set()
    while stack:
        at, is_ready = stack.pop()
        if is_ready:
            yield run[at]
        elif at not in seen:
            seen.add(at)
            stack += [(at, True), *((each, False) for each in reversed(inputs[at]))]
