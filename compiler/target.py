"""What the compiler knows about the machine that will run its code."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

from tensorglass.runtime.core.dtypes import size_in_bytes
from tensorglass.runtime.core.errors import BadTypeError, BadValueError
from tensorglass.runtime.core.processor import Processor, host_processor

_V1 = "+sse,+sse2"
_V2 = _V1 + ",+cx16,+popcnt,+sahf,+sse3,+ssse3,+sse4.1,+sse4.2"
_V3 = _V2 + ",+avx,+avx2,+bmi,+bmi2,+f16c,+fma,+lzcnt,+movbe,+xsave"
_V4 = _V3 + ",+avx512f,+avx512bw,+avx512cd,+avx512dq,+avx512vl"

# What `-arch=` accepts: LLVM's architecture, its name for the processor, and the features.
ARCHITECTURES = {
    "x86-64": ("x86_64", "x86-64", _V1),
    "x86-64-v2": ("x86_64", "x86-64-v2", _V2),
    "x86-64-v3": ("x86_64", "x86-64-v3", _V3),
    "x86-64-v4": ("x86_64", "x86-64-v4", _V4),
    "aarch64": ("aarch64", "generic", "+neon"),
    # RV64GCV. Its vectors may be of any length from 16 bytes up, and we count on the shortest.
    "riscv64": ("riscv64", "generic-rv64", "+m,+a,+f,+d,+c,+v"),
}

_USUAL_L2_BYTES = 512 * 1024


@dataclass(frozen=True)
class Target:
    """`Target("cpu")` is this machine; `Target("cpu -arch=x86-64-v3")` is any with AVX2."""

    description: str = "cpu"
    processor: Processor = field(init=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "processor", _processor_for(self.description))

    @property
    def vector_bytes(self) -> int:
        features = self.processor.enabled_features
        return 64 if "avx512f" in features else 32 if "avx" in features else 16

    @property
    def vector_registers(self) -> int:
        is_old_x86 = self.processor.architecture == "x86_64" and self.vector_bytes < 64
        return 16 if is_old_x86 else 32

    @property
    def l2_bytes(self) -> int:
        return _host_l2_bytes() if self.processor == host_processor() else _USUAL_L2_BYTES

    def lanes(self, dtype: str) -> int:
        """How many elements a vector holds. Narrow ones get as many lanes as f32."""
        return self.vector_bytes // max(size_in_bytes(dtype), 4)


def as_target(target: Target | str) -> Target:
    return target if isinstance(target, Target) else Target(target)


def _processor_for(description: object) -> Processor:
    if not isinstance(description, str):
        raise BadTypeError(
            f"A target is a string or a Target, not a {type(description).__name__}.",
            remedy='Write target="cpu".',
        )
    host = host_processor()
    match description.replace("=", " ").split():
        case ["cpu"]:
            return host
        case ["cpu", "-arch", name] if name in ARCHITECTURES:
            architecture, cpu, features = ARCHITECTURES[name]
            is_ours = architecture == host.architecture
            triple = host.triple if is_ours else f"{architecture}-unknown-linux-gnu"
            return Processor(triple, cpu, features)
    raise BadValueError(
        f"Unknown target {description!r}.",
        remedy=f'Use "cpu", or "cpu -arch=NAME" with one of {", ".join(ARCHITECTURES)}.',
    )


@cache
def _host_l2_bytes() -> int:
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return int(size.strip().removesuffix("K")) * 1024
    except (OSError, ValueError):
        return _USUAL_L2_BYTES
