"""Lay two versions of a function side by side, and say what happened to each line.

Names do not count. Lines are paired by their text, or failing that by their origins and their
skeletons. Each pair of definitions then says what a name has become, and a line that differs only
by those renamings is the same line.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal

from tensorglass.workbench.session.lines import Line
from tensorglass.workbench.session.matching import Pair, gaps, matching_pairs

Kind = Literal["same", "changed", "removed", "added", "moved", "fused"]
Key = Callable[[Line], Hashable]


@dataclass
class Side:
    line: Line
    kind: Kind


@dataclass
class Row:
    before: Side | None
    after: Side | None

    @property
    def sides(self) -> list[Side]:
        return [side for side in (self.before, self.after) if side]

    @property
    def is_changed(self) -> bool:
        return any(side.kind != "same" for side in self.sides)


def _identity(line: Line) -> Hashable:
    return (line.skeleton, line.origins[:1]) if line.origins else line.text


def _subject(line: Line) -> Hashable:
    """What a line is about: the name that it defines or stores to, or else its first word."""
    return (line.defines or line.names or line.text.split() or [""])[0]


def align(before: Sequence[Line], after: Sequence[Line]) -> list[Row]:
    """Every line of both versions, in order."""
    pairs: list[Pair] = []
    moves: list[Pair] = []
    certain: list[Key] = [lambda line: line.text, _identity]
    likely: list[Key] = [lambda line: line.skeleton, _subject, lambda line: line.origins or line]
    for key in certain + likely:
        pairs = _paired_further(before, after, pairs, moves, key)
        if key in certain:
            moves += _moves(before, after, pairs + moves, key)
    left = [Side(line, "removed") for line in before]
    right = [Side(line, "added") for line in after]
    _classify(left, right, pairs, moves)
    for ours, theirs in ((left, right), (right, left)):
        _mark_fused(ours, theirs)
    return [
        Row(None if i is None else left[i], None if j is None else right[j])
        for i, j in _with_gaps(pairs, len(left), len(right))
    ]


def _paired_further(
    before: Sequence[Line], after: Sequence[Line], pairs: list[Pair], moves: list[Pair], key: Key
) -> list[Pair]:
    """Add the pairs that `key` finds in the gaps between those that we have."""
    moved_from, moved_to = {i for i, _ in moves}, {j for _, j in moves}
    found = []
    for left_gap, right_gap in gaps(pairs, range(len(before)), range(len(after))):
        if left_gap and right_gap:
            lefts = [i for i in left_gap if i not in moved_from]
            rights = [j for j in right_gap if j not in moved_to]
            alike = matching_pairs([key(before[i]) for i in lefts], [key(after[j]) for j in rights])
            found += [(lefts[i], rights[j]) for i, j in alike]
    return sorted(pairs + found)


def _moves(before: Sequence[Line], after: Sequence[Line], done: list[Pair], key: Key) -> list[Pair]:
    """Leftover lines that occur once on each side. They could not be paired in order."""

    def unique(lines: Sequence[Line], taken: set[int]) -> dict[Hashable, int]:
        keys = {i: key(line) for i, line in enumerate(lines) if i not in taken}
        counts = Counter(keys.values())
        return {each: i for i, each in keys.items() if counts[each] == 1}

    lefts = unique(before, {i for i, _ in done})
    rights = unique(after, {j for _, j in done}) if lefts else {}
    return [(i, rights[each]) for each, i in lefts.items() if each in rights]


def _classify(left: list[Side], right: list[Side], pairs: list[Pair], moves: list[Pair]) -> None:
    renamed: dict[str, str] = {}
    moved = set(moves)
    for i, j in sorted(pairs + moves):
        old, new = left[i].line, right[j].line
        is_alike = old.text == new.text or old.skeleton == new.skeleton
        # A name for another kind of value is not a new name for the old one.
        if is_alike or old.defines == new.defines or (old.origins and old.origins == new.origins):
            for name, new_name in zip(old.defines, new.defines, strict=False):
                renamed[name] = new_name
                if name == new_name:
                    del renamed[name]
        if old.text == new.text:
            is_same = not renamed or renamed.keys().isdisjoint(old.names)
        else:
            is_same = is_alike and [renamed.get(name, name) for name in old.names] == new.names
        kind: Kind = "changed" if not is_same else "moved" if (i, j) in moved else "same"
        left[i].kind = right[j].kind = kind


def _mark_fused(loose: list[Side], grouped: list[Side]) -> None:
    """Mark the operators on one side that are inside a fused call on the other."""
    touched = ("changed", "removed", "added")
    operators = [side for side in loose if side.line.is_operator and side.kind in touched]
    calls = [side for side in grouped if side.line.is_fused_call and side.kind in touched]
    for ours, theirs in ((operators, calls), (calls, operators)):
        spans = {span for side in theirs for span in side.line.origins} if ours else set()
        for side in ours:
            if not spans.isdisjoint(side.line.origins):
                side.kind = "fused"


def _with_gaps(
    pairs: list[Pair], left_count: int, right_count: int
) -> Iterator[tuple[int | None, int | None]]:
    for position, (lefts, rights) in enumerate(gaps(pairs, range(left_count), range(right_count))):
        yield from zip_longest(lefts, rights)
        yield from pairs[position : position + 1]
