"""`tg.explore`: the views of a compilation, as a widget."""

from __future__ import annotations

from collections.abc import Iterable
from html import escape
from importlib import import_module
from typing import Any

import anywidget
import traitlets

from tensorglass.compiler.driver.build import attempt
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.schedule.schedule import Schedule
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.files import PathLike
from tensorglass.runtime.core.garbage import without_collections
from tensorglass.workbench.session import choices
from tensorglass.workbench.session.playground.subject import start_from
from tensorglass.workbench.session.session import Session, session_of
from tensorglass.workbench.views.assets import read_asset
from tensorglass.workbench.views.opening import opening
from tensorglass.workbench.views.registry import View, all_views, find_view
from tensorglass.workbench.widgets.connection import Connection, Message
from tensorglass.workbench.widgets.live_passes import is_in_kernel, showing_passes
from tensorglass.workbench.widgets.side_channel import open_side_channel

_STATIC_SIZE = 200_000  # characters for each view's static form

# Tells the JupyterLab extension to show the static form until the widget is live.
_VIEW_TYPE = {"application/vnd.tensorglass.view+json": {"version": 1}}

# How each attribute's new value becomes a change to the linked state.
_CHOOSERS = {
    "branch": choices.branch_of,
    "compare": choices.compared_branch_of,
    "step": choices.step_of,
    "function": choices.function_of,
    "selection": choices.selection_of,
}


@without_collections()
def explore(
    program: Trace | IRModule | Function | Schedule,
    target: Target | str | None = None,
    *,
    views: str | Iterable[str] | None = None,
) -> Explorer:
    """Show a trace, or compile a module for `target` and show that, even if a pass fails."""
    if not isinstance(program, Trace | IRModule | Function | Schedule):
        raise BadTypeError(
            f"explore takes a module or a trace, but got a {type(program).__name__}.",
            remedy="Make one with tg.from_onnx, tg.parse, @tg.graph or tg.trace.",
        )
    shown = _views_named(views)
    if isinstance(program, Trace):
        if target is not None:
            raise BadValueError("A trace already has its target.", remedy="Give it to tg.trace.")
        trace = program
    else:
        with showing_passes():
            source = program.kernel if isinstance(program, Schedule) else program
            trace = attempt(source, target or "cpu")
    session = session_of(trace)
    if isinstance(program, Schedule):
        start_from(session, program)
    branch = session.branches.index(trace)
    if not session.is_on_show:
        session.update(branch=branch, step=choices.opening_step(session, branch))
    session.update(branch=branch)
    return Explorer(session, shown)


def _views_named(views: str | Iterable[str] | None) -> list[View]:
    if views is None:
        return all_views()
    names = list(views) if isinstance(views, Iterable) and not isinstance(views, str) else [views]
    if not names:
        known = ", ".join(view.name for view in all_views())
        raise BadValueError("No view is named.", remedy=f"Views: {known}.")
    return [find_view(name) for name in dict.fromkeys(map(str, names))]


