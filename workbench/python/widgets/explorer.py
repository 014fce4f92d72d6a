"""`tg.explore`: the views of a compilation, as a widget."""

from collections.abc import Iterable
from typing import Any

import anywidget
import traitlets

from tensorglass.compiler.driver.build import attempt
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.target import Target
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.opening import opening
from tensorglass.workbench.views.registry import all_views, find_view
from tensorglass.workbench.widgets.connection import Connection


def explore(
    program: Trace | IRModule | Function,
    target: Target | str | None = None,
    views: str | Iterable[str] | None = None,
) -> "Explorer":
    """Show each pass of a trace, or compile a module for `target` and show that."""
    trace = program if isinstance(program, Trace) else attempt(program, target or "cpu")
    return Explorer(trace, views)


class Explorer(anywidget.AnyWidget):
    _options = traitlets.Any().tag(sync=True)

    def __init__(self, trace: Trace, views: str | Iterable[str] | None = None) -> None:
        self._session = session_of(trace)
        self._session.update(branch=self._session.branches.index(trace))
        names = [views] if isinstance(views, str) else views
        self._views = all_views() if names is None else list(map(find_view, names))
        self._esm = read_asset("widget.js")
        options = {"views": [view.name for view in self._views], "opening": opening(self._session)}
        super().__init__(_options=options)
        self._connection = Connection(self._session, self.send)
        self.on_msg(lambda widget, message, buffers: self._connection.receive(message))

    @property
    def names(self) -> list[str]:
        return [step.name for step in self._session.branches[0].steps]

    def view(self, *names: str) -> "Explorer":
        return Explorer(self._session.trace(self._session.state["branch"]), names)

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        html = "".join(view.static(self._session, self._session.state) for view in self._views[:2])
        return data | {
            "text/html": html,
            "application/vnd.tensorglass.view+json": {"version": 1},
        }, metadata
