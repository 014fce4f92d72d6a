"""The module that `compile_torch` returns: calls, flavours, options and devices."""

from collections import namedtuple

import pytest
import torch
from support.torch_models import Function, Net, assert_close, randomized
from torch import nn
from torch.export import Dim

import tensorglass as tg
from tensorglass.compiler.target.backends import BACKENDS
from tensorglass.runtime.core.devices import DEVICE_KINDS
from tensorglass.runtime.core.processor import host_processor

X = torch.linspace(-1, 1, 32).reshape(4, 8)


@pytest.fixture(scope="module")
def program():
    return torch.export.export(Net(), (X,))


@pytest.fixture(scope="module")
def fast(program):
    return tg.compile_torch(program)


@pytest.fixture
def dsp():
    """A second device, and the names of the kernels that have been built for it."""
    built = []

    def build(kernel, target):
        built.append(kernel.name)
        return kernel

    tg.register_target(tg.register_device("dsp"), build=build)
    yield built
    del DEVICE_KINDS["dsp"], BACKENDS["dsp"]


@pytest.mark.parametrize("flavour", ["graph", "vm"])
def test_both_flavours_agree_with_eager_execution_and_profile(flavour):
    fast = tg.compile_torch(Net(), (X,), flavour=flavour)
    assert isinstance(fast, nn.Module) and fast.flavour == flavour
    first, second = fast(X), fast(x=-X)
    for _ in range(3):  # later calls are replayed, and reuse memory
        fast(2 * X)
    assert_close((first, second), (Net()(X), Net()(-X)))
    assert not first.requires_grad
    origins = [row.origins for row in fast.profile(X).rows if row.origins]
    assert {"hidden/linear", "relu"} <= set(origins[0]) and "head/linear_1" in origins[-1]


def test_arguments_and_results_keep_their_structure():
    Pair = namedtuple("Pair", "low high")

    class Nested(nn.Module):
        def forward(self, parts, scale, *, extra):
            total = parts[0] + parts[1]["b"] * scale
            pair = Pair(total.min(), extra > 0)
            return {"list": [total, total], "pair": pair, "top": total.max(0), "none": None, 3: 4}

    def parts():
        return [torch.randn(3), {"b": torch.randn(3)}]

    fast = tg.compile_torch(Nested(), (parts(), 2), example_kwargs={"extra": X})
    given = parts()
    result = fast(given, scale=2, extra=-X)
    assert_close(result, Nested()(given, 2, extra=-X))
    assert result["list"][0].data_ptr() != result["list"][1].data_ptr()
    with pytest.raises(ValueError, match="scale was 2"):
        fast(given, 3, extra=X)
    with pytest.raises(TypeError, match="takes parts, scale, extra"):
        fast(given, 2)
    with pytest.raises(TypeError, match=r"parts\[1\] must be a dict with the keys \['b'\]"):
        fast([X, {"c": X}], 2, extra=X)


def test_unusual_tensors_cross():
    def model(scalar, empty, mask, half, brain):
        return scalar * 2, empty + 1, ~mask, half * 3, brain + 1, mask

    given = (torch.tensor(2), torch.ones(0, 3), X > 0, X.half(), X.bfloat16())
    fast = tg.compile_torch(Function(model), given)
    for _ in range(3):
        assert_close(fast(*given), model(*given))
    assert fast(*given)[-1].data_ptr() != given[2].data_ptr()


def test_strided_and_misaligned_inputs_are_copied(fast):
    expected = Net()(X)
    transposed = X.t().contiguous().t()
    offset = torch.cat([torch.zeros(1), X.flatten()])[1:].view(4, 8)
    odd_bytes = bytearray(1) + X.numpy().tobytes()
    misaligned = torch.frombuffer(odd_bytes, dtype=torch.float32, offset=1).view(4, 8)
    assert not transposed.is_contiguous() and offset.data_ptr() % 16 and misaligned.data_ptr() % 4
    for x in (transposed, offset, misaligned, torch._neg_view(-X)):
        assert_close(fast(x), expected)
    assert_close(fast(X[:1].expand(4, 8)), expected[:1].expand(4, 3))


