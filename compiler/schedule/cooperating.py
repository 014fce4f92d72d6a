"""Having all the threads of a block fill a shared tile together.

    for i in range(64):                 for ty in thread_y(16):
        for k in range(16):                 for tx in thread_x(16):
            tile[k, i] = x[i, k]                for lane in vectorized(4):
                                                    held[ty, tx, lane] = x[..., ... + lane]
                                        ...     # the same threads store what they hold

Neighbouring threads read neighbouring elements of the source, so that a warp's loads merge into
few transactions. Each takes the widest vector that is provably aligned. Reading *ahead* moves the
first half one iteration earlier, so that the wait for global memory overlaps the arithmetic.
"""

from dataclasses import replace
from functools import reduce
from math import gcd, inf, prod
from operator import and_

from tensorglass.compiler.arith.bounds import Bounds
from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.expr import Const, Expr, Load, Var, as_expr
from tensorglass.compiler.arith.polynomial import Polynomial, polynomial_of
from tensorglass.compiler.arith.simplifier import TRUE, simplify
from tensorglass.compiler.arith.walk import loads, substitute
from tensorglass.compiler.ir.accesses import Place, flat_index, placed, written_buffers
from tensorglass.compiler.ir.gpu import SHARED
from tensorglass.compiler.ir.loops import (
    Allocate,
    Body,
    For,
    If,
    Kernel,
    LoopKind,
    Stmt,
    Store,
    map_statements,
    substitute_in,
)
from tensorglass.compiler.schedule.lookup import refuse, require_buffer, tidied, unused_names
from tensorglass.compiler.schedule.padding import peeled
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.executable.gpu import TENSOR_ALIGNMENT

# When the copy transposes, neighbouring threads read only this many elements of each row. With
# rows padded by four, a warp's stores then fall into 32 different banks.
_TRANSPOSED_RUN = 8
_COUNTERS = ("tx", "ty", "turn", "lane")


def load_together(kernel: Kernel, name: str, threads: tuple[int, int], ahead: bool) -> Kernel:
    is_pair = isinstance(threads, tuple) and len(threads) == 2
    if not is_pair or not all(type(count) is int and count > 0 for count in threads):
        raise refuse(f"{threads!r} is no block of threads.", kernel, "Write (32, 4) for x and y.")
    copy, place = _find_copy(kernel, require_buffer(kernel, name))
    shares = _Shares(kernel, copy, place, threads)
    if not ahead:
        return _replaced(kernel, copy, shares.copy_at_once())
    host = place.loops[-1] if place.loops else None
    if host is None or host.kind != "serial" or copy not in host.body or host.extent.reads_memory:
        cause = f"Cannot read {name} ahead: its copy is not directly inside a plain loop."
        raise refuse(cause, copy, "Leave out ahead=True.")
    declaration, fetch, put = shares.copy_in_two_halves()
    first = If(host.extent > 0, substitute_in(fetch, {host.var: 0}), origins=copy.origins)
    following = host.var + 1
    fetch_next = substitute_in(fetch, {host.var: following})
    step = (*put, If(following < host.extent, fetch_next, origins=copy.origins))
    body = tuple(each for stmt in host.body for each in (step if stmt == copy else (stmt,)))
    return _replaced(kernel, host, (declaration, first, replace(host, body=body)))


def loads_for_each_thread(kernel: Kernel, name: str, threads: tuple[int, int]) -> int:
    return _Shares(kernel, *_find_copy(kernel, require_buffer(kernel, name)), threads).turns


def _replaced(kernel: Kernel, old: Stmt, new: Body) -> Kernel:
    body = map_statements(kernel.body, lambda stmt: new if stmt == old else stmt)
    return tidied(replace(kernel, body=body))


def _find_copy(kernel: Kernel, tile: Buffer) -> tuple[For, Place]:
    for stmt, place in placed(kernel.body):
        loops, _, body = peeled((stmt,))
        match stmt, body:
            case For() as nest, (Store(Load(buffer, indices), value),) if buffer == tile:
                is_plain = all(e.kind == "serial" and isinstance(e.extent, Const) for e in loops)
                sources = {load.buffer for load in loads(value)}
                is_copy = sources.isdisjoint(written_buffers(kernel.body)) and value.lanes == 1
                is_whole = indices == tuple(loop.var for loop in loops)
                if tile.scope == SHARED and is_plain and is_copy and is_whole:
                    return nest, place
    cause = f"{tile.name} is no shared buffer that one plain nest copies from inputs."
    raise refuse(cause, kernel, 'Make one with cache_factors, or cache_read(scope="shared").')


