"""The VM on CUDA. These tests run on the stand-in for CuPy, and on any real GPU."""

import gc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
from support.gpu_kernels import HAND_WRITTEN
from support.native import assert_close, floats
from support.pools import CHAIN, chain

import tensorglass as tg

LOOKUP = """
@graph
def main(table: f32[10, 4], ids: i64[3]):
    rows = gather(table, ids, axis=0)
    return softmax(rows)
"""
DOUBLE = "@graph\ndef main(x: f32[n, 4]):\n    return x * 2.0"
X, TABLE = floats(4, 64), floats(10, 4)


@cache
def compiled(text, target="cuda -arch=sm_70"):
    return tg.compile(tg.parse(text), target)


def machine(text, **options):
    return tg.VirtualMachine(compiled(text), tg.cuda(), **options)


@pytest.mark.parametrize("name", HAND_WRITTEN)
def test_kernels_give_numpys_result(cupy, name):
    text, inputs, reference = HAND_WRITTEN[name]
    if name == "mma" and cupy.cuda.runtime.getDeviceProperties(0)["major"] < 8:
        pytest.skip("The card has no such tensor cores.")
    executable = compiled(text, "cuda") if name == "mma" else compiled(text)
    result = tg.VirtualMachine(executable, tg.cuda())["main"](*inputs)
    assert isinstance(result, cupy.ndarray)
    assert_close(result.get(), reference(*inputs))


@pytest.mark.parametrize("allocator", ["pooled", "naive"])
def test_results_outlast_later_calls_and_the_machine(cupy, allocator):
    vm = machine(CHAIN, memory_cfg=allocator)
    inputs = [floats(4, 64, seed=seed) for seed in range(5)]
    results = [vm["main"](cupy.asarray(x)) for x in inputs]
    del vm
    gc.collect()
    for result, x in zip(results, inputs, strict=True):
        assert_close(result.get(), chain(x))


def test_the_pool_reuses_blocks_and_the_naive_allocator_keeps_none(cupy):
    for kind, misses, cached in [("pooled", 2, 8192), ("naive", 6, 0)]:
        vm = machine(DOUBLE, memory_cfg=kind)
        for _ in range(3):
            assert_close(vm["main"](TABLE).get(), 2 * TABLE)
        counters = vm.allocator(tg.cuda()).counters
        assert (counters.live_bytes, counters.misses, counters.cached_bytes) == (0, misses, cached)


def test_strided_misaligned_and_empty_arrays(cupy):
    run, wide = machine(DOUBLE)["main"], floats(6, 8)
    assert_close(run(cupy.asarray(wide)[:, ::2]).get(), 2 * wide[:, ::2])
    shifted = cupy.asarray(wide).reshape(-1)[1:41].reshape(10, 4)
    assert_close(run(shifted).get(), 2 * wide.reshape(-1)[1:41].reshape(10, 4))
    assert run(cupy.asarray(floats(0, 4))).get().shape == (0, 4)


def test_a_change_of_stream_keeps_the_order_of_the_work(cupy):
    run = machine(DOUBLE)["main"]
    value = cupy.asarray(TABLE)
    for _ in range(4):
        with cupy.cuda.Stream(non_blocking=True) as stream:
            value = run(value)
    stream.synchronize()
    assert_close(value.get(), 16 * TABLE)


def test_threads_share_a_machine(cupy):
    run = machine(CHAIN)["main"]

    def on_own_stream(seed):
        with cupy.cuda.Stream(non_blocking=True):
            return run(floats(4, 64, seed=seed))

    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(on_own_stream, range(6)))
    run(X).get()
    for seed, result in enumerate(results):
        assert_close(result.get(), chain(floats(4, 64, seed=seed)))


def test_a_bad_index_raises_from_its_own_call_whether_interpreted_or_replayed(cupy):
    run = machine(LOOKUP)["main"]
    expected = tg.interpret(tg.parse(LOOKUP), TABLE, np.array([0, 9, 3]))
    for _ in range(3):
        with pytest.raises(IndexError, match=r"(?s)Index 77 is out of range.*size 10.*line 4"):
            run(TABLE, np.array([0, 77, 3]))
        assert_close(run(TABLE, np.array([0, 9, 3])).get(), expected)


def test_running_out_of_memory_raises_and_the_machine_goes_on(cupy):
    text = "@graph\ndef main(x: f32[n, 1], y: f32[m]):\n    return x + y"
    vm = machine(text)
    vm.allocator().limit = 2**62  # so that it is the driver that refuses
    with pytest.raises(MemoryError, match="cuda:0 cannot allocate") as refusal:
        vm["main"](np.zeros((2**20, 1), "f4"), np.zeros(2**20, "f4"))
    assert isinstance(refusal.value, tg.Error)
    assert_close(vm["main"](floats(3, 1), floats(5)).get(), floats(3, 1) + floats(5))


MIXED = """
@graph
def main(x: f32[2, 8], w: f32[8, 4]):
    y = on_device(matmul(x, w), device="cuda:0")
    z = on_device(exp(y), device="cpu:0")
    return on_device(z + y, device="cuda:0"), z
"""


