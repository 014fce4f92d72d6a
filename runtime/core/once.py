"""Values that are computed once, in ways that survive threads and forks.

Two threads may both do the work, but they get the same object, and neither waits for the other.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["cached_property", "once"]

T = TypeVar("T")


def once(make: Callable[..., T]) -> Callable[..., T]:
    """For an object that must be the only one, or must last. `functools.cache` may drop it."""
    made: dict[tuple[object, ...], T] = {}

    @functools.wraps(make)
    def get(*key: object) -> T:
        return made[key] if key in made else made.setdefault(key, make(*key))

    return get


if TYPE_CHECKING:
    from functools import cached_property
else:

    class cached_property(functools.cached_property):
        """Python 3.11's has one lock for all instances, which a forked child may inherit locked."""

        def __get__(self, instance: Any, owner: Any = None) -> Any:
            if instance is None:
                return self
            return instance.__dict__.setdefault(self.attrname, self.func(instance))
