"""The compiler's product: bytecode, constants and native kernels."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from tensorglass.runtime.core.devices import HOST, Device, Location, cuda, parse_location
from tensorglass.runtime.core.display import Displayable
from tensorglass.runtime.core.dtypes import Array, dtype_name, to_numpy
from tensorglass.runtime.core.errors import BadValueError, FormatError, UnknownNameError
from tensorglass.runtime.core.files import PathLike, as_path
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.core.processor import Processor, why_host_cannot_run
from tensorglass.runtime.executable.bytecode import Call, Function
from tensorglass.runtime.executable.container import (
    pack_container,
    read_container,
    unpack_container,
    write_container,
)
from tensorglass.runtime.executable.encoding import decode_function, encode_function
from tensorglass.runtime.executable.gpu import read_gpu_code
from tensorglass.runtime.executable.kernel import Failure, Kernel
from tensorglass.runtime.executable.pools import (
    MappedTensor,
    Pool,
    Pools,
    check_pools,
    decode_pools,
    encode_pools,
)
from tensorglass.runtime.executable.signatures import DEVICE_COPIES, Builtin
from tensorglass.runtime.executable.text import disassemble
from tensorglass.runtime.executable.validate import validate
from tensorglass.runtime.executable.work import read_nest


class Executable(Displayable):
    """A compiled program, which a `VirtualMachine` runs. The constants are not copied."""

    def __init__(
        self,
        functions: Iterable[Function],
        constants: Iterable[Array],
        kernels: Iterable[Kernel],
        processor: Processor,
        constant_devices: Iterable[str] = (),
        pools: Iterable[Pool] = (),
        mapped: Iterable[MappedTensor] = (),
    ) -> None:
        self.functions = tuple(functions)
        self.constants = tuple(constants)
        self.constant_devices = tuple(constant_devices) or ("",) * len(self.constants)
        self.kernels = tuple(kernels)
        self.processor = processor
        self.scopes: dict[str, tuple[str, ...]] = {}  # the model's modules around each origin
        self._assembly: dict[str, str] = {}
        validate(self.functions, self.kernels, len(self.constants))
        if len(self.constant_devices) != len(self.constants):
            raise BadValueError("Each constant must have one device.")
        self.pools, self.mapped = Pools(pools), tuple(mapped)
        check_pools(self.pools, self.mapped, self.constants)
        self._opened = {
            self.pools[str(call.args[0])] for call in self._calls_of({Builtin.OPEN_POOL})
        }
        if any(pool.kind != "workspace" for pool in self._opened):
            raise BadValueError("Only a workspace pool can be opened.")
        self.locations = self._find_locations()

    def __repr__(self) -> str:
        names = ", ".join(function.name for function in self.functions)
        return f"<Executable {names}: {len(self.kernels)} kernels for {self.processor.name}>"

    def as_text(self) -> str:
        """Return the bytecode as text, followed by lists of the kernels and the constants."""
        return disassemble(self.functions, self.constants, self.constant_devices, self.kernels)

    def stats(self) -> dict[str, int]:
        """Count what the executable holds. Sizes known only at run time are left out."""
        workspaces = [call.args[0] for call in self._calls_of({Builtin.ALLOC_WORKSPACE})]
        workspaces += [pool.size for pool in self._opened]
        return {
            "functions": len(self.functions),
            "instructions": sum(len(function.instructions) for function in self.functions),
            "kernels": len(self.kernels),
            "kernel_calls": len(self._calls_of({kernel.name for kernel in self.kernels})),
            "device_copies": len(self._calls_of(set(DEVICE_COPIES))),
            "workspace_bytes": sum(size for size in workspaces if isinstance(size, int)),
            "constant_bytes": sum(constant.nbytes for constant in self.constants),
        }

    def constant_bytes(self, pool: str) -> Array:
        """Return what a constant pool must hold, in a new buffer that may be bound as it is."""
        chosen: Pool = self.pools[str(getattr(pool, "name", pool))]
        if chosen.kind != "constant":
            raise BadValueError(f"{pool!r} is a workspace.", remedy="Name a constant pool.")
        buffer = chosen.new_buffer()
        buffer.fill(0)
        for index, offset in chosen.constants:
            array = self.constants[index]
            np.ndarray(array.shape, array.dtype.newbyteorder("="), buffer, offset)[...] = array
        return buffer

    def allocate_pools(self) -> dict[str, Array]:
        """Return a buffer for each external pool, as `VirtualMachine(pools=...)` takes them."""
        buffers = {}
        for pool in (pool for pool in self.pools if pool.external):
            buffer = self.constant_bytes(pool.name) if pool.constants else pool.new_buffer()
            if pool.device.kind == cuda.name:
                buffer = find_hook("cuda.upload")(buffer, pool.device, pool.alignment)
            buffers[pool.name] = buffer
        return buffers

    @property
    def devices(self) -> list[Device]:
        """Those that a machine needs in order to run this: the host, and any that are named."""
        return list(dict.fromkeys(each.device for each in (HOST, *self.locations)))

    def _find_locations(self) -> list[Location]:
        names = {str(call.args[1]) for call in self._calls_of(set(DEVICE_COPIES))}
        names.update(pool.memory for pool in self.pools if pool.location != HOST)
        for function in self.functions:
            names.update(each.device for each in function.parameters)
            names.update(each.device for each in function.calls)
        return [parse_location(name) for name in sorted({*names, *self.constant_devices} - {""})]

    def source(self, language: str = "llvm", kernel: str | None = None) -> str:
        """Return the "llvm", "asm" or "ptx" text of the kernel with that name, or of them all."""
        has_ptx = any(each.gpu for each in self.kernels)
        if language not in ("llvm", "asm", *["ptx"] * has_ptx):
            remedy = 'Ask for "llvm" or "asm", or compile with target="cuda" and ask for "ptx".'
            raise BadValueError(f"This executable has no {language!r} source.", remedy=remedy)
        chosen = [each for each in self.kernels if kernel in (None, each.name)]
        if kernel is not None and not chosen:
            known = ", ".join(each.name for each in self.kernels) or "none"
            raise UnknownNameError(f"There is no kernel {kernel!r}.", f"Kernels: {known}.")
        if language == "llvm":
            return "\n".join(each.llvm_text for each in chosen)
        if language == "ptx":
            return "\n".join(each.gpu.ptx for each in chosen if each.gpu)
        return "\n".join(self._assembly_of(each) for each in chosen)

    def save(self, path: PathLike) -> None:
        """Write everything to one file, which `load` reads."""
        write_container(path, *self._encode())

    def to_bytes(self) -> Array:
        """Return what `save` would write, which `from_bytes` reads."""
        return pack_container(*self._encode())

    def _encode(self) -> tuple[Any, list[Array]]:
        blobs = list(self.constants)
        for kernel in self.kernels:
            if kernel.driver:
                raise BadValueError(
                    f"The kernel {kernel.name} is a Python function, which cannot be saved.",
                    remedy="Have the target's build function return a kernel, or save the IR text.",
                )
            blobs.append(np.frombuffer(kernel.object_code, np.uint8))
            blobs.append(np.frombuffer(kernel.llvm_text.encode(), np.uint8))
        content: dict[str, Any] = {
            "processor": asdict(self.processor),
            "functions": [encode_function(function) for function in self.functions],
            "constants": [[dtype_name(each.dtype), each.shape] for each in self.constants],
            "kernels": [
                [each.name, each.symbol, [asdict(failure) for failure in each.failures]]
                for each in self.kernels
            ],
            "work": {each.name: [each.outputs, *map(vars, each.work)] for each in self.kernels},
            "scopes": self.scopes,
        }
        if gpu_code := {each.name: asdict(each.gpu) for each in self.kernels if each.gpu}:
            content["gpu"] = gpu_code
        if any(self.constant_devices):
            content["constant_devices"] = list(self.constant_devices)
        if self.pools:
            content |= encode_pools(self.pools, self.mapped)
        return content, blobs

    def export_c(self, folder: PathLike, name: str = "model", function: str = "main") -> list[Path]:
        """Write an object file, its header, the constants and an example, and return their paths.

        Every shape must be fixed. `name` starts the names of the files and of the C symbols.
        """
        return list(find_hook("executable.export_c")(self, folder, name, function))

    def _calls_of(self, names: set[str]) -> list[Call]:
        calls = (call for function in self.functions for call in function.calls)
        return [call for call in calls if call.function in names]

    def _assembly_of(self, kernel: Kernel) -> str:
        if kernel.driver:
            return kernel.llvm_text
        if kernel.gpu:
            return kernel.gpu.ptx
        if kernel.name not in self._assembly:
            compile_assembly = find_hook("executable.assembly")
            self._assembly[kernel.name] = compile_assembly(kernel.llvm_text, self.processor)
        return self._assembly[kernel.name]


def load(path: PathLike) -> Executable:
    """Read a saved executable. It holds native code: load only what you would run as a program."""
    return from_bytes(read_container(as_path(path)), path)


def from_bytes(data: Array, path: PathLike) -> Executable:
    """Like `load`, for a file that is in memory. The constants are views of `data`."""
    try:
        executable = _decode(*unpack_container(data, path))
    except FormatError:
        raise
    except (ValueError, TypeError, LookupError, StopIteration, RecursionError) as error:
        raise FormatError(f"{path} does not hold a valid program: {error}") from None
    reason = why_host_cannot_run(executable.processor)
    if reason is not None:
        raise FormatError(
            f"{path} needs another processor: {reason}.",
            remedy="Compile the model again on this machine.",
        )
    return executable


def _decode(content: Any, blobs: list[Array]) -> Executable:
    remaining = iter(blobs)
    constants = [
        next(remaining).view(to_numpy(dtype).newbyteorder("<")).reshape(shape)
        for dtype, shape in content["constants"]
    ]
    kernels = []
    for name, symbol, failures in content["kernels"]:
        object_code = next(remaining).tobytes()
        llvm_text = next(remaining).tobytes().decode()
        table = tuple(Failure(**failure) for failure in failures)
        outputs, *nests = dict(content.get("work", ())).get(name, [0])
        kernel = Kernel(name, symbol, object_code, llvm_text, table, outputs=int(outputs))
        if name in content.get("gpu", ()):
            kernel = replace(kernel, gpu=read_gpu_code(content["gpu"][name]))
        kernels.append(replace(kernel, work=tuple(map(read_nest, nests))))
    functions = [decode_function(function) for function in content["functions"]]
    processor, devices = Processor(**content["processor"]), content.get("constant_devices", ())
    pools, mapped = decode_pools(content)
    executable = Executable(functions, constants, kernels, processor, devices, pools, mapped)
    scopes = dict(content.get("scopes", ()))
    executable.scopes = {origin: tuple(map(str, scope)) for origin, scope in scopes.items()}
    return executable
