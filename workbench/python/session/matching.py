"""Find what two sequences have in common, in O(n log n) time.

The longest common subsequence takes quadratic time, and a pass may rewrite every one of ten
thousand lines. So we match by patience: items that occur once on each side are landmarks, the
most landmarks that keep their order are matched, and the gaps between them are treated alike.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence

Pair = tuple[int, int]  # a position on the left, and one on the right

_ROUNDS = 6  # Each round looks at every item at most once, so a fixed number bounds the time.


def matching_pairs(left: Sequence[Hashable], right: Sequence[Hashable]) -> list[Pair]:
    """Positions of equal items, increasing on both sides."""
    matched: list[Pair] = []
    for _ in range(_ROUNDS):
        found = [
            (lefts[i], rights[j])
            for lefts, rights in gaps(matched, range(len(left)), range(len(right)))
            if lefts and rights
            for i, j in _landmarks([left[i] for i in lefts], [right[j] for j in rights])
        ]
        if not found:
            break
        matched = sorted(matched + found)
    return matched


def gaps(pairs: Iterable[Pair], lefts: range, rights: range) -> Iterator[tuple[range, range]]:
    """The unmatched positions before each pair, and those after the last."""
    left_start, right_start = lefts.start, rights.start
    for i, j in [*pairs, (lefts.stop, rights.stop)]:
        yield range(left_start, i), range(right_start, j)
        left_start, right_start = i + 1, j + 1


def _landmarks(left: list[Hashable], right: list[Hashable]) -> list[Pair]:
    if ends := _common_ends(left, right):
        return ends
    # The k-th occurrence of an item on the left can only match its k-th on the right.
    positions = {occurrence: j for j, occurrence in enumerate(_numbered(right))}
    pairs = [(i, positions[each]) for i, each in enumerate(_numbered(left)) if each in positions]
    counts = Counter(left + right)
    unique = [(i, j) for i, j in pairs if counts[left[i]] == 2]
    return _longest_increasing(unique or pairs)


def _common_ends(left: list[Hashable], right: list[Hashable]) -> list[Pair]:
    shortest = min(len(left), len(right))
    head = next((k for k in range(shortest) if left[k] != right[k]), shortest)
    rest = shortest - head
    tail = next((k for k in range(rest) if left[-1 - k] != right[-1 - k]), rest)
    backwards = [(len(left) - k, len(right) - k) for k in range(tail, 0, -1)]
    return [(k, k) for k in range(head)] + backwards


def _numbered(items: list[Hashable]) -> Iterator[tuple[Hashable, int]]:
    seen: dict[Hashable, int] = {}
    for item in items:
        seen[item] = seen.get(item, 0) + 1
        yield item, seen[item]


def _longest_increasing(pairs: list[Pair]) -> list[Pair]:
    """The most pairs, in their given order, whose right positions increase."""
    ends: list[Pair] = []  # ends[k] is the lowest pair that ends a chain of k + 1
    previous: dict[Pair, Pair | None] = {}
    for pair in pairs:
        length = bisect_left(ends, pair[1], key=lambda end: end[1])
        previous[pair] = ends[length - 1] if length else None
        ends[length : length + 1] = [pair]
    chain = []
    link = ends[-1] if ends else None
    while link is not None:
        chain.append(link)
        link = previous[link]
    return chain[::-1]
