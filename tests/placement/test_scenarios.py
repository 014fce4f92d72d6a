"""Small programs, each with the places and the number of copies that planning must arrive at."""

import numpy as np
import pytest
from support.placed import assert_same_results, machine, program

import tensorglass as tg
from tensorglass.compiler import ops

F = "def f(a, b):\n    return a * on(b, C)\n"
KERNEL = """@kernel
def k(p: T @ "/B", q: T, y: Out[T] @ "/B"):
    for i in range(4):
        for j in range(4):
            y[i, j] = p[i, j] - q[i, j]
"""


def main(params, *lines, before="", returns=""):
    body = [*lines[:-1], f"return {lines[-1]}"]
    return f"{before}def main({params}){returns}:\n" + "".join(f"    {line}\n" for line in body)


# The program; for each place, its values ("*" is every one, "->" a result); the copies.
SCENARIOS = {
    1: (main("x, y", "relu(x * y)"), {"G": "*"}, 0),
    2: (main("x, y, z", "on(x * y, C) + z"), {"C": "x y", "G": "z ->"}, 1),
    3: (main("x, y, z", "device_copy(x * y, C, G) + z"), {"C": "x y", "G": "z ->"}, 1),
    4: (main("x, y", "on(exp(x), C) * on(relu(y), C)"), {"C": "x y", "G": "->"}, 2),
    5: (main("x", "t = exp(x)", "on(t, C) * on(t, C)"), {"C": "x t", "G": "->"}, 1),
    6: (main("x, y", "a = exp(x)", "b = relu(y)", "on(a, C) * b"), {"C": "x a", "G": "y b ->"}, 1),
    7: (main("x, y", "on(on(exp(x), C) * y, C)"), {"C": "*"}, 0),
    8: (main("x, y", "on(on(exp(x), G) * y, C)"), {"G": "x", "C": "y ->"}, 1),
    9: (main("x, y", "on(on(exp(x), C) * on(relu(y), G), C)"), {"C": "x ->", "G": "y"}, 1),
    10: (
        main("x, w", "h = relu(on(matmul(x, w), C))", "on(matmul(on(h, G), w), C)"),
        {"C": "x w ->", "G": "h"},
        2,
    ),
    11: (
        main("x", "t = exp(x)", "s = relu(on(t, C)) + tanh(on(t, C))", "on(abs(on(s, G)), C)"),
        {"C": "x t ->", "G": "s"},
        2,
    ),
    12: (main("x, y, z", "on(x * y, C) + on(y * z, G)"), {"C": "x y", "G": "z ->"}, 2),
    13: (main("x", "device_copy(x, C, G) * f32([1, 2, 3, 4])"), {"C": "x", "G": "->"}, 1),
    14: (main("x", "relu(device_copy(x, C, C))"), {"C": "*"}, 0),
    15: (main("x", "on(relu(on(exp(x), C)), C1)"), {"C": "x", "C1": "->"}, 1),
    16: (main("x: T @ C", "e = exp(x)", "relu(to(e, G))"), {"C": "x e", "G": "->"}, 1),
    17: (main("x, y", "f(x) * y", before="def f(a):\n    return on(exp(a), C)\n"), {"C": "*"}, 0),
    18: (
        main("x, y", "on(f(x), C) * y", before="def f(a):\n    return exp(a)\n"),
        {"C": "x f.a f.->", "G": "y ->"},
        1,
    ),
    19: (main("x, y", "f(y, x)", before=F), {"C": "f.b x", "G": "f.a y ->"}, 1),
    20: (
        main(
            "x, y",
            "run(h, x) * y",
            before="def run(g: Callable[[T], T], a):\n    return g(on(a, C))\n"
            "def h(b):\n    return exp(b)\n",
        ),
        {"C": "run.a x", "G": "h.b h.-> y ->"},
        1,
    ),
    21: (main("x, y", "t = (f, y)", "t[0](x, t[1])", before=F), {"C": "*"}, 0),
    22: (main("p: bool[()], x, y", "pin(x, C) * y if p else exp(y)"), {"C": "*"}, 0),
    23: (main("x", "t = split(x, 4)", "on(t, C)[1] * on(t, C)[3]"), {"C": "x t", "G": "->"}, 2),
    24: (main("x", "shape_of(pin(x, G))"), {"G": "x", "C": "->"}, 0),
    25: (main("x, s: i64[2]", "reshape(x, s)"), {"G": "x ->", "C": "s"}, 0),
    26: (
        main("n: i64[()], at: i64[()], s: i64[1]", "alloc_tensor(alloc_storage(n, G), at, s)"),
        {"C": "n at s", "G": "->"},
        0,
    ),
    27: (
        main("x: f32[n, m], y: f32[n, m], z: f32[n, m]", "on(x * y, C) + z"),
        {"C": "x y", "G": "z ->"},
        1,
    ),
    28: (main('x: T @ "/A"', "relu(x)"), {"G/A": "x ->"}, 0),
    29: (
        main(
            "x: T @ C, y: T @ C/A",
            "f(free(x)) * f(free(y))",
            before="def f(a: T @ C/B):\n    return exp(a)\n",
        ),
        {"C/B": "x ->", "C/A": "y"},
        1,
    ),
    30: (
        main("x: T @ C/A, y: T @ C/A", "k(x, y)", before=KERNEL, returns=" -> T @ C/B"),
        {"C/A": "x y", "C/B": "->"},
        1,
    ),
    31: (
        main("x: T @ C, y: T @ C/B", "k(x, y)", before=KERNEL, returns=" -> T @ C/A"),
        {"C/B": "x y", "C/A": "->"},
        1,
    ),
    32: (
        main(
            "x",
            "f(x)",
            before='@graph(fused=True)\ndef f(a: T @ "/A") -> T @ "/B":\n    return exp(a)\n',
        ),
        {"G/A": "x", "G/B": "->"},
        0,
    ),
    33: (main("x", *["x = x + x"] * 5000, "x"), {"G": "*"}, 0),
}
GIVEN = {"s": {2: [2, 8], 1: [6]}, "n": 32, "at": 8, "p": True}


