"""The requests that make a branch. Each moves the linked state to it, unless told `quietly`."""

from typing import Any

from tensorglass.compiler.driver.editing import EditIR
from tensorglass.compiler.driver.tracing import Edit, Trace
from tensorglass.runtime.core.errors import BadValueError
from tensorglass.workbench.session.edits import entries_of
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.views.registry import JSON
from tensorglass.workbench.views.whatif.editor import checked_changes
from tensorglass.workbench.views.whatif.plan import pass_named


def without(session: Session, branch: int, step: int, quietly: bool = False) -> JSON:
    return go_to(session, made_branch(session, branch, "without", step), quietly)


def restore(session: Session, branch: int, entry: int, quietly: bool = False) -> JSON:
    """Switch a pass back on. `entry` is its row in the answer to `plan`."""
    trace = _finished(session, branch)
    entries = entries_of(trace)
    if not 0 <= entry < len(entries) or not entries[entry].removed_by:
        raise BadValueError("That pass is not switched off.")
    pass_ = entries[entry].pass_
    if trace.parent and entries[entry].removed_by is trace:
        return go_to(session, trace.parent, quietly)
    earlier = trace.plan[: sum(not each.removed_by for each in entries[:entry])]
    if trace.failure and len(earlier) > trace.position_of(len(trace.steps)):
        raise BadValueError(
            f"{pass_.info.name} comes after {trace.failure.name}, which fails.",
            remedy="Switch that off first.",
        )
    after = max((steps[-1] for _, steps in earlier if steps), default=None)
    if isinstance(pass_, EditIR):
        return go_to(session, trace.editing(pass_.text, after), quietly)
    return go_to(session, trace.inserting(pass_, after), quietly)


def move(
    session: Session, branch: int, step: int, after: int | None, quietly: bool = False
) -> JSON:
    trace = _finished(session, branch)
    place = -1 if after is None else trace.position_of(after)
    if trace.position_of(step) - place in (0, 1):
        name = trace.pass_at(step).info.name
        raise BadValueError(f"{name} is there already.", remedy="Choose another place.")
    return go_to(session, made_branch(session, branch, "moving", step, after), quietly)


def insert(
    session: Session,
    branch: int,
    name: str,
    after: int | None,
    is_builtin: bool = False,
    quietly: bool = False,
) -> JSON:
    # Always compiled anew: the cells that the pass relies on may have changed.
    trace = _finished(session, branch)
    return go_to(
        session, trace.inserting(pass_named(name, trace.targets, is_builtin), after), quietly
    )


def edit(
    session: Session, branch: int, text: str, after: int | None, quietly: bool = False
) -> JSON:
    if not checked_changes(text, _finished(session, branch).module_after(after)):
        raise BadValueError("The text means the same as before.", remedy="Change it first.")
    return go_to(session, made_branch(session, branch, "editing", text, after), quietly)


def forbid(session: Session, branch: int, value: str, quietly: bool = False) -> JSON:
    return go_to(session, made_branch(session, branch, "forbidding_fusion", value), quietly)


def allow(session: Session, branch: int, value: str, quietly: bool = False) -> JSON:
    trace = _finished(session, branch)
    if trace.parent and trace.edit == Edit("forbidding_fusion", (value,)):
        return go_to(session, trace.parent, quietly)
    return go_to(session, made_branch(session, branch, "allowing_fusion", value), quietly)


def _finished(session: Session, branch: int) -> Trace:
    trace = session.trace(branch)
    if trace.is_running:
        raise BadValueError("This branch is still being compiled.", remedy="Wait until it ends.")
    return trace


def made_branch(session: Session, branch: int, method: str, *args: Any) -> Trace:
    """Make the branch, unless the same edit has made it before."""
    parent = _finished(session, branch)
    for each in session.branches:
        is_interrupted = each.failure and isinstance(each.failure.error, KeyboardInterrupt)
        if each.parent is parent and each.edit == Edit(method, args) and not is_interrupted:
            return each
    made: Trace = getattr(parent, method)(*args)
    return made


def go_to(session: Session, trace: Trace, quietly: bool) -> JSON:
    """The place to look at is the first step that was rerun."""
    step = max(0, min(trace.reused_steps, len(trace.steps) - 1))
    place = {"branch": session.add_branch(trace), "step": step}
    if not trace.parent:
        del place["step"]
    if not quietly:
        session.update(**place)
    return place
