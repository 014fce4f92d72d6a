"""The views, by name. Each is a module here and a front end in workbench/ui/src/views."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any, TypeVar

from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.runtime.core.garbage import without_collections
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State

# In the order of their tabs.
VIEW_NAMES = (
    "pipeline",
    "diff",
    "graph",
    "placement",
    "memory",
    "source",
    "loops",
    "llvm",
    "gpu",
    "playground",
    "profile",
    "tuner",
    "decisions",
    "whatif",
    "check",
    "debugger",
)

JSON = Any
Question = tuple[str, dict[str, JSON]]  # a request's name and its parameters
Handler = TypeVar("Handler", bound=Callable[..., JSON])


@dataclass
class View:
    name: str
    title: str
    # HTML with no script, for a notebook with no kernel.
    static: Callable[[Session, State], str]
    # What the exported file must be able to answer. None if the view needs a kernel.
    offline: Callable[[Session], Iterable[Question]] | None = None
    # What the first paint asks. These answers travel with the widget, so they must be small.
    first: Callable[[Session, State], Iterable[Question]] | None = None
    handlers: dict[str, Callable[..., JSON]] = field(default_factory=dict, init=False)
    actions: set[str] = field(default_factory=set, init=False)
    # Requests that may be answered on another thread while a cell runs: see side_channel.py.
    urgent: frozenset[str] = frozenset()

    def answers(self, handler: Handler) -> Handler:
        """Register a request whose answer depends on its arguments alone, and so may be kept."""
        self.handlers[handler.__name__] = handler
        return handler

    def performs(self, handler: Handler) -> Handler:
        """Register a request that acts, by making a branch or by measuring, each time."""
        self.actions.add(handler.__name__)
        return self.answers(handler)

    def ask(self, session: Session, request: str, params: dict[str, JSON]) -> JSON:
        if request not in self.handlers:
            raise UnknownNameError(f"The view {self.name!r} has no request {request!r}.")
        with nullcontext() if request in self.actions else without_collections():
            return self.handlers[request](session, **params)


def find_view(name: str) -> View:
    if name not in VIEW_NAMES:
        known = ", ".join(VIEW_NAMES)
        raise UnknownNameError(f"There is no view {name!r}.", remedy=f"Views: {known}.")
    view: View = import_module(f"tensorglass.workbench.views.{name}").VIEW
    return view


def all_views() -> list[View]:
    return [find_view(name) for name in VIEW_NAMES]
