"""The processor that native code is built for."""

import sys
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import Any

from tensorglass.runtime.core.resources import require_room

_LLVM_LIBRARY_BYTES = 224 * 2**20


@dataclass(frozen=True)
class Processor:
    """A processor in LLVM's terms.

    `features` is written like "+avx2,+fma,-avx512f". It is what decides whether code may run on
    a machine, so it must list the extensions that `name` implies.
    """

    triple: str
    name: str
    features: str = ""

    @property
    def architecture(self) -> str:
        architecture = self.triple.split("-")[0]
        return "aarch64" if architecture == "arm64" else architecture

    @property
    def system(self) -> str:
        """The operating system, without the version that some triples add."""
        parts = self.triple.split("-")
        return parts[2].rstrip("0123456789.") if len(parts) > 2 else "unknown"

    @property
    def is_microcontroller(self) -> bool:
        """It has no operating system, one thread, no vector unit and little memory."""
        return self.system == "none"

    @property
    def is_gpu(self) -> bool:
        return self.architecture == "nvptx64"

    @property
    def enabled_features(self) -> frozenset[str]:
        return frozenset(item[1:] for item in self.features.split(",") if item.startswith("+"))

    @property
    def vnni_bytes(self) -> int:
        """The widest vector on which it has x86's dot product of bytes, or 0."""
        features = self.enabled_features
        return 64 if {"avx512vnni", "avx512vl"} <= features else 32 if "avxvnni" in features else 0


def load_llvm() -> Any:
    """Under a cap on memory, llvmlite would say only that its library is missing."""
    if "llvmlite.binding" not in sys.modules:
        require_room(_LLVM_LIBRARY_BYTES, "load LLVM")
    return import_module("llvmlite.binding")


@cache
def host_processor() -> Processor:
    llvm = load_llvm()
    features = llvm.get_host_cpu_features().flatten()
    return Processor(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)


def why_host_cannot_run(processor: Processor) -> str | None:
    """Return the reason why code for `processor` cannot run here, or None if it can."""
    host = host_processor()
    if (processor.architecture, processor.system) != (host.architecture, host.system):
        return f"it was built for {processor.triple}, and this machine is {host.triple}"
    missing = ", ".join(sorted(processor.enabled_features - host.enabled_features))
    if missing:
        return f"it was built for {processor.name}, and this processor lacks {missing}"
    return None
