"""The kernel that is played with, and what has been worked out about it."""

from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from math import prod

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.interpreter.kernels import concrete_shape
from tensorglass.compiler.ir.accesses import allocated_buffers
from tensorglass.compiler.ir.flops import count_flops
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.schedule.lookup import ScheduleError
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.strategies.default import default_schedule
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.runtime.core.once import cached_property
from tensorglass.workbench.session.playground.controls import Arrangement, Controls, arrange
from tensorglass.workbench.session.playground.pictures import Picture, pictures_of
from tensorglass.workbench.session.playground.timeline import Timeline
from tensorglass.workbench.session.session import Session

_USUAL_SIZES = (1024, 256, 64, 16, 4)  # a symbolic size starts at the first that is cheap
_VECTOR_SIZE = 65536  # tried first if no buffer has several axes
_CHEAP_FLOPS, _CHEAP_BYTES = 50_000_000, 4_000_000
_LAST_RESORT_SIZE = 16
_MOST_BYTES = 1_000_000_000
_LARGEST_SIZE = 1 << 30

Sizes = tuple[int, ...]  # a value for each of the kernel's symbolic sizes


class Subject:
    def __init__(self, start: Schedule, target: Target, step: int | None = None) -> None:
        self.start = start  # the controls add their steps to this
        self.naive = start.start
        self.target = target
        self.step = step  # of the trace, which made the kernel; None for a user's own
        self.arrangement = lru_cache(maxsize=32)(self._arrangement)
        self.drawing = lru_cache(maxsize=4)(self._drawing)

    @cached_property
    def default(self) -> Kernel | None:
        """The kernel, asking for the default schedule, if one of the strategies fits it."""
        if len(self.naive.outputs) != 1:
            return None
        try:
            default_schedule(self.naive, self.target)
        except ScheduleError:
            return None
        return replace(self.naive, auto_schedule=True)

    def sizes(self, chosen: Mapping[str, int]) -> Sizes:
        """Check the user's sizes, and fill in the rest."""
        for name, size in chosen.items():
            if type(size) is not int or not 1 <= size <= _LARGEST_SIZE:
                remedy = f"Give a whole number from 1 to {_LARGEST_SIZE:,}."
                raise BadValueError(f"{name} cannot be {size!r}.", remedy=remedy)
        return tuple(chosen.get(var.name, self._usual_size) for var in self.naive.sizes)

    def values(self, sizes: Sizes) -> dict[Var, int]:
        return dict(zip(self.naive.sizes, sizes, strict=True))

    def flops(self, sizes: Sizes) -> int:
        return evaluate_dim(count_flops(self.naive), self.values(sizes))

    def require_small(self, kernel: Kernel, sizes: Sizes) -> None:
        if (size := self._bytes(kernel, sizes)) > _MOST_BYTES:
            raise BadValueError(
                f"The buffers take {size / 1e9:,.1f} GB, and the limit is {_MOST_BYTES / 1e9} GB.",
                remedy="Choose smaller sizes.",
            )

    def to_python(self, schedule: Schedule) -> str:
        calls = "".join(f"\n        .{step}" for step in schedule.steps)
        text = f"def schedule(kernel):\n    return (\n        tg.Schedule(kernel){calls}\n    )\n"
        if self.step is None:
            return text
        return f"# For trace.steps[{self.step}].after[{self.naive.name!r}]\n{text}"

    @cached_property
    def _usual_size(self) -> int:
        has_vectors_only = all(buffer.rank <= 1 for buffer in self.naive.params)
        for size in (_VECTOR_SIZE, *_USUAL_SIZES) if has_vectors_only else _USUAL_SIZES:
            sizes = (size,) * len(self.naive.sizes)
            try:
                is_small = self._bytes(self.naive, sizes) <= _CHEAP_BYTES
            except BadValueError:  # so small that a shape is negative
                break
            if is_small and self.flops(sizes) <= _CHEAP_FLOPS:
                return size
        return _LAST_RESORT_SIZE

    def _bytes(self, kernel: Kernel, sizes: Sizes) -> int:
        values = self.values(sizes)
        try:
            return sum(
                prod(concrete_shape(buffer.shape, values)) * size_in_bytes(buffer.dtype)
                for buffer in (*kernel.params, *allocated_buffers(kernel.body))
            )
        except MemoryError:
            return 2**63

    def _arrangement(self, controls: Controls) -> Arrangement:
        return arrange(self.start, controls, self.target)

    def _drawing(self, controls: Controls, sizes: Sizes) -> tuple[Timeline, list[Picture]]:
        kernel = self.arrangement(controls).schedule.kernel
        self.require_small(kernel, sizes)
        timeline = Timeline(kernel, self.values(sizes))
        return timeline, pictures_of(timeline)


def naive_kernels(trace: Trace) -> dict[str, tuple[Kernel, int | None]]:
    """By name: each kernel before any schedule, and the step that made it, if one did."""
    found: dict[str, tuple[Kernel, int | None]] = {k.name: (k, None) for k in trace.source.kernels}
    for index, step in enumerate(trace.steps):
        if step.name == "InsertChecks":  # compiling the result will insert them again
            found |= {kernel.name: (kernel, None) for kernel in step.before.kernels}
        if step.name == "LowerOperators":
            return {k.name: found.get(k.name, (k, index)) for k in step.after.kernels} | found
    return found


def subject_of(session: Session, branch: int, name: str) -> Subject:
    trace = session.trace(branch)
    kernels = naive_kernels(trace)
    if name not in kernels:
        raise UnknownNameError(f"There is no kernel {name!r}.", remedy="Choose one from the list.")
    kernel, step = kernels[name]
    key = ("playground", branch, name)
    return session.remember(key, lambda: Subject(Schedule(kernel), trace.target, step))


def start_from(session: Session, schedule: Schedule) -> None:
    """The session compiled this schedule's kernel. Let the playground know its steps too."""
    trace = session.trace(0)
    [name] = (kernel.name for kernel in trace.source.kernels)
    session.remember(("playground", 0, name), lambda: Subject(schedule, trace.target))
