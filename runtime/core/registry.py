"""Python functions that compiled programs call by name."""

from collections.abc import Callable
from typing import Any, Literal, TypeVar, overload

from tensorglass.runtime.core.errors import BadTypeError, BadValueError, UnknownNameError

AnyFunction = Callable[..., Any]
F = TypeVar("F", bound=AnyFunction)

_functions: dict[str, AnyFunction] = {}


@overload
def register_func(name: str, f: F, override: bool = False) -> F: ...
@overload
def register_func(name: str, f: None = None, override: bool = False) -> Callable[[F], F]: ...
def register_func(name: str, f: AnyFunction | None = None, override: bool = False) -> AnyFunction:
    """Register `f` under `name`. Without `f`, return a decorator that does so."""
    if not isinstance(name, str):
        raise BadTypeError(
            f"A function is registered under a string, not under a {type(name).__name__}.",
            remedy='Write @tg.register_func("my_name").',
        )

    def register(function: F) -> F:
        if not callable(function):
            raise BadTypeError(f"Cannot register a {type(function).__name__}: it is not callable.")
        if name in _functions and not override:
            raise BadValueError(
                f"A function is already registered as {name!r}.",
                remedy="Pass override=True to replace it.",
            )
        _functions[name] = function
        return function

    return register if f is None else register(f)


@overload
def get_global_func(name: str, allow_missing: Literal[False] = False) -> AnyFunction: ...
@overload
def get_global_func(name: str, allow_missing: bool) -> AnyFunction | None: ...
def get_global_func(name: str, allow_missing: bool = False) -> AnyFunction | None:
    """Return the function registered as `name`, or None if it is missing and that is allowed."""
    if name in _functions or allow_missing:
        return _functions.get(name)
    raise UnknownNameError(
        f"No function is registered as {name!r}.",
        place=f"Registered: {', '.join(list_global_func_names()) or 'none'}.",
        remedy=f"Call tg.register_func({name!r}, function) first.",
    )


def list_global_func_names() -> list[str]:
    """The names of all registered functions."""
    return sorted(_functions)


def remove_global_func(name: str) -> None:
    """Forget a registered function. An unknown name is an error."""
    get_global_func(name)  # Raises for an unknown name.
    del _functions[name]
