"""Passes as Python expressions, with the user's code that those need."""

import inspect
import sys
from contextlib import suppress
from dataclasses import fields, is_dataclass
from typing import Any

from tensorglass.compiler import passes
from tensorglass.compiler.ir.names import identifier
from tensorglass.compiler.passes.infrastructure.base import Pass, as_pass
from tensorglass.compiler.passes.infrastructure.decorators import FunctionPass
from tensorglass.compiler.passes.infrastructure.registry import find_pass
from tensorglass.compiler.target import Target, Targets
from tensorglass.workbench.session.script.definitions import Definitions
from tensorglass.workbench.session.script.literals import NotALiteralError, literal

_DECORATORS = ("module_pass", "graph_pass", "kernel_pass")


class PassWriter:
    def __init__(self, omissions: list[str]) -> None:
        self.omissions = omissions
        self.definitions: dict[int, Definitions] = {}  # by the identity of their variables
        self.prerequisites: list[str] = []  # found by name, so they only have to be made
        self._written: dict[int, str] = {}

    def value(self, value: object) -> str:
        """An expression for plain data that may hold passes."""
        match value:
            case Pass() | type():
                return self._pass(value)
            case Targets():
                return literal(value.descriptions)
            case Target():
                return literal(value.description)
            case list() | tuple() if type(value) in (list, tuple):
                items = ", ".join(map(self.value, value))
                return (
                    f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
                )
        return literal(value)

    def _pass(self, given: Any) -> str:
        if not isinstance(given, Pass) and not issubclass(given, Pass):
            raise NotALiteralError
        if id(given) not in self._written:
            pass_ = as_pass(given)
            found = self._built_in(pass_) if pass_.is_builtin else self._users(pass_)
            if isinstance(pass_, passes.Sequential):
                members = self.value(list(pass_.passes))
                found = f"tg.passes.Sequential({members}, {_options(pass_)})"
            if found is None:
                self.omissions.append(f"the pass {pass_.info.name}, whose source was not found")
            self._written[id(given)] = found or identifier(pass_.info.name)
            for needed in filter(None, map(find_pass, pass_.info.required)):
                if not as_pass(needed).is_builtin or isinstance(needed, passes.Sequential):
                    self.prerequisites.append(self._pass(needed))
        return self._written[id(given)]

    def _built_in(self, pass_: Pass) -> str | None:
        if pass_.info.name not in passes.__all__:
            return None
        name = f"tg.passes.{pass_.info.name}"
        if not is_dataclass(pass_):
            return name
        return f"{name}({', '.join(self.value(getattr(pass_, f.name)) for f in fields(pass_))})"

    def _users(self, pass_: Pass) -> str | None:
        if not isinstance(pass_, FunctionPass):
            return self._instance(pass_)
        code = self._definitions_around(pass_.transform)
        if name := code.name_of(pass_) or code.former_name_of(pass_.transform):
            return name
        function = code.name_of(pass_.transform)
        [decorator] = (name for name in _DECORATORS if getattr(passes, name).unit is pass_.unit)
        return function and f"tg.passes.{decorator}({function}, {_options(pass_)})"

    def _instance(self, pass_: Pass) -> str | None:
        """A variable's definition, or else a call whose arguments the object has kept by name."""
        code = self._definitions_around(getattr(pass_, "transform", pass_.transform_module))
        if name := code.name_of(pass_):
            return name
        with suppress(AttributeError, NotALiteralError):
            parameters = inspect.signature(type(pass_)).parameters
            arguments = [f"{each}={self.value(getattr(pass_, each))}" for each in parameters]
            if name := code.name_of(type(pass_)):
                return f"{name}({', '.join(arguments)})"
        return None

    def _definitions_around(self, function: Any) -> Definitions:
        main = vars(sys.modules["__main__"])
        variables = getattr(inspect.unwrap(function), "__globals__", main)
        if id(variables) not in self.definitions:
            self.definitions[id(variables)] = Definitions(variables, self.omissions)
        return self.definitions[id(variables)]


def _options(pass_: Pass) -> str:
    options = {key: getattr(pass_.info, key) for key in ("name", "opt_level", "required")}
    return ", ".join(f"{key}={literal(value)}" for key, value in options.items() if value)
