"""Refuse a kernel that asks for more than its GPU has, with the limit and the request.

Refused, since a block has at most 1,024 threads:
    for t in thread_x(2048):
        y[t] = 0.0

A driver would refuse it too, but only on a machine with a GPU, and without saying which loop or
buffer is at fault. Runs after vectorising and unrolling, when the requests are final.
"""

from collections.abc import Iterator
from typing import NamedTuple

from tensorglass.compiler.arith.buffer import PRIVATE_SCOPES, Buffer
from tensorglass.compiler.arith.walk import loads
from tensorglass.compiler.diagnostics.errors import DiagnosticError, located_at
from tensorglass.compiler.ir.accesses import Place, allocated_buffers, placed
from tensorglass.compiler.ir.gpu import MMA, SHARED, WARP_REDUCE, axis_of
from tensorglass.compiler.ir.launches import Launch, aligned_bytes, launches
from tensorglass.compiler.ir.loops import (
    BLOCK_AXES,
    THREAD_AXES,
    Allocate,
    For,
    Kernel,
    Stmt,
    Store,
    expressions,
    walk,
)
from tensorglass.compiler.ir.thread_slices import as_one_thread_sees
from tensorglass.compiler.ir.warp_instructions import match_mma, match_warp_reduction
from tensorglass.compiler.passes.infrastructure.decorators import kernel_pass
from tensorglass.compiler.target import gpu_of
from tensorglass.compiler.target.gpus import Gpu
from tensorglass.runtime.core.dtypes import size_in_bytes


class GpuLimitError(DiagnosticError):
    """A kernel that its GPU cannot run."""


class Use(NamedTuple):
    """How much of one resource a launch takes."""

    what: str
    request: int
    limit: int
    remedy: str
    statement: Stmt


@kernel_pass(is_essential=True)
def VerifyGpuLimits(kernel: Kernel) -> Kernel:
    """Check each GPU kernel's threads, shared and local memory, and vectors."""
    if gpu := gpu_of(kernel.target):
        verify_gpu_kernel(kernel, gpu)
    return kernel


def verify_gpu_kernel(kernel: Kernel, gpu: Gpu) -> None:
    with located_at(kernel.origins):
        for launch in launches(kernel):
            for loop in launch.block_loops:
                if counters := loop.extent.variables - set(kernel.sizes):
                    cause = f"has a grid that depends on {min(var.name for var in counters)}"
                    raise _refusal(kernel, cause, loop, "Launch the most, and test inside.")
            for stmt, place in placed(launch.body, Place(launch.block_loops)):
                if isinstance(stmt, Allocate):
                    _check_buffer(kernel, stmt)
                elif isinstance(stmt, For) and stmt.instruction in (WARP_REDUCE, MMA):
                    _check_warp_instruction(kernel, stmt, place, launch, gpu)
            for what, request, limit, remedy, stmt in uses(launch, gpu):
                if request > limit:
                    cause = f"asks for {request:,} {what}, but the limit of {gpu.arch} is {limit:,}"
                    raise _refusal(kernel, cause, stmt, remedy)


def uses(launch: Launch, gpu: Gpu) -> Iterator[Use]:
    """The largest request of each kind. A grid that depends on sizes is left out."""
    top, statements = launch.statement, list(walk((launch.statement,)))
    loops = {axis_of(stmt): stmt for stmt in statements if isinstance(stmt, For)}
    for axis, count, limit in zip(THREAD_AXES, launch.block, gpu.max_block, strict=True):
        remedy = "Split the loop, and bind only the inner part to threads."
        yield Use(f"threads along {axis[-1]}", count, limit, remedy, loops.get(axis, top))
    remedy = "Bind shorter loops to the threads."
    yield Use("threads per block", launch.threads, gpu.max_threads_per_block, remedy, top)
    for axis, blocks, limit in zip(BLOCK_AXES, launch.grid, gpu.max_grid, strict=True):
        if isinstance(blocks, int):
            remedy = "Bind the longest loop to block_x."
            yield Use(f"blocks along {axis[-1]}", blocks, limit, remedy, loops.get(axis, top))

    one_thread = as_one_thread_sees(launch.body, Place(launch.block_loops))
    local = {each for each in allocated_buffers(one_thread) if each.scope != SHARED}
    for what, buffers, limit in (
        ("bytes of shared memory per block", set(launch.shared_buffers), gpu.max_shared_bytes),
        ("bytes of local memory per thread", local, gpu.max_local_bytes),
    ):
        declared = [s for s in walk(one_thread) if isinstance(s, Allocate) and s.buffer in buffers]
        largest = max(declared, key=lambda each: _bytes(each.buffer), default=top)
        yield Use(what, _bytes(*buffers), limit, "Keep a smaller tile at a time.", largest)

    widest = max(statements, key=_vector_bytes)
    remedy = "Vectorize a shorter loop."
    yield Use("bytes per vector", _vector_bytes(widest), gpu.max_vector_bytes, remedy, widest)


def _bytes(*buffers: Buffer) -> int:
    total = aligned_bytes(buffers)
    assert isinstance(total, int)
    return total


def _vector_bytes(stmt: Stmt) -> int:
    """Registers are scalars, so only what goes to or from memory has a width."""
    elements = [*loads(*expressions(stmt)), *([stmt.target] if isinstance(stmt, Store) else [])]
    moved = (each for each in elements if each.buffer.scope not in PRIVATE_SCOPES)
    return max((each.lanes * size_in_bytes(each.dtype) for each in moved), default=0)


def _check_buffer(kernel: Kernel, stmt: Allocate) -> None:
    buffer = stmt.buffer
    remedy = "For global memory, allocate it at the top of the kernel."
    if buffer.scope not in (SHARED, *PRIVATE_SCOPES):
        cause = f"puts {buffer.name} in the scope {buffer.scope!r}, which a block does not have"
        raise _refusal(kernel, cause, stmt, f'Use "shared" or "local". {remedy}')
    if not isinstance(buffer.size, int):
        cause = f"asks for {buffer.size} elements of {buffer.scope} memory, which is no constant"
        raise _refusal(kernel, cause, stmt, f"Keep a tile of {buffer.name} at a time. {remedy}")


def _check_warp_instruction(
    kernel: Kernel, loop: For, place: Place, launch: Launch, gpu: Gpu
) -> None:
    if loop.instruction == WARP_REDUCE:
        match_warp_reduction(loop)
    elif gpu.has_tensor_cores:
        match_mma(loop, place.bounds())
    else:
        cause = f"asks for {MMA}, which {gpu.arch} does not have"
        raise _refusal(kernel, cause, loop, "Compile for sm_80 or later.")
    if launch.block[0] != gpu.warp_size:
        cause = f"has {launch.block[0]} threads along x, but {loop.instruction} needs exactly 32"
        raise _refusal(kernel, cause, loop, "Count the warps along thread_y.")


def _refusal(kernel: Kernel, cause: str, stmt: Stmt, remedy: str) -> GpuLimitError:
    span = stmt.origins[0] if stmt.origins else None
    return GpuLimitError(f"The kernel {kernel.name} {cause}.", span, remedy)
