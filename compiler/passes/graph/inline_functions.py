"""Replace each call of a graph function with the function's body.

Before:                              After:
    def twice(a: f32[n]):                def main(x: f32[4]):
        b = add(a, a)                        y = add(x, x)
        return b                             return y
    def main(x: f32[4]):
        y = twice(x)
        return y

The callee's sizes take the caller's values: above, n is 4. A size that the callee binds at run
time gets a new name in each copy, since two calls may bind it differently.

Runs early, so that every later pass sees one flat list of bindings. Kernels, fused groups and
recursive functions stay as calls, and functions that are no longer reached are dropped.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from tensorglass.compiler import ops
from tensorglass.compiler.arith.dims import Dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.diagnostics.errors import DiagnosticError, ShapeError, located_at
from tensorglass.compiler.diagnostics.report import Rewrite, is_recording, record_rewrite
from tensorglass.compiler.diagnostics.span import Origins, merge_origins
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.calls import bind_sizes
from tensorglass.compiler.ir.graph import Binding, FunctionRef, GraphFunction, SizeRange
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.ir.operator import Call, Operator
from tensorglass.compiler.ir.values import Operand, Value
from tensorglass.compiler.passes.infrastructure.call_graph import (
    callees_first,
    entry_points,
    keep_reachable,
    recursive_functions,
)
from tensorglass.compiler.passes.infrastructure.decorators import module_pass
from tensorglass.compiler.passes.rewriting.describe import describe
from tensorglass.compiler.passes.rewriting.rewriter import is_planned, with_args
from tensorglass.runtime.core.resources import BYTES_PER_OPERATOR, require_room

MAX_BINDINGS = 250_000


@module_pass(is_essential=True)
def InlineFunctions(module: IRModule) -> IRModule:
    """Replace each call of a graph function with the function's body."""
    roots, recursive = entry_points(module), recursive_functions(module)
    inlinable = {f.name: f for f in module.graphs if not f.is_fused and f.name not in recursive}
    _require_bounded(module, inlinable)
    indirect = (
        b.op for f in module.graphs for b in f.bindings if not isinstance(b.op, FunctionRef)
    )
    staying = {*roots, *recursive, *(name for op in indirect for name in op.functions)}
    inlined = module.with_functions(
        _Inliner(module, function, inlinable).run()
        for function in module.graphs
        if function.name in staying
        and any(_inlined_callee(binding, inlinable) for binding in function.bindings)
        and not is_planned(function)
    )
    return keep_reachable(inlined, roots)


Graphs = Mapping[str, GraphFunction]


def _inlined_callee(binding: Binding, inlinable: Graphs) -> GraphFunction | None:
    return inlinable.get(binding.op.name) if isinstance(binding.op, FunctionRef) else None


def _require_bounded(module: IRModule, inlinable: Graphs) -> None:
    """Thirty functions that each call the next one twice make a billion bindings. Count first."""
    counts: dict[str, int] = {}
    for function in callees_first(module):
        callees = [_inlined_callee(binding, inlinable) for binding in function.bindings]
        counts[function.name] = sum(1 + (counts[each.name] if each else 0) for each in callees)
        if counts[function.name] > MAX_BINDINGS:
            raise DiagnosticError(
                f"With its calls inlined, {function.name} has over {MAX_BINDINGS:,} bindings.",
                next(iter(function.origins), None),
                "Split the program, or write the repetition as a loop in a kernel.",
            )
    require_room(max(counts.values(), default=0) * BYTES_PER_OPERATOR, "inline the calls")


@dataclass
class _Frame:
    """One copy of a function's body, part of the way through being written out."""

    function: GraphFunction
    remaining: Iterator[Binding]
    results: tuple[Value, ...] = ()  # of the call, in the caller's frame
    origins: Origins = ()  # of the calls that led here
    values: dict[Operand, Operand] = field(default_factory=dict)
    sizes: dict[Var, Dim] = field(default_factory=dict)
    names: dict[Operand, str] = field(default_factory=dict)  # the names that values must get


