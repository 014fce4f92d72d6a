"""LLVM text in, object code or assembly out."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from tensorglass.runtime.core.errors import BadValueError
from tensorglass.runtime.core.forking import hold_during_forks
from tensorglass.runtime.core.interrupts import deferred_interrupt
from tensorglass.runtime.core.once import once
from tensorglass.runtime.core.processor import Processor, host_processor, load_llvm
from tensorglass.runtime.core.resources import require_room

__all__ = [
    "Processor",
    "compile_assembly",
    "compile_object",
    "host_processor",
    "initialised_llvm",
    "is_intact",
    "optimised",
    "target_machine",
    "without_checksum",
]

_CHECKSUM_BYTES = 4

# LLVM aborts when it cannot allocate, so we first make sure of more than it will want.
WORKING_BYTES = 32 * 2**20
_BYTES_PER_CHARACTER = 500


def compile_object(llvm_text: str, processor: Processor) -> bytes:
    """Return an object file, with a checksum at its end, where linkers ignore it.

    For a GPU it holds PTX, which the driver assembles.
    """
    machine = target_machine(processor)
    with optimised(llvm_text, processor) as module:
        if processor.is_gpu:
            object_code: bytes = machine.emit_assembly(module).encode()
        else:
            object_code = machine.emit_object(module)
    return object_code + _checksum(object_code)


def compile_assembly(llvm_text: str, processor: Processor) -> str:
    """Return the instructions that `compile_object` makes, as text."""
    with optimised(llvm_text, processor) as module:
        return str(target_machine(processor).emit_assembly(module))


def is_intact(object_code: bytes) -> bool:
    """Tell whether this is still what `compile_object` returned. LLVM aborts on damaged objects."""
    body, checksum = without_checksum(object_code), object_code[-_CHECKSUM_BYTES:]
    return bool(body) and checksum == _checksum(body)


def without_checksum(object_code: bytes) -> bytes:
    return object_code[:-_CHECKSUM_BYTES]


@once
def initialised_llvm() -> Any:
    llvm = load_llvm()
    hold_during_forks(llvm.ffi.lib._lock._lock)  # llvmlite takes it around every call
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    return llvm


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(_CHECKSUM_BYTES, "little")


@cache
def target_machine(processor: Processor) -> Any:
    require_room(WORKING_BYTES, "run LLVM")
    try:
        target = initialised_llvm().Target.from_triple(processor.triple)
    except RuntimeError:
        raise BadValueError(f"LLVM cannot generate code for {processor.triple!r}.") from None
    # Firmware is linked at the address where it runs.
    reloc = "static" if processor.is_microcontroller else "pic"
    return target.create_target_machine(
        cpu=processor.name, features=processor.features, opt=3, reloc=reloc, codemodel="small"
    )


@contextmanager
def optimised(llvm_text: str, processor: Processor) -> Iterator[Any]:
    """Parse and tidy a module, in a context of its own so that its memory is given back.

    Ctrl-C waits, since it could leave LLVM's lock held or its objects half freed.
    """
    llvm = initialised_llvm()
    require_room(WORKING_BYTES + _BYTES_PER_CHARACTER * len(llvm_text), "run LLVM")
    machine = target_machine(processor)
    with (
        deferred_interrupt(),
        llvm.create_context() as context,
        llvm.parse_assembly(llvm_text, context) as module,
    ):
        module.triple = processor.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        _run_middle_end(module, machine, must_inline="alwaysinline" in llvm_text)
        yield module


def _run_middle_end(module: Any, machine: Any, must_inline: bool) -> None:
    """Inline what is marked `alwaysinline`, then simplify each function.

    The schedule has already tiled, unrolled and vectorised, and what it chose is what should run.
    LLVM's simplification pipeline (SROA, early CSE, instcombine, simplifycfg, LICM and the like)
    contains no vectoriser, and its unroller is switched off.
    """
    llvm = initialised_llvm()
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = False
    if must_inline:  # Only then, since llvmlite loses 1.4 KB with each builder.
        with (
            llvm.create_pass_builder(machine, options) as builder,
            _freed_after(llvm.create_new_module_pass_manager()) as inliner,
        ):
            inliner.add_always_inliner_pass()
            inliner.run(module, builder)
    for function in module.functions:
        if function.is_declaration:
            continue
        with (
            llvm.create_pass_builder(machine, options) as builder,
            _freed_after(builder.getFunctionPassManager()) as simplifier,
        ):
            simplifier.run(function, builder)


@contextmanager
def _freed_after(manager: Any) -> Iterator[Any]:
    """Closing a pass manager frees nothing: llvmlite's base classes are in the wrong order."""
    try:
        yield manager
    finally:
        initialised_llvm().newpassmanagers.NewPassManager._dispose(manager)
        manager.detach()
