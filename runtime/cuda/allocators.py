"""The two allocators, with a GPU's memory behind them."""

from tensorglass.runtime.core.allocators import Allocator, Block, PooledAllocator
from tensorglass.runtime.cuda.gpu import Gpu


class GpuBlock(Block):
    def __init__(self, gpu: Gpu, address: int, size: int, owner: object) -> None:
        self.gpu, self.address, self.size = gpu, address, size
        self._owner = owner


class GpuAllocator(Allocator):
    gpu: Gpu

    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu.device, limit=gpu.card.memory_bytes)
        self.gpu = gpu

    def _new_block(self, size: int) -> Block:
        memory = self.gpu.allocate(size)
        return GpuBlock(self.gpu, memory.ptr, size, memory)


class PooledGpuAllocator(GpuAllocator, PooledAllocator):
    def __init__(self, gpu: Gpu) -> None:
        super().__init__(gpu)
        self.max_cached_bytes = gpu.card.memory_bytes // 4


GPU_ALLOCATOR_KINDS = {"naive": GpuAllocator, "pooled": PooledGpuAllocator}