class _Shares:
    """A copy cut into vectors, which the threads take in turns."""

    def __init__(self, kernel: Kernel, copy: For, place: Place, threads: tuple[int, int]) -> None:
        loops, self.guards, [store] = peeled((copy,))
        assert isinstance(store, Store)
        self.store, self.tile, (self.width, self.height) = store, store.target.buffer, threads
        self.extents = {loop.var: polynomial_of(loop.extent).offset for loop in loops}
        self.along, self.lanes = _widest_vector(store.value, self.extents, place.bounds())
        self.is_transposed = self.along is not loops[-1].var
        names = unused_names(kernel)
        self.held_name = names.fresh(f"{self.tile.name}_held")
        self.tx, self.ty, self.turn, self.lane = map(Var, map(names.fresh, _COUNTERS))
        self.vectors = prod(self.extents.values()) // self.lanes
        self.turns = -(-self.vectors // (self.width * self.height))
        self.number = (self.turn * self.height + self.ty) * self.width + self.tx

    def copy_at_once(self) -> Body:
        held = Buffer(self.held_name, (self.lanes,), self.tile.dtype, "local")[self.lane]
        both = (Allocate(held.buffer, self.store.origins), self._fetch(held), self._put(held))
        return self._for_each_turn(both, "serial")

    def copy_in_two_halves(self) -> tuple[Allocate, Body, Body]:
        """The registers, the nest that fills them, and the nest that stores them in the tile."""
        shape = (self.height, self.width, self.turns, self.lanes)
        registers = Buffer(self.held_name, shape, self.tile.dtype, "local")
        held = registers[self.ty, self.tx, self.turn, self.lane]
        fetch = self._for_each_turn((self._fetch(held),), "unrolled")
        put = self._for_each_turn((self._put(held),), "unrolled")
        return Allocate(registers, self.store.origins), fetch, put

    def _fetch(self, held: Load) -> For:
        return self._for_each_lane(replace(self.store, target=held), is_vector=True)

    def _put(self, held: Load) -> For:
        return self._for_each_lane(replace(self.store, value=held), not self.is_transposed)

    def _for_each_lane(self, store: Store, is_vector: bool) -> For:
        guarded = If(reduce(and_, self.guards, TRUE), (store,), origins=store.origins)
        kind: LoopKind = "vectorized" if is_vector and self.lanes > 1 else "unrolled"
        body = substitute_in((guarded,), self._position())
        return For(self.lane, as_expr(self.lanes), body, kind, store.origins)

    def _for_each_turn(self, body: Body, kind: LoopKind) -> Body:
        origins = self.store.origins
        guarded = If(self.number < self.vectors, body, origins=origins)
        turns = For(self.turn, as_expr(self.turns), (guarded,), kind, origins)
        row = For(self.tx, as_expr(self.width), (turns,), "thread_x", origins)
        return (For(self.ty, as_expr(self.height), (row,), "thread_y", origins),)

    def _position(self) -> dict[Var, Expr]:
        """Which element a lane copies: the digits of the vector's number."""
        along, run = self.along, self.extents[self.along]
        if self.is_transposed:
            run = gcd(run, max(_TRANSPOSED_RUN, self.lanes))
        across = run // self.lanes
        position, rest = (
            {along: self.number % across * self.lanes + self.lane},
            self.number // across,
        )
        is_wide = self.lanes * size_in_bytes(self.tile.dtype) == TENSOR_ALIGNMENT
        if is_wide and not self.is_transposed and across in (2, 4) and self.vectors % 32 == 0:
            # Eight such stores share a pass over the banks. Padded rows that are neighbours would
            # meet in some bank, but those that are `across` apart do not.
            together = 8 // across
            rest = rest // 8 * 8 + rest % together * across + rest % 8 // together
        for counter in (each for each in reversed(self.extents) if each is not along):
            position[counter], rest = rest % self.extents[counter], rest // self.extents[counter]
        position[along] += rest * run
        return position


def _widest_vector(value: Expr, extents: dict[Var, int], bounds: Bounds) -> tuple[Var, int]:
    """The loop along which the source runs, and how many elements a thread can read at once."""
    for counter, extent in extents.items():
        bounds = bounds.within(counter, extent)
    sources = loads(value)
    lanes = TENSOR_ALIGNMENT // max(size_in_bytes(each.dtype) for each in (value, *sources))
    while lanes > 1:
        for counter in (each for each in reversed(extents) if extents[each] % lanes == 0):
            if all(_is_aligned(each, counter, lanes, bounds) for each in sources):
                return counter, lanes
        lanes //= 2
    return min(reversed(extents), key=lambda counter: _first_step(sources, counter)), 1


def _is_aligned(element: Load, counter: Var, lanes: int, bounds: Bounds) -> bool:
    lane = Var("a lane")
    index = substitute(flat_index(element), {counter: counter * lanes + lane})
    vectors = bounds.within(counter, bounds.extents[counter] // lanes).within(lane, lanes)
    first = polynomial_of(simplify(index, vectors)) - Polynomial.atom(lane)
    is_consecutive = not any(lane in atom.variables for atom in first.atoms)
    return is_consecutive and not any(scale % lanes for scale in first.terms.values())


def _first_step(sources: list[Load], counter: Var) -> float:
    """How far the source moves from the first iteration to the second. Only speed rests on it."""
    index = flat_index(sources[0])
    start, following = (simplify(substitute(index, {counter: at})) for at in (0, 1))
    step = polynomial_of(following) - polynomial_of(start)
    if not step.is_constant:  # an index with a division, or a symbolic stride
        small = dict.fromkeys(index.variables, 64)
        step = polynomial_of(simplify(substitute(following - start, small)))
    return abs(step.offset) if step.is_constant and step.offset else inf
