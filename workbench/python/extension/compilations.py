"""The compilations that the side panel lists. Each holds its weights, so only a few are kept."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from tensorglass.compiler.driver.tracing import Trace
from tensorglass.runtime.core.errors import UnknownNameError
from tensorglass.workbench.session.session import Session
from tensorglass.workbench.widgets.connection import Connection

LIMIT = 8


@dataclass
class Compilation:
    session: Session
    cell: int | None  # the number in the prompt of the cell that started it
    connection: Connection | None = None  # shared by all its tabs, from when the first one opens

    def summary(self) -> dict[str, Any]:
        trace, state = self.session.trace(0), self.session.state
        failure = trace.failure and {
            "name": trace.failure.name,
            "message": f"{type(trace.failure.error).__name__}: {trace.failure.error}",
        }
        return {
            "id": self.session.id,
            "title": _title(trace),
            "cell": self.cell,
            "target": str(trace.target),
            "steps": [{"name": step.name, "seconds": step.seconds} for step in trace.steps],
            "step": state["step"] if state["branch"] == 0 else None,
            "branches": len(self.session.branches),
            "isRunning": trace.is_running,
            "failure": failure,
        }


class Compilations:
    def __init__(self, on_change: Callable[..., None]) -> None:
        self._by_id: dict[str, Compilation] = {}
        self._on_change = on_change

    def newest_first(self) -> list[Compilation]:
        return list(self._by_id.values())[::-1]

    def find(self, id: str) -> Compilation:
        if id not in self._by_id:
            raise UnknownNameError("That compilation has been dropped.", remedy="Compile again.")
        return self._by_id[id]

    def keep(self, session: Session, cell: int | None = None) -> None:
        if session.id in self._by_id:
            return
        if len(self._by_id) == LIMIT:
            # The oldest goes, but one that was opened in a tab outlasts those that were not.
            oldest = min(self._by_id.values(), key=lambda each: each.connection is not None)
            self.drop(oldest.session.id)
        self._by_id[session.id] = Compilation(session, cell)
        session.observe(self._on_change, is_view=False)
        self._on_change()

    def drop(self, id: str) -> None:
        if dropped := self._by_id.pop(id, None):
            dropped.session.unobserve(self._on_change)
            if dropped.connection:
                dropped.connection.close()
            self._on_change()


def _title(trace: Trace) -> str:
    """The name of the model's file, or else that of its function."""
    module = trace.source
    function = module["main"] if "main" in module else module.graphs[-1]
    source = function.origins[0].source if function.origins else ""
    is_named = source and not source.startswith(("<", "cell "))
    return PurePath(source).name if is_named else function.name
