"""The GPU view: a kernel's use of the limits, its buffers, and which thread touches what.

The limits and buffers are read from the loops. The accesses are watched on the simulator, for a
"cuda" kernel too. The twin of these answers is ui/src/views/gpu/answers.ts.
"""

from html import escape

from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.driver.gpu_checking.report import AccessCounts, IrLine, KernelReport
from tensorglass.compiler.ir.accesses import allocated_buffers
from tensorglass.compiler.ir.loops import walk
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.executable.gpu import WARP_SIZE
from tensorglass.workbench.session import gpu_watch
from tensorglass.workbench.session.kernel_code import KernelCode, kernel_code, kernels_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.gpu.resources import describe_buffers, describe_launches
from tensorglass.workbench.views.gpu.touches import grid_of
from tensorglass.workbench.views.loops import choice
from tensorglass.workbench.views.registry import JSON, View
from tensorglass.workbench.views.static import excerpt

_NO_KERNELS = (
    'This branch has no GPU kernels. Compile with target="gpusim" or "cuda", '
    "or put operators on one of those in the Placement view."
)


def _static(session: Session, state: State) -> str:
    code = choice.chosen_kernel(session, state)
    if code is None or code.target.gpu is None:
        return f"<p>{escape(_NO_KERNELS)}</p>"
    lines = [code.final.name]
    for launch in describe_launches(code.final, code.target.gpu):
        lines.append(f"{launch['grid']} blocks of {launch['block']} threads")
        lines += [f"  {used:,} of {limit:,} {what}" for what, used, limit in launch["limits"]]
    return excerpt([*lines, *map("  ".join, describe_buffers(code.final))])


VIEW = View(name="gpu", title="GPU", static=_static)


@VIEW.answers
def kernels(session: Session, branch: int) -> JSON:
    codes, listed = kernels_of(session, branch), choice.kernels(session, branch)["kernels"]
    on_gpus = [each for each in listed if codes[each["name"]].target.gpu]
    return {"kernels": on_gpus, "architectures": [], "whyNone": _NO_KERNELS}


@VIEW.answers
def resources(session: Session, branch: int, kernel: str) -> JSON:
    code = kernel_code(session, branch, kernel)
    if (gpu := code.target.gpu) is None:
        raise BadValueError(f"{kernel} is no GPU kernel.")
    launches, buffers = describe_launches(code.final, gpu), describe_buffers(code.final)
    return {"arch": gpu.arch, "launches": launches, "buffers": buffers}


@VIEW.answers
def accesses(session: Session, branch: int, kernel: str) -> JSON:
    code, report = kernel_code(session, branch, kernel), _watched(session, branch, kernel)
    statements = list(walk(code.final.body))

    def link(line: IrLine) -> JSON:
        if line.statement is None:
            return {"origins": session.origins.ids(code.final.origins), "node": ""}
        origins = session.origins.ids(statements[line.statement].origins)
        return {"origins": origins, "node": code.node_key(line.statement)}

    sizes = f", with each symbolic size at {gpu_watch.SIZE}" if code.final.sizes else ""
    return {
        "method": f"Simulated for the first and the last block, on made-up inputs{sizes}.",
        "faults": [{"text": str(each), **link(each.line)} for each in report.faults],
        "accesses": [
            {
                "scope": each.scope,
                "text": f"{'writes' if each.is_write else 'reads'} {each.element}",
                "width": each.width,
                "cost": _cost(each),
                "efficiency": each.efficiency,
                **link(each.line),
            }
            for each in _made(report)
        ],
    }


@VIEW.answers
def touches(session: Session, branch: int, kernel: str, access: int) -> JSON:
    chosen = _made(_watched(session, branch, kernel))[access]
    row_length = _row_length(kernel_code(session, branch, kernel), chosen.buffer)
    return grid_of(chosen, row_length) | {"buffer": chosen.buffer, "warpSize": WARP_SIZE}


def _watched(session: Session, branch: int, kernel: str) -> KernelReport:
    final = kernel_code(session, branch, kernel).final
    return session.remember(("watched", branch, kernel), lambda: gpu_watch.watch(final))


def _made(report: KernelReport) -> list[AccessCounts]:
    return [each for each in report.accesses if each.requests]


def _cost(access: AccessCounts) -> str:
    spent, ideal = (n / access.requests for n in (access.transactions, access.ideal_transactions))
    one, many = ("pass", "passes") if access.scope == "shared" else ("sector", "sectors")
    unit = one if spent == 1 else many
    return f"{spent:.3g} {unit}" + (f", for {ideal:.3g} at best" if spent > ideal else "")


def _row_length(code: KernelCode, name: str) -> int:
    """The last axis as it was before flattening. A vector is folded into rows of one warp."""
    kernel = code.scheduled
    buffers = [*kernel.params, *allocated_buffers(kernel.body)]
    shape = next((each.shape for each in buffers if each.name == name), ())
    sizes = dict.fromkeys(kernel.sizes, gpu_watch.SIZE)
    lengths = [n for dim in shape if (n := evaluate_dim(dim, sizes)) > 1]
    return lengths[-1] if len(lengths) > 1 else WARP_SIZE
