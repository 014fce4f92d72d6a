"""However an array is laid out, each way in gives NumPy's answer and leaves the array alone."""

from __future__ import annotations

from functools import cache

import numpy as np
import pytest
from onnx import helper
from support.native import assert_close

import tensorglass as tg
from tensorglass.compiler.ir.builder import GraphBuilder
from tensorglass.compiler.ir.graph import GraphFunction
from tensorglass.compiler.ir.values import TensorType, Value
from tensorglass.workbench.cli import main as command_line


def strided(array):
    return np.repeat(array, 2, axis=-1)[..., ::2]


def backwards(array):
    return np.flip(np.flip(array).copy())


def broadcast(array):
    return np.broadcast_to(array[:1].copy(), array.shape)


def unaligned(array):
    memory = bytearray(1) + array.tobytes()
    return np.frombuffer(memory, array.dtype, offset=1).reshape(array.shape)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


def all_at_once(array):
    return np.flip(unaligned(byte_swapped(np.flip(array).T)).T)


LAYOUTS = [strided, backwards, broadcast, np.asfortranarray, unaligned, read_only, byte_swapped]
LAYOUTS += [all_at_once]
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((5, 20), np.float32)
W = RANDOM.standard_normal((20, 20), np.float32)
ROWS = np.int64([[3, 0], [4, 1]])
TEXT = """
    @graph
    def main(x: f32[5, 20], rows: i64[2, 2]):
        return gather(relu(x @ const("w")) + x, rows), x
"""


@pytest.fixture(params=LAYOUTS, ids=lambda layout: layout.__name__)
def odd(request):
    """Gives arrays the layout. When the test is over, they must be as they were."""
    made = []

    def lay_out(array):
        laid_out = request.param(array)
        made.append((laid_out, laid_out.tobytes(), laid_out.dtype, laid_out.flags.writeable))
        return laid_out

    yield lay_out
    for array, *before in made:
        assert [array.tobytes(), array.dtype, array.flags.writeable] == before


def clean(array):
    return np.array(array.tolist(), array.dtype.newbyteorder("="))


def expected(x, rows, w=W):
    x, rows, w = map(clean, (x, rows, w))
    return (np.maximum(x @ w, 0) + x)[rows], x


@cache
def traced(target="cpu"):
    return tg.trace(tg.parse(TEXT, {"w": W}), target)


@pytest.mark.parametrize("device", [tg.cpu(), tg.gpusim()], ids=str)
def test_calls_that_are_interpreted_recorded_and_replayed(odd, device):
    main = tg.VirtualMachine(traced(device.kind).executable, device)["main"]
    x, rows = odd(X), odd(ROWS)
    for _ in range(3):
        assert_close(main(x, rows), expected(x, rows))
        assert_close(main(X, ROWS), expected(X, ROWS))
    assert_close(main(rows=rows, x=x), expected(x, rows))
    assert not np.shares_memory(main(x, rows)[1], x)


def test_stored_moved_profiled_and_debugged_arguments(odd):
    vm, x, rows = tg.VirtualMachine(traced().executable), odd(X), odd(ROWS)
    vm.set_input("main", x, rows)
    vm.invoke_stateful("main")
    vm.save_function("main", "saved", x, rows)
    results = [
        vm.get_outputs("main"),
        vm["saved"](),
        vm["main"](vm.to_device(x, tg.cpu()), rows),
        vm.sampler("main", x, rows).result,
        vm.debug("main", x, rows).run().result,
    ]
    for result in results:
        assert_close(result, expected(x, rows))
    assert vm.profile("main", x, rows).rows


def test_the_interpreter_and_the_checks(odd):
    x, rows = odd(X), odd(ROWS)
    for module in (traced().source, traced().steps[-1].after):
        assert_close(tg.interpret(module, x, rows), expected(x, rows))
    assert traced().first_wrong_step(x, rows) is None
    report = tg.check_gpu(traced("gpusim"), x, rows)
    assert not report.faults
    assert_close(report.result, expected(x, rows))


