"""One compilation with its branches, and the state that its views share."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, cast
from uuid import uuid4
from weakref import WeakValueDictionary

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import IRModule
from tensorglass.runtime.core.errors import BadValueError, OutOfRangeError
from tensorglass.workbench.session.edits import describe_edit, lineage
from tensorglass.workbench.session.origins import OriginTable
from tensorglass.workbench.session.state import State

T = TypeVar("T")
Observer = Callable[[Literal["state", "branches"]], None]

# By the identity of the root trace. A session lasts only as long as some view holds it.
_sessions: "WeakValueDictionary[int, Session]" = WeakValueDictionary()


def session_of(trace: Trace) -> "Session":
    """The one session of a trace and all its branches, so that views made apart are linked."""
    root, *descendants = lineage(trace)
    session = _sessions.get(id(root))
    if session is None:
        session = _sessions[id(root)] = Session(root)
    for branch in descendants:
        session.add_branch(branch)
    return session


def find_session(id: str) -> "Session | None":
    return next((each for each in list(_sessions.values()) if each.id == id), None)


class Session:
    def __init__(self, root: Trace) -> None:
        self.id = uuid4().hex
        self.branches = [root]
        self.origins = OriginTable()
        self.state = State(
            branch=0, step=0, function=None, compare=None, selection={"origins": [], "nodes": []}
        )
        self.measurements = 0  # counts their starts and ends, so that views know to ask again
        self._observers: dict[Observer, bool] = {}  # and whether each is a view
        self._remembered: dict[object, Any] = {}

    def trace(self, branch: int) -> Trace:
        if not 0 <= branch < len(self.branches):
            remedy = f"Give an index from 0 to {len(self.branches) - 1}."
            raise OutOfRangeError(f"There is no branch {branch}.", remedy=remedy)
        return self.branches[branch]

    def module(self, branch: int, step: int) -> IRModule:
        """The module after a step. Past the last step, it is the last good one."""
        trace = self.trace(branch)
        done = trace.steps[: step + 1]
        return done[-1].after if done else trace.source

    def label(self, branch: int) -> str:
        return describe_edit(self.trace(branch))

    def parent(self, branch: int) -> int | None:
        parent = self.trace(branch).parent
        return self.branches.index(parent) if parent in self.branches else None

    def add_branch(self, trace: Trace) -> int:
        if trace not in self.branches:
            self.branches.append(trace)
            self.refresh()
        return self.branches.index(trace)

    def remember(self, key: object, compute: Callable[[], T]) -> T:
        """A view's own cache, which goes when the session does."""
        if key not in self._remembered:
            self._remembered[key] = compute()
        return cast(T, self._remembered[key])

    def update(self, **change: Any) -> None:
        """Change some of the linked state. On another branch, the step stays at the same pass."""
        if unknown := change.keys() - self.state.keys():
            raise BadValueError(f"The linked state has no {min(unknown)!r}.")
        state = cast(State, self.state | change)
        steps = self.trace(state["branch"]).steps
        if "step" not in change:
            state["step"] = self.same_step(self.state["branch"], state["step"], state["branch"])
        state["step"] = max(0, min(state["step"], len(steps) - 1))
        if state["compare"] is not None:
            self.trace(state["compare"])
        if state != self.state:
            self.state = state
            self._tell("state")

    def same_step(self, branch: int, step: int, other: int) -> int:
        """The step of `other` that runs the same pass, or else the nearest earlier one in both."""
        ours, theirs = ([each.name for each in self.trace(i).steps] for i in (branch, other))
        for index in reversed(range(min(step + 1, len(ours)))):
            runs = [i for i, name in enumerate(theirs) if name == ours[index]]
            if runs:
                return min(runs, key=lambda i: abs(i - index))
        return 0

    def refresh(self) -> None:
        """Say that the branches have changed: there is a new one, or one has made progress."""
        self._tell("branches")

    def note_measurement(self) -> None:
        self.measurements += 1
        self.refresh()

    @property
    def is_on_show(self) -> bool:
        return any(self._observers.values())

    def observe(self, observer: Observer, is_view: bool = True) -> None:
        self._observers[observer] = is_view

    def unobserve(self, observer: Observer) -> None:
        self._observers.pop(observer, None)

    def _tell(self, what: Literal["state", "branches"]) -> None:
        for observer in list(self._observers):
            observer(what)
