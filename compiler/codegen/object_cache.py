"""Keeps object code on disk, so that LLVM compiles each kernel only once."""

from functools import cache
from importlib.metadata import PackageNotFoundError, version

from tensorglass.compiler.codegen.disk_cache import Entry
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu.long_compilations import compile_object


def cache_entry(llvm_text: str, processor: Processor) -> Entry:
    return Entry("object", f"{_toolchain()}\n{processor}\n{llvm_text}")


def compile_cached(llvm_text: str, processor: Processor) -> bytes:
    entry = cache_entry(llvm_text, processor)
    object_code = entry.read()
    if object_code is None:
        object_code = compile_object(llvm_text, processor)
        entry.write(object_code)
    return object_code


@cache
def _toolchain() -> str:
    try:
        own = version("tensorglass")
    except PackageNotFoundError:
        own = "from a clone"
    return f"tensorglass {own}, llvmlite {version('llvmlite')}"
