"""Which kernel to show, and for which architecture. The live views choose as kernels.ts does."""

from collections.abc import Sequence

from tensorglass.compiler.arith.expr import as_expr
from tensorglass.compiler.arith.polynomial import polynomial_of
from tensorglass.compiler.diagnostics.span import merge_origins
from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.compiler.ir.loops import Kernel
from tensorglass.compiler.target.cpus import ARCHITECTURES
from tensorglass.compiler.target.gpus import GPUS
from tensorglass.runtime.core.devices import gpusim
from tensorglass.workbench.session.kernel_code import KernelCode, kernels_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.registry import JSON

NO_KERNELS = "There is no generated code to show: the compilation has no kernels, or did not end."
_SIMULATED = (
    "The LLVM IR and PTX are those of a real GPU. The simulator runs these loops as CPU code."
)


def kernels(session: Session, branch: int) -> JSON:
    """Each kernel with what selects it, and each architecture with its label."""
    trace = session.trace(branch)
    codes = kernels_of(session, branch)
    listed = kernel_entries(session, branch, [code.final for code in codes.values()])
    processors = [code.processor for code in codes.values()] or [trace.target.processor]
    own = ["", f"{', '.join(dict.fromkeys(each.name for each in processors))} (as compiled)"]
    others = (name for each in processors for name in (GPUS if each.is_gpu else ARCHITECTURES))
    architectures = [own, *([name, name] for name in dict.fromkeys(others))]
    return {"kernels": listed, "architectures": architectures, "whyNone": NO_KERNELS}


def kernel_entries(session: Session, branch: int, listed: Sequence[Kernel]) -> list[JSON]:
    """What kernels.ts needs in order to find the kernel of a selection."""
    calls: dict[str, list[str]] = {kernel.name: [] for kernel in listed}
    origins = {kernel.name: [kernel.origins] for kernel in listed}
    for graph in session.module(branch, len(session.trace(branch).steps)).graphs:
        for binding in graph.bindings:
            if isinstance(binding.op, FunctionRef) and binding.op.name in calls:
                calls[binding.op.name] += [f"{graph.name}/{each.name}" for each in binding.results]
                origins[binding.op.name].append(binding.origins)
    return [
        {
            "name": kernel.name,
            "origins": session.origins.ids(merge_origins(origins[kernel.name])),
            "calls": calls[kernel.name],
            "weight": weight(kernel),
        }
        for kernel in listed
    ]


def chosen_kernel(session: Session, state: State) -> KernelCode | None:
    codes = kernels_of(session, state["branch"])
    selection = state["selection"]
    for name in [*(key.partition("#")[0] for key in selection["nodes"]), state["function"]]:
        if name in codes:
            return codes[name]

    def rank(code: KernelCode) -> tuple[int, int]:
        origins = session.origins.ids(code.final.origins)
        return len(set(origins) & set(selection["origins"])), weight(code.final)

    return max(codes.values(), key=rank, default=None)


def weight(kernel: Kernel) -> int:
    """Roughly its arithmetic, so that a convolution leads to its products, not to its padding."""
    flops = kernel.flops
    return 0 if flops is None else sum(polynomial_of(as_expr(flops)).terms.values())


def caption(code: KernelCode) -> str:
    target = code.target
    if not code.architecture:
        return _SIMULATED if target.kind == gpusim.name else ""
    parts = f"{target.vector_registers} vector registers of {target.vector_bytes} bytes"
    if target.gpu:
        parts = f"{target.gpu.multiprocessors} multiprocessors"
    how = f"Scheduled again for {code.architecture}, with its {parts}."
    if not code.is_rescheduled:
        how = f"Compiled again for {code.architecture}, with the loops as they were written."
    return f"{how} This is not the code in the executable."
