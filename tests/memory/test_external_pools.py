"""Memory that the application owns."""

import threading

import numpy as np
import pytest
from support.native import assert_close, floats
from support.pools import CHAIN, Guarded, chain, external, softmax

import tensorglass as tg
from tensorglass.runtime.core.allocators import aligned_empty

X = floats(4, 64)
WEIGHTS = {"large": floats(64, 64), "small": floats(64)}
LAYER = """
@graph
def main(x: f32[4, 64]):
    return softmax(softmax(x + const("small")) @ const("large"))
"""


def layer(x):
    return softmax(softmax(x + WEIGHTS["small"]) @ WEIGHTS["large"])


@pytest.fixture(scope="module")
def exe():
    return tg.compile(tg.parse(CHAIN), pools=external())


def room(size=8192):
    return aligned_empty((size,), "u8")


def read_only(array):
    array.flags.writeable = False
    return array


class Lent:
    """Speaks nothing but DLPack."""

    def __init__(self, array, device=(1, 0)):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, lambda: device


@pytest.mark.parametrize(
    ("pools", "message"),
    [
        (None, "'ram' has no buffer. It needs 3,072 bytes"),
        ({"ram": room(3071)}, "too short: it has 3,071 bytes, and needs 3,072"),
        ({"ram": room()[4:]}, "misaligned"),
        ({"ram": room()[::2]}, "not contiguous"),
        ({"ram": read_only(room())}, "read-only"),
        ({"ram": Lent(room(), device=(2, 0))}, "wrong device"),
        ({"ram": np.empty(4096, object)}, "Python objects"),
        ({"ram": [0] * 4096}, "list cannot be the buffer"),
        ({"ram": room(), "rom": room()}, "no pool 'rom'"),
        ([room(), room()], "2 buffer"),
    ],
)
def test_a_bad_buffer_is_refused(exe, pools, message):
    with pytest.raises(tg.Error, match=message):
        tg.VirtualMachine(exe, pools=pools)


def test_a_buffer_on_another_device_or_under_another_pool_is_refused(exe):
    elsewhere = tg.VirtualMachine(exe, tg.cpu(1), pools=room()).to_device(room(), tg.cpu(1))
    with pytest.raises(tg.Error, match="wrong device: cpu:1"):
        tg.VirtualMachine(exe, pools={"ram": elsewhere})
    pools = [tg.PoolInfo(name, size_cap=2048, external=True) for name in "ab"]
    with pytest.raises(tg.Error, match="overlap"):
        tg.VirtualMachine(tg.compile(tg.parse(CHAIN), pools=pools), pools=[room()] * 2)


@pytest.mark.parametrize("wrap", [Lent, memoryview, lambda each: each.view("f").reshape(8, -1)])
def test_the_run_uses_the_very_buffer_and_allocates_only_its_result(exe, wrap):
    buffer = room()
    vm = tg.VirtualMachine(exe, pools={"ram": wrap(buffer)})
    results = []
    for run in range(4):
        buffer.fill(0)
        results.append(vm["main"](X + run * X))
        assert buffer[:3072].any()
        counters = vm.allocator().counters
        assert counters.hits + counters.misses == run + 1
    for run, result in enumerate(results):
        assert_close(result, chain(X + run * X))


def test_models_share_a_workspace_in_turn(exe):
    other, buffer = tg.compile(tg.parse(LAYER, WEIGHTS), pools=external()), room()
    first, second = (tg.VirtualMachine(each, pools={"ram": buffer}) for each in (other, exe))
    for _ in range(3):
        assert_close(second["main"](first["main"](X)), chain(layer(X)))
    inside = buffer[:1024].view("f").reshape(4, 64)
    inside[...] = X
    assert_close(second["main"](inside), chain(X))


def test_a_workspace_in_use_is_refused_to_other_machines_and_threads(exe):
    started, go_on = threading.Event(), threading.Event()

    def wait(x):
        started.set()
        go_on.wait()
        return x

    tg.register_func("pools.wait", wait, override=True)
    body = 'return softmax(call_external(softmax(x), name="pools.wait", type=f32[4, 64]))'
    waiting = tg.compile(tg.parse(f"@graph\ndef main(x: f32[4, 64]):\n  {body}"), pools=external())
    buffer, results = room(), []
    holder, sharer = (
        tg.VirtualMachine(waiting, pools=buffer),
        tg.VirtualMachine(exe, pools=buffer[64:]),
    )
    for _ in range(3):
        sharer["main"](X)  # so that it would replay
    thread = threading.Thread(target=lambda: results.append(holder["main"](X)))
    thread.start()
    try:
        assert started.wait(60)
        for run in (holder["main"], sharer["main"], lambda x: sharer.profile("main", x)):
            with pytest.raises(tg.Error, match="'ram' is busy"):
                run(X)
        assert_close(tg.VirtualMachine(exe, pools=buffer[1024:])["main"](X), chain(X))
        assert_close(sharer.debug("main", X).run().result, chain(X))
    finally:
        go_on.set()
        thread.join()
    assert_close(results[0], softmax(softmax(X)))
    with pytest.raises(tg.Error, match="shape"):
        sharer["main"](X[:2])
    assert_close(sharer["main"](X), chain(X))


