"""Objects for microcontrollers are sound ARM files, and the Cortex-M4's really runs."""

import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support.aarch64 import require_tools
from support.exported import LIBM, conv_net, macros, symbols, tool
from support.native import IS_FULL_RUN, assert_close, floats, step_named

import tensorglass as tg
from tensorglass.compiler.target.cpus import MICROCONTROLLERS

DRIVER = Path(__file__).parents[1] / "support" / "cortex_m_driver.s"
# Each core's architecture, and whether it passes floats in floating-point registers.
CORES = {
    "cortex-m0": ("v6S-M", False),
    "cortex-m3": ("v7", False),
    "cortex-m4": ("v7E-M", True),
    "cortex-m7": ("v7E-M", True),
    "cortex-m33": ("v8-M.mainline", True),
}


@pytest.fixture(autouse=True)
def tools():
    require_tools(["arm-none-eabi-ld", "qemu-arm"], "binutils-arm-none-eabi and qemu-user")


def export(module, core, folder):
    pools = [tg.PoolInfo("workspace")]  # so that it is there even if it is empty
    trace = tg.trace(module, f"cpu -arch={core}", pools=pools)
    remarks = step_named(trace, "ScheduleKernels").remarks
    assert not [each.message for each in remarks if "naive loops" in each.message]
    trace.executable.export_c(folder)
    needed = symbols(folder / "model.o", "--undefined-only", nm="arm-none-eabi-nm")
    assert {name for name in needed if not name.startswith("__aeabi_")} <= LIBM
    attributes = tool(folder, "arm-none-eabi-readelf", "-hA", "model.o").decode()
    architecture, has_hard_floats = CORES[core]
    assert "ELF32" in attributes
    assert f"Tag_CPU_arch: {architecture}\n" in attributes
    assert "Tag_CPU_arch_profile: Microcontroller" in attributes
    assert ("Tag_ABI_VFP_args: VFP registers" in attributes) == has_hard_floats
    _, data, zeroed = tool(folder, "arm-none-eabi-size", "model.o").split()[6:9]
    assert (int(data), int(zeroed)) == (0, 0)


def run(folder, given, like):
    """Return the status, the output, and the failure's value and limit."""
    sizes = {name: macros(folder)[f"{name}_BYTES"] for name in ("STACK", "WORKSPACE")}
    sizes |= {"INPUT": given.nbytes, "OUTPUT": like.nbytes}
    flags = ["-mcpu=cortex-m4", *(f"--defsym={name}={size}" for name, size in sizes.items())]
    tool(folder, "arm-none-eabi-as", *flags, DRIVER, "model_constants.S", "-o", "driver.o")
    tool(folder, "arm-none-eabi-ld", "driver.o", "model.o", "-o", "program")
    # Before version 8, qemu-user cannot start a Cortex-M. This core has all that the code uses.
    command = ["qemu-arm", "-cpu", "cortex-a15", folder / "program"]
    done = subprocess.run(command, input=given.tobytes(), capture_output=True, timeout=60)
    output = np.frombuffer(done.stdout, like.dtype, like.size).reshape(like.shape)
    return done.returncode, output, struct.unpack("<2q", done.stdout[like.nbytes :])


def lookup():
    text = '@graph\ndef main(at: i64[5]):\n    return gather(const("table"), at) * 2.0'
    return tg.parse(text, {"table": floats(50, 6)})


def test_conv_net_runs_on_a_small_stack(tmp_path):
    module, image = conv_net(), floats(1, 3, 20, 20)
    export(module, "cortex-m4", tmp_path)
    assert macros(tmp_path)["STACK_BYTES"] <= 2048
    expected = tg.interpret(module, image)
    status, output, _ = run(tmp_path, image, expected)
    assert status == 0
    assert_close(output, expected)


def test_a_bad_index_keeps_its_64_bits(tmp_path):
    export(lookup(), "cortex-m4", tmp_path)
    at = np.int64([3, -1, 49, 0, 7])
    expected = tg.interpret(lookup(), at)
    status, output, _ = run(tmp_path, at, expected)
    assert status == 0
    assert_close(output, expected)
    at[3] = 2**32 + 1
    status, _, failure = run(tmp_path, at, expected)
    assert (status, failure) == (3, (2**32 + 1, 50))


@pytest.mark.parametrize("core", [core for core in MICROCONTROLLERS if core != "cortex-m4"])
def test_other_cores(core, tmp_path):
    export(conv_net() if IS_FULL_RUN else lookup(), core, tmp_path)


def test_weights_are_not_enlarged_for_winograds_method():
    text = '@graph\ndef main(x: f32[1, 64, 24, 24]):\n    return conv(x, const("w"), padding=1)'
    module = tg.parse(text, {"w": floats(64, 64, 3, 3)})
    assert "winograd" in str(tg.lower(module))
    assert "winograd" not in str(tg.lower(module, "cpu -arch=cortex-m4"))
