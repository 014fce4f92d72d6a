"""Runs the LLVM IR that becomes PTX on this machine, with a Python thread for each GPU thread.

Only NVIDIA's intrinsics are replaced, by what the PTX manual says they do. The fragment layouts
here are the manual's formulas, and share nothing with the compiler.
"""

import ctypes
import re
import threading
from itertools import product

import llvmlite.binding as llvm
import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.codegen import devices
from tensorglass.compiler.codegen.ptx.build import build_for_cuda
from tensorglass.runtime.core.dtypes import to_numpy
from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.cpu.llvm import initialised_llvm
from tensorglass.runtime.executable import Kernel
from tensorglass.runtime.executable.work import evaluate_formula

CALL = 7 << 32
needs_half_instructions = pytest.mark.skipif(
    host_processor().architecture != "aarch64" and "f16c" not in host_processor().enabled_features,
    reason="the processor cannot convert f16",
)


class KernelFailedError(Exception):
    """Its arguments are the failure, the value and the limit."""


def compiled(module, target="gpusim"):
    """The module's "main", with each kernel built as for CUDA and then run here."""

    def build(kernel):
        built = build_for_cuda(kernel, tg.Target(target).gpu)
        run = _Program(built).run
        return Kernel(kernel.name, "", b"", built.llvm_text, driver=run, outputs=built.outputs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(devices, "simulated", build)
        return tg.VirtualMachine(tg.compile(module, target), tg.gpusim())["main"]


class _Program:
    def __init__(self, kernel):
        self.kernel, self.intrinsics, self.here = kernel, [], threading.local()
        pointer = ctypes.c_void_p
        self.callback = ctypes.CFUNCTYPE(None, ctypes.c_int, pointer, pointer)(self.intrinsic)
        text = re.sub(r"declare (.*) @llvm\.nvvm\.(.*?)\((.*)\)", self.stand_in, kernel.llvm_text)
        text = text.replace("@llvm.nvvm.", "@nvvm.").replace("ptx_kernel ", "")
        host = host_processor()
        target = initialised_llvm().Target.from_triple(host.triple)
        machine = target.create_target_machine(host.name, host.features, opt=0, jit=True)
        self.engine = llvm.create_mcjit_compiler(llvm.parse_assembly(text), machine)
        self.engine.finalize_object()

    def stand_in(self, declaration):
        """A function that hands its arguments to Python in 8-byte slots."""
        result, name, params = declaration.groups()
        types = params.split(", ") if params else []
        self.intrinsics.append(name)
        signature = ", ".join(f"{type_} %a{n}" for n, type_ in enumerate(types))
        lines = [f"define {result} @nvvm.{name}({signature}) {{"]
        lines += ["%in = alloca [10 x i64]", "%out = alloca [2 x i64]"]
        for n, type_ in enumerate(types):
            lines += [
                f"%p{n} = getelementptr i64, ptr %in, i64 {n}",
                f"store {type_} %a{n}, ptr %p{n}",
            ]
        address = ctypes.cast(self.callback, ctypes.c_void_p).value
        number = len(self.intrinsics) - 1
        lines += [f"call void inttoptr (i64 {address} to ptr)(i32 {number}, ptr %in, ptr %out)"]
        if result != "void":
            lines += [f"%result = load {result}, ptr %out"]
        return "\n".join([*lines, "ret void" if result == "void" else f"ret {result} %result", "}"])

    def run(self, *arguments):
        code = self.kernel.gpu
        arrays = [each for each in arguments if isinstance(each, np.ndarray)]
        sizes = [int(each) for each in arguments[len(arrays) :]]
        spare = [np.empty(evaluate_formula(each, sizes), np.uint8) for each in code.temporaries]
        status = np.zeros(3, np.int64)
        addresses = [[each.ctypes.data for each in group] for group in (arrays, [*spare, status])]
        words = [*addresses[0], *sizes, *addresses[1], CALL]
        signature = ctypes.CFUNCTYPE(None, *[ctypes.c_int64] * len(words))
        for launch in code.launches:
            entry = signature(self.engine.get_function_address(launch.symbol))
            for block in product(*map(range, launch.grid_for(sizes))):
                self.run_block(lambda entry=entry: entry(*words), block, launch.block)
        if status[0]:
            raise KernelFailedError(self.kernel.failures[status[0] - CALL - 1], *status[1:])

    def run_block(self, entry, block, shape):
        places = [place[::-1] for place in product(*map(range, shape[::-1]))]
        everyone = threading.Barrier(len(places), timeout=60)
        warps = [(threading.Barrier(32, timeout=60), {}) for _ in range(0, len(places), 32)]

        def run_thread(number):
            own = {"ctaid": block, "tid": places[number], "everyone": everyone, "rounds": 0}
            vars(self.here).update(own, lane=number % 32, warp=warps[number // 32])
            entry()

        if all(name.startswith("read.") for name in self.intrinsics):
            for number in range(len(places)):
                run_thread(number)
            return
        threads = [threading.Thread(target=run_thread, args=(n,)) for n in range(len(places))]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        assert not everyone.broken and not any(barrier.broken for barrier, _ in warps)

    def intrinsic(self, number, arguments, results):
        here, name = self.here, self.intrinsics[number].split(".")
        if name[0] == "read":
            ctypes.c_int32.from_address(results).value = vars(here)[name[3]]["xyz".index(name[4])]
        elif name[0] == "barrier":
            here.everyone.wait()
        else:
            (barrier, boards), here.rounds = here.warp, here.rounds + 1
            board = boards.setdefault(here.rounds, np.zeros((32, 10), np.uint64))
            ctypes.memmove(board[here.lane].ctypes.data, arguments, 80)
            barrier.wait()
            instruction = {"shfl": _shuffle, "ldmatrix": _load_matrices, "mma": _multiply}[name[0]]
            result = instruction(name, board, here.lane).tobytes()
            ctypes.memmove(results, result, len(result))


def _shuffle(name, board, lane):
    members, _, distance, last = board[lane, :4].astype(np.uint32)
    assert name[1:] == ["sync", "bfly", "i32"] and (members, last) == (2**32 - 1, 31)
    return board[lane ^ int(distance), 1].astype(np.uint32)


def _load_matrices(name, board, lane):
    """Lanes 8i to 8i + 7 point to the rows of matrix i. Four lanes receive each row."""
    addresses = board[: 8 * int(name[4][1:]), 0]
    assert not (addresses % 16).any()
    rows = b"".join(ctypes.string_at(int(address), 16) for address in addresses)
    matrices = np.frombuffer(rows, np.uint16).reshape(-1, 8, 8)
    if "trans" in name:
        matrices = matrices.transpose(0, 2, 1)
    return matrices[:, lane // 4, lane % 4 * 2 :][:, :2]


def _multiply(name, board, lane):
    registers = np.ascontiguousarray(board.astype(np.uint32))
    halves = registers[:, :6].copy().view(to_numpy("bf16" if name[-1] == "bf16" else "f16"))
    group, member = np.arange(32) >> 2, np.arange(32) % 4
    a, b = np.zeros((16, 16), np.float32), np.zeros((16, 8), np.float32)
    for i in range(8):
        row = group if i < 2 or 4 <= i < 6 else group + 8
        a[row, member * 2 + (i & 1) + 8 * (i >= 4)] = halves[:, i]
    for i in range(4):
        b[member * 2 + (i & 1) + 8 * (i >= 2), group] = halves[:, 8 + i]
    d = a @ b
    own = [d[group[lane] + 8 * (i >= 2), member[lane] * 2 + (i & 1)] for i in range(4)]
    return registers[lane, 6:].view(np.float32) + np.array(own, np.float32)
