"""Sort things into sets, such that any two which share a key are in the same one."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import TypeVar

T = TypeVar("T")


def linked_sets(items: Sequence[T], keys_of: Callable[[T], Sequence[Hashable]]) -> list[list[T]]:
    """Each item has at least one key. The order of the items is kept."""
    leaders: dict[Hashable, Hashable] = {}  # a union-find over the keys

    def leader(key: Hashable) -> Hashable:
        while leaders.setdefault(key, key) != key:
            leaders[key] = leaders[leaders[key]]
            key = leaders[key]
        return key

    for keys in map(keys_of, items):
        for key in keys:
            leaders[leader(key)] = leader(keys[0])
    sets: defaultdict[Hashable, list[T]] = defaultdict(list)
    for item in items:
        sets[leader(keys_of(item)[0])].append(item)
    return list(sets.values())
