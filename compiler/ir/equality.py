"""Structural equality: the same program, whatever its origins and its local names."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, as_dim, substitute_dim
from tensorglass.compiler.arith.expr import Apply, Cast, Expr, Load, Var
from tensorglass.compiler.ir.graph import Binding, GraphFunction
from tensorglass.compiler.ir.handles import FunctionType, Handle, HiddenType
from tensorglass.compiler.ir.loops import (
    Allocate,
    Barrier,
    Body,
    For,
    If,
    Kernel,
    Prefetch,
    Stmt,
    Store,
)
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.ir.values import Constant, Operand, TensorType, Value
from tensorglass.runtime.core.dtypes import Array, holds_floats
from tensorglass.runtime.core.errors import BadTypeError
from tensorglass.runtime.core.resources import within_resources

T = TypeVar("T")

_BLOCK = 1 << 20  # elements of two weights that are compared at a time


@within_resources("compare the programs")
def structural_equal(a: IRModule | Function | Expr, b: IRModule | Function | Expr) -> bool:
    """Whether two modules, functions or expressions are the same up to a consistent renaming.

    Values, buffers, loop counters and sizes may be renamed. The functions of a module are
    matched by name, in any order. Constants are compared by their contents.
    """
    for side in (a, b):
        if not isinstance(side, IRModule | Function | Expr):
            raise BadTypeError(
                f"structural_equal cannot compare a {type(side).__name__}.",
                remedy="Pass two modules, two functions or two expressions.",
            )
    if a is b:
        return True
    if isinstance(a, Expr) and isinstance(b, Expr):
        matcher = _Matcher(_Modules(IRModule(), IRModule()))
        return matcher.exprs(a, b) and matcher.postponed_dims()
    if isinstance(a, Expr) or isinstance(b, Expr):
        return False
    if isinstance(a, Function) and isinstance(b, Function):
        a, b = IRModule({"": a}), IRModule({"": b})  # their own names do not count
    left, right = (side if isinstance(side, IRModule) else IRModule([side]) for side in (a, b))
    if left.functions.keys() != right.functions.keys():
        return False
    modules = _Modules(left, right)
    return all(modules.renamed_sizes(name) is not None for name in left.functions)


class _Modules:
    """Compares each pair of functions once, when it is first asked about."""

    def __init__(self, left: IRModule, right: IRModule) -> None:
        self.left, self.right = left, right
        self.results: dict[str, dict[Var, Var] | None] = {}

    def renamed_sizes(self, name: str) -> dict[Var, Var] | None:
        """What the right function calls the left one's sizes, or None if the two differ."""
        if name not in self.results:
            self.results[name] = {}  # the answer for a function that is missing or recursive
            if name in self.left:
                matcher = _Matcher(self)
                same = matcher.functions(self.left[name], self.right[name])
                self.results[name] = matcher.variables.forward if same else None
        return self.results[name]


class _Pairing(Generic[T]):
    """A one-to-one correspondence between the names of the two sides."""

    def __init__(self) -> None:
        self.forward: dict[T, T] = {}
        self.backward: dict[T, T] = {}

    def pair(self, left: T, right: T) -> bool:
        """Pair two names if both are free. Return whether they are now partners."""
        if left not in self.forward and right not in self.backward:
            self.bind(left, right)
        return self.forward.get(left) == right and self.backward.get(right) == left

    def bind(self, left: T, right: T) -> None:
        self.forward[left], self.backward[right] = right, left

    def copy(self) -> _Pairing[T]:
        copied = _Pairing[T]()
        copied.forward, copied.backward = dict(self.forward), dict(self.backward)
        return copied


