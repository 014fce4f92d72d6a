"""What a GPU kernel asks for, as read from its loops: limits, and buffers by scope."""

from collections.abc import Iterator

from tensorglass.compiler.arith.buffer import Buffer
from tensorglass.compiler.ir.accesses import Place, allocated_buffers
from tensorglass.compiler.ir.gpu import SHARED
from tensorglass.compiler.ir.launches import Launch, launches, temporaries
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.ir.thread_slices import as_one_thread_sees
from tensorglass.compiler.passes.loops.verify_gpu_limits import uses
from tensorglass.compiler.target.gpus import Gpu
from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.workbench.views.registry import JSON


def describe_launches(kernel: Kernel, gpu: Gpu) -> list[JSON]:
    return [
        {
            "grid": _spelled(launch.grid),
            "block": _spelled(launch.block),
            # An axis that is not used says nothing.
            "limits": [[u.what, u.request, u.limit] for u in uses(launch, gpu) if u.request != 1],
        }
        for launch in launches(kernel)
    ]


def describe_buffers(kernel: Kernel) -> list[list[str]]:
    """Each one's scope, owner, name, type and bytes, from the farthest memory to the nearest."""
    found = [("global", "everyone", each) for each in (*kernel.params, *temporaries(kernel))]
    found += [("shared", "a block", b) for each in launches(kernel) for b in each.shared_buffers]
    found += [(b.scope, "a thread", b) for each in launches(kernel) for b in _of_one_thread(each)]
    rows = []
    for scope, owner, buffer in dict.fromkeys(found):
        size = buffer.size * size_in_bytes(buffer.dtype)
        type_ = f"{buffer.dtype}[{', '.join(map(str, buffer.shape))}]"
        bytes_ = f"{size:,}" if isinstance(size, int) else str(size)
        rows.append([scope, owner, buffer.name, type_, bytes_])
    return rows


def _of_one_thread(launch: Launch) -> Iterator[Buffer]:
    """Scalar variables are left out."""
    body = as_one_thread_sees(launch.body, Place(launch.block_loops))
    return (each for each in allocated_buffers(body) if each.scope != SHARED and each.size != 1)


def _spelled(extents: tuple[object, ...]) -> str:
    return " \N{MULTIPLICATION SIGN} ".join(map(str, extents))
