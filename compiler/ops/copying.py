"""Operators are compared by identity, so each must arrive in another process as one object."""

import copyreg
import os
from dataclasses import fields
from typing import Any

from tensorglass.compiler.ir.operator import OPERATORS, Operator, register_operator

_built_in: dict[str, Operator] = {}
_known: dict[tuple[int, int], Operator] = {}  # by the process that sent it, and its id there


def close_built_ins() -> dict[str, Operator]:
    """Return the built-in operators. They are in every process, and travel by name."""
    _built_in.update({name: each for name, each in OPERATORS.items() if each.is_trusted})
    copyreg.pickle(Operator, _reduce)
    return _built_in


def users_operators() -> list[Operator]:
    return [each for name, each in OPERATORS.items() if _built_in.get(name) is not each]


def _reduce(operator: Operator) -> tuple[Any, ...]:
    if _built_in.get(operator.name) is operator:
        return _named, (operator.name,)
    key = os.getpid(), id(operator)
    _known[key] = operator  # keeps its id from being used again
    # The fields follow as state, since a `decompose` may refer to its own operator.
    state = {field.name: getattr(operator, field.name) for field in fields(operator)}
    return _arrived, (key, operator.name, OPERATORS.get(operator.name) is operator), state


def _named(name: str) -> Operator:
    return _built_in[name]


def _arrived(key: tuple[int, int], name: str, is_registered: bool) -> Operator:
    if key not in _known:
        _known[key] = Operator.__new__(Operator)
        vars(_known[key])["name"] = name
    return register_operator(_known[key]) if is_registered else _known[key]
