"""Imported models on several devices, and devices that a user adds."""

import numpy as np
import pytest
from real_models import fetch_minilm, minilm_inputs
from support.placed import assert_same_results, machine, program

import tensorglass as tg

INPUTS = minilm_inputs(tokens=24)
X, Y = np.random.default_rng(0).standard_normal((2, 4, 4), "f")


@pytest.fixture(scope="module")
def minilm():
    module = tg.from_onnx(fetch_minilm(), {name: each.shape for name, each in INPUTS.items()})
    return module, machine(module)["main"](**INPUTS)


@pytest.mark.parametrize("is_symbolic", [False, True])
def test_minilm_split_by_layer_copies_only_what_crosses_the_cut(minilm, is_symbolic):
    module, expected = minilm
    module = tg.from_onnx(fetch_minilm()) if is_symbolic else module
    split = tg.place(module, "cpu:1", modules=[f"encoder.layer.{i}" for i in (3, 4, 5)])
    copies = tg.plan_devices(split).copies
    assert len(copies) == 2  # the hidden state, and the attention mask
    assert is_symbolic or sorted(each.nbytes for each in copies) == [24 * 4, 24 * 384 * 4]
    vm = machine(split)
    assert vm.executable.stats()["device_copies"] == 2
    assert_same_results(vm["main"](**INPUTS), expected)
    assert vm.allocator(tg.cpu(1)).counters.live_bytes > 3 * 12 * 384 * 384 * 4  # its weights


def test_matmuls_are_offloaded_to_the_accelerator(minilm):
    module, expected = minilm
    npu = tg.accelerator.register()
    exe = tg.compile(tg.place(module, npu(0), ops="matmul"), target=["cpu", "npu"])
    vm = tg.VirtualMachine(exe, [tg.cpu(), npu(0)])
    assert_same_results(vm["main"](**INPUTS), expected)
    rows = [row for row in vm.profile("main", **INPUTS).rows if row.kind == "kernel"]
    offloaded = [row for row in rows if row.device == "npu:0"]
    assert len(offloaded) == 6 * 8
    for row in rows:
        assert ("tile_mma" in exe.source("llvm", row.name)) == (row in offloaded)


def test_each_way_of_choosing(minilm):
    module, _ = minilm

    def chosen(**tests):
        placed = tg.place(module, "cpu:1", **tests)["main"]
        return [each.origins[0].node for each in placed.bindings if not each.result.place.is_open]

    node = "/encoder/layer.1/attention/self/Softmax"
    assert chosen(nodes=node) == [node]
    assert chosen(modules="/encoder/layer.1", ops=tg.ops.softmax) == [node]
    assert len(chosen(ops="contraction")) == len(chosen(ops=["matmul"])) == 48
    assert len(chosen(where=lambda each: each.result.type.shape[-1:] == (1536,), ops="matmul")) == 6
    with pytest.raises(
        tg.Error, match=r"(?s)no module called 'encoder.layers.1'.*'encoder.layer.1'"
    ):
        chosen(modules="encoder.layers.1")
    with pytest.raises(tg.Error, match="No operator passes"):
        chosen(modules="embeddings", ops="softmax")


def test_a_placed_operator_draws_no_computation_along():
    module = program("def main(x, w):\n a = exp(x)\n b = matmul(a, w)\n c = relu(b)\n return c")
    plan = tg.plan_devices(tg.place(module, "cpu:1", ops="matmul"))
    assert [plan.place_of(name).device_id for name in "xawbc"] == [0, 0, 1, 1, 0]
    scoped = tg.plan_devices(tg.place(plan.source, scope="A", nodes="b"))
    assert [str(each.dst) for each in scoped.copies] == ["cpu:1/A", "cpu:0"]


def test_a_device_with_its_own_scopes_allocator_and_build_function(tmp_path):
    requests, built = [], []

    class Logging(tg.Allocator):
        def new_memory(self, size):
            requests.append((str(self.location), size))
            return super().new_memory(size)

    def build(kernel, target):
        built.append((kernel.name, target.description))
        return lambda x, y: np.copyto(y, tg.interpret(kernel, x))

    dsp = tg.register_device(
        "dsp", scopes={"sram": 200}, allocator=lambda device, scope: Logging(device)
    )
    tg.register_target(dsp, build=build)
    module = program('def main(x):\n return exp(on(exp(x), "dsp/sram"))')
    exe = tg.compile(module, ["cpu", "dsp -fast"])
    assert built == [("exp_kernel", "dsp -fast")]
    assert len(exe.kernels) == 2
    vm = tg.VirtualMachine(exe, [tg.cpu(), dsp(0)])
    np.testing.assert_allclose(vm["main"](X), np.exp(np.exp(X)), rtol=1e-5)
    assert requests == [("dsp:0/sram", 64)] * 2
    assert vm.allocator(dsp(0), "sram").limit == 200
    with pytest.raises(tg.Error, match="Python function, which cannot be saved"):
        exe.save(tmp_path / "dsp.tgx")
    large = program('def main(x: f32[100]):\n return on(exp(x), "dsp/sram")')
    with pytest.raises(tg.Error, match="needs 400 bytes, but the sram of dsp has 200"):
        tg.compile(large, "dsp")


@pytest.mark.parametrize(
    ("functions", "message"),
    [
        ({"build": lambda kernel, target: None}, "returned NoneType"),
        ({"schedule": lambda kernel: kernel}, "did not schedule"),
        ({"build": lambda kernel, target: kernel}, None),
        ({"schedule": lambda kernel: tg.Schedule(kernel).unroll("i0")}, None),
    ],
)
def test_what_a_targets_functions_may_return(functions, message):
    tg.register_target(tg.register_device("toy"), **functions)
    module = program("def main(x, y):\n return x - y")
    if message:
        with pytest.raises(tg.Error, match=message):
            tg.compile(module, "toy")
    else:
        np.testing.assert_array_equal(machine(module, target="toy")["main"](X, Y), X - Y)


@pytest.mark.parametrize(
    "attempt",
    [
        lambda: tg.register_device("cpu"),
        lambda: tg.register_device("my device"),
        lambda: tg.register_device("toy", scopes="sram"),
        lambda: tg.register_device("toy", scopes={"sram": -1}),
        lambda: tg.register_target("never_registered"),
        lambda: tg.VirtualMachine(tg.compile(program("def main(x):\n return x")), tg.cuda()),
    ],
)
def test_bad_devices(attempt):
    with pytest.raises(tg.Error):
        attempt()
