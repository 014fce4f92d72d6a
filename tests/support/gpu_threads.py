"""Run the LLVM IR of a CUDA kernel on the CPU: the text that its PTX was made from.

Each thread is a coroutine, which pauses at every NVVM intrinsic that involves other threads. Those
are carried out here, as NVIDIA's PTX manual describes them. Nothing is shared with the simulator.
"""

import ctypes
import re
from functools import cache
from itertools import product
from pathlib import Path
from string import Template

import ml_dtypes
import numpy as np

from tensorglass.runtime.cpu.llvm import compile_object, host_processor
from tensorglass.runtime.cpu.loader import Library

READY, DONE, AT_BARRIER, FIRST_WARP_INTRINSIC = range(4)
# A thread's mailbox: its state, its indices, then an intrinsic's operands and its results.
STATE, TID, CTAID, OPERANDS, RESULTS, WORDS = 0, 1, 4, 7, 17, 19
CONTEXT_BYTES, STACK_BYTES = 8192, 256 * 1024

mailboxes = np.zeros((1024, WORDS), np.int64)
parameters = np.zeros(1024, np.int64)
_areas = np.empty((1024, CONTEXT_BYTES + STACK_BYTES), np.uint8)

_ENTRY = re.compile(r"define ptx_kernel void @(\w+)\((.*?)\) .*? \{")
_INTRINSIC = re.compile(r"declare (.+) @llvm\.(nvvm\.[\w.]+)\((.*)\)")


@cache
def host_version(llvm_text):
    return HostVersion(llvm_text)


class HostVersion:
    def __init__(self, text):
        text = text.replace("= addrspacecast", "= bitcast").replace(" addrspace(3)", "")
        self.signatures = {
            name: [each.split()[0] for each in params.split(", ")]
            for name, params in _ENTRY.findall(text)
        }
        self.intrinsics = [name for _, name, _ in _INTRINSIC.findall(text)]
        text = _INTRINSIC.sub(self._stub, _ENTRY.sub(r"define internal void @\1(\2) {", text))
        scheduler = Template(Path(__file__).with_suffix(".ll").read_text("utf-8")).substitute(
            words=WORDS,
            mailboxes=mailboxes.ctypes.data,
            areas=_areas.ctypes.data,
            area_bytes=_areas.shape[1],
            context_bytes=CONTEXT_BYTES,
            stack_bytes=STACK_BYTES,
            ready=READY,
            done=DONE,
        )
        starters = [_starter(name, types) for name, types in self.signatures.items()]
        # Other threads change shared memory during a pause, which only an export makes LLVM expect.
        text = text.replace("@llvm.nvvm.", "@nvvm.").replace("= internal global", "= hidden global")
        whole = "\n".join([text, scheduler, *starters])
        symbols = ["create_threads", "resume", *(f"start_{name}" for name in self.signatures)]
        self._library = Library("a GPU kernel", compile_object(whole, host_processor()), symbols)
        with_two_words = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
        self._create, self._resume = (
            with_two_words(self._library.address_of(s)) for s in symbols[:2]
        )

    def _stub(self, declaration):
        result, name, types = declaration.groups()
        params = [f"{type_} %p{at}" for at, type_ in enumerate(filter(None, types.split(", ")))]
        lines, word = [], RESULTS
        if register := re.search(r"sreg\.(tid|ctaid)\.([xyz])", name):
            word = {"tid": TID, "ctaid": CTAID}[register[1]] + "xyz".index(register[2])
        else:
            for at, param in enumerate(params):
                lines.append(f"%w{at} = call ptr @word(i64 {OPERANDS + at})")
                lines.append(f"store {param}, ptr %w{at}")
            reason = FIRST_WARP_INTRINSIC + self.intrinsics.index(name)
            lines.append(f"call void @pause(i64 {AT_BARRIER if 'barrier' in name else reason})")
        if result != "void":
            lines += [f"%at = call ptr @word(i64 {word})", f"%result = load {result}, ptr %at"]
        lines.append("ret void" if result == "void" else f"ret {result} %result")
        return "\n".join([f"define internal {result} @{name}({', '.join(params)}) {{", *lines, "}"])

    def launch(self, name, grid, block, words):
        count = int(np.prod(block))
        parameters[: len(words)] = words
        threads = mailboxes[:count]
        threads[:, TID : TID + 3] = np.transpose(np.unravel_index(range(count), block, order="F"))
        self._create(count, self._library.address_of(f"start_{name}"))
        # Last first, which is not the simulator's order.
        for place in product(*(reversed(range(extent)) for extent in grid)):
            threads[:, STATE], threads[:, CTAID : CTAID + 3] = READY, place
            while (threads[:, STATE] == READY).any():
                for first in reversed(range(0, count, 32)):
                    self._run_warp(first, threads[first : first + 32])
                threads[threads[:, STATE] == AT_BARRIER, STATE] = READY

    def _run_warp(self, first, lanes):
        while True:
            self._resume(first, first + len(lanes) - 1)
            state = lanes[:, STATE].max()
            if state < FIRST_WARP_INTRINSIC:
                return
            name = self.intrinsics[state - FIRST_WARP_INTRINSIC]
            present = lanes[:, STATE] == state
            assert len(lanes) == 32 and (present | (lanes[:, STATE] == DONE)).all(), name
            operands = lanes[:, OPERANDS:RESULTS]
            results = _WARP_INTRINSICS[name.split(".")[1]](name, operands).view(np.int32)
            lanes.view(np.int32)[:, 2 * RESULTS :][:, : results.shape[1]] = results
            lanes[present, STATE] = READY


