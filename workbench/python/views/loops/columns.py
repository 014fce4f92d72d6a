"""The four listings of a kernel, with each line linked to the statement that it came from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape
from typing import Literal, NamedTuple

from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.codegen.llvm.debug_lines import is_instruction, read_llvm
from tensorglass.compiler.diagnostics.span import Origins
from tensorglass.compiler.driver.relowering import ancestors
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.loops import BLOCK_AXES, GPU_AXES, For, If, Kernel, Stmt, Store, walk
from tensorglass.compiler.ir.module import IRModule
from tensorglass.compiler.text.printer import function_lines
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.session.footprints import Footprint, footprints
from tensorglass.workbench.session.kernel_code import KernelCode
from tensorglass.workbench.views.highlight import split_words, words_html

# "unknown" is an instruction that LLVM gives no line for, and "noise" is hidden at first.
Kind = Literal["", "unknown", "noise", "elements"]


class Link(NamedTuple):
    origins: Origins
    nodes: str


class Row(NamedTuple):
    html: str
    link: Link | None = None
    kind: Kind = ""


@dataclass(frozen=True)
class Column:
    summary: str
    rows: list[Row]


def statement_links(code: KernelCode) -> list[Link]:
    return [Link(stmt.origins, code.node_key(n)) for n, stmt in enumerate(walk(code.final.body))]


def scheduled_column(trace: Trace, code: KernelCode) -> Column:
    statements = list(walk(code.scheduled.body))
    made: list[list[int]] = [[] for _ in statements]
    for number, ancestor in enumerate(ancestors(trace, code.scheduled, code.final)):
        if ancestor is not None:
            made[ancestor].append(number)

    def link(number: int, stmt: Stmt) -> Link:
        own = made[number]
        if isinstance(stmt, For) and not own:  # unrolled or vectorised: only its body is left
            inside = range(number + 1, number + 1 + len(list(walk(stmt.body))))
            own = [each for inner in inside for each in made[inner]]
        # With a key of its own, it can be selected even if nothing is left of it.
        keys = [*map(code.node_key, own), code.node_key(f"s{number}")]
        return Link(stmt.origins, " ".join(keys))

    links = [link(number, stmt) for number, stmt in enumerate(statements)]
    rows = _nest_rows(code, code.scheduled, links, with_elements=True)
    return Column(counted(len(statements), "statement"), list(rows))


def final_column(trace: Trace, code: KernelCode) -> Column:
    links = statement_links(code)
    rows = _nest_rows(code, code.final, links, with_elements=False)
    return Column(counted(len(links), "statement"), list(rows))


def llvm_column(trace: Trace, code: KernelCode) -> Column:
    links = statement_links(code)
    rows = []
    for text, statement in read_llvm(code.llvm):
        html = words_html(split_words(text, "llvm"))
        if text.startswith(" "):
            rows.append(_instruction(html, statement, links))
        else:
            rows.append(Row(html, None, "noise" if text.startswith("declare") or not text else ""))
    return _instructions(rows)


def assembly_column(trace: Trace, code: KernelCode) -> Column:
    links = statement_links(code)
    rows = []
    for text, statement in code.assembly:
        mnemonic, _, operands = text.strip().partition("\t")
        aligned = f"  {mnemonic:<11} {operands}".rstrip() if text.startswith("\t") else text
        html = words_html(split_words(aligned, "asm"))
        if is_instruction(text):
            rows.append(_instruction(html, statement, links))
        else:
            is_code_label = text.endswith(":") and not text.lstrip(".l").startswith(("LCPI", "Lfu"))
            rows.append(Row(html, None, "" if is_code_label else "noise"))
    return _instructions(rows)


def _instruction(html: str, statement: int | None, links: list[Link]) -> Row:
    return Row(html, None, "unknown") if statement is None else Row(html, links[statement])


def _instructions(rows: list[Row]) -> Column:
    unknown = sum(row.kind == "unknown" for row in rows)
    total = counted(unknown + sum(row.link is not None for row in rows), "instruction")
    return Column(f"{total}, {unknown:,} of unknown origin (?)", rows)


def _nest_rows(
    code: KernelCode, kernel: Kernel, links: list[Link], with_elements: bool
) -> Iterator[Row]:
    # The text has the order of `walk`. One statement may stand in two places, so we count.
    remaining = iter(links)
    for line, node in function_lines(kernel, IRModule([kernel])):
        indent = " " * ((len(line) - len(line.lstrip())) // 2)  # halved, for narrow columns
        text = indent + line.lstrip()
        html = words_html(split_words(text, "ir"))
        if isinstance(node, Kernel):
            yield Row(
                html,
                Link(kernel.origins, code.node_key("def")),
                "noise" if text.startswith("@") else "",
            )
        elif node is None or (isinstance(node, If) and text.strip() == "else:"):
            yield Row(html)
        else:
            link = next(remaining)
            binding = _binding(node)
            note = f'  <span class="tg-binding"># {escape(binding)}</span>' if binding else ""
            yield Row(html + note, link, "" if link.origins else "unknown")
            if with_elements and isinstance(node, For):
                yield from _elements_rows(node, kernel.sizes, indent + "  ", link)


def _binding(node: object) -> str:
    match node:
        case For(kind="parallel"):
            return "threads"
        case For(kind=axis, extent=extent) if axis in GPU_AXES:
            return f"{extent} {'blocks' if axis in BLOCK_AXES else 'threads'} along {axis[-1]}"
        case For(kind="vectorized", extent=extent):
            return f"{extent} vector lanes"
        case For(kind="unrolled"):
            return "unrolled"
        case For(kind="tensorized", instruction=instruction):
            return f"one {instruction} instruction"
        case Store(target) if target.lanes > 1:
            return f"{target.lanes} vector lanes"
    return ""


def _elements_rows(loop: For, sizes: Sequence[Var], indent: str, link: Link) -> Iterator[Row]:
    found = footprints(loop, sizes)
    parts = [
        f"{verb} {', '.join(listed)}"
        for verb, is_written in (("reads", False), ("writes", True))
        if (listed := [_amount(each) for each in found if each.is_written == is_written])
    ]
    if parts:
        text = escape(f"# each {'; '.join(parts)}")
        yield Row(f'{indent}<span class="tg-comment">{text}</span>', link, "elements")


def _amount(footprint: Footprint) -> str:
    count = footprint.elements
    number = f"{count:,}" if isinstance(count, int) else str(count)
    return f"{'' if footprint.is_exact else 'up to '}{number} of {footprint.buffer.name}"
