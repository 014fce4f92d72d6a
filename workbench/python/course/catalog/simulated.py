"""Exercises on GPU kernels, which are judged by what the simulator counts."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from math import ceil, prod
from textwrap import dedent
from typing import Any

import numpy as np

from tensorglass.compiler.driver.checking.faults import compare
from tensorglass.compiler.driver.gpu_checking.check import check_gpu
from tensorglass.compiler.driver.gpu_checking.report import AccessCounts, GpuReport, KernelReport
from tensorglass.compiler.driver.gpu_checking.traffic import SECTOR_BYTES
from tensorglass.compiler.ir.gpu import is_thread_loop
from tensorglass.compiler.ir.loops import Kernel, walk
from tensorglass.compiler.ir.values import TensorType
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import Array
from tensorglass.runtime.core.errors import Error
from tensorglass.runtime.executable.gpu import WARP_SIZE
from tensorglass.workbench.course.base import Exercise, smaller_given

Shape = tuple[int, int]


class KernelExercise(Exercise):
    """A case is the shape of a matrix. The answer takes its sizes, and returns a kernel's text."""

    def __init__(
        self,
        name: str,
        *,
        reference: Callable[[Array], Array],
        goal: Callable[[Array, KernelReport], str | None],
        **options: Any,
    ) -> None:
        super().__init__(name, **options)
        self._reference, self._goal = reference, goal

    def attempt(self, answer: Any, case: Shape) -> Any:
        return answer(*case)

    def validity(self, case: Shape, result: Any) -> str | None:
        if not isinstance(result, str):
            return f"The answer must return a kernel's text, not a {type(result).__name__}."
        x = _matrix(case)
        wanted = [TensorType(each.shape, "f32") for each in (x, self._reference(x))]
        try:
            module = parse(result, source_name="your kernel")
            kernel = module.functions.get("main")
            if not isinstance(kernel, Kernel) or len(module.functions) > 1:
                return "The text must define one kernel, called main, and nothing else."
            if [*kernel.input_types, *kernel.result_types] != wanted or len(kernel.outputs) != 1:
                return f"The kernel must be main(x: {wanted[0]}, y: Out[{wanted[1]}])."
            if not any(map(is_thread_loop, walk(kernel.body))):
                return "The kernel has no thread loop. Write one, as in `for t in thread_x(32)`."
            _simulated(result, case)
        except Error as error:
            return str(error)
        return None

    def equivalence(self, case: Shape, result: str) -> str | None:
        report = _simulated(result, case)
        if report.faults:
            return str(report.faults[0])
        fault = compare([report.result], [self._reference(_matrix(case))])
        return f"The kernel computes something else. {fault.message}" if fault else None

    def goal(self, case: Shape, result: str) -> str | None:
        [counts] = _simulated(result, case).kernels.values()
        return self._goal(_matrix(case), counts)

    def smaller(self, case: Shape) -> Iterator[Shape]:
        """Each idea costs a compilation, so try only the smaller given cases."""
        return smaller_given(self, case, prod)

    def describe(self, case: Shape, result: Any) -> dict[str, str]:
        sections = {"Input": f"x: {TensorType(case, 'f32')}"}
        if isinstance(result, str):
            sections["Your kernel"] = dedent(result).strip()
        if not self.validity(case, result):
            [counts] = _simulated(result, case).kernels.values()
            sections["Simulated cost of each access"] = "\n".join(map(_cost, counts.accesses))
        return sections


def _matrix(shape: Shape) -> Array:
    return np.random.default_rng(0).uniform(1, 2, shape).astype(np.float32)


@lru_cache(maxsize=1)  # all three questions ask about the same run
def _simulated(text: str, shape: Shape) -> GpuReport:
    return check_gpu(parse(text, source_name="your kernel"), _matrix(shape))


def _cost(access: AccessCounts) -> str:
    verb = "store" if access.is_write else "load"
    unit = "sectors" if access.scope == "global" else "passes"
    costs = f"{access.transactions:,} {unit} for {access.requests:,} requests"
    return f"The {verb} of {access.element} takes {costs}."


def small_blocks(counts: KernelReport) -> str | None:
    threads = min(prod(launch.block) for launch in counts.launches)
    if threads < WARP_SIZE:
        return f"A block uses only {threads} of the {WARP_SIZE} lanes of its warp."
    return None


def wasted_sectors(accesses: list[AccessCounts], *tensors: Array) -> str | None:
    """Totals, since a kernel with one lane at work would be coalesced request by request."""
    in_global = [each for each in accesses if each.scope == "global"]
    moved = sum(each.transactions for each in in_global)
    needed = sum(ceil(each.nbytes / SECTOR_BYTES) for each in tensors)
    if moved <= needed:
        return None
    worst = max(in_global, key=lambda each: each.transactions)
    return f"It moves {moved:,} simulated sectors, where {needed:,} would do. {_cost(worst)}"


def bank_conflicts(counts: KernelReport) -> str | None:
    if not counts.bank_conflicts:
        return None
    worst = max(counts.accesses, key=lambda each: each.bank_conflicts)
    return f"Bank conflicts add {counts.bank_conflicts:,} simulated passes. {_cost(worst)}"
