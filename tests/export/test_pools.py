"""An export takes the pools that the executable publishes."""

import numpy as np
import pytest
from compile.test_control_flow import PROGRAMS, X, Y
from support import aarch64
from support.exported import STRICT, Exported, conv_net, gcc, macros, tool
from support.native import floats
from support.placed import program

import tensorglass as tg

IMAGE = floats(1, 3, 20, 20)


def several_pools(**options):
    fast, slow = tg.PoolInfo("fast RAM", size_cap=8192, alignment=16), tg.PoolInfo("slow")
    near, far = tg.PoolInfo("near", size_cap=4096, alignment=256), tg.PoolInfo("far", external=True)
    return [
        tg.WorkspaceMemoryPools([fast, slow, tg.PoolInfo("idle")], **options),
        tg.ConstantMemoryPools([near, far]),
    ]


@pytest.mark.parametrize(("target", "io_in_workspace"), [("cpu", True), (aarch64.TARGET, False)])
def test_several_pools_of_each_kind(target, io_in_workspace, tmp_path):
    module = conv_net()
    executable = tg.compile(module, target, pools=several_pools(io_in_workspace=io_in_workspace))
    exported = Exported(executable, tmp_path)
    exported.assert_agrees(module, IMAGE)
    assert ("model_map_inputs" in exported.header) == io_in_workspace
    assert exported.fields("pools") == ["fast_ram", "slow", "idle", "near", "far"]
    published = macros(tmp_path)
    for field, pool in zip(exported.fields("pools"), executable.pools, strict=True):
        assert published[f"{field.upper()}_BYTES"] == pool.size
        assert published[f"{field.upper()}_ALIGNMENT"] == pool.alignment
        assert (pool.size == 0) == (field == "idle")
    for name in ("near", "far"):
        written = (tmp_path / f"model_{name}.bin").read_bytes()
        assert written == executable.constant_bytes(name).tobytes()


def test_odd_results_in_the_workspace_and_their_example(tmp_path):
    module = program("def main(x, y):\n e = x @ y\n return reshape(e, (16,)), e, y, i8([1, 2])")
    executable = tg.compile(module, pools=tg.WorkspaceMemoryPools(io_in_workspace=True))
    Exported(executable, tmp_path).assert_agrees(module, X, Y)
    X.tofile(tmp_path / "x")
    Y.tofile(tmp_path / "y")
    example = gcc(tmp_path, *STRICT, "main.c", "model.o", "model_constants.S")
    shown = tool(tmp_path, example, "x", "y").split()[1:9]
    np.testing.assert_allclose(list(map(float, shown)), (X @ Y).flat[:8], rtol=1e-4)


def test_large_scratch_is_in_the_workspace(tmp_path):
    module = program("def main(x: f32[3, 40000]):\n return softmax(x)")
    executable = tg.compile(module)
    exported = Exported(executable, tmp_path)
    exported.assert_agrees(module, floats(3, 40000))
    assert exported.fields("pools") == ["workspace"]
    assert macros(tmp_path)["WORKSPACE_BYTES"] == executable.stats()["workspace_bytes"] > 65536
    with tg.PassContext(disabled=["HoistScratch"]), pytest.raises(tg.Error, match="from the heap"):
        tg.compile(module).export_c(tmp_path)


def test_unplanned_tensors_share_the_extra_pool(tmp_path):
    module = program("def main(x):\n" + " x = x @ x / 3\n" * 6 + " return x")
    with tg.PassContext(disabled=["PlanMemory"]):
        executable = tg.compile(module)
    Exported(executable, tmp_path).assert_agrees(module, X)
    assert macros(tmp_path)["EXTRA_BYTES"] == 2 * X.nbytes


def test_a_branch_with_results_in_the_workspace(tmp_path):
    module = program(PROGRAMS["early returns"][0])
    exported = Exported(tg.compile(module, pools=several_pools(io_in_workspace=True)), tmp_path)
    for n in (0, 1, 5):
        exported.assert_agrees(module, np.int64(n), X, Y)
