"""Planning as a whole: on random programs, through the other passes, and at run time."""

import random

import numpy as np
import pytest
from support.placed import assert_same_results, machine, program

import tensorglass as tg
from tensorglass.compiler import ops
from tensorglass.compiler.ir.graph import FunctionRef

X, Y = np.random.default_rng(0).standard_normal((2, 4, 4), "f")
PLACES = ["C", "C1", "G", "C/A", "C1/B", '"/A"', "C/global", '"cpu"']
HELPERS = """
@kernel
def k(p: T @ "/B", q: T, y: Out[T]):
    for i in range(4):
        for j in range(4):
            y[i, j] = p[i, j] - q[i, j]
def f(a, b):
    return tanh({0}) * {1}
def run(g: Callable[[T], T], a):
    return g({2})
def repeat(n: i64[()], a) -> T:
    return repeat(n - 1, tanh({3})) if n > 0 else a
"""


def random_program(seed):
    choose, names, lines = random.Random(seed), ["x", "y"], []

    def annotated(name):
        form = choose.choice(["on", "on", "on", "to", "free", "pin", *[""] * 12])
        place = "" if form == "free" else f", {choose.choice(PLACES)}"
        return f"{form}({name}{place})" if form else name

    for number in range(choose.randint(2, 7)):
        a, b, name = annotated(choose.choice(names)), annotated(choose.choice(names)), f"v{number}"
        lines += choose.choice(
            [
                [f"{name} = tanh({a}) + {b}"],
                [f"{name} = matmul({a}, {b}) * 0.25"],
                [f"{name}: T @ {choose.choice(PLACES)} = subtract({a}, {b})"],
                [f"{name} = transpose(reshape({a}, (4, 4)))"],
                [f"{name} = f({a}, {b})"],
                [f"{name} = k({a}, {b})"],
                [
                    f"t{number} = ({a}, {b})",
                    f"{name} = {annotated(f't{number}')}[1] + t{number}[0]",
                ],
                [f"{name} = relu({a}) if sum({choose.choice(names)}) > 0 else {b}"],
                [f"def g{number}(c):", f"    return c - {a}", f"{name} = run(g{number}, {b})"],
                [f"{name} = repeat(2, {a})"],
                [f"{name} = device_copy(free({a}), C1, {choose.choice(PLACES)})"],
            ]
        )
        names.append(name)
    lines.append(f"return {annotated(names[-1])}, {annotated(choose.choice(names))}")
    helpers = HELPERS.format(*map(annotated, "abaa"))
    return program(f"{helpers}def main(x, y):\n" + "".join(f"    {each}\n" for each in lines))


def assert_consistent(module):
    """Checked without the solver: an operand is where its reader is, unless that is a copy."""
    for function in (each for each in module.graphs if not each.is_fused):
        for binding in function.bindings:
            values = [each for each in binding.args if each.type.dtype != "function"]
            places = {each.place.location for each in values if hasattr(each, "place")}
            if binding.op is ops.device_copy:
                assert binding.result.place.location not in places
            elif binding.op is ops.tuple_item or getattr(binding.op, "compute", None):
                assert places <= {binding.result.place.location}
            elif isinstance(binding.op, FunctionRef):
                for arg, param in zip(binding.args, module[binding.op.name].params, strict=False):
                    if hasattr(arg, "place") and hasattr(param, "scope"):
                        assert arg.place.location.scope == (param.scope or "global")
                        assert arg.place.location.device == binding.result.place.location.device
                    elif hasattr(arg, "place") and arg.type.dtype != "function":
                        assert arg.place.location == param.place.location


