"""The kernels in which two branches differ.

Names say little, as a fusion renames its kernel. So calls are aligned by origin: those that share
one, directly or through others, compute the same part of the model and make one row.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cache

from tensorglass.compiler.diagnostics.span import Origins, merge_origins
from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.runtime.core.linking import linked_sets


@dataclass(frozen=True, eq=False)
class KernelCall:
    kernel: str
    origins: Origins

    @property
    def keys(self) -> tuple[Hashable, ...]:
        """What it is aligned by. With no origins, there is only its name."""
        return self.origins or (self.kernel,)


@dataclass
class Difference:
    left: list[KernelCall]
    right: list[KernelCall]

    @property
    def origins(self) -> Origins:
        return merge_origins(call.origins for call in (*self.left, *self.right))


def differing_kernels(left: IRModule, right: IRModule) -> list[Difference]:
    @cache
    def is_same(left_name: str, right_name: str) -> bool:
        a, b = left[left_name], right[right_name]
        return a is b or replace(a, name=b.name) == b

    unmatched: defaultdict[Hashable, list[KernelCall]] = defaultdict(list)
    right_calls = _calls(right)
    for call in right_calls:
        unmatched[frozenset(call.keys)].append(call)
    only_left, matched = [], set()
    for call in _calls(left):
        candidates = unmatched[frozenset(call.keys)]
        twin = next((each for each in candidates if is_same(call.kernel, each.kernel)), None)
        if twin:
            candidates.remove(twin)
            matched.add(twin)
        else:
            only_left.append(call)
    return _aligned(only_left, [call for call in right_calls if call not in matched])


def _calls(module: IRModule) -> list[KernelCall]:
    return [
        KernelCall(binding.op.name, binding.origins)
        for graph in module.graphs
        for binding in graph.bindings
        if isinstance(binding.op, FunctionRef) and isinstance(module[binding.op.name], Kernel)
    ]


def _aligned(left: list[KernelCall], right: list[KernelCall]) -> list[Difference]:
    on_left = set(left)
    return [
        Difference([c for c in calls if c in on_left], [c for c in calls if c not in on_left])
        for calls in linked_sets([*left, *right], lambda call: call.keys)
    ]
