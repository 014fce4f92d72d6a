"""Random schedule steps.

A blind choice would never reach a step such as `tensorize`, which needs several others before it.
So most schedules follow a recipe, with random numbers in it, with steps left out, and with blind
ones in between. A step that the schedule refuses is simply skipped.
"""

from collections import Counter
from contextlib import suppress
from functools import cache

import tensorglass as tg
from tensorglass.compiler.ir.accesses import accesses, allocated_buffers, placed
from tensorglass.compiler.ir.gpu import is_collective
from tensorglass.compiler.ir.loops import BLOCK_AXES, THREAD_AXES, Allocate, For
from tensorglass.compiler.schedule.lookup import ScheduleError, unused_names

_FACTORS = [1, 2, 2, 3, 4, 4, 4, 5, 8, 8, 16]
_MOST_COPIES = 16  # that unrolling may make of a statement, since LLVM takes long over them


class Scheduler:
    """Holds the schedule so far, also after a step has failed in an unexpected way."""

    def __init__(self, kernel, rng):
        self.schedule, self.rng = tg.Schedule(kernel), rng
        self.tried, self.last_tried = Counter(), None
        self.noise = rng.choice([0, 0, 0.1, 0.2])

    def for_cpu(self):
        recipes = [self.wander, self.wander, self.staged]
        if self.stages():
            recipes += [self.staged] * 2
        if self.updates():
            recipes += [self.register_tile, self.partial_sums]
        if self.product():
            recipes += [self.instruction] * 2
        self.rng.choice(recipes)()
        for _ in range(self.rng.randrange(5)):
            self.mark()
        for _ in range(self.rng.choice([0, 0, 0, 1, 2])):
            self.reshape()

    def for_gpu(self):
        recipes = [self.spread_out, self.blocks_and_threads, self.blocks_and_threads]
        if self.updates():
            recipes += [self.warp_reduction]
        if self.product():
            recipes += [self.shared_tiles] * 3
            if self.kernel.inputs[0].dtype in ("f16", "bf16"):
                recipes += [self.tensor_cores] * 6
        self.rng.choice(recipes)()
        if self.chance(0.3):
            self.rng.choice([self.mark, self.reshape, self.bind_any])()
        if self.chance(0.7):
            self.attempt("spread", self.rng.choice([1, 3, 4, 32]))

    @property
    def kernel(self):
        return self.schedule.kernel

    def chance(self, probability):
        return self.rng.random() < probability

    def attempt(self, step, *args, **options):
        self.tried[step] += 1
        self.last_tried = (step, args, options)
        with suppress(ScheduleError):
            self.schedule = getattr(self.schedule, step)(*args, **options)

    def follow(self, step, *args, **options):
        """One step of a recipe."""
        if self.chance(self.noise / 2):
            self.reshape()
        if not self.chance(self.noise / 2):
            self.attempt(step, *args, **options)

    def fresh(self, hint):
        return unused_names(self.kernel).fresh(hint)

    def split(self, loop, factor):
        names = self.fresh(f"{loop}o"), self.fresh(f"{loop}i")
        self.follow("split", loop, factor, names=names)
        return names

    # What there is to choose from.

    def nests(self):
        """For each loop, the names of those around it, and its own."""
        loops = ((s, place) for s, place in placed(self.kernel.body) if isinstance(s, For))
        return [[v.name for v in (*place.counters, s.var)] for s, place in loops] or [["none"]]

    def any_nest(self):
        return max(self.rng.choices(self.nests(), k=3), key=len)

    def locals(self):
        return [buffer.name for buffer in allocated_buffers(self.kernel.body)] or ["none"]

    def stages(self):
        return [stmt.buffer.name for stmt in self.kernel.body if isinstance(stmt, Allocate)]

    def reads(self, of=None):
        found = [a for a in accesses(self.kernel.body) if not a.is_write and a.place.loops]
        return [access for access in found if of in (None, access.buffer.name)]

    def updates(self):
        return [access for access in self.reads() if access.reduction]

    def product(self):
        """The last update that lies in two loops or more, and that reads two other elements."""
        for update in reversed(self.updates()):
            factors = [a for a in self.reads() if a.place.loops == update.place.loops]
            if len(update.place.loops) > 1 and len(factors) == 3:
                return update
        return None

    # Blind steps.

    def reshape(self):
        rng, nest = self.rng, self.any_nest()
        loop, start = rng.choice(nest), rng.randrange(max(len(nest) - 1, 1))
        match rng.randrange(20):
            case 0 | 1 | 2 | 3 | 4:
                self.attempt("split", loop, rng.choice(_FACTORS))
            case 5 | 6:
                self.attempt("fuse", *nest[start : start + rng.choice([2, 2, 3])])
            case 7 | 8 | 9 | 10 | 11:
                self.attempt("reorder", *rng.sample(nest, min(len(nest), rng.randint(2, 4))))
            case 12 | 13 | 14 if self.reads():
                self.cache_any(rng.choice([None, None, "sram"]))
            case 15 if self.reads():
                read = rng.choice(self.reads())
                loops = _counters(read)
                self.attempt("prefetch", read.buffer.name, ahead=rng.choice(loops), at=loops[-1])
            case 16 | 17 if self.updates():
                loop = rng.choice(_counters(rng.choice(self.updates()))[-2:])
                if self.chance(0.6):
                    self.attempt("rfactor", loop, fold=rng.choice([None, self.fresh("fold")]))
                else:
                    self.attempt("split_sum", loop, rng.choice(_FACTORS))
            case 18:
                self.attempt("add_loop", rng.choice([None, loop, loop]))
            case _:
                self.rng.choice([self.stage, self.stage, self.rehouse])()

    def cache_any(self, scope):
        read = self.rng.choice(self.reads())
        loops, name = _counters(read), read.buffer.name
        host = self.rng.randrange(len(loops))
        inside = loops[host + 1 :]
        layout = self.rng.choice(["reading", "memory", tuple(self.rng.sample(inside, len(inside)))])
        which = self.rng.randrange(len(self.reads(of=name)))
        self.attempt("cache_read", name, loops[host], read=which, layout=layout, scope=scope)

    def stage(self):
        name = self.rng.choice(self.stages() or [None])
        match self.rng.randrange(4):
            case 0 if name:
                self.attempt("inline", name)
            case 1 | 2 if name and self.reads(of=name):
                self.attempt("compute_at", name, self.rng.choice(_counters(self.reads(name)[-1])))
            case _:
                self.attempt("cache_write", self.rng.choice(self.kernel.outputs).name)

    def rehouse(self):
        name = self.rng.choice(self.locals())
        if self.chance(0.3) or not self.reads(of=name):
            self.attempt("set_scope", name, self.rng.choice(["local", "", "sram", "shared"]))
        else:
            loops = _counters(self.rng.choice(self.reads(of=name)))
            chosen = self.rng.sample(loops, self.rng.randint(1, len(loops)))
            self.attempt("set_layout", name, tuple(chosen))

    def mark(self):
        nest = self.any_nest()
        match self.rng.choice(["parallel", "vectorize", "vectorize", "unroll"]):
            case "parallel":
                self.attempt("parallel", self.rng.choice([nest[0], *nest]))
            case "vectorize":
                self.attempt("vectorize", self.rng.choice([nest[-1], nest[-1], *nest]))
            case "unroll":
                self.unroll(self.rng.choice(nest))

    def unroll(self, name):
        for _, place in placed(self.kernel.body):
            copies = 1
            for loop in place.loops:
                if loop.kind == "unrolled" or loop.var.name == name:
                    copies *= getattr(loop.extent, "value", 1)
            if copies > _MOST_COPIES:
                return
        self.attempt("unroll", name)

    def bind_any(self):
        self.attempt("bind", self.rng.choice(self.any_nest()), self.rng.choice(THREAD_AXES))

    # Recipes.

    def wander(self):
        for _ in range(self.rng.randint(1, 6)):
            self.reshape()

    def staged(self):
        if self.chance(0.3):
            self.split(self.rng.choice(self.nests()[-1]), self.rng.choice(_FACTORS))
        for _ in range(self.rng.randint(2, 5)):
            self.stage()
        self.wander()

    def local_sum(self, update):
        """Keep a reduction's result in a scalar. Return the loops around it, and its own."""
        if update.element.indices and update.buffer in self.kernel.outputs:
            name, loops = self.fresh("sums"), _counters(update)
            self.follow("cache_write", update.buffer.name, name=name)
            self.follow("compute_at", name, loops[: len(update.element.indices)][-1])
        *spatial, reduced = _counters(update)
        return spatial, reduced

    def tile(self, rows, columns, depth, order):
        """Cut the product into tiles, whose loops i, j and k come in that `order`."""
        spatial, reduced = self.local_sum(self.product())
        if len(spatial) == 1:
            spatial.insert(0, self.fresh("once"))
            self.follow("add_loop", spatial[1], name=spatial[0])
        down, i = self.split(spatial[-2], rows)
        across, j = self.split(spatial[-1], columns)
        step, k = self.split(reduced, depth)
        inner = {"i": i, "j": j, "k": k}
        self.follow("reorder", down, across, step, *(inner[each] for each in order))
        return [*spatial[:-2], down, across], step, (i, j, k)

    def register_tile(self):
        spatial, reduced = self.local_sum(self.rng.choice(self.updates()))
        pairs = [self.split(loop, self.rng.choice(_FACTORS)) for loop in spatial[-2:]]
        self.follow("reorder", *(outer for outer, _ in pairs), reduced, *(i for _, i in pairs))
        if self.reads() and self.chance(0.5):
            self.cache_any(None)
        if pairs:
            self.follow("vectorize", pairs[-1][1])
            self.unroll(pairs[0][1] if len(pairs) == 2 else pairs[0][0])

    def partial_sums(self):
        *spatial, reduced = _counters(self.rng.choice(self.updates()))
        if spatial and self.chance(0.3):  # There and back, which leaves the guard in the sum.
            _, row = self.split(spatial[-1], self.rng.choice(_FACTORS))
            self.follow("reorder", reduced, row)
            self.follow("reorder", row, reduced)
        if self.chance(0.2):
            self.follow("split_sum", reduced, self.rng.choice(_FACTORS))
        outer, inner = self.split(reduced, self.rng.choice(_FACTORS))
        if self.chance(0.7):
            self.follow("rfactor", self.rng.choice([inner, inner, outer]))
        self.follow("vectorize", inner)
        if self.chance(0.5):
            self.unroll(outer)

    def instruction(self):
        update, sizes = self.product(), self.rng.choices([1, 2, 3, 4], k=3)
        factors = [a for a in self.reads() if a.place.loops == update.place.loops][1:]
        _, step, (i, j, k) = self.tile(*sizes, order="kij")
        for factor, layout in zip(factors, [(i, k), (k, j)], strict=True):
            self.follow("cache_read", factor.buffer.name, step, layout=layout)
        self.follow("pad", k)
        self.follow("tensorize", k, _multiply_add(update.buffer.dtype, *sizes, self.chance(0.5)))

    def spread_out(self):
        if self.chance(0.7):
            self.rng.choice([self.wander, self.staged])()
        self.attempt("spread", self.rng.choice([1, 2, 5, 32, 64]))

    def bind_blocks(self, loops):
        for loop, axis in zip(loops, self.rng.sample(BLOCK_AXES, 3), strict=False):
            self.follow("bind", loop, axis)

    def share_what_blocks_hold(self):
        """The compiler refuses a local buffer that several threads use."""
        for stmt, place in list(placed(self.kernel.body)):
            if isinstance(stmt, Allocate) and place.loops and is_collective(place.loops[-1]):
                self.follow("set_scope", stmt.buffer.name, "shared")

    def blocks_and_threads(self):
        for _ in range(self.rng.randrange(4)):
            self.stage()
        block, *inner = self.any_nest()
        if not inner or self.chance(0.4):
            block, first = self.split(block, self.rng.choice(_FACTORS))
            inner.insert(0, first)
        if self.chance(0.5):
            inner[-1] = self.rng.choice(self.split(inner[-1], self.rng.choice(_FACTORS)))
        self.bind_blocks([block])
        if self.reads() and self.chance(0.5):
            self.cache_any("shared")
        for loop, axis in zip(inner[:2], self.rng.sample(THREAD_AXES, 3), strict=False):
            self.follow("bind", loop, axis)
        for _ in range(self.rng.randrange(4)):
            self.bind_any()
        if self.chance(0.3):
            self.load_together(self.rng.choice(self.locals()), (self.rng.choice([2, 4]), 1))
        self.share_what_blocks_hold()

    def load_together(self, name, threads):
        self.follow("load_together", name, threads, ahead=self.chance(0.4))

    def warp_reduction(self):
        spatial, reduced = self.local_sum(self.rng.choice(self.updates()))
        self.bind_blocks(spatial)
        step, lane = self.split(reduced, 32)
        fold, lanes = self.fresh("fold"), self.fresh("lanes")
        self.follow("rfactor", lane, name=lanes, fold=fold)
        self.follow("reorder", lane, step)
        self.follow("reduce_in_warp", fold)
        self.follow("bind", lane, "thread_x")
        self.share_what_blocks_hold()
        if self.chance(0.5):
            self.follow("set_scope", lanes, "local")

    def lay_out_sums(self, loop, layout):
        for update in self.updates():
            if loop in _counters(update):
                self.follow("set_layout", update.buffer.name, layout)

    def shared_tiles(self):
        own_rows, own_columns, width, height = self.rng.choices([1, 2, 2, 4], k=4)
        depth = self.rng.choice([1, 3, 4, 8])
        blocks, step, (i, j, k) = self.tile(own_rows * height, own_columns * width, depth, "ijk")
        self.bind_blocks(blocks)
        tiles = self.fresh("left"), self.fresh("right")
        layouts = tuple(tuple(self.rng.sample(axes, 2)) for axes in [(i, k), (k, j)])
        self.follow("cache_factors", step, layouts, names=tiles, padding=self.rng.choice([0, 1, 4]))
        (ty, i), (tx, j) = self.split(i, own_rows), self.split(j, own_columns)
        self.follow("reorder", ty, tx, k, i, j)
        self.lay_out_sums(tx, (ty, tx, i, j))
        if self.chance(0.5):
            self.follow("vectorize", j)
        self.follow("bind", tx, "thread_x")
        self.follow("bind", ty, "thread_y")
        for name in tiles:
            if self.chance(0.7):
                self.load_together(name, self.rng.choice([(width, height), (3, 1), (8, 2)]))

    def tensor_cores(self):
        blocks, step, (row, column, k) = self.tile(16, 8, 16, "ijk")
        self.bind_blocks(blocks)
        tiles, lane = (self.fresh("left"), self.fresh("right")), self.fresh("lane")
        layouts = (row, k), self.rng.choice([(k, column), (column, k)])
        self.follow("cache_factors", step, layouts, names=tiles, padding=self.rng.choice([0, 8]))
        (half, group), (member, pair) = self.split(row, 8), self.split(column, 2)
        self.follow("reorder", group, member, half, pair, k)
        self.follow("fuse", group, member, name=lane)
        self.lay_out_sums(lane, (lane, half, pair))
        self.follow("tensorize_mma", lane)
        self.follow("bind", lane, "thread_x")
        if self.chance(0.3):
            self.load_together(self.rng.choice(tiles), (32, 1))


def _counters(access):
    return [counter.name for counter in access.place.counters]


@cache
def _multiply_add(dtype, rows, columns, depth, has_vectors):
    a, b, c = (f"{dtype}[{m}, {n}]" for m, n in [(rows, depth), (depth, columns), (rows, columns)])
    return tg.parse(f"""
        @kernel
        def multiply_add(a: {a}, b: {b}, c: Out[{c}]):
            for k in range({depth}):
                for i in range({rows}):
                    for j in {"vectorized" if has_vectors else "range"}({columns}):
                        c[i, j] += a[i, k] * b[k, j]
    """).kernels[0]
