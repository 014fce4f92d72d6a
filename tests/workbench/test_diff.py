import json
import random

import pytest

import tensorglass as tg
from tensorglass.compiler.ir.loops import walk
from tensorglass.compiler.text.printer import print_function
from tensorglass.workbench.session.alignment import align
from tensorglass.workbench.session.lines import Line, lines_of
from tensorglass.workbench.session.matching import matching_pairs
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views import diff


def graph(*lines):
    body = "".join(f"    {line}\n" for line in lines)
    return tg.parse(f"@graph\ndef main(x: f32[4]):\n{body}")


def changes(before, after, name="main"):
    """For each changed row: the kind and the first word of each side."""
    rows = align(*(lines_of(module[name], module, False) for module in (before, after)))
    return [
        tuple(side and (side.kind, side.line.text.split()[0].rstrip(":")) for side in sides)
        for sides in ((row.before, row.after) for row in rows if row.is_changed)
    ]


@pytest.fixture(scope="module")
def session():
    return session_of(tg.trace(tg.examples.stroke_classifier()))


@pytest.mark.parametrize("seed", range(100))
def test_every_line_appears_once_and_in_order(seed):
    rng = random.Random(seed)
    before, after = (
        [Line(i, f"v{rng.randrange(12)} = {rng.randrange(2)}") for i in range(rng.randrange(40))]
        for _ in range(2)
    )
    rows = align(before, after)
    assert [row.before.line for row in rows if row.before] == before
    assert [row.after.line for row in rows if row.after] == after
    assert all(row.before.line.text == row.after.line.text for row in rows if not row.is_changed)


def test_removed_added_and_changed_lines_are_told_apart():
    before = graph("a = exp(x)", "b = log(x)", "c = add(a, b)", "return c")
    after = graph("a = exp(x)", "c = add(a, a)", "d = relu(c)", "return d")
    assert changes(before, after) == [
        (("removed", "b"), None),
        (("changed", "c"), ("changed", "c")),
        (None, ("added", "d")),
        (("changed", "return"), ("changed", "return")),
    ]


def test_a_moved_binding_does_not_disturb_the_rest():
    rest = ["b = log(x)", "c = relu(b)", "d = tanh(c)"]
    before = graph("a = exp(x)", *rest, "return a, d")
    after = graph(*rest, "a = exp(x)", "return a, d")
    assert changes(before, after) == [(("moved", "a"), None), (None, ("moved", "a"))]


def test_renamed_lines_are_the_same_even_beside_a_real_change():
    before = graph("a = exp(x)", "b = log(a)", "c = add(a, b)", "d = relu(c)", "return d")
    after = graph("p = exp(x)", "q = log(p)", "r = add(p, q)", "d = tanh(r)", "return d")
    assert changes(before, after) == [(("changed", "d"), ("changed", "d"))]


def test_swapped_arguments_are_not_taken_for_a_renaming():
    before = graph("a = exp(x)", "b = log(x)", "c = subtract(a, b)", "return c")
    after = graph("p = exp(x)", "q = log(x)", "c = subtract(q, p)", "return c")
    assert changes(before, after) == [(("changed", "c"), ("changed", "c"))]


def test_a_line_whose_names_have_changed_their_meaning_is_changed():
    before = graph("a = exp(x)", "b = log(x)", "c = subtract(a, b)", "return c")
    after = graph("b = exp(x)", "a = log(x)", "c = subtract(a, b)", "return c")
    assert (("changed", "c"), ("changed", "c")) in changes(before, after)


def test_a_renamed_loop_counter_is_no_change():
    text = (
        "@kernel\ndef k(x: f32[4], y: Out[f32[4]]):\n"
        "    for {0} in range(4):\n        y[{0}] = x[{0}]\n        y[{0}] = y[{0}] + {1}\n"
    )
    before, after = tg.parse(text.format("i", 1.0)), tg.parse(text.format("j", 2.0))
    assert changes(before, after, "k") == [(("changed", "y[i]"), ("changed", "y[j]"))]


def test_fusion_marks_the_operators_and_their_calls(session):
    [fusion] = [step for step in session.trace(0).steps if step.name == "FuseOps"]
    rows = changes(fusion.before, fusion.after)
    assert {side[0] for row in rows for side in row if side} == {"fused"}
    assert [after[1] for _, after in rows if after] == ["pad", "strong", "scores"]
    assert not {"pooled", "seen", "probabilities"} & {before[1] for before, _ in rows}


def sides_of(listing, column):
    return [row[column] for block in listing["blocks"] for row in block["rows"] if row[column]]


def test_each_listing_holds_the_printers_text_of_both_snapshots(session):
    for index, step in enumerate(session.trace(0).steps):
        for entry in diff.page(session, 0, index, None)["functions"]:
            name = entry["name"]
            listing = diff.listing(session, **entry["holder"], name=name)
            texts = ["\n".join(side[2] for side in sides_of(listing, i)) for i in (0, 1)]
            if name in step.after:
                assert texts[1] == print_function(step.after[name], step.after)
            if entry["status"] in ("changed", "removed"):
                assert texts[0] == print_function(step.before[name], step.before)


def test_statements_have_the_keys_of_their_positions_at_code_generation(session):
    steps = session.trace(0).steps
    for kernel in steps[-1].after.kernels:
        listing = diff.listing(session, 0, len(steps) - 1, None, kernel.name)
        keys = [side[4] for side in sides_of(listing, 1) if side[4]]
        assert keys == [f"{kernel.name}#{n}" for n, _ in enumerate(walk(kernel.body))]


def test_the_bytecode_leads_back_to_its_origins(session):
    trace = session.trace(0)
    listing = diff.listing(session, 0, len(trace.steps) - 1, None, diff.BYTECODE)
    assert [side[2] for side in sides_of(listing, 1)] == trace.executable.as_text().splitlines()
    [call] = [side for side in sides_of(listing, 1) if "call  softmax_kernel" in side[2]]
    [span] = map(session.origins.span, listing["origins"][call[3]])
    assert "softmax(scores)" in span.text


def test_a_huge_diff_opens_with_a_small_page():
    calls = [f"v{i + 1} = exp(v{i})" for i in range(3000)]
    session = session_of(tg.trace(graph("v0 = exp(x)", *calls, "return v0")))
    step = [each.name for each in session.trace(0).steps].index("DeadCodeElimination")
    page = diff.page(session, 0, step, None)
    assert "3,000 removed" in page["functions"][0]["preview"]["summary"]
    assert len(json.dumps(page)) < 30_000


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
