"""The stages of a compilation: each pass, and then the code that came out.

A stage holds a listing for each function. Nothing is printed until a view reads a listing.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

from tensorglass.compiler.diagnostics.report import Remark, Rewrite
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.loops import Kernel, walk
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.text.printer import print_function
from tensorglass.runtime.executable import Executable
from tensorglass.workbench.session.diff import Row, align

Language = Literal["ir", "llvm", "asm", "bytecode"]
Status = Literal["changed", "added", "removed", "unchanged", "generated"]


@dataclass(frozen=True)
class Listing:
    """The text of one function in one stage. Only a changed or removed one has a `before`."""

    name: str
    status: Status
    language: Language
    before: Callable[[], str] = str
    after: Callable[[], str] = str

    @cached_property
    def rows(self) -> list[Row]:
        return align(self.before().splitlines(), self.after().splitlines())


@dataclass(frozen=True)
class Stage:
    name: str
    language: Language
    listings: Callable[[], list[Listing]] = field(repr=False)
    is_changed: bool = True
    seconds: float | None = None
    sizes: tuple[int, int] | None = None  # bindings and statements, before and after
    remarks: tuple[Remark, ...] = ()
    rewrites: tuple[Rewrite, ...] = ()


def stages_of(trace: Trace) -> list[Stage]:
    """A stage for each of the trace's steps, at the same index, and two for its executable."""
    *passes, generation = trace.steps
    executable = trace.executable
    counted: dict[int, int] = {}
    stages = [
        Stage(
            step.name,
            "ir",
            partial(_pass_listings, step.before, step.after),
            is_changed=step.before.functions != step.after.functions,
            seconds=step.seconds,
            sizes=(_size(step.before, counted), _size(step.after, counted)),
            remarks=tuple(step.remarks),
            rewrites=tuple(step.rewrites),
        )
        for step in passes
    ]
    llvm = partial(_kernel_listings, executable, "llvm")
    bytecode = Listing("bytecode", "generated", "bytecode", after=executable.as_text)
    return [
        *stages,
        Stage(
            generation.name,
            "llvm",
            llvm,
            seconds=generation.seconds,
            remarks=tuple(generation.remarks),
        ),
        Stage("Assembly", "asm", partial(_kernel_listings, executable, "asm")),
        Stage("Bytecode", "bytecode", lambda: [bytecode]),
    ]


def _pass_listings(before: IRModule, after: IRModule) -> list[Listing]:
    # The entry point leads, however many functions a pass has put in front of it.
    names = sorted({**after.functions, **before.functions}, key=lambda name: name != "main")
    return [_function_listing(name, before, after) for name in names]


def _function_listing(name: str, before: IRModule, after: IRModule) -> Listing:
    def text_in(module: IRModule) -> Callable[[], str]:
        return partial(print_function, module[name], module)

    if name not in after:
        return Listing(name, "removed", "ir", before=text_in(before))
    if name not in before:
        return Listing(name, "added", "ir", after=text_in(after))
    if before[name] is after[name] or before[name] == after[name]:
        return Listing(name, "unchanged", "ir", after=text_in(after))
    return Listing(name, "changed", "ir", text_in(before), text_in(after))


def _kernel_listings(executable: Executable, language: Language) -> list[Listing]:
    names = (kernel.name for kernel in executable.kernels)
    return [
        Listing(name, "generated", language, after=partial(executable.source, language, name))
        for name in names
    ]


def _size(module: IRModule, counted: dict[int, int]) -> int:
    """Snapshots share most of their functions, so each is counted once, by identity."""
    for function in module.functions.values():
        if id(function) not in counted:
            counted[id(function)] = _node_count(function)
    return sum(counted[id(function)] for function in module.functions.values())


def _node_count(function: Function) -> int:
    if isinstance(function, Kernel):
        return sum(1 for _ in walk(function.body))
    return len(function.bindings)
