import re
from pathlib import Path

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.arith import Var

SAMPLE = (Path(__file__).parents[1] / "samples" / "ir_v1.tgir").read_text(encoding="utf-8")
WEIGHT = np.r_[np.nan, np.zeros(31)].astype(np.float32).reshape(8, 4)


def parse(text, weight=WEIGHT):
    return tg.parse(text, {"layer.weight": weight})


def test_names_origins_and_the_order_of_functions_do_not_count():
    local = r"\b(x|y|n|m|i|k|s|tile|key|total|rows|shift|hidden)\b"
    renamed = re.sub(local, lambda name: f"{name[0][::-1]}_2", SAMPLE)
    reordered = "\n\n".join(renamed.split("\n\n")[:0:-1])
    assert tg.structural_equal(parse(SAMPLE), parse(reordered))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("(auto_schedule=True)", ""),
        ("(fused=True)", ""),
        ("in parallel", "in range"),
        ("range(8)", "range(7)"),
        ("+ x[i, k]", "+ x[k, i]"),
        ("total[i] = 0.0", "total[i] = -0.0"),
        ("largest[i] = -inf", "total[i] = -inf"),
        ("max(largest", "min(largest"),
        (', scope="register"', ""),
        ("alloc(f32[8]", "alloc(f32[9]"),
        ("key < m", "key < shift"),
        ("shift=1", "shift=2"),
        ("f32(0.5)", "f32(0.25)"),
        ("(1, 512)", "(1, 513)"),
        ("input:0", "input:1"),
        ("workspace(8192)", "workspace(4096)"),
        ("exp(halved)", "exp(largest)"),
        ("= exp(halved)", "= ops.exp(halved)"),
        ("value=-inf", "value=inf"),
        ("row_stats", "statistics"),
    ],
)
def test_every_other_difference_counts(old, new):
    original, changed = parse(SAMPLE), parse(SAMPLE.replace(old, new))
    assert not tg.structural_equal(original, changed)
    assert not tg.structural_equal(changed, original)


def test_weights_are_compared_by_contents():
    assert tg.structural_equal(parse(SAMPLE), parse(SAMPLE, np.asfortranarray(WEIGHT)))
    assert not tg.structural_equal(parse(SAMPLE), parse(SAMPLE, WEIGHT[::-1]))


def test_sizes_are_renamed_one_to_one_whatever_their_normal_form():
    def joined(first, second):
        text = f"@graph\ndef f(x: f32[{first}], y: f32[{second}]): return concat(x, y)"
        return tg.parse(text)["f"]

    assert tg.structural_equal(joined("a", "b"), joined("b", "a"))
    assert not tg.structural_equal(joined("a", "b"), joined("a", "a"))
    assert not tg.structural_equal(joined("a", "a"), joined("a", "b"))


def test_counters_and_buffers_are_matched_within_their_scope():
    def kernel(counter, buffer):
        return tg.parse(f"""
            @kernel
            def k(y: Out[f32[4]]):
                for i in range(4):
                    t = 1.0
                    t += y[i]
                for {counter} in range(4):
                    {buffer} = 1.0
                    {buffer} += y[{counter}]
        """)

    assert tg.structural_equal(kernel("i", "t"), kernel("j", "u"))
    assert tg.structural_equal(kernel("j", "u"), kernel("i", "t"))


def test_expressions_and_other_things():
    i, j = Var("i"), Var("j")
    assert tg.structural_equal(i * 4 + j, j * 4 + i)
    assert not tg.structural_equal(i * 4 + j, i * 4 + i)
    assert not tg.structural_equal(i, parse(SAMPLE))
    with pytest.raises(TypeError, match="cannot compare a str"):
        tg.structural_equal(SAMPLE, SAMPLE)
