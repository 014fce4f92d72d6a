"""Values that are computed once, in ways that survive threads and forks.

Two threads may both do the work, but they get the same object, and neither waits for the other.
"""

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

__all__ = ["cached_property", "once"]

T = TypeVar("T")


def once(make: Callable[[], T]) -> Callable[[], T]:
    """For an object that must last, such as loaded code: `functools.cache` may drop one of two."""
    made: dict[None, T] = {}

    @functools.wraps(make)
    def get() -> T:
        return made[None] if made else made.setdefault(None, make())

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
