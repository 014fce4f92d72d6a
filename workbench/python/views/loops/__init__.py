"""One kernel at four levels, side by side: scheduled loops, final loops, LLVM IR and assembly."""

from collections.abc import Iterator
from html import escape

from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.workbench.session.kernel_code import KernelCode, assemble, kernel_code, kernels_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.loops import columns
from tensorglass.workbench.views.loops.choice import NO_KERNELS, choices, chosen_kernel
from tensorglass.workbench.views.registry import JSON, Question, View

_COLUMNS = {
    "scheduled": ("Scheduled loops", columns.scheduled_column),
    "final": ("Final loops", columns.final_column),
    "llvm": ("LLVM IR", columns.llvm_column),
    "assembly": ("Assembly", columns.assembly_column),
}
_STATIC_LINES = 60  # of each column


def _static(session: Session, state: State) -> str:
    code = chosen_kernel(session, state)
    if code is None:
        return f'<p class="tg-empty">{NO_KERNELS}</p>'
    parts = [f"<p><b>{escape(code.final.name)}</b>, for {escape(code.target.processor.name)}</p>"]
    for name, (title, make) in _COLUMNS.items():
        column = make(session.trace(state["branch"]), code)
        lines = [row.html for row in column.rows if row.kind != "noise"]
        if len(lines) > _STATIC_LINES:
            lines[_STATIC_LINES:] = [f"… and {len(lines) - _STATIC_LINES:,} more lines"]
        text = "\n".join(lines)
        parts.append(
            f"<details{' open' if name == 'scheduled' else ''}><summary>{title}</summary>"
            f'<pre style="overflow-x:auto;white-space:pre">{text}</pre></details>'
        )
    return "".join(parts)


def _offline(session: Session) -> Iterator[Question]:
    for branch in range(len(session.branches)):
        yield "kernels", {"branch": branch}
        codes = kernels_of(session, branch)
        assemble(list(codes.values()))
        for kernel in codes:
            for column in _COLUMNS:
                where = {"branch": branch, "kernel": kernel, "architecture": ""}
                yield "listing", {**where, "column": column}


VIEW = View(name="loops", title="Loops", static=_static, offline=_offline)


@VIEW.answers
def kernels(session: Session, branch: int) -> JSON:
    return choices(session, branch)


@VIEW.answers
def listing(session: Session, branch: int, kernel: str, architecture: str, column: str) -> JSON:
    """Many lines share a link, so each line holds just the number of one."""
    if column not in _COLUMNS:
        raise UnknownNameError(f"There is no column {column!r}.", f"Use {', '.join(_COLUMNS)}.")
    code = kernel_code(session, branch, kernel, architecture)
    made = _COLUMNS[column][1](session.trace(branch), code)
    links = dict.fromkeys(row.link for row in made.rows if row.link)
    numbers = {link: number for number, link in enumerate(links)}
    return {
        "summary": made.summary,
        "caption": _caption(code),
        "lines": [[html, numbers[link] if link else None, kind] for html, link, kind in made.rows],
        "links": [{"origins": session.origins.ids(spans), "nodes": keys} for spans, keys in links],
    }


def _caption(code: KernelCode) -> str:
    if not code.architecture:
        return ""
    target = code.target
    vectors = f"{target.vector_registers} vector registers of {target.vector_bytes} bytes"
    how = f"Scheduled again for {code.architecture}, with its {vectors}."
    if not code.is_rescheduled:
        how = f"Compiled again for {code.architecture}, with the loops as they were written."
    return f"{how} This is not the code in the executable."
