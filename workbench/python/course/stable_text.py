"""A set prints in another order in each process, and feedback must not."""

from pprint import pformat
from typing import Any

_ONE_LINE = 10_000


def stable_text(value: object, width: int = _ONE_LINE) -> str:
    """Like `repr`, but with every set in order."""
    return pformat(_with_sorted_sets(value), width=width, sort_dicts=False)


def _with_sorted_sets(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _with_sorted_sets(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_with_sorted_sets, value))
    return _SortedSet(value) if isinstance(value, set | frozenset) else value


class _SortedSet(set[Any]):
    def __repr__(self) -> str:
        return f"{{{', '.join(sorted(map(repr, self)))}}}" if self else "set()"
