"""The part of a user's own code that their passes need.

A name leads to the statement that bound it, and that statement to the names that it reads. The
statements keep their order, so a rule still gets the wildcard `x` if a later cell reused the name.
"""

import ast
import builtins
import inspect
from collections import defaultdict
from contextlib import suppress
from importlib.machinery import PathFinder
from typing import Any

from tensorglass.compiler.ir.names import NameSupply
from tensorglass.workbench.session.script.literals import NotALiteralError, literal
from tensorglass.workbench.session.script.statements import split, statements_of


class Definitions:
    """Gathers statements from one set of global variables: a notebook's, or a file's."""

    def __init__(self, variables: dict[str, Any], omissions: list[str]) -> None:
        self.variables = variables
        self.omissions = omissions
        self.statements = statements_of(variables)
        self.names: set[str] = set()  # all that the gathered code uses
        self._chosen: set[int] = set()
        self._following: defaultdict[int, list[str]] = defaultdict(list)  # lines of our own
        self._sought: set[tuple[str, int]] = set()
        self._end = len(self.statements)
        module = str(variables.get("__name__", "__main__"))
        is_importable = module != "__main__" and PathFinder.find_spec(module.partition(".")[0])
        self._module = module if is_importable else None
        for position, statement in enumerate(() if self._module else self.statements):
            if statement.calls("register_config"):
                self._choose(position)

    def source(self) -> list[str]:
        """The gathered statements, in the order in which they ran."""
        blocks = []
        for position in sorted({*self._chosen, *self._following}):
            blocks += [self.statements[position].text] if position in self._chosen else []
            blocks += self._following[position]
        return blocks

    def name_of(self, value: object) -> str | None:
        """Gather the definition of a variable that holds this very object."""
        names = [name for name, held in self.variables.items() if held is value]
        own = getattr(getattr(value, "info", None), "name", getattr(value, "__name__", None))
        for name in sorted(names, key=lambda name: name != own):
            if self._module:
                self.names.add(name)
                self._add(self._end, f"from {self._module} import {name}")
                return name
            if self._last_binding(name, self._end) is not None:
                self._need(name, self._end)
                return name
        return None

    def former_name_of(self, function: Any) -> str | None:
        """Gather a decorated definition that a later one has replaced, and give it a new name."""
        try:
            wanted = [ast.dump(each.node) for each in split(inspect.getsource(function))]
        except (OSError, TypeError):
            return None
        for position, statement in reversed(list(enumerate(self.statements))):
            is_decorated = getattr(statement.node, "decorator_list", None)
            if is_decorated and [ast.dump(statement.node)] == wanted:
                self._choose(position)
                alias = NameSupply([*self.variables, *self.names]).fresh(function.__name__)
                self.names.add(alias)
                self._add(position, f"{alias} = {function.__name__}")
                return alias
        return None

    def _need(self, name: str, before: int) -> None:
        if (name, before) in self._sought:
            return
        self._sought.add((name, before))
        self.names.add(name)
        bound = self._last_binding(name, before)
        # Plain data is taken as it is now: that is sure, even if it was random or set in a loop.
        is_current = bound == self._last_binding(name, self._end) and name in self.variables
        changes = [i for i in range(bound or 0, self._end) if name in self.statements[i].changes]
        if is_current and not any(position >= before for position in changes):
            with suppress(NotALiteralError, RecursionError):
                self._add(
                    -1 if bound is None else bound, f"{name} = {literal(self.variables[name])}"
                )
                return
        if bound is not None:
            for position in [bound, *(position for position in changes if position < before)]:
                self._choose(position)
        elif name in self.variables:
            self._need_from_elsewhere(name, before)
        elif not hasattr(builtins, name):
            self.omissions.append(f"the variable {name}, which is not defined")

    def _need_from_elsewhere(self, name: str, before: int) -> None:
        earlier = enumerate(self.statements[:before])
        stars = [position for position, each in earlier if each.text.endswith(" import *")]
        self._chosen.update(stars)
        if not stars or name == "get_ipython":
            self.omissions.append(f"the variable {name}, whose definition was not found")

    def _choose(self, position: int) -> None:
        if position in self._chosen:
            return
        self._chosen.add(position)
        statement = self.statements[position]
        self.names |= statement.binds
        is_compound = hasattr(statement.node, "body")  # a loop, say, reads what it binds itself
        for name in sorted(statement.reads):
            is_own = is_compound and name in statement.binds
            if not is_own or self._last_binding(name, position) is not None:
                self._need(name, position)
        for name in sorted(statement.reads_later - statement.binds):
            self._need(name, self._end)

    def _add(self, after: int, line: str) -> None:
        if line not in self._following[after]:
            self._following[after].append(line)

    def _last_binding(self, name: str, before: int) -> int | None:
        positions = range(before - 1, -1, -1)
        return next((i for i in positions if name in self.statements[i].binds), None)