def test_constants_of_parsed_decorated_and_built_programs(odd, tmp_path):
    w = odd(W)

    @tg.graph
    def decorated(x: f32[5, 20]):  # noqa: F821
        return x @ w, w

    x, builder = Value("x", TensorType((5, 20), "f32")), GraphBuilder(["x"])
    results = (builder.emit(tg.ops.matmul(x, w)), builder.emit(w))
    built = GraphFunction("main", (x,), tuple(builder.bindings), results)
    text = '@graph\ndef main(x: f32[5, 20]):\n    return x @ const("w"), const("w")'
    for program in (tg.parse(text, {"w": w}), decorated, built):
        executable = tg.compile(program)
        executable.save(tmp_path / "saved")
        for each in (executable, tg.load(tmp_path / "saved")):
            assert_close(tg.VirtualMachine(each)["main"](X), (X @ clean(w), clean(w)))
        assert_close(tg.interpret(program, X), (X @ clean(w), clean(w)))
        assert all(each.dtype.isnative for each in executable.constants)  # as C will read them
    assert tg.structural_equal(tg.parse(text, {"w": w}), tg.parse(text, {"w": clean(w)}))
    assert str(tg.parse(text, {"w": w})) == str(tg.parse(text, {"w": clean(w)}))


@pytest.mark.parametrize("dtype", ["f16", "i16"])
def test_constants_whose_bits_the_compiler_rearranges(odd, dtype):
    w = odd((W * 9).astype({"f16": np.float16, "i16": np.int16}[dtype]))
    text = '@graph\ndef main(x: f32[5, 20]):\n    return x @ f32(const("w"))'
    result = tg.VirtualMachine(tg.compile(tg.parse(text, {"w": w})))["main"](X)
    assert_close(result, X @ clean(w).astype(np.float32))


def test_the_result_of_a_registered_function(odd):
    given = odd(X)
    tg.register_func("odd_result", lambda _: given, override=True)
    call = 'call_external(x, name="odd_result", type=f32[5, 20])'
    module = tg.parse(f"@graph\ndef main(x: f32[5, 20]):\n    y = {call}\n    return -y, y")
    for result in (tg.VirtualMachine(tg.compile(module))["main"](X), tg.interpret(module, X)):
        assert_close(result, (-clean(given), clean(given)))
        assert not np.shares_memory(result[1], given)


def test_onnx_inputs_that_are_data_and_that_are_settings(odd):
    x, axes = odd(X), odd(np.int64([1]))
    node = helper.make_node("ReduceSum", ["x", "axes"], ["y"], keepdims=0)
    infos = [("x", 1, [5, 20]), ("axes", 7, [1]), ("y", 1, [5])]
    *inputs, output = (helper.make_tensor_value_info(*each) for each in infos)
    model = helper.make_model(helper.make_graph([node], "sum", inputs, [output]))
    for [y] in (
        tg.OnnxBackend.prepare(model).run([x, axes]),
        tg.OnnxBackend.run_node(node, [x, axes]),
    ):
        assert_close(y, clean(x).sum(axis=1))


def test_a_table_of_buffers(odd):
    table = odd(np.int64([[0, 2, 64], [1, 3, 32], [2, 4, 64]]))
    assert tg.pack_buffers(table) == tg.pack_buffers(table.tolist())


def test_files_on_the_command_line(odd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, rows = odd(X), odd(ROWS)
    traced().executable.save("model.tgx")
    np.save("x.npy", x)
    np.savez("rest.npz", rows=rows)
    flags = ["--input", "x.npy", "--input", "rest.npz", "-o", "out.npz"]
    assert command_line(["run", "model.tgx", *flags]) == 0
    with np.load("out.npz") as saved:
        assert_close(tuple(saved.values()), expected(x, rows))
