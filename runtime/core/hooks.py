"""Lets a lower layer use a function of a higher one without importing it.

`profile.plot()` belongs to the runtime, but drawing belongs to the workbench. The package's
root says where each such function lives, and its module is imported on first use.
"""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Any

_locations: dict[str, str] = {}


def provide_hook(name: str, location: str) -> None:
    """Declare that `name` is implemented at `location`, written "package.module:function"."""
    _locations[name] = location


def find_hook(name: str) -> Callable[..., Any]:
    hook: Callable[..., Any] = resolve_name(_locations[name])
    return hook
