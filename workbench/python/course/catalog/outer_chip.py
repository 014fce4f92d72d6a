"""How the project's track B is judged: a partition and schedules for a chip of outer products."""

from collections.abc import Collection, Set
from dataclasses import replace
from itertools import combinations
from math import ceil, prod
from typing import Any

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.driver.checking.cases import Case
from tensorglass.compiler.ir.accesses import accesses, allocated_buffers, placed
from tensorglass.compiler.ir.loops import For, Kernel
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.schedule.matching import MismatchError, matched
from tensorglass.compiler.strategies import nest
from tensorglass.compiler.text.parser import parse
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.workbench.course.catalog.offloading import ACCELERATOR, planned
from tensorglass.workbench.course.kinds.programs import ProgramExercise

REQUIRED, OPTIONAL = ("matmul",), ("add", "multiply", "relu")
SRAM_BYTES = 5120
TILE = 8
PRODUCTS_FOR_EACH_LOAD = 16

[OUTER8] = parse("""
    @kernel
    def outer8(a: f32[8] @ "/sram", b: f32[8] @ "/sram", c: Out[f32[8, 8]] @ "/sram"):
        for i in range(8):
            for j in vectorized(8):
                c[i, j] += a[i] * b[j]
""").kernels


class PartitionExercise(ProgramExercise):
    """The answer names the values to compute on the chip. The real planner counts the copies."""

    def attempt(self, answer: Any, case: Case) -> Any:
        return answer(case.main)

    def do_nothing(self, case: Case) -> set[str]:
        return set(_computed_by(case, REQUIRED))

    def validity(self, case: Case, result: Any) -> str | None:
        if not isinstance(result, Set | list | tuple) or not all(type(n) is str for n in result):
            return f"The answer must return a set of names, but returned {result!r}."
        operators = {each.result.name: each.op.name for each in case.main.bindings}
        for name in sorted(result):
            if name not in operators:
                return f"No binding computes a value called {name!r}."
            if operators[name] not in (*REQUIRED, *OPTIONAL):
                return f"{name} is computed by {operators[name]}, which the chip cannot run."
        if missing := sorted(self.do_nothing(case) - set(result)):
            return f"{missing[0]} is a matmul, so it must be on the chip."
        return None

    def goal(self, case: Case, result: Collection[str]) -> str | None:
        required, optional = _computed_by(case, REQUIRED), _computed_by(case, OPTIONAL)
        fewest = min(
            _bytes_copied(case, [*required, *extra])
            for count in range(len(optional) + 1)
            for extra in combinations(optional, count)
        )
        if (copied := _bytes_copied(case, result)) > fewest:
            return f"This choice copies {copied:,} bytes, but another copies only {fewest:,}."
        return None

    def describe(self, case: Case, result: Any) -> dict[str, str]:
        if self.validity(case, result):
            return {}
        return {f"On the chip, {ACCELERATOR}": ", ".join(sorted(result)) or "nothing"}

    def programs(self, case: Case, result: Any) -> tuple[IRModule, IRModule | None]:
        is_valid = not self.validity(case, result)
        return case.module, planned(case, result).module if is_valid else None


def _computed_by(case: Case, operators: Collection[str]) -> list[str]:
    return [each.result.name for each in case.main.bindings if each.op.name in operators]


def _bytes_copied(case: Case, on_chip: Collection[str]) -> int:
    copies = planned(case, on_chip).copies
    return sum(evaluate_dim(copy.nbytes or 0, {}) for copy in copies)


def uses_the_instruction(before: Kernel, after: Kernel) -> str | None:
    rows, columns, depth = _sizes(before)
    instructions = 0.0
    for stmt, where in placed(after.body):
        if isinstance(stmt, For) and stmt.kind == "tensorized":
            if not _is_outer8(stmt):
                return f"The chip has no instruction like this {stmt.instruction}."
            instructions += nest.trips(*where.loops)
    for update in accesses(after.body):
        if update.reduction and all(loop.kind != "tensorized" for loop in update.place.loops):
            return f"The sum into {update.element} is outside any instruction."
    if instructions > (enough := ceil(rows / TILE) * ceil(columns / TILE) * depth):
        return f"It runs {instructions:,.0f} instructions, but {enough:,} cover the product."
    buffers = set(allocated_buffers(after.body))
    if elsewhere := sorted(each.name for each in buffers if each.scope != "sram"):
        return f"The buffer {elsewhere[0]} is not in the scope sram."
    if (size := sum(map(_bytes_of, buffers))) > SRAM_BYTES:
        return f"Its buffers take {size:,} bytes, but sram has {SRAM_BYTES:,}."
    return None


def saves_traffic(before: Kernel, after: Kernel) -> str | None:
    if problem := uses_the_instruction(before, after):
        return problem
    reads = [each for each in accesses(after.body) if each.buffer in after.inputs]
    loaded, products = sum(nest.trips(*each.place.loops) for each in reads), prod(_sizes(before))
    if loaded > (most := products // PRODUCTS_FOR_EACH_LOAD):
        return f"It loads {loaded:,.0f} elements for {products:,} products. The limit is {most:,}."
    return None


def _is_outer8(loop: For) -> bool:
    try:
        matched(replace(loop, kind="serial"), OUTER8)
    except MismatchError:
        return False
    return True


def _sizes(product: Kernel) -> tuple[int, ...]:
    """Its rows, its columns and the length of its sums."""
    sizes = (*product.outputs[0].shape, product.inputs[0].shape[1])
    return tuple(evaluate_dim(size, {}) for size in sizes)


def _bytes_of(buffer: Buffer) -> int:
    return prod(evaluate_dim(size, {}) for size in buffer.shape) * size_in_bytes(buffer.dtype)