def test_planning_is_idempotent_and_changes_no_result():
    plans = []
    for seed in range(250):
        module = random_program(seed)
        text = str(module)
        try:
            plans.append(tg.plan_devices(module))
        except tg.PlacementError as conflict:
            assert conflict.places[0].join(conflict.places[1]) is None
            continue
        result = plans[-1].module
        assert str(module) == text
        assert str(tg.plan_devices(module).module) == str(result)
        assert tg.plan_devices(result).module is result, seed
        assert tg.structural_equal(tg.parse(str(result)), result)
        assert_consistent(result)
        assert_same_results(tg.interpret(result, X, Y), tg.interpret(module, X, Y))
        if len(plans) % 5 == 0:
            with tg.PassContext(opt_level=seed % 3, config={"verify_each": True}):
                lowered = tg.lower(module)
            assert_consistent(lowered)
            assert_same_results(machine(lowered)["main"](X, Y), tg.interpret(module, X, Y))
    assert len(plans) > 120
    assert sum(len(plan.copies) for plan in plans) > 150


def test_the_short_example():
    module = tg.parse("""
    @graph
    def main(x: f32[n, 4], w: f32[4, 4], b: f32[4]) -> f32[n, 4]:
        y = on_device(matmul(x, w), device="cpu:1")
        z = on_device(add(y, b), scope="global")
        return relu(z)
    """)
    exe = tg.compile(module)
    assert (exe.stats()["device_copies"], exe.stats()["kernels"]) == (1, 2)
    with pytest.raises(tg.Error, match="needs the device cpu:1"):
        tg.VirtualMachine(exe, tg.cpu())
    vm = tg.VirtualMachine(exe, [tg.cpu(0), tg.cpu(1)])
    np.testing.assert_allclose(vm["main"](X, Y, Y[0]), np.maximum(X @ Y + Y[0], 0), atol=1e-6)
    assert [vm.allocator(tg.cpu(i)).counters.peak_bytes // 4096 for i in (0, 1)] == [2, 3]
    rows = vm.profile("main", X, Y, Y[0]).rows
    assert [row.device for row in rows if row.kind == "kernel"] == ["cpu:1", "cpu:0"]


def test_an_annotation_takes_a_device_a_name_or_a_virtual_device():
    second, bank = tg.cpu(1), tg.VirtualDevice(tg.cpu(2), memory_scope="A")

    @tg.graph
    def main(x: tg.f32[4] @ second):
        a = tg.ops.on_device(x * 2, second)
        b = tg.ops.on_device(a + 1, bank)
        c = tg.ops.on_device(b * b, tg.cpu(3))
        return tg.ops.on_device(c - 1, tg.VirtualDevice("cpu:3", memory_scope="B"))

    copies = tg.plan_devices(main).copies
    assert [str(each.dst) for each in copies] == ["cpu:2/A", "cpu:3", "cpu:3/B"]


def test_a_name_changes_no_placement():
    named = program("def main(x):\n s = on(exp(x), C1)\n return on(relu(s), C), on(tanh(s), G)")
    assert [str(each.dst) for each in tg.plan_devices(named).copies] == ["cpu:0", "cpu:2"]


def test_an_annotation_in_an_arm_does_not_place_the_branch():
    module = program("def main(p: bool[()], x):\n return on(exp(x), C1) if p else on(relu(x), G)")
    plan = tg.plan_devices(module)
    assert str(plan.place_of("").location) == "cpu:0"
    assert [each.function for each in plan.copies] == ["main_then", "main_else", "main_else"]


def test_a_copys_source_does_not_reach_its_sibling():
    plan = tg.plan_devices(program("def main(x, y):\n return device_copy(x, C1, G) + y"))
    assert plan.place_of("y") == tg.VirtualDevice("cpu:2", "cpu")


def test_why_leads_from_the_annotation_to_the_value():
    module = program("def main(x, y):\n a = exp(x)\n b = relu(a)\n return on(b, C1) + y")
    plan = tg.plan_devices(module)
    first, *between, last = plan.why("x")
    assert first == "on_device puts b on cpu:1"
    assert (between[-1], last) == ("b = relu(...) reads a", "a = exp(...) reads x")
    assert "defaults to cpu:0" in plan.why("y")[0]
    with pytest.raises(tg.Error, match="no value 'z'"):
        plan.why("z")


def test_a_scope_that_is_set_after_lowering_reaches_the_existing_copy():
    lowered = tg.lower(program("def main(x):\n return relu(on(exp(x), C1))"))
    text = str(lowered).replace("relu_kernel(x0: f32[4, 4]", 'relu_kernel(x0: f32[4, 4] @ "/B"')
    plan = tg.plan_devices(tg.parse(text))
    assert [(str(each.src), str(each.dst)) for each in plan.copies] == [("cpu:1", "cpu:0/B")]
    np.testing.assert_allclose(machine(plan.module)["main"](X), np.exp(X), rtol=1e-6)


def test_equal_work_on_two_devices_is_not_merged():
    module = program("def main(x):\n return on(arange(4), C1), on(arange(4), G)")
    with tg.PassContext(disabled=["FoldConstant"]):
        places = [str(value.place) for value in tg.lower(module)["main"].results]
    assert places == ["cpu:1", "cpu:2"]


def test_a_program_that_names_no_place_is_left_alone():
    module = program("def main(x):\n return exp(x)")
    assert tg.passes.PlanDevices()(module) is module
    vm = tg.VirtualMachine(tg.compile(module), tg.cpu(1))
    result = vm["main"](X)
    assert vm.allocator(tg.cpu(1)).counters.live_bytes >= result.nbytes
    assert vm.allocator(tg.cpu(0)).counters.peak_bytes == 0


def test_the_default_device_is_the_only_kind_among_the_targets():
    module = program("def main(x):\n return exp(x)")
    assert tg.plan_devices(module, "cuda").place_of("x") == tg.VirtualDevice("cuda:0", "cuda")
    assert tg.plan_devices(module, ["cuda", "cpu"]).place_of("x").device_type == "cpu"


def test_tensors_that_are_on_a_device_already():
    vm = machine(program("def main(x: T @ C1):\n return x, exp(x)"))
    there = vm.to_device(X, tg.cpu(1))
    misses = vm.allocator(tg.cpu(1)).counters.misses
    same, result = vm["main"](there)
    assert vm.allocator(tg.cpu(1)).counters.misses == misses + 1
    same[...] = 0
    np.testing.assert_array_equal(there.numpy(), X)
    np.testing.assert_allclose(result, np.exp(X), rtol=1e-6)
    with pytest.raises(tg.Error, match="'x' of main must be on cpu:1, but is on cpu:0"):
        vm["main"](vm.to_device(X, tg.cpu(0)))


def test_places_survive_saving(tmp_path):
    module = program("def main(x):\n return on(x * f32([1, 2, 3, 4]), C1/A) + 1")
    exe = tg.compile(module)
    exe.save(tmp_path / "placed.tgx")
    loaded = tg.load(tmp_path / "placed.tgx")
    assert loaded.as_text() == exe.as_text()
    vm = tg.VirtualMachine(loaded, loaded.devices)
    assert_same_results(vm["main"](X), tg.interpret(module, X))
    assert vm.allocator(tg.cpu(1), "A").counters.peak_bytes > 0


@pytest.mark.parametrize(
    ("annotation", "target", "message"),
    [
        ('scope="texture"', "cpu", r"(?s)no memory scope 'texture'.*global, A, B.*line 3"),
        ('"tpu:0"', "cpu", r"(?s)no target for tpu.*register_device"),
        ('"cpu:1", target="cuda"', "cpu", "target 'cuda' does not fit the device cpu"),
        ('"cpu:1", target="cpu -arch=riscv64"', "cpu", "does not fit the device"),
        ('"cpu:1"', ["cpu", "cpu -arch=x86-64"], "one target for each kind"),
        ("3", "cpu", "3 is not a device"),
    ],
)
def test_bad_places_are_named_before_anything_runs(annotation, target, message):
    with pytest.raises(tg.Error, match=message):
        tg.compile(program(f"def main(x):\n return exp(on_device(exp(x), {annotation}))"), target)
