"""A short form of benchmarks/endurance.py. In so few turns, it counts objects, not bytes."""

import endurance
import pytest
from live_kernel import live_kernel

COUNT_THE_LIVING = """
import collections, gc
gc.collect(); gc.collect()
kinds = "Explorer Session Trace IRModule Executable VirtualMachine Library ThreadPool Block Profile"
counts = collections.Counter(type(each).__name__ for each in gc.get_objects())
print({kind: counts[kind] for kind in kinds.split()})
"""
USE_LLVM = """
from tensorglass.runtime.cpu import llvm, loader
text = "define i32 @kernel() { ret i32 0 }"
for _ in range(300):
    code = llvm.compile_object(text, llvm.host_processor())
    for _ in range(3):
        loader.Library("a kernel", code, ["kernel"])
"""


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with live_kernel(tmp_path_factory.mktemp("kernel")) as started:
        started.run(endurance.PROGRAMS)
        yield started


def test_llvm_gives_back_its_pass_managers_and_unloaded_code(kernel):
    kernel.run(USE_LLVM.replace("300", "50"))
    before = kernel.usage()
    kernel.run(USE_LLVM)
    assert kernel.usage().megabytes - before.megabytes < 2  # Either leak alone makes it over 3.


@pytest.mark.parametrize(
    ("work", "first", "more"),
    [
        (endurance.run_cycles, range(4), range(4, 14)),
        (endurance.use_explorers, range(22, 23), range(23, 26)),
    ],
    ids=["cycles", "explorers"],
)
def test_nothing_is_left_behind(kernel, work, first, more):
    work(kernel, first)
    living, before = kernel.printed(COUNT_THE_LIVING), kernel.usage()
    work(kernel, more)
    assert kernel.printed(COUNT_THE_LIVING) == living
    after = kernel.usage()
    assert after.children == 0
    # The kernel's own sockets and threads come and go, and so do Python's arenas.
    assert after.threads <= before.threads + 2
    assert after.handles <= before.handles + 2
    assert after.mappings <= before.mappings + 15
