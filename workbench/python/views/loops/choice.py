"""Which kernel to show, and for which architecture. The live views choose as kernels.ts does."""

from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.compiler.ir.loops import walk
from tensorglass.compiler.target import ARCHITECTURES
from tensorglass.workbench.session.kernel_code import KernelCode, kernels_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.registry import JSON

NO_KERNELS = "There is no generated code to show: the compilation has no kernels, or did not end."


def choices(session: Session, branch: int) -> JSON:
    """Each kernel with what selects it, and each architecture with its label."""
    trace = session.trace(branch)
    codes = kernels_of(session, branch)
    calls: dict[str, list[str]] = {name: [] for name in codes}
    for graph in trace.steps[-1].after.graphs if codes else ():
        for binding in graph.bindings:
            if isinstance(binding.op, FunctionRef) and binding.op.name in calls:
                calls[binding.op.name] += [f"{graph.name}/{each.name}" for each in binding.results]
    kernels = [
        {
            "name": name,
            "origins": session.origins.ids(code.final.origins),
            "calls": calls[name],
            "weight": _weight(code),
        }
        for name, code in codes.items()
    ]
    processor = trace.target.processor
    own = ["", f"{processor.name} (as compiled)"]
    architectures = [own, *([name, name] for name in ARCHITECTURES)]
    return {"kernels": kernels, "architectures": architectures, "whyNone": NO_KERNELS}


def chosen_kernel(session: Session, state: State) -> KernelCode | None:
    codes = kernels_of(session, state["branch"])
    selection = state["selection"]
    for name in [*(key.partition("#")[0] for key in selection["nodes"]), state["function"]]:
        if name in codes:
            return codes[name]

    def rank(code: KernelCode) -> tuple[int, int]:
        origins = session.origins.ids(code.final.origins)
        return len(set(origins) & set(selection["origins"])), _weight(code)

    return max(codes.values(), key=rank, default=None)


def _weight(code: KernelCode) -> int:
    """Of a convolution's kernels, this prefers the one that multiplies to the one that pads."""
    return sum(1 for _ in walk(code.scheduled.body))
