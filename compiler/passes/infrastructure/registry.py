"""The known passes, by name. Prerequisites and the lists of a `PassContext` refer to these."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from tensorglass.runtime.core.errors import BadTypeError, BadValueError


@dataclass(frozen=True)
class PassInfo:
    """A pass's name, the lowest level at which it runs, and the passes that must run first."""

    name: str
    opt_level: int = 0  # the lowest level of optimisation at which the pass runs
    required: tuple[str, ...] = ()  # its prerequisites: the passes that run just before it
    is_essential: bool = False  # code generation depends on it, so skipping it is an error

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name:
            raise BadTypeError(f"A pass's name must be some text, but got {self.name!r}.")
        require_level(self.opt_level)
        object.__setattr__(self, "required", pass_names(self.required, "required"))


# Each is a pass or a class of passes, which are defined on top of this module.
_builtin: dict[str, object] = {}
_users: dict[str, object] = {}


def register_pass(name: str, pass_: object, is_builtin: bool) -> None:
    """Defining a pass again replaces it, as a cell that is run twice would expect."""
    (_builtin if is_builtin else _users)[name] = pass_


def find_pass(name: str) -> object | None:
    """A user's pass may share a built-in one's name, but never takes its place."""
    return _builtin.get(name, _users.get(name))


def users_passes() -> dict[str, object]:
    return dict(_users)


def suggest_pass(name: str) -> str:
    """The remedy for a name that no pass has."""
    if close := get_close_matches(name, [*_builtin, *_users], n=1):
        return f"Did you mean {close[0]}?"
    return f"The built-in passes are {', '.join(sorted(_builtin))}."


def warn_of_unknown(names: Iterable[str], stacklevel: int) -> None:
    for name in dict.fromkeys(names):
        if find_pass(name) is None:
            message = f"No pass is called {name!r}. {suggest_pass(name)}"
            warnings.warn(message, stacklevel=stacklevel + 1)


def require_level(level: object) -> None:
    if not isinstance(level, int) or isinstance(level, bool):
        raise BadTypeError(f"opt_level must be a whole number, but got {level!r}.")
    if level < 0:
        raise BadValueError(f"opt_level must be 0 or more, but got {level}.")


def pass_names(listed: object, parameter: str) -> tuple[str, ...]:
    """Read a list of passes or of their names. A lone name is a list of one."""
    if listed is None:
        return ()
    items = listed if isinstance(listed, Iterable) and not isinstance(listed, str) else [listed]
    names = []
    for item in items:
        info = getattr(item, "info", None)
        name = info.name if isinstance(info, PassInfo) else item
        if not isinstance(name, str):
            raise BadTypeError(f"{parameter} must list passes or their names, but has {item!r}.")
        names.append(name)
    return tuple(names)
