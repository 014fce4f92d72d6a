"""Debugger: step through a branch's bytecode, and look at its registers and its memory.

The view drives `trace.debugging`, so it shows what Python does to that debugger, and the reverse.
A long command runs in slices. The kernel is free between them, and Stop just stops asking.
"""

from html import escape

from tensorglass.compiler.driver.debugging import Debugging, start_debugging
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.runtime.core.errors import BadValueError, Error, UnknownNameError
from tensorglass.runtime.vm.debugger import Debugger
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State
from tensorglass.workbench.views.debugger.code import code_of
from tensorglass.workbench.views.debugger.inspector import describe_tensor
from tensorglass.workbench.views.debugger.panels import describe_stop, stop_text
from tensorglass.workbench.views.registry import JSON, View
from tensorglass.workbench.views.static import excerpt

SLICE_SECONDS = 0.1


def _static(session: Session, state: State) -> str:
    trace = session.trace(state["branch"])
    if reason := _why_no_bytecode(trace):
        return f"<p>{escape(reason)}</p>"
    if trace.debugging and trace.debugging.debugger.status != "start":
        return excerpt(repr(trace.debugging.debugger).splitlines())
    bytecode = excerpt(trace.executable.as_text().splitlines())
    return f"<p>Run this cell to step through the bytecode.</p>{bytecode}"


VIEW = View(name="debugger", title="Debugger", static=_static)


@VIEW.answers
def listing(session: Session, branch: int) -> JSON:
    if _why_no_bytecode(session.trace(branch)):
        return []
    return [[*line.site, line.text, line.origins] for line in code_of(session, branch).lines]


@VIEW.performs
def look(session: Session, branch: int, frame: int = 0) -> JSON:
    """Where the debugger stands, or else why there can be none. No instruction runs."""
    try:
        debugging = _debugging(session, branch)
    except Error as error:
        return {"obstacle": str(error)}
    return describe_stop(debugging, code_of(session, branch), frame)


@VIEW.performs
def command(session: Session, branch: int, name: str) -> JSON:
    """Work for a moment. If that was not enough, say how far it got: "resume" carries on."""
    debugger = _debugger(session, branch)
    if name != "restart" and debugger.status in ("error", "finished"):
        return None  # A key that is held down sends more steps than there are.
    match name:
        case "step" | "restart":
            getattr(debugger, name)()
        case "step_over" | "step_out" | "run" | "resume":
            getattr(debugger, name)(SLICE_SECONDS)
        case _:
            raise UnknownNameError(f"The debugger has no command {name!r}.")
    return debugger.executed if debugger.status == "paused" else None


@VIEW.performs
def set_break(
    session: Session, branch: int, where: int | str, function: str | None, is_on: bool
) -> JSON:
    debugger = _debugger(session, branch)
    (debugger.break_at if is_on else debugger.remove_break)(where, function)


@VIEW.performs
def clear_breaks(session: Session, branch: int) -> JSON:
    _debugger(session, branch).breakpoints.clear()


@VIEW.performs
def watch_nans(session: Session, branch: int, is_on: bool) -> JSON:
    _debugger(session, branch).stop_at_nan = is_on


@VIEW.performs
def reseed(session: Session, branch: int) -> JSON:
    """Start again on other made-up inputs, for a program that refuses the present ones."""
    trace, old = session.trace(branch), _debugging(session, branch)
    seed = 0 if old.seed is None else old.seed + 1
    new = trace.debugging = start_debugging(trace.executable, trace.steps[-1].after, (), {}, seed)
    new.debugger.breakpoints = set(old.debugger.breakpoints)
    new.debugger.stop_at_nan = old.debugger.stop_at_nan


@VIEW.performs
def tensor(session: Session, branch: int, name: str, frame: int, corner: list[int] | None) -> JSON:
    return describe_tensor(_debugger(session, branch), name, frame, corner)


@VIEW.performs
def text(session: Session, branch: int) -> JSON:
    return stop_text(_debugger(session, branch))


def _debugger(session: Session, branch: int) -> Debugger:
    return _debugging(session, branch).debugger


def _debugging(session: Session, branch: int) -> Debugging:
    """Inputs that the user gave for this compilation, on any branch, are used again."""
    trace = session.trace(branch)
    if reason := _why_no_bytecode(trace):
        raise BadValueError(reason)
    if trace.debugging is None:
        earlier = (each.debugging for each in session.branches)
        given = next((each for each in earlier if each and each.seed is None), None)
        inputs, by_name = (given.inputs, given.by_name) if given else ((), {})
        trace.debugging = start_debugging(trace.executable, trace.steps[-1].after, inputs, by_name)
    return trace.debugging


def _why_no_bytecode(trace: Trace) -> str | None:
    if trace.is_running:
        return "There is no bytecode yet: the branch is still being compiled."
    if trace.failure:
        return f"There is no bytecode, because {trace.failure.name} failed.\n{trace.failure.error}"
    return None
