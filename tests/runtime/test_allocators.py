import random

import pytest

from tensorglass.runtime.core.allocators import Allocator, PooledAllocator, aligned_empty
from tensorglass.runtime.core.devices import cpu
from tensorglass.runtime.core.errors import OutOfMemoryError

PAGE = 4096


@pytest.mark.parametrize("shape", [(), (3,), (5, 7), (100_000,)])
def test_aligned_empty(shape):
    array = aligned_empty(shape, "f32")
    assert (array.shape, array.dtype, array.ctypes.data % 64) == (shape, "float32", 0)


def test_naive_takes_exact_sizes_and_keeps_nothing():
    allocator = Allocator(cpu())
    storage = allocator.allocate(100)
    assert allocator.counters.live_bytes == 100
    del storage
    allocator.allocate(100)
    counters = allocator.counters
    assert (counters.live_bytes, counters.cached_bytes, counters.peak_bytes) == (0, 0, 100)
    assert (counters.hits, counters.misses) == (0, 2)


@pytest.mark.parametrize(("size", "rounded"), [(1, 4096), (4096, 4096), (4097, 8192)])
def test_pool_rounds_to_pages_and_reuses(size, rounded):
    allocator = PooledAllocator(cpu())
    address = allocator.allocate(size).address
    assert allocator.counters.cached_bytes == rounded
    assert allocator.allocate(rounded).address == address
    assert (allocator.counters.hits, allocator.counters.misses) == (1, 1)


def test_longest_idle_block_is_evicted_first():
    allocator = PooledAllocator(cpu(), max_cached_bytes=5 * PAGE)
    for pages in (2, 1, 3):
        allocator.allocate(pages * PAGE)
    assert allocator.counters.cached_bytes == 4 * PAGE
    allocator.allocate(PAGE)
    allocator.allocate(3 * PAGE)
    assert allocator.counters.hits == 2


def test_clear_frees_only_idle_blocks():
    allocator = PooledAllocator(cpu())
    live = allocator.allocate(1)
    allocator.allocate(1)
    allocator.clear()
    assert (allocator.counters.live_bytes, allocator.counters.cached_bytes) == (live.block.size, 0)


def test_full_device_frees_idle_blocks_then_raises():
    allocator = PooledAllocator(cpu(1), limit=4 * PAGE)
    allocator.allocate(2 * PAGE)
    live = allocator.allocate(3 * PAGE)
    assert allocator.counters.cached_bytes == 0
    with pytest.raises(OutOfMemoryError, match=r"cpu:1 cannot allocate 8,192 bytes: 12,288 of"):
        allocator.allocate(2 * PAGE)
    del live
    assert allocator.allocate(2 * PAGE).block.size == 2 * PAGE


def test_varying_sizes_respect_the_cap_and_never_overlap():
    generator = random.Random(0)
    allocator = PooledAllocator(cpu(), max_cached_bytes=20 * PAGE)
    live = {}
    for _ in range(1000):
        live[generator.randrange(8)] = allocator.allocate(generator.randrange(12 * PAGE))
        addresses = {storage.address for storage in live.values()}
        assert len(addresses) == len(live)
        assert all(address % 64 == 0 for address in addresses)
        assert allocator.counters.live_bytes == sum(each.block.size for each in live.values())
        assert allocator.counters.cached_bytes <= 20 * PAGE


def test_a_growing_buffer_reuses_its_blocks():
    allocator = PooledAllocator(cpu())
    for pages in range(16, 1024):
        kept = allocator.allocate(pages * PAGE)
        assert pages * PAGE <= kept.block.size <= 1.25 * pages * PAGE
    assert allocator.counters.misses < 60
    assert allocator.counters.cached_bytes < 16 * 1024 * PAGE


def test_room_to_grow_does_not_count_against_the_limit():
    allocator = PooledAllocator(cpu(), limit=70 * PAGE)
    sizes = [allocator.allocate(pages * PAGE).block.size // PAGE for pages in range(65, 71)]
    assert sizes == list(range(65, 71))
