"""From what a user writes in Python, such as a pass's name, to the linked state."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral

from tensorglass.compiler.diagnostics.span import Span
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    OutOfRangeError,
    UnknownNameError,
)
from tensorglass.workbench.session.changes import is_changed
from tensorglass.workbench.session.edits import lineage
from tensorglass.workbench.session.lifetimes import lifetimes
from tensorglass.workbench.session.session import Session, session_of
from tensorglass.workbench.session.state import Selection


def opening_step(session: Session, branch: int) -> int:
    """The first step that has something to show, or after a failure, the last good one."""
    trace = session.trace(branch)
    if not trace.failure:
        for index, step in enumerate(trace.steps):
            if index >= trace.reused_steps and is_changed(session, step.before, step.after):
                return index
    return len(trace.steps) - 1


def branch_of(session: Session, branch: object) -> int:
    if not isinstance(branch, Trace):
        return _index(branch, len(session.branches), "branch", "a trace")
    if lineage(branch)[0] is not session.branches[0]:
        raise BadValueError(
            "That trace belongs to another compilation.",
            remedy="Give a branch of this one, such as explorer.trace.without(name).",
        )
    return session_of(branch).branches.index(branch)


def compared_branch_of(session: Session, branch: object) -> int | None:
    return None if branch is None else branch_of(session, branch)


def step_of(session: Session, step: object) -> int:
    names = [each.name for each in session.trace(session.state["branch"]).steps]
    if not isinstance(step, str):
        return _index(step, len(names), "step", "a name")
    if step not in names:
        known = ", ".join(dict.fromkeys(names))
        raise UnknownNameError(f"There is no step {step!r}.", remedy=f"Steps: {known}.")
    return names.index(step)


def function_of(session: Session, name: object) -> str | None:
    if name is None:
        return None
    trace = session.trace(session.state["branch"])
    modules = [trace.source, *(step.after for step in trace.steps)]
    known = list(dict.fromkeys(each for module in modules for each in module.functions))
    if name not in known:
        raise UnknownNameError(f"No step has a function {name!r}.", remedy=_hint(str(name), known))
    return str(name)


def selection_of(session: Session, chosen: object) -> Selection:
    """Take a span, the name of an ONNX node or of a value, several of those, or None."""
    is_several = isinstance(chosen, Iterable) and not isinstance(chosen, str)
    items = [] if chosen is None else list(chosen) if is_several else [chosen]  # type: ignore[call-overload]
    named = _named(session) if any(isinstance(item, str) for item in items) else {}
    spans: list[Span] = []
    nodes = []
    for item in items:
        if isinstance(item, Span):
            spans.append(item)
        elif not isinstance(item, str):
            raise BadTypeError(
                f"Cannot select a {type(item).__name__}.",
                remedy="Give spans, or the names of ONNX nodes or of values.",
            )
        elif item in named:
            origins, key = named[item]
            spans += origins
            nodes += [key] if key else []
        else:
            raise UnknownNameError(
                f"No node or value is called {item!r}.", remedy=_hint(item, list(named))
            )
    return {"origins": session.origins.ids(spans), "nodes": nodes}


def _named(session: Session) -> dict[str, tuple[Iterable[Span], str]]:
    """Origins and a node's key, by name. The current step has the last word, and "main" in it."""
    branch, step = session.state["branch"], session.state["step"]
    named: dict[str, tuple[Iterable[Span], str]] = {}
    steps = [*reversed(range(-1, len(session.trace(branch).steps))), step]
    graphs = [graph for each in steps for graph in session.module(branch, each).graphs]
    latest = {id(graph): (position, graph) for position, graph in enumerate(graphs)}
    for _, graph in sorted(latest.values(), key=lambda each: (each[1].name == "main", each[0])):
        for value, binding in ((v, each) for each in graph.bindings for v in each.results):
            key = f"{graph.name}/{value.name}"
            named[value.name] = named[key] = (binding.origins, key)
    # PyTorch gives a node and its value the same name. The value says more, if it is that node's.
    for span in lifetimes(session, branch):
        if span.node and span not in named.get(span.node, ((), ""))[0]:
            named[span.node] = ((span,), "")
    return named


def _index(value: object, count: int, noun: str, alternative: str) -> int:
    if not isinstance(value, Integral):
        raise BadTypeError(f"A {noun} is an index or {alternative}, not a {type(value).__name__}.")
    if not -count <= int(value) < count:
        remedy = f"Give an index from 0 to {count - 1}." if count else "The first pass failed."
        raise OutOfRangeError(f"There is no {noun} {value}.", remedy=remedy)
    return int(value) % count


def _hint(name: str, known: list[str]) -> str:
    if close := get_close_matches(name, known):
        return f"Did you mean {' or '.join(map(repr, close))}?"
    return f"Some that exist: {', '.join(known[:8])}."
