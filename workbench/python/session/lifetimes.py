"""When each origin enters a compilation, and which pass removes it."""

from dataclasses import dataclass

from tensorglass.compiler.diagnostics.span import Origins, Span, merge_origins
from tensorglass.compiler.ir.loops import Kernel, walk
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.workbench.session.session import Session


@dataclass
class Lifetime:
    first: int  # the first step whose result has the origin; -1 for the source
    last: int  # the last such step


def lifetimes(session: Session, branch: int) -> dict[Span, Lifetime]:
    """In the order in which the origins first appear."""
    trace = session.trace(branch)
    modules = [trace.source, *(step.after for step in trace.steps)]

    def follow() -> dict[Span, Lifetime]:
        found: dict[Span, Lifetime] = {}
        present: list[Lifetime] = []
        for step, module in enumerate(modules, -1):
            if step < 0 or module is not modules[step]:
                spans = _module_origins(session, module)
                present = [found.setdefault(span, Lifetime(step, step)) for span in spans]
            for lifetime in present:
                lifetime.last = step
        return found

    return session.remember(("lifetimes", branch, len(modules)), follow)


def _module_origins(session: Session, module: IRModule) -> list[Span]:
    def origins(function: Function) -> Origins:
        return session.remember(("origins", id(function)), lambda: function_origins(function))

    return [span for function in module.functions.values() for span in origins(function)]


def function_origins(function: Function) -> Origins:
    nodes = walk(function.body) if isinstance(function, Kernel) else function.bindings
    # The statements of a kernel share a few long tuples.
    groups = {id(node.origins): node.origins for node in nodes}
    return merge_origins([function.origins, *groups.values()])