def _starter(name, types):
    loads = [
        f"%p{at} = load {type_}, ptr inttoptr (i64 {parameters[at:].ctypes.data} to ptr)"
        for at, type_ in enumerate(types)
    ]
    call = f"call void @{name}({', '.join(f'{t} %p{at}' for at, t in enumerate(types))})"
    return "\n".join([f"define void @start_{name}() {{", *loads, call, "ret void", "}"])


def _shuffle(name, operands):
    members, values, distances, last = operands.astype(np.int32).T[:4]
    assert name.endswith("sync.bfly.i32") and (members == -1).all() and (last == 31).all()
    return values[np.arange(32) ^ distances].reshape(32, 1)


def _load_matrices(name, operands):
    """Lane `4 * row + pair` gets two neighbours from that row of each 8x8 matrix."""
    addresses = operands[: 8 * int(re.search(r"\.x(\d)", name)[1]), 0].tolist()
    assert not any(address % 16 for address in addresses)
    rows = b"".join(ctypes.string_at(address, 16) for address in addresses)
    matrices = np.frombuffer(rows, np.uint16).reshape(-1, 8, 8)
    if "trans" in name:
        matrices = matrices.transpose(0, 2, 1)
    return np.ascontiguousarray(matrices.reshape(-1, 32, 2).transpose(1, 0, 2)).reshape(32, -1)


def _multiply(name, operands):
    assert "m16n8k16.row.col" in name
    registers = np.ascontiguousarray(operands.astype(np.int32).T)
    halves = registers[:6].view(ml_dtypes.bfloat16 if "bf16" in name else np.float16)
    a0, a1, a2, a3, b0, b1 = halves.astype(np.float32).reshape(6, 8, 8)
    tile = np.block([[a0, a2], [a1, a3]]) @ np.hstack([b0, b1]).T
    own = tile.reshape(2, 32, 2).transpose(1, 0, 2).reshape(32, 4)
    return np.ascontiguousarray(registers[6:10].view(np.float32).T + own)


_WARP_INTRINSICS = {"shfl": _shuffle, "ldmatrix": _load_matrices, "mma": _multiply}