class _Matcher:
    """Walks two functions side by side."""

    def __init__(self, modules: _Modules) -> None:
        self.modules = modules
        self.names = _Pairing[str]()  # of values or buffers
        self.variables = _Pairing[Var]()
        self.postponed: dict[tuple[Expr, Expr], None] = {}
        self.equal_constants: set[tuple[Constant, Constant]] = set()

    def functions(self, a: Function, b: Function) -> bool:
        if isinstance(a, Kernel) and isinstance(b, Kernel):
            return (
                (a.auto_schedule, a.target) == (b.auto_schedule, b.target)
                and (a.in_place, a.scratch) == (b.in_place, b.scratch)
                and _each(self.buffers, a.inputs, b.inputs)
                and _each(self.buffers, a.outputs, b.outputs)
                and self.bodies(a.body, b.body)
                and self.postponed_dims()
            )
        if isinstance(a, GraphFunction) and isinstance(b, GraphFunction):
            return (
                (a.is_fused, a.input_names) == (b.is_fused, b.input_names)
                and a.result_places == b.result_places
                and _each(self.operands, a.params, b.params)
                and _each(self.bindings, a.bindings, b.bindings)
                and _each(self.operands, a.results, b.results)
                and self.postponed_dims()
                and self.bounds(a, b)
            )
        return False

    def bounds(self, a: GraphFunction, b: GraphFunction) -> bool:
        renamed = self.variables.forward
        left = {(renamed.get(r.symbol, r.symbol), r.lowest, r.highest) for r in a.bounds}
        return left == {(r.symbol, r.lowest, r.highest) for r in b.bounds}

    def bindings(self, a: Binding, b: Binding) -> bool:
        if a.op != b.op:
            return False
        attrs = dict(a.attrs)
        if attrs and a.op.functions:
            # A call passes sizes under the callee's names for them.
            renamed = ChainMap(*(self.modules.renamed_sizes(f) or {} for f in a.op.functions))
            attrs = {renamed.get(Var(key), Var(key)).name: size for key, size in attrs.items()}
        return (
            attrs.keys() == b.attrs.keys()
            and all(self.attributes(value, b.attrs[key]) for key, value in attrs.items())
            and _each(self.operands, a.args, b.args)
            and _each(self.operands, a.results, b.results)
        )

    def attributes(self, a: Any, b: Any) -> bool:
        if isinstance(a, tuple) and isinstance(b, tuple):
            return _each(self.attributes, a, b)
        if isinstance(a, TensorType) and isinstance(b, TensorType):
            return self.types(a, b)
        if isinstance(a, Expr) or isinstance(b, Expr):
            return self.dims(a, b)
        return repr(a) == repr(b)

    def operands(self, a: Operand, b: Operand) -> bool:
        if isinstance(a, Value) and isinstance(b, Value):
            same_place = (a.offset, a.pool, a.place) == (b.offset, b.pool, b.place)
            return same_place and self.names.pair(a.name, b.name) and self.types(a.type, b.type)
        if isinstance(a, Constant) and isinstance(b, Constant):
            if (a, b) in self.equal_constants or _same_contents(a, b):
                self.equal_constants.add((a, b))
            return (a, b) in self.equal_constants
        return False

    def types(self, a: TensorType | Buffer, b: TensorType | Buffer) -> bool:
        if isinstance(a, FunctionType) and isinstance(b, FunctionType):
            return _each(self.types, a.params, b.params) and _each(self.types, a.results, b.results)
        if isinstance(a, HiddenType):
            return a == b
        if isinstance(a, Handle) and isinstance(b, Handle):
            return a.dtype == b.dtype and _each(self.types, a.parts, b.parts)
        return a.dtype == b.dtype and _each(self.dims, a.shape, b.shape)

    def dims(self, a: Dim, b: Dim) -> bool:
        if not isinstance(a, Expr) or not isinstance(b, Expr):
            return type(a) is type(b) and a == b
        if isinstance(a, Var) or isinstance(b, Var):
            return self.exprs(a, b)
        # The normal form sorts by name, so `m + n` may be `b + a`: wait until sizes are paired.
        self.postponed[a, b] = None
        return True

    def postponed_dims(self) -> bool:
        for a, b in self.postponed:
            if a.variables <= self.variables.forward.keys():
                if substitute_dim(a, self.variables.forward) != as_dim(b):
                    return False
            elif not self.exprs(a, b):
                return False
        return True

    def buffers(self, a: Buffer, b: Buffer) -> bool:
        return a.scope == b.scope and self.names.pair(a.name, b.name) and self.types(a, b)

    def bodies(self, a: Body, b: Body) -> bool:
        outside = self.names
        if any(isinstance(stmt, Allocate) for stmt in a):
            self.names = outside.copy()
        same = _each(self.statements, a, b)
        self.names = outside
        return same

    def statements(self, a: Stmt, b: Stmt) -> bool:
        match a, b:
            case For() as a, For() as b:
                is_run_alike = (a.kind, a.instruction) == (b.kind, b.instruction)
                if not is_run_alike or not self.exprs(a.extent, b.extent):
                    return False
                self.variables.bind(a.var, b.var)
                same = self.bodies(a.body, b.body)
                self.variables.forward.pop(a.var, None)
                self.variables.backward.pop(b.var, None)
                return same
            case If() as a, If() as b:
                return (
                    self.exprs(a.condition, b.condition)
                    and self.bodies(a.body, b.body)
                    and self.bodies(a.orelse, b.orelse)
                )
            case Store() as a, Store() as b:
                return self.exprs(a.target, b.target) and self.exprs(a.value, b.value)
            case Prefetch() as a, Prefetch() as b:
                return self.exprs(Load(a.buffer, (a.index,)), Load(b.buffer, (b.index,)))
            case Barrier(), Barrier():
                return True
            case Allocate(left), Allocate(right):
                self.names.bind(left.name, right.name)
                return self.buffers(left, right)
        return False

    def exprs(self, a: Expr, b: Expr) -> bool:
        pending, seen = [(a, b)], {(a, b)}
        while pending:
            left, right = pending.pop()
            if len(left.operands) != len(right.operands) or not self.nodes(left, right):
                return False
            pairs = zip(left.operands, right.operands, strict=True)
            new = [pair for pair in pairs if pair not in seen]
            seen.update(new)
            pending += new
        return True

    def nodes(self, a: Expr, b: Expr) -> bool:
        """Compare two nodes, leaving out their operands."""
        match a, b:
            case Var() as a, Var() as b:
                return self.variables.pair(a, b)
            case Load(left), Load(right):
                return self.buffers(left, right)
            case (Apply(one), Apply(other)) | (Cast(_, one), Cast(_, other)):
                return one == other
        return a is b


def _each(same: Callable[[T, T], bool], a: Sequence[T], b: Sequence[T]) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def _same_contents(a: Constant, b: Constant) -> bool:
    if a.type != b.type:
        return False
    if a.data.__array_interface__ == b.data.__array_interface__:
        return True
    left, right = a.data.reshape(-1), b.data.reshape(-1)
    blocks = (slice(start, start + _BLOCK) for start in range(0, left.size, _BLOCK))
    return all(_same_elements(left[block], right[block]) for block in blocks)


def _same_elements(a: Array, b: Array) -> bool:
    if not holds_floats(a):
        return np.array_equal(a, b)
    # 0.0 and -0.0 differ, since dividing by them does.
    same = (a == b) & (np.signbit(a) == np.signbit(b))
    return bool(np.all(same | (np.isnan(a) & np.isnan(b))))
