"""What a notebook shows for a module, a function, a trace, a schedule or an executable."""

from collections.abc import Iterator

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.loops import Kernel, walk
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.passes.infrastructure.records import PassRecord
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.text.printer import function_lines
from tensorglass.runtime import executable as vm
from tensorglass.runtime.core.wording import counted
from tensorglass.workbench.session.edits import describe_edit
from tensorglass.workbench.session.labels import failure_message, option_labels
from tensorglass.workbench.views.plain_html import (
    MOST_ROWS,
    Part,
    error_box,
    folded,
    heading,
    listing,
    table,
)
from tensorglass.workbench.views.static import shortened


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
    facts = [counted(number, noun) for noun, number in counts.items() if number]
    if weights:
        facts[-1] += f" of {_bytes(sum(weights))}"
    if isinstance(program, Kernel):
        facts.append(counted(_size(module), "statement"))
    kind = "Kernel" if isinstance(program, Kernel) else "Graph function"
    title = heading("Module" if module is program else f"{kind} {first}", facts or ["empty"])
    return [title, listing(_module_lines(module, first), "print() shows it all")]


def _module_lines(module: IRModule, first: str) -> Iterator[str]:
    for position, name in enumerate(sorted(module.functions, key=lambda name: name != first)):
        if position:
            yield ""
        yield from (line.text for line in function_lines(module[name], module))


def _schedule_parts(schedule: Schedule) -> list[Part]:
    kernel = schedule.kernel
    parts = [heading(f"Schedule of {kernel.name}", [counted(len(schedule.steps), "step")])]
    if schedule.steps:
        parts.append(listing((f".{step}" for step in schedule.steps), "see .steps"))
    return [*parts, listing(_module_lines(IRModule([kernel]), ""), "print() shows it all")]


def _trace_parts(trace: Trace) -> list[Part]:
    steps = trace.steps
    seconds = sum(step.seconds for step in steps)
    facts = [counted(len(steps), "step"), f"{seconds:.2f} s", *option_labels(trace)]
    facts += [describe_edit(trace)] * bool(trace.parent) + ["still running"] * trace.is_running
    parts = [heading("Trace", facts)]
    if trace.failure:
        lines = failure_message(trace.failure).splitlines()
        title = f"{shortened(trace.failure.name)} failed:"
        parts.append(error_box(title, lines, "see .failure.error"))
    rows = [_step_row(index, step) for index, step in enumerate(steps[:MOST_ROWS])]
    headings = ["Step", "Pass", "ms", "Nodes", "Change", "Rewrites"]
    return [*parts, table(headings, rows, len(steps), left=(1,))]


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
        f"{counted(stats['kernels'], 'kernel')} in {counted(stats['kernel_calls'], 'call')}",
        counted(stats["instructions"], "instruction"),
        f"{_bytes(stats['workspace_bytes'])} of workspace",
        f"{_bytes(stats['constant_bytes'])} of constants",
    ]
    if copies := stats["device_copies"]:
        facts.append(f"copies between devices: {copies:,}")
    kernels = [[each.name, _bytes(len(each.object_code))] for each in executable.kernels]
    bytecode = listing(executable.as_text().splitlines(), "as_text() has it all")
    return [
        heading(f"Executable for {executable.processor.name}", facts),
        listing(map(_signature, executable.functions), "see .functions"),
        folded("Kernels", table(["Kernel", "Object code"], kernels, len(kernels), left=(0,))),
        folded("Bytecode", bytecode),
    ]


def _signature(function: vm.Function) -> str:
    parameters = ", ".join(f"{each.name}: {each.spec}" for each in function.parameters)
    bounds = f" where {', '.join(map(str, function.bounds))}" if function.bounds else ""
    return f"{function.name}({parameters}){bounds}"


def _bytes(size: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:,.1f} {unit}"
    return counted(size, "byte")