class _Inliner:
    """Keeps its own stack of calls, which may nest deeper than Python's can."""

    def __init__(self, module: IRModule, function: GraphFunction, inlinable: Graphs) -> None:
        self.module = module
        self.inlinable = inlinable
        self.function = function
        self.builder = GraphBuilder.for_rewriting(function)
        self.bounds = {each.symbol: each for each in function.bounds}

    def run(self) -> GraphFunction:
        names = {value: value.name for value in self.function.producers()}
        top = _Frame(self.function, iter(self.function.bindings), names=names)
        stack = [top]
        while stack:
            frame = stack[-1]
            binding = next(frame.remaining, None)
            if binding is None:
                stack.pop()
                if stack:
                    stack[-1].values.update(zip(frame.results, _returned(frame), strict=True))
            elif callee := _inlined_callee(binding, self.inlinable):
                stack.append(self._enter(callee, with_args(binding, frame.values), frame))
            else:
                self._copy(with_args(binding, frame.values), frame)
        return replace(
            self.function,
            bindings=tuple(self.builder.bindings),
            results=_returned(top),
            bounds=tuple(self.bounds.values()),
        )

    def _enter(self, callee: GraphFunction, call: Binding, caller: _Frame) -> _Frame:
        origins = merge_origins([call.origins, caller.origins])
        with located_at(origins):
            arg_types = [arg.type for arg in call.args]
            sizes = bind_sizes(callee, arg_types, call.attrs.substitute(caller.sizes))
            for limit in callee.bounds:
                self._inherit(limit, sizes.get(limit.symbol), callee.name)
        for var in (var for binding in callee.bindings for var in binding.attrs.symbols):
            if var not in sizes:
                sizes[var] = Var(self.builder.names.fresh(var.name))
        if is_recording():
            before = describe(call.results, [call]) or callee.name
            record_rewrite(Rewrite("inline", before, f"the body of {callee.name}", origins))
        values: dict[Operand, Operand] = dict(zip(callee.params, call.args, strict=True))
        pairs = zip(callee.results, call.results, strict=True)
        names = {inner: caller.names[outer] for inner, outer in pairs if outer in caller.names}
        return _Frame(callee, iter(callee.bindings), call.results, origins, values, sizes, names)

    def _inherit(self, limit: SizeRange, size: Dim | None, callee: str) -> None:
        """The callee's range for a size becomes the caller's, where that is one of its own."""
        if isinstance(size, Var) and size in self.function.sizes:
            own = self.bounds.get(size, limit)
            lowest, highest = max(own.lowest, limit.lowest), min(own.highest, limit.highest)
            self.bounds[size] = SizeRange(size, lowest, highest)
            fits = lowest <= highest
        else:
            fits = not isinstance(size, int) or limit.lowest <= size <= limit.highest
        if not fits:
            raise ShapeError(
                f"{callee} needs {limit.symbol} from {limit.lowest} to {limit.highest}, "
                f"but gets {size}.",
                remedy="Widen its bounds, or pass a tensor that fits them.",
            )

    def _copy(self, binding: Binding, frame: _Frame) -> None:
        builder = self.builder
        origins = merge_origins([binding.origins, frame.origins])
        attrs = binding.attrs.substitute(frame.sizes)
        names = [frame.names.get(old) or builder.names.fresh(old.name) for old in binding.results]
        places = [old.place for old in binding.results]
        results: tuple[Operand, ...]
        if isinstance(binding.op, Operator):
            call = Call(binding.op, binding.args, dict(attrs))
            results = (builder.emit(call, origins, names[0], places[0]),)
        else:
            op, functions = binding.op, self.module.functions
            results = builder.control(op, functions, binding.args, attrs, origins, names, places)
        for old, new in zip(binding.results, results, strict=True):
            # The two routes to a size can end in formulas that we cannot prove equal.
            promised = old.type.substitute(frame.sizes)
            if new.type != promised:
                new = builder.emit(
                    ops.match_shape(new, shape=promised.shape), origins, None, old.place
                )
            frame.values[old] = new


def _returned(frame: _Frame) -> tuple[Operand, ...]:
    return tuple(frame.values.get(result, result) for result in frame.function.results)
