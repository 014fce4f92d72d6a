"""What a notebook shows for a module, a function, a trace, a schedule or an executable.

An untrusted notebook drops scripts, style sheets and theme variables, so this is plain HTML with
inline styles. Every part is cut off at a fixed size, and so is the plain text beside it.
"""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import NamedTuple

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.loops import Kernel, walk
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.text.printer import function_lines
from tensorglass.runtime import executable as vm
from tensorglass.workbench.session.edits import describe_edit
from tensorglass.workbench.session.labels import failure_message, option_labels
from tensorglass.workbench.views.highlight import Language, split_text
from tensorglass.workbench.views.static import count, shortened

_MOST_LINES = 200
_MOST_CHARACTERS = 10_000  # in one listing
_LINE_WIDTH = 240
_MOST_ROWS = 60

# Middle tones, which stand out about equally from white and from black.
_COLOURS = {
    "tg-keyword": "#a65bd4",
    "tg-type": "#0e8694",
    "tg-call": "#3579dd",
    "tg-number": "#2f8a3c",
    "tg-string": "#d2504a",
    "tg-comment": "#7a7a7a",
}
_BOX = "margin: 4px 0; padding: 4px 8px; max-height: 420px; overflow: auto; white-space: pre"
_EDGE = "border-left: 2px solid"


class Part(NamedTuple):
    text: str
    html: str


def display_of(shown: IRModule | Function | Trace | Schedule | vm.Executable) -> dict[str, str]:
    match shown:
        case Trace():
            parts = _trace_parts(shown)
        case Schedule():
            parts = _schedule_parts(shown)
        case vm.Executable():
            parts = _executable_parts(shown)
        case _:
            parts = _program_parts(shown)
    return {
        "text/plain": "\n".join(part.text for part in parts),
        "text/html": f"<div>{''.join(part.html for part in parts)}</div>",
    }


def _program_parts(program: IRModule | Function) -> list[Part]:
    module = program if isinstance(program, IRModule) else IRModule([program])
    first = "main" if isinstance(program, IRModule) else program.name
    weights = [constant.data.nbytes for constant in module.constant_names]
    counts = {
        "graph function": len(module.graphs) * (module is program),
        "call": sum(len(graph.bindings) for graph in module.graphs),
        "kernel": len(module.kernels) * (program not in module.kernels),
        "constant": len(weights),
    }
    facts = [count(number, noun) for noun, number in counts.items() if number]
    if weights:
        facts[-1] += f" of {_bytes(sum(weights))}"
    if isinstance(program, Kernel):
        facts.append(count(_size(module), "statement"))
    kind = "Kernel" if isinstance(program, Kernel) else "Graph function"
    heading = _heading("Module" if module is program else f"{kind} {first}", facts or ["empty"])
    return [heading, listing(_module_lines(module, first), "print() shows it all")]


def _module_lines(module: IRModule, first: str) -> Iterator[str]:
    for position, name in enumerate(sorted(module.functions, key=lambda name: name != first)):
        if position:
            yield ""
        yield from (line.text for line in function_lines(module[name], module))


def _schedule_parts(schedule: Schedule) -> list[Part]:
    kernel = schedule.kernel
    parts = [_heading(f"Schedule of {kernel.name}", [count(len(schedule.steps), "step")])]
    if schedule.steps:
        parts.append(listing((f".{step}" for step in schedule.steps), "see .steps"))
    return [*parts, listing(_module_lines(IRModule([kernel]), ""), "print() shows it all")]


def _trace_parts(trace: Trace) -> list[Part]:
    steps = trace.steps
    seconds = sum(step.seconds for step in steps)
    facts = [count(len(steps), "step"), f"{seconds:.2f} s", *option_labels(trace)]
    facts += [describe_edit(trace)] * bool(trace.parent) + ["still running"] * trace.is_running
    parts = [_heading("Trace", facts)]
    if trace.failure:
        lines = _clipped(failure_message(trace.failure).splitlines(), "see .failure.error")
        message = "\n".join([f"{shortened(trace.failure.name)} failed:", *lines])
        style = f"{_BOX}; {_EDGE} {_COLOURS['tg-string']}"
        parts.append(Part(message, f'<pre style="{style}">{escape(message)}</pre>'))
    rows = [_step_row(index, step) for index, step in enumerate(steps[:_MOST_ROWS])]
    headings = ["Step", "Pass", "ms", "Nodes", "Change", "Rewrites"]
    return [*parts, _table(headings, rows, len(steps), left=(1,))]


