"""Loop IR: a kernel is a tree of loops, conditions and stores.

    @kernel
    def row_sums(x: f32[n, 8], y: Out[f32[n]]):
        for i in parallel(n):
            total = alloc(f32[()])
            total = 0.0
            for k in range(8):
                total = total + x[i, k]
            y[i] = total

A scalar variable is just a buffer with no axes, so there is no statement to bind one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import Dim, symbols_of
from tensorglass.compiler.arith.expr import Expr, ExprLike, Load, Var
from tensorglass.compiler.arith.walk import substitute
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.ir.printable import Printable
from tensorglass.compiler.ir.values import TensorType
from tensorglass.runtime.core.once import cached_property

# On a GPU, each iteration of a loop that is bound to an axis is a block, or a thread of a block.
BlockAxis = Literal["block_x", "block_y", "block_z"]
ThreadAxis = Literal["thread_x", "thread_y", "thread_z"]
LoopKind = Literal[
    "serial", "parallel", "vectorized", "unrolled", "tensorized", BlockAxis, ThreadAxis
]
BLOCK_AXES: tuple[LoopKind, ...] = get_args(BlockAxis)
THREAD_AXES: tuple[LoopKind, ...] = get_args(ThreadAxis)
GPU_AXES = BLOCK_AXES + THREAD_AXES


@dataclass(frozen=True)
class For:
    """`for var in range(extent)`. The kind says how to run it, never what it computes."""

    var: Var
    extent: Expr
    body: Body
    kind: LoopKind = "serial"
    origins: Origins = field(default=(), compare=False)
    instruction: str = ""  # of a tensorized loop: the one that runs this whole nest


@dataclass(frozen=True)
class If:
    """A condition that is a vector is a mask: the body runs in the lanes where it holds."""

    condition: Expr
    body: Body
    orelse: Body = ()
    origins: Origins = field(default=(), compare=False)


@dataclass(frozen=True)
class Store:
    """`target = value`. Vectors read all lanes first, and then write them in order."""

    target: Load
    value: Expr
    origins: Origins = field(default=(), compare=False)


@dataclass(frozen=True)
class Allocate:
    """Declares an uninitialised buffer that lasts to the end of the enclosing body."""

    buffer: Buffer
    origins: Origins = field(default=(), compare=False)


@dataclass(frozen=True)
class Prefetch:
    """A hint to start loading an input's element into the cache. Any index is harmless."""

    buffer: Buffer
    index: Expr  # flat
    origins: Origins = field(default=(), compare=False)


@dataclass(frozen=True)
class Barrier:
    """The threads of a GPU block wait for each other. Run in order, a kernel needs no waiting."""

    origins: Origins = field(default=(), compare=False)


Stmt = For | If | Store | Allocate | Prefetch | Barrier
Body = tuple[Stmt, ...]


@dataclass(frozen=True, repr=False)
class Kernel(Printable):
    """Reads its inputs and fills its outputs, which the caller allocates."""

    name: str
    inputs: tuple[Buffer, ...]
    outputs: tuple[Buffer, ...]
    body: Body
    # True while a kernel waits for the default schedule. Any other runs just as it is written.
    auto_schedule: bool = False
    origins: Origins = field(default=(), compare=False)
    # The arithmetic, counted before a schedule adds partial tiles.
    flops: Dim | None = field(default=None, compare=False)
    target: str = ""  # the description of the target that it is for, or "" for any
    # The positions of the inputs that may share their bytes with the first output.
    in_place: tuple[int, ...] = ()
    scratch: int = 0  # how many of the last outputs are only the kernel's working space
    # What a textbook counts for this part of the model, if it is not `flops`. For the profiler.
    useful_flops: Dim | None = field(default=None, compare=False)

    @property
    def params(self) -> tuple[Buffer, ...]:
        """The inputs, then the outputs."""
        return self.inputs + self.outputs

    @property
    def unchanging_inputs(self) -> tuple[Buffer, ...]:
        return tuple(each for at, each in enumerate(self.inputs) if at not in self.in_place)

    @property
    def input_types(self) -> tuple[TensorType, ...]:
        return tuple(TensorType(buffer.shape, buffer.dtype) for buffer in self.inputs)

    @property
    def result_types(self) -> tuple[TensorType, ...]:
        return tuple(TensorType(buffer.shape, buffer.dtype) for buffer in self.outputs)

    @cached_property
    def sizes(self) -> tuple[Var, ...]:
        """The symbolic sizes that a caller provides: every variable that no loop binds."""
        mentioned: list[object] = [dim for buffer in self.params for dim in buffer.shape]
        for stmt in walk(self.body):
            mentioned += stmt.buffer.shape if isinstance(stmt, Allocate) else expressions(stmt)
        counters = {stmt.var for stmt in walk(self.body) if isinstance(stmt, For)}
        return tuple(var for var in symbols_of(mentioned) if var not in counters)


def bodies(stmt: Stmt) -> tuple[Body, ...]:
    match stmt:
        case For(body=body):
            return (body,)
        case If(body=body, orelse=orelse):
            return (body, orelse)
    return ()


def expressions(stmt: Stmt) -> tuple[Expr, ...]:
    """The expressions that a statement itself computes, leaving out those of its bodies."""
    match stmt:
        case For(extent=extent):
            return (extent,)
        case If(condition=condition):
            return (condition,)
        case Store(target, value):
            return (*target.indices, value)
        case Prefetch(index=index):
            return (index,)
    return ()


def walk(body: Body) -> Iterator[Stmt]:
    """Yield every statement, in the order of the text."""
    stack = list(reversed(body))
    while stack:
        stmt = stack.pop()
        yield stmt
        for inner in reversed(bodies(stmt)):
            stack.extend(reversed(inner))


def with_bodies(stmt: Stmt, change: Callable[[Body], Body]) -> Stmt:
    match stmt:
        case For():
            return replace(stmt, body=change(stmt.body))
        case If():
            return replace(stmt, body=change(stmt.body), orelse=change(stmt.orelse))
    return stmt


def with_expressions(stmt: Stmt, change: Callable[[Expr], Expr]) -> Stmt:
    """Change a statement's own expressions. A store's target is passed as a whole `Load`."""
    match stmt:
        case For():
            return replace(stmt, extent=change(stmt.extent))
        case If():
            return replace(stmt, condition=change(stmt.condition))
        case Store():
            target = change(stmt.target)
            assert isinstance(target, Load)
            return Store(target, change(stmt.value), stmt.origins)
        case Prefetch():
            return replace(stmt, index=change(stmt.index))
    return stmt


def map_statements(body: Body, change: Callable[[Stmt], Stmt | Body]) -> Body:
    """Rebuild from the inside out. `change` may return a statement, several, or none."""
    rebuilt: list[Stmt] = []
    for stmt in body:
        changed = change(with_bodies(stmt, lambda inner: map_statements(inner, change)))
        rebuilt += changed if isinstance(changed, tuple) else (changed,)
    return tuple(rebuilt)


def map_expressions(body: Body, change: Callable[[Expr], Expr]) -> Body:
    return map_statements(body, lambda stmt: with_expressions(stmt, change))


def substitute_in(body: Body, values: Mapping[Var, ExprLike]) -> Body:
    return map_expressions(body, lambda expr: substitute(expr, values))
