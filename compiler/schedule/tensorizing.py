"""Handing a loop nest to one instruction of an accelerator.

    for k in range(16):                     for k in tensorized(16, "tile_mma"):
        for i in range(16):                     for tile_mma_i in unrolled(16):
            for j in range(16):                     for tile_mma_j in vectorized(16):
                c[i, j] += a[i, k] * b[k, j]            ...

An ordinary kernel describes the instruction. The nest stays in place, marked, so the interpreter
and the passes need to know nothing of instructions. The code generator turns it into a call.
"""

from collections import Counter
from dataclasses import replace

from tensorglass.compiler.arith.expr import Var, as_expr
from tensorglass.compiler.ir.accesses import Place, accesses, placed
from tensorglass.compiler.ir.kernel_verifier import verify_kernel
from tensorglass.compiler.ir.loops import (
    Body,
    For,
    Kernel,
    Stmt,
    map_statements,
    substitute_in,
    walk,
)
from tensorglass.compiler.schedule.lookup import (
    loop_names,
    refuse,
    rewrite_loops,
    tidied,
    unused_names,
)
from tensorglass.compiler.schedule.marking import obstacle
from tensorglass.compiler.schedule.matching import MismatchError, matched

_REMEDY = "Split, reorder, cache and pad until the nest reads as the instruction does."


def tensorize(kernel: Kernel, loop: str, instruction: Kernel) -> Kernel:
    """Loops of the same name that do something else, such as clear a tile, stay as they are."""
    _require_description(kernel, instruction)
    mismatches: list[tuple[For, str]] = []

    def tensorize_one(nest: For, place: Place) -> For:
        try:
            marked = matched(nest, instruction)
        except MismatchError as mismatch:
            mismatches.append((nest, str(mismatch)))
            return nest
        for stmt, where in placed((marked,), place):
            if isinstance(stmt, For) and (problem := obstacle(stmt, where)):
                cause = f"In {instruction.name}, {stmt.var} cannot be {stmt.kind}: {problem}."
                raise refuse(cause, nest, "Leave that loop plain in the description.")
        if any(outer.kind == "vectorized" for outer in place.loops):
            cause = f"Cannot tensorize {loop}: it is inside a vectorized loop."
            raise refuse(cause, nest, "Leave the loops around an instruction unvectorized.")
        return as_instruction(marked, instruction.name, kernel)

    kernel = tidied(kernel)
    result = rewrite_loops(kernel, loop, tensorize_one)
    if result == kernel:
        # Of several loops, the one that was meant is likely to be the closest in size.
        wanted = _size(instruction.body)
        nest, why = min(mismatches, key=lambda each: abs(_size((each[0],)) - wanted))
        raise refuse(f"Cannot tensorize {loop} with {instruction.name}: {why}.", nest, _REMEDY)
    return result


def _size(body: Body) -> int:
    return len(loop_names(body)) + len(accesses(body))


def _require_description(kernel: Kernel, instruction: Kernel) -> None:
    if not isinstance(instruction, Kernel):
        cause = f"An instruction is described by a kernel, not a {type(instruction).__name__}."
        raise refuse(cause, kernel, "Write what it computes as a @tg.kernel, and pass that.")
    verify_kernel(instruction)
    kinds = {stmt.kind for stmt in walk(instruction.body) if isinstance(stmt, For)}
    is_one_nest = len(instruction.body) == 1 and isinstance(instruction.body[0], For)
    if not is_one_nest or instruction.sizes or kinds & {"parallel", "tensorized"}:
        raise refuse(
            f"{instruction.name} cannot describe an instruction.",
            instruction,
            "Write one loop nest of constant sizes, with no parallel or tensorized loop.",
        )


def as_instruction(nest: For, name: str, kernel: Kernel) -> For:
    """The inner loops get names of their own, so that steps on their namesakes pass them by."""
    names = unused_names(kernel)
    # A loop has one kind, so an outer loop with a mark of its own goes inside one that runs once.
    if nest.kind != "serial":
        nest = For(nest.var, as_expr(1), (nest,), origins=nest.origins)
    renamed = {Var(old): Var(names.fresh(f"{name}_{old}")) for old in loop_names(nest.body)}

    def rename(stmt: Stmt) -> Stmt:
        return replace(stmt, var=renamed[stmt.var]) if isinstance(stmt, For) else stmt

    body = substitute_in(map_statements(nest.body, rename), renamed)
    return replace(nest, body=body, kind="tensorized", instruction=name)


def require_instructions_intact(before: Kernel, after: Kernel, step: str) -> None:
    """A nest was checked as it stood, so no later step may change it."""
    if not _tensorized(before.body):
        return
    for nest in _tensorized(tidied(before).body) - _tensorized(tidied(after).body):
        cause = f"This {step} would change {nest.var}, which is the instruction {nest.instruction}."
        raise refuse(cause, nest, f"Take the {step} step first, and tensorize last.")


def _tensorized(body: Body) -> Counter[For]:
    return Counter(stmt for stmt in walk(body) if isinstance(stmt, For) and stmt.instruction)
