"""`tg.explore`: step through a compilation, pass by pass.

The browser holds the list of passes and one page. Each step sends a new page, and each fold that
the reader opens sends one more piece of it. The other half is in workbench/ui/src.
"""

from collections.abc import Callable
from numbers import Integral
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from tensorglass.compiler.driver.build import trace
from tensorglass.compiler.driver.tracing import Trace
from tensorglass.compiler.ir.module import Function, IRModule
from tensorglass.compiler.target import Target
from tensorglass.runtime.core.errors import (
    BadTypeError,
    BadValueError,
    MissingFileError,
    OutOfRangeError,
    UnknownNameError,
)
from tensorglass.workbench.session.stages import stages_of
from tensorglass.workbench.views.fragments import Fragment
from tensorglass.workbench.views.pipeline import entry_of, page_of, static_html

_STATIC = Path(__file__).parents[1] / "static"


def explore(program: Trace | IRModule | Function, target: Target | str | None = None) -> "Explorer":
    """Show each pass of a trace, or compile a module for `target` and show that."""
    if not isinstance(program, Trace | IRModule | Function):
        raise BadTypeError(
            f"explore takes a module or a trace, but got a {type(program).__name__}.",
            remedy="Make one with tg.from_onnx, tg.parse, @tg.graph or tg.trace.",
        )
    if not isinstance(program, Trace):
        return Explorer(trace(program, target or "cpu"))
    if target is not None:
        raise BadValueError("A trace already has its target.", remedy="Give it to tg.trace.")
    return Explorer(program)


class Explorer(anywidget.AnyWidget):
    """Read or set `step`, `function` and `hide_unchanged` to follow or to steer the view."""

    # An index into `names`. It may be set to a name.
    step = traitlets.Any(0).tag(sync=True)
    # The function to follow from pass to pass, or None for all that each pass changes.
    function = traitlets.Unicode(None, allow_none=True).tag(sync=True)
    hide_unchanged = traitlets.Bool(False).tag(sync=True)

    _entries = traitlets.Any().tag(sync=True)
    _page = traitlets.Any().tag(sync=True)

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self._stages = stages_of(trace)
        self._folds: dict[str, Callable[[], Fragment]] = {}
        self._esm = _read_asset("explorer.js")
        self._css = _read_asset("explorer.css")
        first = next(index for index, stage in enumerate(self._stages) if stage.is_changed)
        super().__init__(step=first, _entries=list(map(entry_of, self._stages)))
        self._turn_page()
        self.observe(self._turn_page, ["step", "function"])
        self.on_msg(self._unfold)

    @property
    def names(self) -> list[str]:
        """The names of `trace.steps`, followed by "Assembly" and "Bytecode"."""
        return [stage.name for stage in self._stages]

    def __repr__(self) -> str:
        return f"<Explorer at {self.names[self.step]}, step {self.step} of {len(self.names)}>"

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**kwargs) or ({}, {})
        return data | {"text/html": static_html(self._stages, self._stages[self.step])}, metadata

    @traitlets.validate("step")
    def _as_index(self, proposal: Any) -> int:
        step, names = proposal["value"], self.names
        if isinstance(step, str):
            if step not in names:
                known = ", ".join(dict.fromkeys(names))
                raise UnknownNameError(f"There is no step {step!r}.", remedy=f"Steps: {known}.")
            return names.index(step)
        if not isinstance(step, Integral):
            raise BadTypeError(f"A step is an index or a name, not a {type(step).__name__}.")
        if not -len(names) <= int(step) < len(names):
            remedy = f"Give an index from 0 to {len(names) - 1}."
            raise OutOfRangeError(f"There is no step {step}.", remedy=remedy)
        return int(step) % len(names)

    @traitlets.validate("function")
    def _known_function(self, proposal: Any) -> str | None:
        name: str | None = proposal["value"]
        everywhere = (each.name for stage in self._stages for each in stage.listings())
        if name is not None and name not in everywhere:
            known = ", ".join(each.name for each in self._stages[self.step].listings())
            raise UnknownNameError(
                f"No step has a function {name!r}.", remedy=f"This step has: {known}."
            )
        return name

    def _turn_page(self, change: object = None) -> None:
        page = page_of(self._stages[self.step], self.function)
        self._folds = page.code.folds | page.notes.folds
        self._page = {
            "id": f"{self.step}/{self.function or ''}",
            "title": self._stages[self.step].name,
            "summary": page.summary,
            "sides": page.sides,
            "choices": page.choices,
            "code": page.code.html,
            "notes": page.notes.html,
        }

    def _unfold(self, widget: object, request: dict[str, str], buffers: object) -> None:
        # A click may arrive after its page has been turned.
        if request.get("page") == self._page["id"] and request.get("key") in self._folds:
            fragment = self._folds[request["key"]]()
            self._folds |= fragment.folds
            self.send(request | {"html": fragment.html})


def _read_asset(name: str) -> str:
    try:
        return (_STATIC / name).read_text(encoding="utf-8")
    except FileNotFoundError:
        raise MissingFileError(
            f"The explorer's front end has not been built: {_STATIC / name} is missing.",
            remedy="Install Tensorglass again: in a checkout, run `pip install -e .`.",
        ) from None
