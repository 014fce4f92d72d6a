"""The GPUs that `"cuda -arch=NAME"` and `"gpusim -arch=NAME"` can name. A new one is a row here."""

from dataclasses import dataclass

from tensorglass.runtime.core.devices import cuda, gpusim
from tensorglass.runtime.core.processor import Processor
from tensorglass.runtime.executable.gpu import WARP_SIZE

GPU_KINDS = (cuda.name, gpusim.name)


@dataclass(frozen=True)
class Gpu:
    """What a launch may ask of an NVIDIA GPU, and how much it takes to keep one busy."""

    arch: str = "sm_80"
    warp_size: int = WARP_SIZE
    max_threads_per_block: int = 1024
    max_block: tuple[int, int, int] = (1024, 1024, 64)  # threads along x, y and z
    max_grid: tuple[int, int, int] = (2**31 - 1, 65535, 65535)
    max_shared_bytes: int = 48 * 1024  # of a block
    max_local_bytes: int = 512 * 1024  # of a thread
    max_vector_bytes: int = 16
    multiprocessors: int = 108

    @property
    def processor(self) -> Processor:
        """As LLVM knows it. PTX 7.8 is the first that has all of `GPUS`."""
        return Processor("nvptx64-nvidia-cuda", self.arch, "+ptx78")

    @property
    def has_tensor_cores(self) -> bool:
        """Whether it has the shape of `mma.sync` that we use."""
        return int(self.arch.removeprefix("sm_")) >= 80


GPUS = {
    gpu.arch: gpu
    for gpu in (
        Gpu("sm_70", multiprocessors=80),  # V100
        Gpu("sm_75", multiprocessors=40),  # T4
        Gpu("sm_80", multiprocessors=108),  # A100
        Gpu("sm_86", multiprocessors=72),  # A10
        Gpu("sm_89", multiprocessors=58),  # L4
        Gpu("sm_90", multiprocessors=132),  # H100
    )
}
