"""What a branch came to, and how that differs from another."""

from collections import Counter
from html import escape

from tensorglass.compiler.arith.dims import Dim, as_dim
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.graph import FunctionRef
from tensorglass.workbench.session.comparison import KernelCall, differing_kernels
from tensorglass.workbench.session.edits import describe_edit, lineage
from tensorglass.workbench.session.labels import option_labels
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.registry import JSON

_MEASURES = {
    "kernels": "Kernels",
    "kernel_calls": "Kernel calls",
    "workspace_bytes": "Workspace bytes",
    "intermediate_bytes": "Intermediate bytes",
    "constant_bytes": "Constant bytes",
}


def summary(session: Session, branch: int) -> JSON:
    trace = session.trace(branch)
    stats = _stats(trace)
    return {
        "edits": [describe_edit(each) for each in lineage(trace)[1:] or [trace]],
        "options": option_labels(trace),
        "measures": {label: _figure(stats.get(key)) for key, label in _MEASURES.items()},
        "seconds": sum(step.seconds for step in trace.steps),
        "rerunSeconds": sum(step.seconds for step in trace.steps[trace.reused_steps :]),
        "reusedSteps": trace.reused_steps,
        "rerunSteps": len(trace.steps) - trace.reused_steps,
    }


def differences(session: Session, left: int, right: int) -> JSON:
    """By how much each measure is larger on the right. Empty if a branch has no executable."""
    before, after = _stats(session.trace(left)), _stats(session.trace(right))
    if not before or not after:
        return {}
    return {label: _signed(as_dim(after[key] - before[key])) for key, label in _MEASURES.items()}


def kernels(session: Session, left: int, right: int) -> JSON:
    """The kernels that differ, or None if a branch did not get as far as having them."""
    traces = session.trace(left), session.trace(right)
    if not all(trace.has_code for trace in traces):
        return None
    rows = []
    for difference in differing_kernels(*(trace.steps[-1].after for trace in traces)):
        origins = difference.origins
        rows.append(
            {
                "places": [span.label for span in origins],
                "origins": session.origins.ids(origins),
                "left": _counted(difference.left),
                "right": _counted(difference.right),
            }
        )
    return rows


def static(session: Session, state: State) -> str:
    """Every branch with its figures."""
    titles = (*_MEASURES.values(), "Compile time")
    head = "<th>Branch</th>" + "".join(f'<th class="tg-right">{each}</th>' for each in titles)
    rows = []
    for branch, trace in enumerate(session.branches):
        found = summary(session, branch)
        figures = list(found["measures"].values())
        figures.append(
            f"{trace.failure.name} failed" if trace.failure else f"{found['seconds']:.2f} s"
        )
        name = ", ".join(found["edits"])
        cells = "".join(f'<td class="tg-right">{escape(each)}</td>' for each in figures)
        rows.append(f"<tr><td>{escape(name)}</td>{cells}</tr>")
    return f'<table class="tg-table"><tr>{head}</tr>{"".join(rows)}</table>'


def _stats(trace: Trace) -> dict[str, Dim]:
    """Tensors of symbolic size lie outside the workspace. The intermediates' total has them too."""
    if not trace.has_code:
        return {}
    sizes = Counter[Dim]()
    for graph in trace.steps[-1].after.graphs:
        for value, binding in graph.producers().items():
            if isinstance(binding.op, FunctionRef) and value not in graph.results:
                sizes[value.type.nbytes] += 1
    total = as_dim(sum(size * count for size, count in sizes.items()))
    return {**trace.executable.stats(), "intermediate_bytes": total}


def _figure(value: Dim | None) -> str:
    if value is None:
        return "\N{EN DASH}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def _signed(change: Dim) -> str:
    """A formula is written as a gain or as a loss, whichever needs fewer minus signs."""
    gain, loss = _figure(change), _figure(as_dim(-1 * change))
    if gain == "0":
        return "same"
    sign, text = ("-", loss) if loss.count("-") < gain.count("-") else ("+", gain)
    return f"{sign}({text})" if " + " in text or " - " in text else sign + text


def _counted(calls: list[KernelCall]) -> list[tuple[str, int]]:
    return list(Counter(call.kernel for call in calls).items())
