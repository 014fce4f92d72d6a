"""Below our IR: LLVM's passes on one kernel, each with its diff and its control-flow graph."""

from collections.abc import Iterator, Sequence
from html import escape

from tensorglass.compiler.codegen.llvm.debug_lines import CodeLine
from tensorglass.compiler.diagnostics.span import merge_origins
from tensorglass.runtime.core.errors import OutOfRangeError
from tensorglass.runtime.cpu.llvm_process import Phase
from tensorglass.runtime.cpu.long_compilations import optimised_text
from tensorglass.workbench.session.alignment import Row, Side, align
from tensorglass.workbench.session.kernel_code import KernelCode, kernel_code, kernels_of
from tensorglass.workbench.session.lines import Line
from tensorglass.workbench.session.llvm_passes import LlvmStep, blocks_of, functions_of, llvm_steps
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.listings import encode_listing
from tensorglass.workbench.views.llvm.flow import MOST_BLOCKS, flow_dot
from tensorglass.workbench.views.llvm.glossary import PURPOSES
from tensorglass.workbench.views.loops.choice import (
    NO_KERNELS,
    caption,
    chosen_kernel,
    kernels,
    weight,
)
from tensorglass.workbench.views.loops.columns import statement_links
from tensorglass.workbench.views.registry import JSON, Question, View
from tensorglass.workbench.views.static import excerpt

# Each pass holds two copies of a function. So an exported file has the passes of the busiest
# kernels only, up to this many lines of LLVM IR in all.
_OFFLINE_LINES = 2000
_STATIC_FUNCTIONS = 4


def _static(session: Session, state: State) -> str:
    code = chosen_kernel(session, state)
    if code is None:
        return f"<p>{NO_KERNELS}</p>"
    # Every explorer waits for this, so it shows the passes' sum, which is quick to get.
    before = functions_of(code.llvm)
    after = functions_of(optimised_text(code.llvm, code.processor))
    parts = [f"<p><b>{escape(code.final.name)}</b>, after LLVM's passes on its IR</p>"]
    for name, lines in after.items():
        sizes = f"{_size(before[name]):,} \N{RIGHTWARDS ARROW} {_size(lines):,} instructions"
        text = excerpt(line.text for line in lines)
        parts.append(f"<details><summary>@{name}: {sizes}</summary>{text}</details>")
    return "".join(parts[: _STATIC_FUNCTIONS + 1])


def _offline(session: Session) -> Iterator[Question]:
    branch, room = session.state["branch"], _OFFLINE_LINES
    for code in sorted(
        kernels_of(session, branch).values(), key=lambda code: weight(code.final), reverse=True
    ):
        if (length := code.llvm.count("\n")) > room:
            continue
        room -= length
        where = {"branch": branch, "kernel": code.final.name, "architecture": "", "phase": "ir"}
        yield "passes", where
        for index, step in enumerate(_steps(code, "ir")):
            if step.is_changed:
                yield "diff", {**where, "index": index}
                if len(blocks_of(step.after)) <= MOST_BLOCKS:
                    yield "flow", {**where, "index": index}
    for each in range(len(session.branches)):
        yield "kernels", {"branch": each}


VIEW = View(name="llvm", title="Below our IR", static=_static, offline=_offline)
VIEW.answers(kernels)


@VIEW.answers
def passes(session: Session, branch: int, kernel: str, architecture: str, phase: Phase) -> JSON:
    code = kernel_code(session, branch, kernel, architecture)
    listed = []
    size = 0
    for index, step in enumerate(steps := _steps(code, phase)):
        is_continued = index > 0 and step.before is steps[index - 1].after
        before = size if is_continued else _size(step.before)
        size = _size(step.after) if step.is_changed else before
        listed.append(
            {
                "name": step.name,
                "function": step.function,
                "loop": step.loop,
                "purpose": PURPOSES.get(step.name, ""),
                "isChanged": step.is_changed,
                "sizes": [before, size],
            }
        )
    return {"caption": caption(code), "steps": listed}


@VIEW.answers
def diff(
    session: Session, branch: int, kernel: str, architecture: str, phase: Phase, index: int
) -> JSON:
    code = kernel_code(session, branch, kernel, architecture)
    step = _step(code, phase, index)
    after = _linked(code, step.after)
    if step.is_changed and step.before:
        return encode_listing(session, align(_linked(code, step.before), after), "changed")
    return encode_listing(session, [Row(None, Side(line, "same")) for line in after], "unchanged")


@VIEW.answers
def flow(
    session: Session, branch: int, kernel: str, architecture: str, phase: Phase, index: int
) -> JSON:
    code = kernel_code(session, branch, kernel, architecture)
    step = _step(code, phase, index)
    blocks, links = blocks_of(step.after), statement_links(code)
    linked = []
    for block in blocks:
        numbers = dict.fromkeys(line.statement for line in block.instructions)
        known = [links[number] for number in numbers if number is not None]
        origins = session.origins.ids(merge_origins(link.origins for link in known))
        linked.append({"origins": origins, "nodes": " ".join(link.nodes for link in known)})
    return {"dot": flow_dot(blocks, blocks_of(step.before)), "blocks": linked}


def _steps(code: KernelCode, phase: Phase) -> list[LlvmStep]:
    return llvm_steps(code.llvm, code.processor, phase)


def _step(code: KernelCode, phase: Phase, index: int) -> LlvmStep:
    steps = _steps(code, phase)
    if not 0 <= index < len(steps):
        raise OutOfRangeError(f"LLVM runs {len(steps)} passes here, so there is no pass {index}.")
    return steps[index]


def _size(function: tuple[CodeLine, ...]) -> int:
    return sum(len(block.instructions) for block in blocks_of(function))


def _linked(code: KernelCode, lines: Sequence[CodeLine]) -> list[Line]:
    links = statement_links(code)
    return [
        Line(number, text) if statement is None else Line(number, text, *links[statement])
        for number, (text, statement) in enumerate(lines, start=1)
    ]