def test_a_dense_input_is_read_in_place(program):
    fast, addresses = tg.compile_torch(program), []

    def note(func, symbol, before_run, ret, *args):
        addresses.extend(each.ctypes.data for each in args if hasattr(each, "ctypes"))

    fast._runner(0).machine.set_instrument(note)
    fast(X)
    assert X.data_ptr() in addresses


def test_an_input_that_requires_a_gradient(fast):
    x = X.clone().requires_grad_()
    with pytest.raises(ValueError, match="x requires a gradient"):
        fast(x)
    with torch.no_grad():
        assert not fast(x).requires_grad


def test_a_graph_holds_a_build_for_each_example():
    fast = tg.compile_torch(Net(), input_infos=[[("x", (1, 8))], [("x", (4, 8), "float32")]])
    assert (fast.flavour, len(fast.executables)) == ("graph", 2)
    assert_close((fast(X), fast(X[:1])), (Net()(X), Net()(X[:1])))
    with pytest.raises(
        ValueError, match=r"(?s)x: float32\(2, 8\).*float32\(1, 8\).*float32\(4, 8\)"
    ):
        fast(X[:2])
    with pytest.raises(ValueError, match=r"float64\(4, 8\)"):
        fast(X.double())


def test_the_vm_serves_symbolic_sizes_and_branches():
    def model(net, x):
        scores = torch.cond(x.sum() > 0, net, lambda x: x[:, :3] * x.shape[0], (x,))
        return scores, torch.cond(x[0, 0] > 0, lambda x: x[:, :2] + 1, lambda x: -x, (x,))

    whole, shapes = Function(model, Net()), (({0: Dim("n", max=6)},),)
    fast = tg.compile_torch(whole, (X,), dynamic_shapes=shapes)
    assert fast.flavour == "vm"
    for x in (X[:1], X[1:], -X[1:]):
        scores = Net()(x) if x.sum() > 0 else x[:, :3] * len(x)
        assert_close(fast(x), (scores, x[:, :2] + 1 if x[0, 0] > 0 else -x))
    with pytest.raises(ValueError, match="7"):
        fast(torch.ones(7, 8))
    assert_close(fast.to("cpu:1")(X[2:])[0], Net()(X[2:]))


def test_a_graph_needs_fixed_shapes():
    with pytest.raises(ValueError, match=r"x is f32\[n, 8\]"):
        tg.compile_torch(Net(), (X,), dynamic_shapes=[{0: Dim("n")}], flavour="graph")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"flavor": "vm"}, "no option 'flavor'.*\n.*flavour"),
        ({"flavour": "jit"}, "'auto' or 'graph' or 'vm'"),
        ({"precision": "int8"}, "'float16'"),
        ({"layout": "HWCN"}, "'NHWC'"),
        ({"default_dtype": "float"}, "float32"),
        ({"input_infos": [("x", (4, 8))]}, "only one"),
        ({"tuning_n_trials": 1.5}, "tuning_n_trials must be a whole number"),
        ({"tuner": "best"}, "tuner cannot be 'best'"),
        ({"early_stopping": 0}, "early_stopping must be"),
        ({"tuning_log_file": 3}, "Expected a file's path"),
        ({"device": "mps"}, "mps:0 is unavailable"),
        ({"device": "cuda:99"}, "cuda:99"),
        ({"device": "cpu", "target": "cuda"}, "code for cuda, but the device is cpu:0"),
        ({"device": "cuda:1", "target": "cpu"}, "code for cpu, but the device is cuda:1"),
        ({"target": "cpu -arch=cortex-m4"}, "cannot run here"),
    ],
)
def test_a_bad_option_is_refused_before_the_model_is_touched(options, message):
    with pytest.raises(tg.Error, match=message):
        tg.compile_torch(Function(lambda x: 1 / 0), (X,), **options)


