"""One kernel at four levels, side by side: scheduled loops, final loops, LLVM IR and assembly."""

from collections.abc import Iterator
from html import escape

from tensorglass.compiler.codegen.llvm.debug_lines import is_instruction, read_ptx
from tensorglass.compiler.codegen.ptx.build import build_for_cuda
from tensorglass.compiler.text.printer import print_ir
from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.workbench.session.kernel_code import assemble, kernel_code, kernels_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.loops import columns
from tensorglass.workbench.views.loops.choice import NO_KERNELS, caption, chosen_kernel, kernels
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.static import excerpt

_COLUMNS = {
    "scheduled": columns.scheduled_column,
    "final": columns.final_column,
    "llvm": columns.llvm_column,
    "asm": columns.assembly_column,
}


def _static(session: Session, state: State) -> str:
    code = chosen_kernel(session, state)
    if code is None:
        return f"<p>{NO_KERNELS}</p>"
    # Every explorer waits for this, so it does without links, which need LLVM in a child process.
    executable, name = session.trace(state["branch"]).executable, code.final.name
    texts = {
        "Scheduled loops": print_ir(code.scheduled).splitlines(),
        "Final loops": print_ir(code.final).splitlines(),
    }
    if code.target.gpu:
        built = build_for_cuda(code.final, code.target.gpu)
        assert built.gpu
        texts["LLVM IR"] = built.llvm_text.splitlines()
        texts["PTX"] = [line.text for line in read_ptx(built.gpu.ptx) if is_instruction(line.text)]
    else:
        texts["LLVM IR"] = executable.source("llvm", name).splitlines()
        texts["Assembly"] = list(
            filter(is_instruction, executable.source("asm", name).splitlines())
        )
    parts = [f"<p><b>{escape(name)}</b>, for {escape(code.processor.name)}</p>"]
    for title, lines in texts.items():
        opening = "<details>" if parts[1:] else "<details open>"
        parts.append(f"{opening}<summary>{title}</summary>{excerpt(lines)}</details>")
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
VIEW.answers(kernels)


@VIEW.answers
def listing(session: Session, branch: int, kernel: str, architecture: str, column: str) -> JSON:
    """Many lines share a link, so each line holds just the number of one."""
    if column not in _COLUMNS:
        raise UnknownNameError(f"There is no column {column!r}.", f"Use {', '.join(_COLUMNS)}.")
    code = kernel_code(session, branch, kernel, architecture)
    made = _COLUMNS[column](session.trace(branch), code)
    links = dict.fromkeys(row.link for row in made.rows if row.link)
    numbers = {link: number for number, link in enumerate(links)}
    return {
        "title": "PTX" if column == "asm" and code.target.gpu else None,
        "summary": made.summary,
        "caption": caption(code),
        "lines": [[html, numbers[link] if link else None, kind] for html, link, kind in made.rows],
        "links": [{"origins": session.origins.ids(spans), "nodes": keys} for spans, keys in links],
    }
