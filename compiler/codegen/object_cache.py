"""Keeps object code on disk, so that LLVM compiles each kernel only once.

An entry is named by a hash of everything that decides its contents, so none can be out of date.
The cache is only ever a saving: a damaged entry is compiled again, and a folder that cannot be
written is done without.
"""

import hashlib
import os
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from tensorglass.runtime.core.files import write_bytes
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.cpu import llvm


def cache_folder() -> Path:
    if chosen := os.environ.get("TENSORGLASS_CACHE"):
        return Path(chosen).expanduser()
    try:
        from platformdirs import user_cache_path
    except ImportError:  # The compiler also runs from a bare clone.
        return Path.home() / ".cache" / "tensorglass"
    return user_cache_path("tensorglass")


def cache_entry(llvm_text: str, processor: Processor) -> Path:
    key = hashlib.sha256(f"{_toolchain()}\n{processor}\n{llvm_text}".encode()).hexdigest()
    return cache_folder() / "objects" / f"{key}.o"


def compile_cached(llvm_text: str, processor: Processor) -> bytes:
    entry = cache_entry(llvm_text, processor)
    with suppress(OSError):
        if llvm.is_intact(stored := entry.read_bytes()):
            return stored
    object_code = llvm.compile_object(llvm_text, processor)
    with suppress(OSError):
        entry.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(entry, object_code)
    return object_code


@cache
def _toolchain() -> str:
    try:
        own = version("tensorglass")
    except PackageNotFoundError:
        own = "from a clone"
    return f"tensorglass {own}, llvmlite {version('llvmlite')}"