def planned(text, gpu="cuda:0", target=("cpu", "cuda")):
    with tg.PassContext(config={"default_device": gpu}):
        plan = tg.plan_devices(program(text, gpu), target)
        return plan, tg.plan_devices(plan.module, target)


def places_in(module):
    places = {}
    for function in (each for each in module.graphs if not each.is_fused):
        prefix = "" if function.name == "main" else f"{function.name}."
        values = [*function.params, *function.producers()]
        places |= {prefix + v.name: str(v.place) for v in values if v.type.dtype != "function"}
        places[f"{prefix}->"] = str(function.result_places[0])
    return places


@pytest.mark.parametrize("row", SCENARIOS)
def test_places_and_copies(row):
    text, expected, copies = SCENARIOS[row]
    plan, again = planned(text)
    places = places_in(plan.module)
    for short, names in expected.items():
        device, slash, scope = short.partition("/")
        place = {"C": "cpu:0", "C1": "cpu:1", "G": "cuda:0"}[device] + slash + scope
        chosen = list(places) if names == "*" else names.split()
        assert {name: places[name] for name in chosen} == dict.fromkeys(chosen, place)
    operators = [each.op for function in plan.module.graphs for each in function.bindings]
    assert operators.count(ops.device_copy) == len(plan.copies) == copies
    assert ops.on_device not in operators
    tg.verify(plan.module)
    assert again.module is plan.module
    if row != 33:
        assert tg.structural_equal(tg.parse(str(plan.module)), plan.module)


@pytest.mark.parametrize("row", [row for row in SCENARIOS if row != 33])
def test_it_runs_with_a_third_cpu_for_the_gpu(row):
    text, _, copies = SCENARIOS[row]
    module, random, inputs = program(text), np.random.default_rng(row), []
    for param in module["main"].params:
        shape = [size if isinstance(size, int) else 3 for size in param.type.shape]
        given = GIVEN.get(param.name)
        given = given[shape[0]] if isinstance(given, dict) else given
        inputs.append(random.standard_normal(shape, "f") if given is None else np.array(given))
    with tg.PassContext(config={"default_device": "cpu:2"}):
        vm = machine(module)
    assert vm.executable.stats()["device_copies"] == copies
    for _ in range(3):
        assert_same_results(vm["main"](*inputs), tg.interpret(module, *inputs))


@pytest.mark.parametrize(
    ("row", "copied"),
    [(12, ["main.y", "main.multiply"]), (19, ["f.b"]), (20, ["run.a"]), (30, ["main.x"])],
)
def test_what_is_copied(row, copied):
    plan, _ = planned(SCENARIOS[row][0])
    assert [f"{copy.function}.{copy.value}" for copy in plan.copies] == copied
    assert {copy.nbytes for copy in plan.copies} == {64}


def test_only_the_fields_that_are_used_are_copied():
    assert [copy.nbytes for copy in planned(SCENARIOS[23][0])[0].copies] == [16, 16]


@pytest.mark.parametrize(("row", "scope"), [(30, "A"), (31, "B")])
def test_an_open_buffer_takes_its_callers_scope(row, scope):
    kernel = planned(SCENARIOS[row][0])[0].module["k"]
    assert [buffer.scope for buffer in kernel.params] == ["B", scope, "B"]


def test_a_constant_is_where_it_is_used():
    with tg.PassContext(config={"default_device": "cpu:2"}):
        vm = machine(program(SCENARIOS[13][0]))
    assert vm.executable.constant_devices == ("cpu:2",)
    assert vm.allocator(tg.cpu(2)).counters.live_bytes > 0


@pytest.mark.parametrize(
    ("text", "places", "sources"),
    [
        (main("x, y", "pin(x, C) * pin(y, G)"), "cpu:0 cuda:0", ["pin(x", "pin(y"]),
        (main("x: T @ C/A, y: T @ C/B", "x * y"), "cpu:0/A cpu:0/B", ["def main", "def main"]),
        (main("x: T @ G", "device_copy(x, C, G)"), "cpu:0 cuda:0", ["def main", "device_copy"]),
        (
            main(
                "x: T @ C, y: T @ G",
                "on(f(x), C) * on(f(y), G)",
                before="def f(a):\n    return exp(a)\n",
            ),
            "cpu:0 cuda:0",
            None,
        ),
    ],
    ids=[34, 35, 36, 37],
)
def test_a_conflict_shows_both_places(text, places, sources):
    with pytest.raises(tg.PlacementError) as caught:
        planned(text)
    error = caught.value
    assert isinstance(error, tg.DiagnosticError)
    assert sorted(map(str, error.places)) == places.split()
    assert all(place in error.cause for place in places.split())
    spans = [note.span for note in error.diagnostics if note.level == "note"]
    assert len(spans) == 2
    assert all(span.text.strip() in str(error) for span in spans)
    shown = sorted(span.text[span.column :] for span in spans)
    assert sources is None or all(map(str.startswith, shown, sorted(sources)))
    assert sources or any("passed to f" in each.reason for c in error.chains for each in c)


def test_38_a_device_without_a_target():
    with pytest.raises(tg.PlacementError, match=r"(?s)no target for cuda.*has: cpu.*on\(exp"):
        tg.compile(program(main("x", "on(exp(x), G)"), "cuda:0"), "cpu")
