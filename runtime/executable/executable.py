"""The compiler's product: bytecode, constants and native kernels."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from tensorglass.runtime.core.devices import HOST, Device, Location, cuda, parse_location
from tensorglass.runtime.core.display import Displayable
from tensorglass.runtime.core.dtypes import Array, dtype_name
from tensorglass.runtime.core.errors import BadValueError, Error, FormatError, UnknownNameError
from tensorglass.runtime.core.files import PathLike, as_path
from tensorglass.runtime.core.hooks import find_hook
from tensorglass.runtime.core.processor import Processor, why_host_cannot_run
from tensorglass.runtime.executable.bytecode import Call, Function
from tensorglass.runtime.executable.container import (
    pack_container,
    read_container,
    reader_of,
    unpack_container,
    write_container,
)
from tensorglass.runtime.executable.contents import Contents, StoredConstant, StoredKernel, blobs_of
from tensorglass.runtime.executable.encoding import decode_function, encode_function
from tensorglass.runtime.executable.kernel import Kernel
from tensorglass.runtime.executable.pools import MappedTensor, Pool, Pools, check_pools
from tensorglass.runtime.executable.signatures import DEVICE_COPIES, Builtin
from tensorglass.runtime.executable.text import disassemble
from tensorglass.runtime.executable.validate import validate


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

    def _encode(self) -> tuple[Contents, list[Array]]:
        placed = zip(self.constants, self.constant_devices, strict=True)
        contents = Contents(
            self.processor,
            tuple(map(encode_function, self.functions)),
            tuple(StoredConstant(dtype_name(each.dtype), each.shape, on) for each, on in placed),
            tuple(map(StoredKernel.of, self.kernels)),
            self.pools,
            self.mapped,
            self.scopes,
        )
        return contents, blobs_of(self.constants, self.kernels)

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
    content, blobs = unpack_container(data, path)
    reader = reader_of(path)
    contents = reader.read(Contents, content)
    try:
        executable = _decode(contents, blobs)
    except Error as error:
        cause = f"{path} does not hold a valid program. {error.cause}"
        raise FormatError(cause, error.place, reader.remedy) from None
    reason = why_host_cannot_run(executable.processor)
    if reason is not None:
        raise FormatError(
            f"{path} needs another processor: {reason}.",
            remedy="Compile the model again on this machine.",
        )
    return executable


def _decode(contents: Contents, blobs: list[Array]) -> Executable:
    constants, kernels = contents.with_blobs(blobs)
    executable = Executable(
        map(decode_function, contents.functions),
        constants,
        kernels,
        contents.processor,
        [constant.device for constant in contents.constants],
        contents.pools,
        contents.mapped,
    )
    executable.scopes = contents.scopes
    return executable
