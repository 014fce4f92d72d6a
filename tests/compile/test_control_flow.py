"""Branches, recursion, tuples and closures: interpreted, printed, compiled and saved."""

import numpy as np
import pytest
from support.placed import assert_same_results, machine, program

import tensorglass as tg

X, Y = np.random.default_rng(0).standard_normal((2, 4, 4), "f")

# Each program, and the same thing in Python. They are run with n = 0, 1 and 5.
PROGRAMS = {
    "assigning arms": (
        """
        def main(n: i64[()], x, y):
            scale = 2
            if n > 1:
                t = sum(x)
                x = x * t
                scale = 3
            elif n == 1:
                t = transpose(y)
                y = t
            return x * f32(scale) + y
        """,
        lambda n: X * X.sum() * 3 + Y if n > 1 else X * 2 + (Y.T if n else Y),
    ),
    "early returns": (
        """
        def main(n: i64[()], x, y):
            if not n > 0:
                return x, y
            z = x @ y
            if n > 1 and n < 9:
                return z, z + 1
            return -z, relu(x)
        """,
        lambda n: (X, Y) if n == 0 else (X @ Y, X @ Y + 1) if n > 1 else (-X @ Y, X.clip(0)),
    ),
    "an arm that is not taken does not fail": (
        "def main(n: i64[()], x, y):\n return gather(x, n) if n < 4 else sum(y, axes=0)",
        lambda n: X[n] if n < 4 else Y.sum(0),
    ),
    "an integer condition": (
        "def main(n: i64[()], x, y):\n return x * (sum(y) if n else 7)",
        lambda n: X * (Y.sum() if n else 7),
    ),
    "recursion": (
        """
        def power(n: i64[()], x: f32[m, m]) -> f32[m, m]:
            return x if n == 0 else tanh(x @ power(n - 1, x))
        def main(n: i64[()], x, y):
            return power(n, x)
        """,
        lambda n: (power := lambda k: np.tanh(X @ power(k - 1)) if k else X)(n),
    ),
    "two calls of itself": (
        """
        def main(n: i64[()], x, y) -> i64[()]:
            return n if n < 2 else main(n - 1, x, y) + main(n - 2, y, x)
        """,
        lambda n: np.array([0, 1, 1, 2, 3, 5][n]),
    ),
    "mutual recursion": (
        """
        def main(n: i64[()], x, y):
            return even(n, x, y)
        def even(n: i64[()], a, b) -> tuple[T, T]:
            return (a, b) if n == 0 else odd(n - 1, a + 1, b)
        def odd(n: i64[()], a, b) -> tuple[T, T]:
            return (b, a) if n == 0 else even(n - 1, a, b * 2)
        """,
        lambda n: {0: (X, Y), 1: (Y, X + 1), 5: (Y * 4, X + 3)}[n],
    ),
    "recursion on a size": (
        """
        def total(v: f32[m]) -> f32[()]:
            if m == 0:
                return f32(0)
            return sum(slice(v, starts=(0,), stops=(1,))) + total(slice(v, (1,), (None,)))
        def main(n: i64[()], x, y):
            return total(reshape(x, (16,)))
        """,
        lambda n: np.array(X.sum()),
    ),
    "nested tuples": (
        """
        def swap(t: tuple[f32[m, 4], tuple[T, i64[()]]]):
            a, (b, k) = t
            return (b, (k,)), exp(a)
        def main(n: i64[()], x, y):
            t = swap((relu(x), (y * 2, n)))
            top, bottom = split(t[1], 2)
            return t[0], (bottom, top), t[0][-1][0]
        """,
        lambda n: ((Y * 2, (np.array(n),)), (*np.split(np.exp(X.clip(0)), 2)[::-1],), np.array(n)),
    ),
    "closures": (
        """
        def twice(g: Callable[[f32[m, 4]], f32[m, 4]], a: f32[m, 4]):
            return g(g(a))
        def square(a: f32[rows, 4]):
            return a * a
        def adder(b):
            scaled = b * 2
            def add(a):
                return a + scaled
            return add
        def main(n: i64[()], x, y):
            adder = adder(y) if n > 0 else adder(x)
            return twice(adder, twice(square, tanh(x))), adder(f32([[1]]) * x)
        """,
        lambda n: (np.tanh(X) ** 4 + 4 * (Y if n else X), X + 2 * (Y if n else X)),
    ),
    "a shape that is data": (
        """
        def main(n: i64[()], x, y):
            shape = i64([2, -1]) if n > 0 else i64([16, 1])
            return sum(reshape(exp(x), shape), axes=1)
        """,
        lambda n: np.exp(X).reshape(2 if n else 16, -1).sum(1),
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_at_every_stage(name, tmp_path):
    text, expected = PROGRAMS[name]
    module = program(text)
    with tg.PassContext(config={"verify_each": True}):
        trace = tg.trace(module)
    trace.executable.save(tmp_path / "saved.tgx")
    vm = tg.VirtualMachine(tg.load(tmp_path / "saved.tgx"))
    with tg.PassContext(opt_level=0):
        plain = machine(module)
    for stage in (module, trace.module_after("FuseOps"), trace.steps[-1].after):
        assert tg.structural_equal(tg.parse(str(stage), stage.constants), stage)
        assert_same_results(tg.interpret(stage, 5, X, Y), expected(5))
    for n in (0, 1, 5):
        for run in (vm["main"], plain["main"], lambda *args: tg.interpret(module, *args)):
            assert_same_results(run(n, X, Y), expected(n))
    assert trace.first_wrong_step(5, X, Y) is None


def test_a_branch_is_if_and_goto():
    text = tg.compile(program(PROGRAMS["an integer condition"][0])).as_text()
    assert "if    r" in text and "goto  +2" in text


def test_a_returned_closure_keeps_what_it_captured():
    module = program("""
    def main(w: f32[n, 4]):
        def apply(x: f32[n, 4]):
            return x * w, w
        return apply
    """)
    vm, weights = machine(module), X.copy()
    closure = vm["main"](weights)
    weights[...] = 0
    for _ in range(2):
        product, captured = vm.invoke_closure(closure, x=Y)
        assert_same_results((product, captured), (X * Y, X))
        captured[...] = 0
    assert_same_results(tg.interpret(module, X)(Y), (X * Y, X))
    with pytest.raises(tg.Error, match="must have n = 4"):
        vm.invoke_closure(closure, Y[:3])
    with pytest.raises(tg.Error, match="not one of the program's closures"):
        machine(module).invoke_closure(closure, Y)


def test_tuples_as_arguments_and_stateful_results():
    vm = machine(program("def main(t: tuple[f32[n], f32[n + 1]]):\n return t, (sum(t[1]), ())"))
    vm.set_input("main", (X[0, :3], Y[0]))
    vm.invoke_stateful("main")
    assert [vm.get_output_arity("main", *path) for path in [(), (1,), (1, 1), (0, 0)]] == [
        2,
        2,
        0,
        -1,
    ]
    np.testing.assert_allclose(vm.get_output("main", 1, 0), Y[0].sum(), rtol=1e-6)
    with pytest.raises(tg.Error, match=r"must have size n \+ 1 = 5"):
        vm["main"]((X[0], Y[0]))


def test_a_decorated_function_may_call_itself():
    @tg.graph
    def halve(x: "f32[4]") -> "f32[4]":  # noqa: F821
        if tg.ops.max(tg.ops.abs(x)) < 0.1:
            return x
        return halve(x * 0.5)

    result = machine(halve)["main"](np.float32([8, 4, -2, 1]))
    np.testing.assert_array_equal(result, np.float32([8, 4, -2, 1]) / 128)


COUNT = """
def main(n: i64[()], x: f32[1024]) -> f32[1024]:
    return x if n == 0 else main(n - 1, sqrt(softmax(x)) + 1)
"""


def test_a_deep_recursion_keeps_its_memory_flat():
    vm = machine(program(COUNT))
    assert vm["main"](10_000, np.zeros(1024, "f"))[0] == 1 + 1 / 32
    assert vm.allocator().counters.peak_bytes < 10 * 4096


def test_a_recursion_without_end_raises_and_leaves_the_machine_usable():
    vm = machine(program(COUNT))
    with pytest.raises(RecursionError, match="nested more than 25,000 deep") as caught:
        vm["main"](-1, np.zeros(1024, "f"))
    assert isinstance(caught.value, tg.Error)
    assert vm["main"](0, np.ones(1024, "f"))[0] == 1
    with pytest.raises(tg.Error, match="nested more than"):
        tg.interpret(program("def main(x) -> T:\n return main(x)"), X)


def test_a_recursion_is_stopped_before_it_fills_the_memory(monkeypatch):
    monkeypatch.setattr("tensorglass.runtime.vm.interpreter.host_memory_bytes", lambda: 2**22)
    module = program("def main(x: f32[4096]) -> f32[4096]:\n return x + main(exp(x))")
    for run in (machine(module)["main"], lambda x: tg.interpret(module, x)):
        with pytest.raises(RecursionError, match="over half of the memory"):
            run(np.zeros(4096, "f"))


def test_blame_finds_a_wrong_pass_inside_an_arm():
    @tg.passes.graph_pass
    def DropTanh(function):
        x = tg.passes.wildcard("x")
        return tg.passes.rewrite(function, tg.passes.Rule("drop", tg.ops.tanh(x), x))

    for name in ("recursion", "closures"):
        trace = tg.trace(program(PROGRAMS[name][0])).inserting(DropTanh, after="InlineFunctions")
        assert trace.blame(3, X, Y).name == trace.blame().name == "DropTanh"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return x if x > 0 else y", "A condition must be one bool"),
        (
            "return x if sum(x) > 0 else sum(y)",
            r"One arm gives f32\[4, 4\], and the other f32\[\(\)\]",
        ),
        ("if sum(x) > 0:\n  z = x\n return z", "Unknown name z"),
        ("if sum(x) > 0:\n  return x", "does not return a result"),
        ("return main(y, x)", "type of its result must be declared"),
        ("return exp((x, y))", "exp takes tensors"),
        ("return (x, y)[2]", "cannot compute|from -2 to 1"),
        ("t = (x, y)\n return t[2]", "from -2 to 1"),
        ("return x[0]", "For a part of a tensor, use slice"),
        ("g = lambda a: a\n return x", "inner `def`"),
        ("def g(a):\n  return a\n return g(x, y)", "cannot take"),
        ("a, b, c = split(x, 2)\n return a", r"3 name\(s\) for 2"),
        ("t = x\n" + " t = (t, t)\n" * 40 + " return t", "at most 10,000 parts"),
    ],
)
def test_mistakes(body, message):
    with pytest.raises(tg.DiagnosticError, match=message) as caught:
        program(f"def main(x, y):\n {body}")
    assert caught.value.span.line > 1