def test_cpu_and_gpu_in_one_program(cupy):
    executable = compiled(MIXED, ("cpu", "cuda -arch=sm_70"))
    x, w = floats(2, 8), floats(8, 4)
    for devices in (executable.devices, executable.devices[::-1]):
        on_gpu, on_host = tg.VirtualMachine(executable, devices)["main"](cupy.asarray(x), w)
        assert_close(on_host, np.exp(x @ w))
        assert_close(on_gpu.get(), np.exp(x @ w) + x @ w)


def test_branches_sizes_from_data_and_python_functions(cupy):
    tg.register_func("gpu_test_flip", lambda x: x[::-1], override=True)
    text = """
        @graph
        def main(x: f32[6], flip: bool[()], sizes: i64[2]):
            if flip:
                x = call_external(x, name="gpu_test_flip", type=f32[6])
            return reshape_by(x * 2.0, sizes + 1, shape=(a, b))
    """
    run, x = machine(text)["main"], floats(6)
    for flip in (True, False):
        expected = 2 * (x[::-1] if flip else x).reshape(2, 3)
        assert_close(run(x, flip, np.array([1, 2])).get(), expected)


def test_a_saved_executable_runs(cupy, tmp_path):
    compiled(CHAIN).save(tmp_path / "chain.tgx")
    vm = tg.VirtualMachine(tg.load(tmp_path / "chain.tgx"), tg.cuda())
    assert_close(vm["main"](vm.to_device(X, tg.cuda())).get(), chain(X))
    vm.save_function("main", "again", cupy.asarray(X))
    assert_close(vm["again"]().get(), chain(X))


def with_pools(**options):
    module = tg.parse(
        CHAIN.replace("transpose(d)", 'transpose(d) * const("w")'), {"w": floats(64, 4)}
    )
    pools = [
        tg.WorkspaceMemoryPools([tg.PoolInfo("ram", device="cuda:0", external=True)], **options),
        tg.ConstantMemoryPools([tg.PoolInfo("rom", device="cuda:0", external=True)]),
    ]
    return tg.compile(module, "cuda -arch=sm_70", pools=pools), tg.interpret(module, X)


def test_external_pools_hold_the_workspace_and_the_weights(cupy):
    executable, expected = with_pools()
    buffers = executable.allocate_pools()
    size = executable.pools["ram"].size
    buffers["ram"] = cupy.asarray(np.full(size + 64, 0xA5, np.uint8))
    vm = tg.VirtualMachine(executable, tg.cuda(), pools=buffers)
    assert vm.allocator().counters.misses == 0
    for _ in range(3):
        assert_close(vm["main"](X).get(), expected)
    written = buffers["ram"].get()
    assert (written[:size] != 0xA5).any() and (written[size:] == 0xA5).all()
    inside = buffers["ram"][: X.nbytes].view(np.float32).reshape(4, 64)
    inside.set(X)
    assert_close(vm["main"](inside).get(), expected)
    for buffer, problem in [
        (np.zeros(size, np.uint8), "wrong device: cpu:0"),
        (buffers["ram"][: size - 1], "too short"),
        (buffers["ram"][4:], "misaligned"),
        (buffers["ram"][::2], "not contiguous"),
    ]:
        with pytest.raises(tg.Error, match=problem):
            tg.VirtualMachine(executable, tg.cuda(), pools=buffers | {"ram": buffer})


def test_inputs_and_outputs_in_the_workspace(cupy):
    executable, expected = with_pools(io_in_workspace=True)
    vm = tg.VirtualMachine(executable, tg.cuda(), pools=executable.allocate_pools())
    for _ in range(3):
        vm.map_inputs()["x"].set(X)
        assert_close(vm["main"]().get(), expected)


def test_the_profiler_the_debugger_and_instruments(cupy):
    vm = machine(CHAIN)
    profile = vm.profile("main", X)
    kernels = [row for row in profile.rows if row.kind == "kernel"]
    assert {row.device for row in kernels} == {"cuda:0"}
    assert all(row.duration_us > 0 and row.bytes > 0 for row in kernels)
    assert profile.tensors and profile.configuration["gpus"] in profile.summary()["Hardware"]
    debugger = vm.debug("main", X).run()
    assert_close(debugger.result.get(), chain(X))
    seen = []
    vm.set_instrument(lambda func, name, before, ret, *args: seen.extend(map(type, args)))
    assert_close(vm["main"](X).get(), chain(X))
    assert cupy.ndarray in seen


def test_an_array_on_the_wrong_device(cupy):
    on_cpu = tg.VirtualMachine(compiled(DOUBLE, "cpu"))
    with pytest.raises(tg.Error, match="'x' of main must be on cpu:0, but is on cuda:0"):
        on_cpu["main"](cupy.asarray(TABLE))
    with pytest.raises(tg.Error, match="must have dtype float32"):
        machine(DOUBLE)["main"](cupy.asarray(TABLE.astype(np.float64)))
