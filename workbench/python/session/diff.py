"""Lay two texts side by side, and find the words that differ."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from tensorglass.workbench.session.matching import gaps, matching_pairs

# What a line is about: the name that it defines or stores to, or the counter of its loop.
_SUBJECT = re.compile(r"(?:(?:for|def) )?\w*")


class Line(NamedTuple):
    number: int  # counted from 1
    text: str


class Row(NamedTuple):
    """A side is None where a line was added or removed."""

    before: Line | None
    after: Line | None

    @property
    def is_changed(self) -> bool:
        return self.before is None or self.after is None or self.before.text != self.after.text


def align(before: Sequence[str], after: Sequence[str]) -> list[Row]:
    """Every line of both texts, in order. Equal lines share a row, and so do edited ones."""
    equal = matching_pairs(before, after)
    pairs = list(equal)
    for lefts, rights in gaps(equal, range(len(before)), range(len(after))):
        if lefts and rights:
            alike = matching_pairs(_subjects(before, lefts), _subjects(after, rights))
            pairs += [(lefts[i], rights[j]) for i, j in alike]
    pairs.sort()
    return [
        Row(_line(before, i), _line(after, j))
        for i, j in _with_gaps(pairs, len(before), len(after))
    ]


def changed_words(before: Sequence[str], after: Sequence[str]) -> tuple[set[int], set[int]]:
    """The positions of the words that differ. Unrelated lines have none worth pointing at."""
    pairs = matching_pairs(before, after)
    shared = sum(len(before[i].strip()) for i, _ in pairs)
    shorter = min(sum(len(word.strip()) for word in words) for words in (before, after))
    if 2 * shared < shorter:
        return set(), set()
    removed = set(range(len(before))) - {i for i, _ in pairs}
    added = set(range(len(after))) - {j for _, j in pairs}
    return removed, added


def _subjects(lines: Sequence[str], positions: range) -> list[str]:
    matches = (_SUBJECT.match(lines[position].lstrip()) for position in positions)
    return [match[0] if match else "" for match in matches]


def _with_gaps(
    pairs: list[tuple[int, int]], left_count: int, right_count: int
) -> Iterator[tuple[int | None, int | None]]:
    for position, (lefts, rights) in enumerate(gaps(pairs, range(left_count), range(right_count))):
        yield from zip_longest(lefts, rights)
        yield from pairs[position : position + 1]


def _line(lines: Sequence[str], position: int | None) -> Line | None:
    return None if position is None else Line(position + 1, lines[position])
