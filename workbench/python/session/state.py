"""What the linked views of a compilation share. Its twin is workbench/ui/src/host.ts."""

from typing import TypedDict


class Selection(TypedDict):
    origins: list[int]  # numbers from the session's `origins`
    nodes: list[str]  # FUNCTION/VALUE for a binding, KERNEL#N for a statement


class State(TypedDict):
    branch: int
    step: int  # an index into the branch's steps; 0 if it has none
    function: str | None
    compare: int | None  # another branch
    selection: Selection
