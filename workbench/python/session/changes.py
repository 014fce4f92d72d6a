"""What differs between two snapshots. Renaming alone is no change."""

from typing import Literal

from tensorglass.compiler.ir.equality import structural_equal
from tensorglass.compiler.ir.loops import Kernel, walk
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.workbench.session.session import Session

Status = Literal["changed", "added", "removed", "unchanged"]


def function_names(before: IRModule, after: IRModule) -> list[str]:
    # The entry point leads, however many functions a pass has put in front of it.
    return sorted({**after.functions, **before.functions}, key=lambda name: name != "main")


def status_of(session: Session, before: IRModule, after: IRModule, name: str) -> Status:
    if name not in after:
        return "removed"
    if name not in before:
        return "added"
    old, new = before[name], after[name]
    # Snapshots share most of their functions, and the session keeps them all alive.
    is_same = old is new or session.remember(
        ("same", id(old), id(new)), lambda: old == new or structural_equal(old, new)
    )
    return "unchanged" if is_same else "changed"


def is_changed(session: Session, before: IRModule, after: IRModule) -> bool:
    names = function_names(before, after) if before is not after else []
    return any(status_of(session, before, after, name) != "unchanged" for name in names)


def size_of(session: Session, module: IRModule) -> int:
    """The number of bindings and statements."""

    def size(function: Function) -> int:
        if isinstance(function, Kernel):
            return session.remember(("size", id(function)), lambda: len([*walk(function.body)]))
        return len(function.bindings)

    return sum(map(size, module.functions.values()))
