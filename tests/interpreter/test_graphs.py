import tracemalloc

import numpy as np
import pytest

import tensorglass as tg

X = np.arange(8, dtype=np.float32)

PAIR = tg.parse("""
    @graph(bounds={n: (1, 8)}, input_names=("input:0", "program"))
    def main(x: f32[n], y: f32[n + 1]):
        return concat(x, y), x
""")


def test_arguments_by_position_and_by_name():
    joined, same = tg.interpret(PAIR, X[:2], program=X[::3])
    assert joined.tolist() == [0, 1, 0, 3, 6]
    assert same.tolist() == [0, 1]
    assert not np.shares_memory(same, X)


@pytest.mark.parametrize(
    ("args", "error", "message"),
    [
        ((X,), TypeError, "Missing: 'program'"),
        ((X.astype(np.float64), X), TypeError, "'input:0'.*float32.*float64"),
        ((X[:0], X[:1]), ValueError, "'input:0'.*1 <= n <= 8"),
        ((X[:2], X[:2]), ValueError, r"'program'.*Expected shape \(3,\), but got \(2,\)"),
        (("text", X), TypeError, "must be an array"),
    ],
)
def test_wrong_arguments(args, error, message):
    with pytest.raises(error, match=f"(?s){message}") as caught:
        tg.interpret(PAIR, *args)
    assert isinstance(caught.value, tg.Error)


@pytest.mark.parametrize(("offset", "is_right"), [(32, True), (0, False), (28, False)])
def test_a_wrong_memory_plan_gives_a_wrong_result(offset, is_right):
    module = tg.parse(f"""
        @graph
        def main(x: f32[8]):
            a: f32[8] @ workspace(0) = x + 1
            view = reshape(a, (2, 4))
            b: f32[8] @ workspace({offset}) = negative(x)
            return view + reshape(b, (2, 4))
    """)
    assert np.array_equal(tg.interpret(module, X), np.ones((2, 4))) == is_right


def test_only_views_alias_their_input():
    module = tg.parse("""
        @graph(bounds={n: (1, 8)})
        def main(x: f32[n]):
            a: f32[n] @ workspace(0) = negative(x)
            kept = transpose(a)
            b: f32[n] @ workspace(0) = relu(x)
            return kept
    """)
    np.testing.assert_array_equal(tg.interpret(module, X), -X)


def test_values_are_freed_after_their_last_use():
    module = tg.parse("@graph\ndef main(x: f32[n]):\n" + "    x = -x\n" * 100 + "    return x")
    x = np.ones(250_000, np.float32)
    interpret = tg.interpret
    tracemalloc.start()
    interpret(module, x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * x.nbytes


def test_sizes_that_are_bound_at_run_time():
    module = tg.parse("""
        @graph(bounds={kept: (0, 6)})
        def main(x: f32[n], y: f32[m]):
            some = call_external(x, name="test.select", type=f32[kept])
            return reshape(some, (kept, 1)) * match_shape(y, (n,))
    """)

    def select(values):
        chosen = values[values > 2]
        values[:] = 0  # its argument is its own
        return chosen

    tg.register_func("test.select", select, override=True)
    np.testing.assert_array_equal(tg.interpret(module, X, X), np.outer(X[3:], X))
    with pytest.raises(ValueError, match=r"(?s)line 5.*Expected shape \(8,\), but got \(3,\)"):
        tg.interpret(module, X, X[:3])
    with pytest.raises(ValueError, match="kept is 8"):
        tg.interpret(module, X + 3, X)
    for wrong, message in [(list, "a list"), (np.int8, "int8"), (np.diag, r"got \(8, 8\)")]:
        tg.register_func("test.select", wrong, override=True)
        with pytest.raises(tg.Error, match=f"(?s)test.select.*{message}"):
            tg.interpret(module, X, X)


def test_impossible_sizes_are_errors():
    module = tg.parse("@graph\ndef main(x: f32[n]):\n    return arange(size=(n - 4) * 2**54)")
    with pytest.raises(ValueError, match="negative"):
        tg.interpret(module, X[:3])
    with pytest.raises(tg.Error, match="not enough memory"):
        tg.interpret(module, X)


def test_a_module_needs_a_main():
    with pytest.raises(tg.Error, match="no function called 'main'"):
        tg.interpret(tg.parse("@graph\ndef other(x: f32[1]): return x"), X)
