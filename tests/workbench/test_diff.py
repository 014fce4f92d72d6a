import random

import pytest

from tensorglass.workbench.session.diff import align, changed_words
from tensorglass.workbench.session.matching import matching_pairs


def texts(rows):
    return [tuple(line and line.text for line in row) for row in rows]


@pytest.mark.parametrize("seed", range(100))
def test_every_line_appears_once_and_in_order(seed):
    rng = random.Random(seed)
    before, after = (
        [f"v{rng.randrange(12)} = {rng.randrange(2)}" for _ in range(rng.randrange(40))]
        for _ in range(2)
    )
    rows = align(before, after)
    assert [row.before for row in rows if row.before] == list(enumerate(before, 1))
    assert [row.after for row in rows if row.after] == list(enumerate(after, 1))
    assert all(before[i] == after[j] for i, j in matching_pairs(before, after))


def test_an_edited_binding_stands_beside_its_old_self():
    before = ["a = exp(x)", "b = exp(x)", "c = add(a, b)", "return c"]
    after = ["a = exp(x)", "c = add(a, a)", "return c"]
    assert texts(align(before, after)) == [
        ("a = exp(x)", "a = exp(x)"),
        ("b = exp(x)", None),
        ("c = add(a, b)", "c = add(a, a)"),
        ("return c", "return c"),
    ]


def test_a_moved_line_does_not_disturb_the_rest():
    lines = [f"line{i}" for i in range(50)]
    changed = [row for row in align(lines, lines[1:] + lines[:1]) if row.is_changed]
    assert texts(changed) == [("line0", None), (None, "line0")]


def test_repeated_lines_match_between_changed_ends():
    rows = align(["a", *["same"] * 30, "b"], ["c", *["same"] * 30, "d"])
    assert texts(row for row in rows if row.is_changed) == [("a", "c"), ("b", "d")]


class Counted:
    """An item that counts how often it is looked at."""

    looks = 0

    def __init__(self, value):
        self.value = value

    def __hash__(self):
        Counted.looks += 1
        return hash(self.value)

    def __eq__(self, other):
        Counted.looks += 1
        return self.value == other.value


SIZE = 10_000


@pytest.mark.parametrize(
    ("left", "right"),
    [
        (range(SIZE), range(SIZE, 2 * SIZE)),
        (range(SIZE), range(SIZE, 0, -1)),
        (range(SIZE), [i if i % 2 else -i for i in range(SIZE)]),
        ([i % 2 for i in range(SIZE)], [i % 3 for i in range(1, SIZE)]),
    ],
    ids=["unrelated", "reversed", "every other", "repetitive"],
)
def test_the_work_is_linear_in_the_lines(left, right):
    Counted.looks = 0
    matching_pairs(list(map(Counted, left)), list(map(Counted, right)))
    assert Counted.looks < 200 * SIZE


def test_only_the_words_that_differ_are_marked():
    assert changed_words([*"c=add(a,b)"], [*"c=add(a,a)"]) == ({8}, {8})
    assert changed_words(["alpha", " ", "beta"], ["gamma", " ", "delta"]) == (set(), set())
