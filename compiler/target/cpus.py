"""The processors that `"cpu -arch=NAME"` can name. A new one is a row here."""

from functools import cache
from pathlib import Path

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
    # With VNNI, the dot products of bytes, which no level includes.
    "x86-64-v3-vnni": ("x86_64", "x86-64-v3", _V3 + ",+avxvnni"),
    "x86-64-v4-vnni": ("x86_64", "x86-64-v4", _V4 + ",+avx512vnni"),
    "aarch64": ("aarch64", "generic", "+neon"),
    # RV64GCV. Its vectors may be of any length from 16 bytes up, and we count on the shortest.
    "riscv64": ("riscv64", "generic-rv64", "+m,+a,+f,+d,+c,+v"),
}

# It also accepts these, by LLVM's own names. "hf" passes floats in the floating-point registers.
MICROCONTROLLERS = {
    "cortex-m0": ("thumbv6m-unknown-none-eabi", ""),
    "cortex-m3": ("thumbv7m-unknown-none-eabi", ""),
    "cortex-m4": ("thumbv7em-unknown-none-eabihf", ""),
    # Double precision is an option that many chips with this core leave out.
    "cortex-m7": ("thumbv7em-unknown-none-eabihf", "-fp64"),
    "cortex-m33": ("thumbv8m.main-unknown-none-eabihf", ""),
}

_USUAL_L2_BYTES = 512 * 1024


def cpu_named(name: str) -> Processor:
    if name in MICROCONTROLLERS:
        triple, features = MICROCONTROLLERS[name]
        return Processor(triple, name, features)
    architecture, model, features = ARCHITECTURES[name]
    host = host_processor()
    is_ours = architecture == host.architecture
    triple = host.triple if is_ours else f"{architecture}-unknown-linux-gnu"
    return Processor(triple, model, features)


def l2_bytes_of(processor: Processor) -> int:
    return _host_l2_bytes() if processor == host_processor() else _USUAL_L2_BYTES


@cache
def _host_l2_bytes() -> int:
    try:
        size = Path("/sys/devices/system/cpu/cpu0/cache/index2/size").read_text()
        return int(size.strip().removesuffix("K")) * 1024
    except (OSError, ValueError):
        return _USUAL_L2_BYTES
