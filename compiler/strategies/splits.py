"""The ways to split a loop into nested ones."""

from collections.abc import Iterable, Iterator
from math import isqrt, prod
from numbers import Integral

from tensorglass.runtime.core.errors import BadValueError

Split = tuple[int, ...]  # the extents, the outermost first

POLICIES = ("factors", "power2", "verbose", "candidate")


def list_splits(
    length: int, parts: int, policy: str, candidate: Iterable[Iterable[int]] | None
) -> list[Split]:
    if not _are_counts(length, parts):
        cause = f"Cannot split a loop of {length!r} into {parts!r} parts."
        raise BadValueError(cause, remedy="Both are whole numbers from 1 up.")
    if policy not in POLICIES:
        remedy = f"Use {', '.join(POLICIES)}."
        raise BadValueError(f"There is no split policy {policy!r}.", remedy=remedy)
    if (policy == "candidate") != (candidate is not None):
        remedy = 'Write policy="candidate", candidate=[(-1, 4), (-1, 8)].'
        raise BadValueError("That policy and a list of candidates go together.", remedy=remedy)
    if candidate is not None:
        inner = [_inner_extents(each, parts) for each in candidate]
    else:
        exact = _divisors(length, parts - 1) if policy != "power2" else ()
        powers = _powers_of_two(length, parts - 1) if policy != "factors" else ()
        inner = sorted({*exact, *powers})
    return [(-(-length // prod(each)), *each) for each in inner]


def _are_counts(*values: object) -> bool:
    return all(isinstance(value, Integral) and int(value) >= 1 for value in values)


def _inner_extents(split: Iterable[int], parts: int) -> Split:
    extents = tuple(split) if isinstance(split, Iterable) else ()
    if len(extents) != parts or not _are_counts(*extents[1:]):
        remedy = "List each extent, the outermost first. That one may be -1."
        raise BadValueError(f"{split!r} is not a split into {parts} parts.", remedy=remedy)
    return extents[1:]


def _divisors(length: int, count: int) -> Iterator[Split]:
    if count == 0:
        yield ()
        return
    small = [factor for factor in range(1, isqrt(length) + 1) if length % factor == 0]
    for factor in {*small, *(length // factor for factor in small)}:
        yield from ((factor, *rest) for rest in _divisors(length // factor, count - 1))


def _powers_of_two(length: int, count: int) -> Iterator[Split]:
    if count == 0:
        yield ()
        return
    for power in range(int(length).bit_length()):
        yield from ((2**power, *rest) for rest in _powers_of_two(length >> power, count - 1))