def _step_row(index: int, step: PassRecord) -> list[str]:
    before, after = _size(step.before), _size(step.after)
    change = f"{after - before:+,}" if after != before else "edited"
    if step.before.functions == step.after.functions:
        change = ""
    milliseconds, rewrites = f"{step.seconds * 1000:,.1f}", str(len(step.rewrites) or "")
    return [str(index), step.name, milliseconds, f"{after:,}", change, rewrites]


def _size(module: IRModule) -> int:
    statements = sum(1 for kernel in module.kernels for _ in walk(kernel.body))
    return statements + sum(len(graph.bindings) for graph in module.graphs)


def _executable_parts(executable: vm.Executable) -> list[Part]:
    stats = executable.stats()
    facts = [
        f"{count(stats['kernels'], 'kernel')} in {count(stats['kernel_calls'], 'call')}",
        count(stats["instructions"], "instruction"),
        f"{_bytes(stats['workspace_bytes'])} of workspace",
        f"{_bytes(stats['constant_bytes'])} of constants",
    ]
    if copies := stats["device_copies"]:
        facts.append(f"copies between devices: {copies:,}")
    kernels = [[each.name, _bytes(len(each.object_code))] for each in executable.kernels]
    bytecode = listing(executable.as_text().splitlines(), "as_text() has it all")
    return [
        _heading(f"Executable for {executable.processor.name}", facts),
        listing(map(_signature, executable.functions), "see .functions"),
        _folded("Kernels", _table(["Kernel", "Object code"], kernels, len(kernels), left=(0,))),
        _folded("Bytecode", bytecode),
    ]


def _signature(function: vm.Function) -> str:
    parameters = ", ".join(f"{each.name}: {each.spec}" for each in function.parameters)
    bounds = f" where {', '.join(map(str, function.bounds))}" if function.bounds else ""
    return f"{function.name}({parameters}){bounds}"


def _heading(title: str, facts: Sequence[str]) -> Part:
    title, summary = shortened(title), shortened(", ".join(facts), _LINE_WIDTH)
    html = f'<b>{escape(title)}</b>&ensp;<span style="opacity: 0.75">{escape(summary)}</span>'
    return Part(f"# {title}: {summary}", f"<div>{html}</div>")


def listing(lines: Iterable[str], where_the_rest_is: str) -> Part:
    """The start of some IR, highlighted."""
    text = "\n".join(_clipped(lines, where_the_rest_is))
    return Part(text, code_box(text, "ir"))


def code_box(text: str, language: Language) -> str:
    html = "".join(
        f'<span style="color:{_COLOURS[style]}">{escape(word)}</span>' if style else escape(word)
        for word, style in split_text(text, language)
    )
    return f'<pre style="{_BOX}; {_EDGE} #999">{html}</pre>'


def _clipped(lines: Iterable[str], where_the_rest_is: str) -> list[str]:
    shown: list[str] = []
    length = 0
    for line in lines:
        if len(shown) == _MOST_LINES or length > _MOST_CHARACTERS:
            return [*shown, f"# \N{HORIZONTAL ELLIPSIS} and more: {where_the_rest_is}"]
        shown.append(shortened(line, _LINE_WIDTH))
        length += len(shown[-1])
    return shown


def _table(headings: list[str], rows: list[list[str]], total: int, left: Sequence[int]) -> Part:
    """`total` counts the rows that are left out too. `left` lists the columns of words."""
    rows = [headings, *([shortened(cell, 80) for cell in row] for row in rows[:_MOST_ROWS])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines, html = [], ""
    for row in rows:
        tag, cells = "th" if row is headings else "td", []
        html += "<tr>"
        for column, (cell, width) in enumerate(zip(row, widths, strict=True)):
            side = "left" if column in left else "right"
            cells.append(cell.ljust(width) if column in left else cell.rjust(width))
            html += f'<{tag} style="padding: 1px 8px; text-align: {side}">{escape(cell)}</{tag}>'
        html += "</tr>"
        lines.append("  ".join(cells).rstrip())
    html = f'<table style="margin: 4px 0">{html}</table>'
    if total > _MOST_ROWS:
        lines.append(f"\N{HORIZONTAL ELLIPSIS} and {total - _MOST_ROWS:,} more")
        html += f"<div>{lines[-1]}</div>"
    return Part("\n".join(lines), html)


def _folded(title: str, part: Part) -> Part:
    summary = f'<summary style="cursor: pointer">{title}</summary>'
    return Part(f"\n{part.text}", f"<details>{summary}{part.html}</details>")


def _bytes(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return count(size, "byte")
