"""The views, by name: the `VIEW` of each module in this folder, and those that were added."""

from collections.abc import Callable, Iterable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeVar

from tensorglass.runtime.core.discovery import import_folder
from tensorglass.runtime.core.errors import BadValueError, UnknownNameError
from tensorglass.runtime.core.garbage import without_collections
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.session.state import State

# The tabs of any other views follow these.
_FIRST_TABS = (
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
    # The folder of workbench/ui/src/views that draws it, if not the one of its own name.
    front_end: str = ""

    @property
    def script(self) -> str:
        return f"views/{self.front_end or self.name}.js"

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


_added: dict[str, View] = {}


def add_view(view: View) -> None:
    """Adding a view again replaces it, as a cell that is run twice would expect."""
    if view.name in _FIRST_TABS:
        raise BadValueError(f"{view.name} is a built-in view.", remedy="Choose another name.")
    _added[view.name] = view


def all_views() -> list[View]:
    return list(_views_by_name().values())


def find_view(name: str) -> View:
    views = _views_by_name()
    if name not in views:
        raise UnknownNameError(f"There is no view {name!r}.", remedy=f"Views: {', '.join(views)}.")
    return views[name]


def _views_by_name() -> dict[str, View]:
    return _views_of_this_folder() | _added


@cache
def _views_of_this_folder() -> dict[str, View]:
    modules = import_folder("tensorglass.workbench.views")
    found = {module.VIEW.name: module.VIEW for module in modules if hasattr(module, "VIEW")}
    return {name: found[name] for name in (*_FIRST_TABS, *found)}
