"""Run an AArch64 executable: its bytecode here, and each kernel under QEMU."""

import ctypes
import hashlib
import os
import shutil
import struct
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

import tensorglass as tg
from tensorglass.compiler.codegen.llvm.kernels import ENTRY_SYMBOL
from tensorglass.runtime.builtins.table import builtin_functions
from tensorglass.runtime.builtins.tensors import Memory, borrow
from tensorglass.runtime.core.allocators import Allocator
from tensorglass.runtime.core.devices import HOST
from tensorglass.runtime.core.dtypes import dtype_name
from tensorglass.runtime.cpu import call_table
from tensorglass.runtime.cpu.llvm import compile_object
from tensorglass.runtime.cpu.thread_pool import pool_llvm_text
from tensorglass.runtime.vm.arguments import check_arguments
from tensorglass.runtime.vm.steps import RESULT, PreparedFunction

TARGET = "cpu -arch=aarch64"
QEMU, COMPILER, LINKER = "qemu-aarch64", "aarch64-linux-gnu-gcc", "aarch64-linux-gnu-ld"
# The Cortex-A53 has nothing beyond the first ARMv8, which is all that the target promises.
QEMU_OPTIONS = ["-cpu", "cortex-a53", "-L", "/usr/aarch64-linux-gnu"]


class KernelError(Exception):
    """Its arguments are the kind of failure, the value and the limit."""


def require_tools(tools, packages):
    missing = [tool for tool in tools if shutil.which(tool) is None]
    if missing:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"Needs {', '.join(missing)}. On Debian, install {packages}.")


def require_aarch64_tools():
    packages = "qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross"
    require_tools([QEMU, COMPILER, LINKER], packages)


@contextmanager
def emulator(folder):
    require_aarch64_tools()
    processor = tg.Target(TARGET).processor
    table_text = Path(call_table.__file__).with_suffix(".ll").read_text()
    (folder / "table.o").write_bytes(compile_object(table_text, processor))
    (folder / "pool.o").write_bytes(compile_object(pool_llvm_text("aarch64"), processor))
    sources = [Path(__file__).with_name("aarch64_driver.c"), "table.o", "pool.o"]
    libraries = ["-pthread", "-ldl", "-Wl,--no-as-needed", "-lm"]
    subprocess.run([COMPILER, "-O1", *sources, *libraries, "-o", "driver"], cwd=folder, check=True)
    running = Emulator(folder)
    try:
        yield running
    finally:
        running.stop()


class Emulator:
    def __init__(self, folder):
        self.folder = folder
        self.parallel_loops = 0
        self.start()

    def start(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [QEMU, *QEMU_OPTIONS, self.folder / "driver", ENTRY_SYMBOL]
        self.driver = subprocess.Popen(command, cwd=self.folder, **pipes)

    def stop(self):
        self.driver.kill()
        self.driver.communicate()

    def run(self, executable, *arrays):
        [main] = executable.functions
        callees = builtin_functions(Memory({HOST: Allocator(tg.cpu())}))
        callees |= {kernel.name: partial(self.call, kernel) for kernel in executable.kernels}
        constants = [borrow(array, dtype_name(array.dtype)) for array in executable.constants]
        prepared = PreparedFunction(main, constants, lambda name, device: callees.get(name))
        frame = prepared.new_frame(check_arguments(main, arrays, {}), None)
        for step in prepared.steps:
            step(frame)
        result = frame[RESULT]
        if isinstance(result, tuple):
            return tuple(tensor.numpy() for tensor in result)
        return result.numpy()

    def library_of(self, kernel):
        path = self.folder / f"{hashlib.sha256(kernel.object_code).hexdigest()}.so"
        if not path.exists():
            path.with_suffix(".o").write_bytes(kernel.object_code)
            subprocess.run([LINKER, "-shared", path.with_suffix(".o"), "-o", path], check=True)
        return os.fsencode(path)

    def call(self, kernel, *arguments):
        path = self.library_of(kernel)
        request = [struct.pack("q", len(path)), path, struct.pack("q", len(arguments))]
        tensors = []
        for argument in arguments:
            if isinstance(argument, int):
                request.append(struct.pack("2q", -1, argument))
            else:
                tensors.append((argument.address, argument.numpy().tobytes()))
                request += [struct.pack("q", argument.nbytes), tensors[-1][1]]
        self.driver.stdin.write(b"".join(request))
        self.driver.stdin.flush()

        reply = self.driver.stdout.read(40)
        if not reply:
            self.stop()
            self.start()
            pytest.fail(f"The kernel {kernel.name} crashed.")
        status, failure, value, limit, loops = struct.unpack("5q", reply)
        self.parallel_loops += loops
        for address, before in tensors:
            after = self.driver.stdout.read(len(before))
            if after != before:
                ctypes.memmove(address, after, len(after))
        if status:
            raise KernelError(kernel.failures[failure - 1].kind, value, limit)
