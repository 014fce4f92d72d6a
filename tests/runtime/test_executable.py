import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from support.bytecode import ADD, kernel, layer_program, program, r0, r1, r2, run, tensor

from tensorglass.runtime.core.dtypes import NUMPY_DTYPES
from tensorglass.runtime.core.errors import (
    BadValueError,
    FormatError,
    MissingFileError,
    UnknownNameError,
)
from tensorglass.runtime.cpu.llvm import Processor, host_processor
from tensorglass.runtime.executable import Builtin, Call, Constant, Goto, If, Register, Ret, load
from tensorglass.runtime.vm import VirtualMachine

WEIGHTS = np.arange(4, dtype=np.float32)


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "modèle 1.tgx"
    layer_program(WEIGHTS).save(path)
    return path


def test_text():
    assert layer_program(WEIGHTS).as_text().splitlines() == [
        "function main(r0 x: f32[4]):",
        "    0  call  r1 = vm.alloc_workspace(32)",
        '    1  call  r2 = vm.tensor_at(r1, 0, "f32", 4)',
        "    2  call  add(r0, c0, r2, 4)  # first",
        '    3  call  r3 = vm.tensor_at(r1, 16, "f32", 4)',
        "    4  call  multiply(r2, r0, r3, 4)  # second",
        '    5  call  r4 = vm.alloc_tensor("f32", 4)',
        "    6  call  add(r3, c0, r4, 4)  # third",
        "    7  ret   r4",
        "",
        "kernel add",
        "kernel multiply",
        "",
        "constant c0: f32[4]",
    ]


def test_text_names_each_origin_once():
    origins = ("line 4", "line 4", "line 5", "line 4")
    text = program([], [Call(r0, Builtin.MOVE, (1,), origins), Ret(r0)]).as_text()
    assert text.splitlines()[1].endswith("vm.move(1)  # line 4; line 5")


def test_stats():
    assert layer_program(WEIGHTS).stats() == {
        "functions": 1,
        "instructions": 8,
        "kernels": 2,
        "kernel_calls": 3,
        "device_copies": 0,
        "workspace_bytes": 32,
        "constant_bytes": 16,
    }


def test_source():
    executable = layer_program(WEIGHTS)
    assert executable.source("llvm", "add") == ADD
    assert "fmul" in executable.source("llvm")
    assert "kernel:" in executable.source("asm", "add")
    assert executable.source("asm").count("kernel:") == 2
    with pytest.raises(BadValueError, match="ptx"):
        executable.source("ptx")
    with pytest.raises(UnknownNameError, match="add, multiply"):
        executable.source("llvm", "subtract")


@pytest.mark.parametrize(
    ("instructions", "reason"),
    [
        ([], "must end"),
        ([Call(r1, Builtin.COPY, (r0,))], "must end"),
        ([Ret(r2)], "Register 2"),
        ([Call(Register(-1), Builtin.COPY, (r0,)), Ret(r0)], "Register -1"),
        ([Goto(1)], "leaves the function"),
        ([If(r0, -1), Ret(r0)], "leaves the function"),
        ([Call(None, "absent"), Ret(r0)], "absent"),
        ([Call(r1, "main", (r0, r0)), Ret(r1)], "takes 1"),
        ([Call(r1, Builtin.TENSOR_AT, (r0,)), Ret(r1)], "takes 3"),
        ([Call(r1, Builtin.COPY, (Constant(0),)), Ret(r1)], "no constant 0"),
        ([Call(r1, Builtin.COPY, (3,)), Ret(r1)], "Expected a tensor"),
        ([Call(r1, Builtin.ALLOC_TENSOR, ("f7",)), Ret(r1)], "not a dtype"),
        ([Call(r1, Builtin.MOVE, (2**63,)), Ret(r1)], "64 bits"),
    ],
)
def test_bad_bytecode_is_rejected(instructions, reason):
    with pytest.raises(BadValueError, match=reason):
        program([tensor("x", "f32", 1)], instructions)


def test_kernel_names_must_differ():
    with pytest.raises(BadValueError, match="named 'add'"):
        program([tensor("x", "f32")], [Ret(r0)], [kernel("add", ADD)] * 2)


def test_fresh_process_loads_and_runs_without_the_compiler(saved):
    script = """
import sys
import numpy as np
from tensorglass.runtime.executable import load
from tensorglass.runtime.vm import VirtualMachine
executable = load(sys.argv[1])
print(executable.as_text(), VirtualMachine(executable)["main"](np.ones(4, np.float32)))
assert not [name for name in sys.modules if ".compiler" in name and "tensorglass" in name]
"""
    output = subprocess.check_output([sys.executable, "-c", script, saved], text=True, timeout=60)
    assert output == f"{layer_program(WEIGHTS).as_text()} [1. 3. 5. 7.]\n"


def test_constants_of_every_dtype_and_layout_survive(tmp_path):
    constants = [np.arange(6).astype(dtype).reshape(2, 3).T for dtype in NUMPY_DTYPES.values()]
    constants += [np.array(1.5), np.zeros((0, 3), np.float32), np.arange(3, dtype=">i4")]
    fields = tuple(map(Constant, range(len(constants))))
    executable = program([], [Call(r0, Builtin.MAKE_TUPLE, fields), Ret(r0)], (), constants)
    assert executable.constants[0] is constants[0]
    executable.save(tmp_path / "a")
    loaded = load(tmp_path / "a")
    assert all(each.ctypes.data % 64 == 0 for each in loaded.constants if each.size)
    for results in (run(executable), run(loaded)):
        for result, constant in zip(results, constants, strict=True):
            expected = constant.astype(constant.dtype.newbyteorder("="))
            np.testing.assert_array_equal(result, expected, strict=True)


def test_loaded_executable_saves_the_same_bytes_over_its_own_file(saved):
    before = saved.read_bytes()
    load(saved).save(saved)
    assert saved.read_bytes() == before


def test_truncated_file_is_refused(saved):
    data = saved.read_bytes()
    for length in (1, 8, 27, 28, 100, len(data) // 2, len(data) - 1):
        saved.write_bytes(data[:length])
        with pytest.raises(FormatError, match="is truncated"):
            load(saved)


def test_any_changed_byte_is_refused(saved):
    data = saved.read_bytes()
    for position in [*range(32), *range(32, len(data), 97), len(data) - 1]:
        changed = bytearray(data)
        changed[position] ^= 0x10
        saved.write_bytes(changed)
        with pytest.raises(FormatError):
            load(saved)


@pytest.mark.parametrize(
    ("data", "reason"), [(b"", "is empty"), (b"\x08\x07\x12onnx" * 9, "not a Tensorglass")]
)
def test_foreign_file_is_refused(tmp_path, data, reason):
    (tmp_path / "a").write_bytes(data)
    with pytest.raises(FormatError, match=reason):
        load(tmp_path / "a")


def test_missing_file_is_refused(tmp_path):
    with pytest.raises(MissingFileError):
        load(tmp_path / "a")


def test_other_processor_is_refused(tmp_path):
    host = host_processor()
    others = {
        "riscv64": Processor("riscv64-unknown-linux-gnu", "generic"),
        "lacks future": replace(host, features=f"{host.features},+future"),
    }
    for reason, processor in others.items():
        executable = program([tensor("x", "f32")], [Ret(r0)], processor=processor)
        executable.save(tmp_path / "a")
        with pytest.raises(FormatError, match=reason):
            load(tmp_path / "a")
        with pytest.raises(BadValueError, match=reason):
            VirtualMachine(executable)