def test_the_device_follows_the_inputs_or_else_the_weights():
    with pytest.raises(ValueError, match="meta:0 is unavailable"):
        tg.compile_torch(Net(), (X.to("meta"),))
    with pytest.raises(ValueError, match="meta:0 is unavailable"):
        tg.compile_torch(Net().to("meta"), input_infos=[("x", (4, 8))])


def test_llvm_describes_the_host(fast):
    import llvmlite.binding as llvm

    processor = fast.executables[0].processor
    assert processor == host_processor()
    assert (processor.triple, processor.name) == (
        llvm.get_process_triple(),
        llvm.get_host_cpu_name(),
    )


def test_an_input_on_another_device(fast):
    with pytest.raises(ValueError, match="x is on meta, but the compiled module is on cpu:0"):
        fast(X.to("meta"))


def test_moving_builds_once_for_each_device(program, dsp):
    fast = tg.compile_torch(program)
    assert fast.to("dsp") is fast and str(fast.device) == "dsp:0"
    kernels = list(dsp)
    assert kernels and fast.device in fast.executables[0].devices
    assert_close(fast(X), Net()(X))
    assert any("head/linear_1" in row.origins for row in fast.profile(X).rows)
    parent = nn.Sequential(nn.Tanh(), fast)
    assert parent.cpu()[1].executables[0].devices == [tg.cpu(0)]
    assert parent.to("cpu:1")[1].executables[0].devices == [tg.cpu(0), tg.cpu(1)]
    assert_close(parent(X), Net()(X.tanh()))
    assert str(fast.to(device="dsp:0").device) == "dsp:0" and dsp == kernels


def test_a_move_that_fails_changes_nothing(fast, dsp):
    def refuse(kernel, target):
        raise RuntimeError("no room on the device")

    tg.register_target("dsp", build=refuse)
    parent, state = nn.Sequential(fast), list(fast.state_dict())
    for move, message in [
        (lambda: fast.to("dsp"), "no room"),
        (lambda: parent.cuda(99), "cuda:99"),
        (lambda: parent.to("mps"), "mps:0 is unavailable"),
        (parent.half, "precision"),
        (lambda: fast.to(torch.float64), "precision"),
        (lambda: fast.to("cpu:1", torch.float16), "precision"),
    ]:
        with pytest.raises(Exception, match=message):
            move()
    assert str(parent.float().to(X)[0].device) == "cpu:0" and list(fast.state_dict()) == state
    assert_close(fast(X), Net()(X))


def operators_after(trace, step):
    [after] = [each.after for each in trace.steps if each.name == step]
    return after["main"].bindings


def test_precision_and_layout_are_passes_of_the_trace():
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Conv2d(8, 4, 1), nn.Softmax(1)
    model, image = randomized(nn.Sequential(*layers)), torch.randn(1, 3, 8, 8)
    program = torch.export.export(model, (image,))
    with tg.PassContext(opt_level=1):  # at this level, only the option converts the layout
        fast = tg.compile_torch(program, precision="float16", layout="NHWC", debug=True)
    assert_close(fast(image), model(image), tolerance=1e-2)
    assert not torch.equal(fast(image), model(image))
    bindings = operators_after(fast.traces[0], "MixedPrecision")
    convs = [each for each in bindings if each.op is tg.ops.conv]
    assert {(each.attrs["layout"], each.args[1].type.dtype) for each in convs} == {
        ("channels_last", "f16")
    }
    assert sum(each.op is tg.ops.transpose for each in bindings) == 2
    assert [each.result.type.dtype for each in bindings if each.op is tg.ops.softmax] == ["f32"]
    plain = tg.compile_torch(program, layout="NCHW", debug=True)
    assert "ConvertLayout" not in plain.traces[0].step_names
    assert_close(plain.intermediates(image)["1/relu"], model[:2](image))


def test_traces_need_debug(fast):
    with pytest.raises(ValueError, match="debug=True"):
        fast.intermediates(X)
