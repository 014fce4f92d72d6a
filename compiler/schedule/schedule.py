"""`Schedule`: a kernel, and the steps that made it. Every step returns a new schedule."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.hiding import without_hiding
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.schedule import (
    barriers,
    binding,
    caching,
    cooperating,
    factor_caching,
    inlining,
    long_sums,
    marking,
    padding,
    prefetching,
    reorder,
    reshaping,
    rfactor,
    spreading,
    stages,
    tensorizing,
)
from tensorglass.compiler.schedule.definedness import require_safe_extents
from tensorglass.compiler.schedule.lookup import loop_names, require_scope, unused_names
from tensorglass.runtime.core.display import Displayable
from tensorglass.runtime.core.errors import BadTypeError, BadValueError


@dataclass(frozen=True)
class ScheduleStep:
    """One call of a `Schedule` method, as plain data."""

    primitive: str
    args: tuple[Any, ...]
    options: tuple[tuple[str, Any], ...] = ()

    def __str__(self) -> str:
        named = (f"{name}={value!r}" for name, value in self.options)
        given = (arg.name if isinstance(arg, Kernel) else repr(arg) for arg in self.args)
        return f"{self.primitive}({', '.join([*given, *named])})"


_PRIMITIVES = (
    *("split", "fuse", "reorder", "parallel", "vectorize", "unroll"),
    *("compute_at", "cache_read", "cache_write", "rfactor", "prefetch"),
    *("add_loop", "pad", "tensorize"),
    *("inline", "split_sum", "cache_factors", "set_layout", "set_scope"),
    *("spread", "bind", "load_together", "reduce_in_warp", "tensorize_mma"),
)


class Schedule(Displayable):
    """A kernel, and the steps that have changed how it runs. Each step returns a new one.

    Steps name loops and buffers as the kernel's text does. A step that could change the
    result is refused, with the dependence that forbids it.
    """

    def __init__(self, kernel: Kernel) -> None:
        if not isinstance(kernel, Kernel):
            raise BadTypeError(
                f"A schedule starts from a kernel, not a {type(kernel).__name__}.",
                remedy="Make one with @tg.kernel or tg.te.kernel, or take mod[name].",
            )
        kernel = without_hiding(kernel)
        self.kernel = replace(kernel, auto_schedule=False, flops=count_flops(kernel), in_place=())
        self.start = self.kernel  # as it was before the first step
        self.steps: tuple[ScheduleStep, ...] = ()

    def __repr__(self) -> str:
        return "".join(f"# {step}\n" for step in self.steps) + str(self.kernel)

    @property
    def loops(self) -> list[str]:
        """The names that steps can refer to."""
        return loop_names(self.kernel.body)

    def _then(self, kernel: Kernel, primitive: str, *args: Any, **options: Any) -> Schedule:
        tensorizing.require_instructions_intact(self.kernel, kernel, primitive)
        require_safe_extents(self.kernel, kernel, primitive)
        following = Schedule(barriers.kept_in_step(self.kernel, kernel, primitive))
        following.start = self.start
        given = tuple((name, value) for name, value in options.items() if value is not None)
        following.steps = (*self.steps, ScheduleStep(primitive, args, given))
        return following

    def _fresh(self, hint: str) -> str:
        return unused_names(self.kernel).fresh(hint)

    def replay(self, steps: Iterable[ScheduleStep]) -> Schedule:
        """Apply recorded steps, checking each again."""
        schedule = self
        for step in steps:
            if not isinstance(step, ScheduleStep) or step.primitive not in _PRIMITIVES:
                raise BadValueError(f"{step} is not a schedule step.", remedy="Pass other.steps.")
            schedule = getattr(schedule, step.primitive)(*step.args, **dict(step.options))
        return schedule

    def split(self, loop: str, factor: int, *, names: tuple[str, str] | None = None) -> Schedule:
        """Make `loop_outer` and `loop_inner`, with a guard unless `factor` divides the extent.

        for i in range(n):   ->   for i_outer in range((n + 7) // 8):
                                      for i_inner in range(8):
                                          if i_outer * 8 + i_inner < n:
        """
        if names is None:
            names = (self._fresh(f"{loop}_outer"), self._fresh(f"{loop}_inner"))
        if not isinstance(names, tuple | list) or len(names) != 2:
            raise BadTypeError("A split makes two loops.", remedy='Pass names=("outer", "inner").')
        kernel = reshaping.split(self.kernel, loop, factor, names)
        return self._then(kernel, "split", loop, factor, names=tuple(names))

    def fuse(self, *loops: str, name: str | None = None) -> Schedule:
        """Make one loop of directly nested ones.

        for i in range(4):       ->   for i_j in range(32):
            for j in range(8):            # i is i_j // 8, and j is i_j % 8
        """
        name = name or self._fresh("_".join(map(str, loops)))
        return self._then(reshaping.fuse(self.kernel, loops, name), "fuse", *loops, name=name)

    def add_loop(self, around: str | None, *, name: str | None = None) -> Schedule:
        """Wrap a loop, or with None the whole body, in one that runs once. Split and padded, it
        makes a vector a matrix."""
        name = name or self._fresh("once")
        kernel = reshaping.add_loop(self.kernel, around, name)
        return self._then(kernel, "add_loop", around, name=name)

    def reorder(self, *loops: str) -> Schedule:
        """Sink each loop until it is inside those named before it. Sums may be reassociated."""
        return self._then(reorder.reorder(self.kernel, loops), "reorder", *loops)

    def parallel(self, loop: str) -> Schedule:
        """Share the iterations among the threads."""
        return self._then(marking.mark(self.kernel, loop, "parallel"), "parallel", loop)

    def vectorize(self, loop: str) -> Schedule:
        """Run the iterations as the lanes of a vector. The extent must be a constant."""
        return self._then(marking.mark(self.kernel, loop, "vectorized"), "vectorize", loop)

    def unroll(self, loop: str) -> Schedule:
        """Repeat the body once for each iteration. The extent must be a constant."""
        return self._then(marking.mark(self.kernel, loop, "unrolled"), "unroll", loop)

    def compute_at(self, buffer: str, loop: str) -> Schedule:
        """Compute, at the top of each iteration of `loop`, just the part of `buffer` it reads."""
        return self._then(stages.compute_at(self.kernel, buffer, loop), "compute_at", buffer, loop)

    def cache_write(
        self, buffer: str, *, name: str | None = None, scope: str | None = None
    ) -> Schedule:
        """Compute `buffer` in a local one, which `compute_at` can move, and then copy it out."""
        name = name or self._fresh(f"{buffer}_local")
        kernel = stages.cache_write(self.kernel, buffer, name, require_scope(self.kernel, scope))
        return self._then(kernel, "cache_write", buffer, name=name, scope=scope)

    def cache_read(
        self,
        buffer: str,
        loop: str,
        *,
        name: str | None = None,
        read: int = 0,
        layout: caching.Layout = "reading",
        scope: str | None = None,
    ) -> Schedule:
        """Copy what an iteration of `loop` reads of `buffer` into a local buffer, laid out in
        "reading" or in "memory" order, or along a tuple of loops. `read` says which load is meant,
        if there are several."""
        name = name or self._fresh(f"{buffer}_packed")
        memory = require_scope(self.kernel, scope)
        kernel = caching.cache_read(self.kernel, buffer, loop, name, read, layout, memory)
        return self._then(
            kernel, "cache_read", buffer, loop, name=name, read=read, layout=layout, scope=scope
        )

    def rfactor(self, loop: str, *, name: str | None = None, fold: str | None = None) -> Schedule:
        """Keep one partial result of a reduction for each iteration of `loop`. `fold` gives the
        loop that combines them a name of its own."""
        name = name or self._fresh("partial")
        kernel = rfactor.rfactor(self.kernel, loop, name, fold)
        return self._then(kernel, "rfactor", loop, name=name, fold=fold)

    def prefetch(self, buffer: str, *, ahead: str, at: str) -> Schedule:
        """Fetch what the next iteration of `ahead` reads, a little in each iteration of `at`."""
        kernel = prefetching.prefetch(self.kernel, buffer, ahead, at)
        return self._then(kernel, "prefetch", buffer, ahead=ahead, at=at)

    def pad(self, loop: str) -> Schedule:
        """Fill the cached factors of a sum of products with zeros, so that it needs no guards."""
        return self._then(padding.pad(self.kernel, loop), "pad", loop)

    def tensorize(self, loop: str, instruction: Kernel) -> Schedule:
        """Run the nest from `loop` inwards as one instruction, which a kernel describes."""
        kernel = tensorizing.tensorize(self.kernel, loop, instruction)
        return self._then(kernel, "tensorize", loop, instruction)

    def inline(self, buffer: str) -> Schedule:
        """Compute each element of a stage anew wherever it is read."""
        return self._then(inlining.inline(self.kernel, buffer), "inline", buffer)

    def split_sum(self, loop: str, size: int, *, name: str | None = None) -> Schedule:
        """Reduce each `size` iterations in a first nest, and those results in a second."""
        name = name or self._fresh("parts")
        kernel = long_sums.split_sum(self.kernel, loop, size, name)
        return self._then(kernel, "split_sum", loop, size, name=name)

    def cache_factors(
        self,
        loop: str,
        layouts: tuple[tuple[str, ...], tuple[str, ...]],
        *,
        names: tuple[str, str] | None = None,
        padding: int = 0,
    ) -> Schedule:
        """Copy the factors of the sum of products in `loop` into shared tiles, with an axis for
        each loop of their layout. Zeros fill partial tiles, so the sum needs no guards."""
        names = names or (self._fresh("a_tile"), self._fresh("b_tile"))
        kernel = factor_caching.cache_factors(self.kernel, loop, layouts, names, padding)
        return self._then(kernel, "cache_factors", loop, layouts, names=names, padding=padding)

    def set_layout(self, buffer: str, loops: tuple[str, ...]) -> Schedule:
        """Give a buffer that the kernel allocates one axis for each of these loops."""
        kernel = binding.set_layout(self.kernel, buffer, loops)
        return self._then(kernel, "set_layout", buffer, loops)

    def set_scope(self, buffer: str, scope: str) -> Schedule:
        """Move a buffer that the kernel allocates to another kind of memory, such as "shared"."""
        return self._then(binding.set_scope(self.kernel, buffer, scope), "set_scope", buffer, scope)

    def bind(self, loop: str, axis: str) -> Schedule:
        """Run each iteration as a GPU block or thread. Barriers appear where they are needed."""
        return self._then(binding.bind(self.kernel, loop, axis), "bind", loop, axis)

    def load_together(
        self, buffer: str, threads: tuple[int, int], *, ahead: bool = False
    ) -> Schedule:
        """Share the copy that fills a shared buffer among x by y threads. With `ahead`, they read
        the next tile into registers while this one is in use."""
        kernel = cooperating.load_together(self.kernel, buffer, threads, ahead)
        return self._then(kernel, "load_together", buffer, threads, ahead=ahead)

    def reduce_in_warp(self, loop: str) -> Schedule:
        """Run 32 iterations of `t = t + ...` as the lanes of a warp, which fold by shuffles."""
        return self._then(binding.reduce_in_warp(self.kernel, loop), "reduce_in_warp", loop)

    def tensorize_mma(self, loop: str) -> Schedule:
        """Run the sum from `loop` inwards on the tensor cores. Its counter is the lane."""
        return self._then(binding.tensorize_mma(self.kernel, loop), "tensorize_mma", loop)

    def spread(self, threads: int) -> Schedule:
        """Give each independent iteration of each unbound nest a GPU thread, so many to a block."""
        return self._then(spreading.spread(self.kernel, threads), "spread", threads)
