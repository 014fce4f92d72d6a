"""Closures: a bytecode function, with values for its first parameters."""

from dataclasses import dataclass
from typing import Any

from tensorglass.runtime.executable import Function


@dataclass(frozen=True, eq=False)
class Closure:
    function: Function
    captured: tuple[Any, ...]

    def __repr__(self) -> str:
        waiting = self.function.parameters[len(self.captured) :]
        parameters = ", ".join(f"{each.name}: {each.spec}" for each in waiting)
        return f"<closure {self.function.name}({parameters})>"