class Explorer(anywidget.AnyWidget):
    """Read, set or `observe` the five attributes below to follow or to steer the linked views."""

    branch = traitlets.Any(0)  # an index into `branches`; may be set to a trace
    compare = traitlets.Any(None)  # likewise, or None
    step = traitlets.Any(0)  # an index into `trace.steps`; may be set to a pass's name
    function = traitlets.Any(None)  # a name, or None for all
    selection = traitlets.Any(())  # spans; may be set to names of ONNX nodes or of values too

    _options = traitlets.Dict().tag(sync=True)
    _connection: Connection | None = None

    def __init__(self, session: Session, views: list[View]) -> None:
        self._views = views
        self._esm = read_asset("widget.js")
        super().__init__(_options={"views": [view.name for view in views]})
        self._connection = Connection(session, self.send)
        self.on_msg(self._receive)
        session.observe(self._follow)
        self._follow("state")

    @property
    def trace(self) -> Trace:
        """The current branch."""
        return self._session.trace(self.branch)

    @property
    def branches(self) -> list[Trace]:
        return list(self._session.branches)

    def view(self, *names: str) -> Explorer:
        """Another widget with just these views, linked with this one."""
        return Explorer(self._session, _views_named(names))

    def _fit_to(self, lines: int) -> Explorer:
        """Open just high enough for a listing, if that is lower than usual."""
        self._options = self._options | {"height": min(640, 200 + 18 * lines)}
        return self

    def to_python(self) -> str:
        """A script that makes the current branch."""
        from tensorglass.workbench.session.script import to_python

        return to_python(self.trace)

    def export(self, path: PathLike) -> None:
        """Write one HTML file in which stepping and linked selection work with no kernel."""
        from tensorglass.workbench.views.report import write_report

        write_report(self._session, path)

    def close(self) -> None:
        """Remove the widget, and let go of its traces."""
        if connection := self._connection:
            connection.session.unobserve(self._follow)
            connection.close()
            self._connection = None
        super().close()

    def __repr__(self) -> str:
        if self._connection is None:
            return "<Explorer, closed>"
        steps = self.trace.steps
        return f"<Explorer at {steps[self.step].name if steps else 'the source'}>"

    @without_collections()
    def _ipython_display_(self) -> None:
        """Show the widget at once. The static forms take longer, so they follow in an update."""
        display = import_module("IPython.display").display
        if self._connection is None or not is_in_kernel():
            display({"text/plain": repr(self)}, raw=True)
            return
        open_side_channel()
        live = self._live_form()
        waiting = {"text/html": "<p>Opening the explorer\N{HORIZONTAL ELLIPSIS}</p>"}
        handle = display(live | waiting, raw=True, display_id=True)
        handle.update(live | self._static_form(), raw=True)

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        if self._connection is None:
            return {"text/plain": repr(self)}, {}
        return self._live_form() | self._static_form(), {}

    @property
    def _first_views(self) -> list[View]:
        """Those that are in sight when the widget opens."""
        tabs = [view for view in self._views if view.name != "pipeline"]
        return [view for view in self._views if view not in tabs[1:]]

    def _live_form(self) -> dict[str, Any]:
        # The kernel may go on to a long cell, so the first paint must not need it.
        self._options = self._options | {"opening": opening(self._session, self._first_views)}
        data, _ = super()._repr_mimebundle_() or ({}, {})
        return data | _VIEW_TYPE

    def _static_form(self) -> dict[str, str]:
        return {"text/html": "".join(map(self._static, self._views))}

    def _static(self, view: View) -> str:
        try:
            html = view.static(self._session, self._session.state)
        except Exception as error:  # One view must not keep the widget from showing.
            html = f"<pre>{type(error).__name__}: {escape(str(error))}</pre>"
        if len(html) > _STATIC_SIZE:
            html = "<p>Too large to keep in the notebook. Run the cell to see it.</p>"
        summary = f"<summary><b>{escape(view.title)}</b></summary>"
        tag = "details open" if view in self._first_views else "details"
        return f"<{tag}>{summary}{html}</details>"

    @property
    def _session(self) -> Session:
        if self._connection is None:
            raise BadValueError("The explorer is closed.", remedy="Make another with tg.explore.")
        return self._connection.session

    def _receive(self, widget: object, message: Message, buffers: object) -> None:
        if self._connection:
            self._connection.receive(message)

    def __setattr__(self, name: str, value: Any) -> None:
        # The session has the truth: a new value goes there, and comes back through `_follow`.
        if name in _CHOOSERS:
            self._session.update(**{name: _CHOOSERS[name](self._session, value)})
        else:
            super().__setattr__(name, value)

    def _follow(self, what: str) -> None:
        state = self._session.state
        spans = tuple(map(self._session.origins.span, state["selection"]["origins"]))
        # Observers run once all five are in step, and may set them again.
        with self.hold_trait_notifications():
            for name, value in {**state, "selection": spans}.items():
                super().__setattr__(name, value)
