"""Finding the loops and buffers that a schedule step names, and refusing a step."""

from collections.abc import Callable
from dataclasses import replace

from tensorglass.compiler.arith.buffer import Buffer, is_scope
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.diagnostics.errors import DiagnosticError
from tensorglass.compiler.ir.accesses import Place, allocated_buffers, map_placed
from tensorglass.compiler.ir.loops import Body, For, Kernel, Stmt, walk
from tensorglass.compiler.ir.names import NameSupply, identifier
from tensorglass.compiler.ir.simplify_loops import simplify_body


class ScheduleError(DiagnosticError):
    """A schedule step that cannot be applied, or that could change the kernel's result."""


def refuse(cause: str, at: Stmt | Kernel, remedy: str = "") -> ScheduleError:
    return ScheduleError(cause, at.origins[0] if at.origins else None, remedy)


def loop_names(body: Body) -> list[str]:
    return list(dict.fromkeys(stmt.var.name for stmt in walk(body) if isinstance(stmt, For)))


def require_loop(kernel: Kernel, name: str) -> Var:
    known = loop_names(kernel.body)
    if name not in known:
        remedy = f"Its loops are: {', '.join(known) or 'none'}."
        raise refuse(f"{kernel.name} has no loop called {name!r}.", kernel, remedy)
    return Var(name)


def require_buffer(kernel: Kernel, name: str) -> Buffer:
    known = {buffer.name: buffer for buffer in (*kernel.params, *allocated_buffers(kernel.body))}
    if name not in known:
        remedy = f"Its buffers are: {', '.join(known)}."
        raise refuse(f"{kernel.name} has no buffer called {name!r}.", kernel, remedy)
    return known[name]


def unused_names(kernel: Kernel) -> NameSupply:
    buffers = [buffer.name for buffer in (*kernel.params, *allocated_buffers(kernel.body))]
    return NameSupply([*loop_names(kernel.body), *buffers, *(var.name for var in kernel.sizes)])


def require_new_name(kernel: Kernel, name: str, names: NameSupply) -> str:
    if not isinstance(name, str) or identifier(name) != name or names.fresh(name) != name:
        raise refuse(
            f"{name!r} cannot name something new in {kernel.name}.",
            kernel,
            "Choose an identifier that the kernel does not use yet.",
        )
    return name


def require_scope(kernel: Kernel, scope: str | None) -> str:
    """The scope of a new buffer, which is local unless the step names another."""
    if scope is not None and not is_scope(scope):
        remedy = 'Use letters, digits and underscores, as in scope="scratchpad".'
        raise refuse(f"{scope!r} cannot name a scope.", kernel, remedy)
    return "local" if scope is None else scope


def rewrite_loops(kernel: Kernel, name: str, change: Callable[[For, Place], Stmt | Body]) -> Kernel:
    """Apply `change` to every loop of that name. Splitting a nest makes several of them."""
    var = require_loop(kernel, name)

    def visit(stmt: Stmt, place: Place) -> Stmt | Body:
        return change(stmt, place) if isinstance(stmt, For) and stmt.var is var else stmt

    return replace(kernel, body=map_placed(kernel.body, visit))


def tidied(kernel: Kernel) -> Kernel:
    return replace(kernel, body=simplify_body(kernel.body))