def test_an_internal_pool_has_its_alignment_in_every_call():
    vm = tg.VirtualMachine(tg.compile(tg.parse(CHAIN), pools=tg.PoolInfo("p", alignment=8192)))
    for _ in range(3):
        assert_close(vm["main"](X), chain(X))
    addresses = []

    def watch(function, symbol, before, result, *args):
        if symbol == "vm.tensor_at" and not before:
            addresses.append(result.ctypes.data % 8192)

    vm.set_instrument(watch)
    vm["main"](X)
    assert addresses == [0] * 4


def test_constants_are_exported_placed_and_never_modified(tmp_path):
    flash = tg.PoolInfo("flash", {"cpu": "ro"}, size_cap=1024, alignment=16, external=True)
    constants = tg.ConstantMemoryPools([flash, tg.PoolInfo("disk", external=True)])
    tg.compile(tg.parse(LAYER, WEIGHTS), pools=(constants, external())).save(tmp_path / "m.tgx")
    exe = tg.load(tmp_path / "m.tgx")
    assert [(pool.name, pool.size) for pool in exe.pools[1:]] == [("flash", 256), ("disk", 16384)]
    assert exe.constant_bytes("flash").tobytes() == WEIGHTS["small"].tobytes()
    assert_close(Guarded(exe)(X), layer(X))

    buffers = exe.allocate_pools()
    read_only(buffers["disk"])
    vm = tg.VirtualMachine(exe, pools=buffers)
    buffers["flash"].fill(0)
    assert_close(vm["main"](X), layer(X - WEIGHTS["small"]))
    assert buffers["disk"].tobytes() == exe.constant_bytes("disk").tobytes()
    with pytest.raises(tg.PoolOverflowError, match="16,384 bytes found no room in pool 'flash'"):
        tg.compile(tg.parse(LAYER, WEIGHTS), pools=tg.ConstantMemoryPools([flash]))


def test_weights_are_not_copied_by_default():
    module = tg.parse(LAYER, WEIGHTS)
    assert any(np.shares_memory(c, module.constants["small"]) for c in tg.compile(module).constants)


@pytest.mark.parametrize("listed", [[], [tg.PoolInfo("ram", external=True)]])
def test_inputs_and_outputs_in_the_workspace(listed, tmp_path):
    text = """
    @graph
    def main(x: f32[4, 64], unused: i64[3], passed: f32[2]):
        a = softmax(softmax(exp(x)))
        return reshape(a, (256,)), passed, f32([1, 2, 3])
    """
    trace = tg.trace(tg.parse(text), pools=tg.WorkspaceMemoryPools(listed, io_in_workspace=True))
    trace.executable.save(tmp_path / "m.tgx")
    guarded = Guarded(tg.load(tmp_path / "m.tgx"))
    vm, arguments = guarded.vm, (X, np.arange(3), floats(2))
    expected = (softmax(softmax(np.exp(X))).ravel(), floats(2), np.float32([1, 2, 3]))
    inputs, outputs = vm.map_inputs(), vm.map_outputs()
    assert list(inputs) == ["x", "unused", "passed"]
    counters = vm.allocator().counters
    before = counters.hits + counters.misses
    for run in range(4):
        guarded.spoil(run)
        for position, array in enumerate(arguments):
            inputs[position][...] = array
        returned = vm["main"]()
        guarded.check_guards()
        assert_close(tuple(outputs.values()), expected)
        assert all(map(np.shares_memory, returned, outputs.values()))
    assert counters.hits + counters.misses == before
    assert trace.executable.pools[0].size < 3 * X.nbytes  # the input's bytes are used again
    assert_close(guarded(*arguments), expected)
    lowered = trace.steps[-1].after
    assert_close(tg.interpret(tg.parse(str(lowered), lowered.constants), *arguments), expected)
    assert_close(trace.debug(*arguments).run().result, expected)
    assert trace.first_wrong_step(*arguments) is None


def test_mapping_needs_the_option_and_fixed_shapes(exe):
    with pytest.raises(tg.Error, match="io_in_workspace=True"):
        tg.VirtualMachine(exe, pools=room()).map_inputs()
    with pytest.raises(tg.Error, match=r"fixed shapes, but x is f32\[n, 64\]"):
        tg.compile(tg.parse(CHAIN.replace("4, 64", "n, 64")), pools=external(io_in_workspace=True))
