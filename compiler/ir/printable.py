"""Gives modules and functions their text form, though the printer lives in a higher layer."""

from tensorglass.runtime.core.display import Displayable
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.core.resources import within_resources


class Printable(Displayable):
    @within_resources("print the program")
    def __repr__(self) -> str:
        return str(find_hook("ir.print")(self))
