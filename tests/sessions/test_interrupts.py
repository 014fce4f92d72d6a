"""Ctrl-C ends work that would otherwise go on far longer than these tests wait."""

import pytest
from interrupts import CASES, PROGRAMS
from live_kernel import live_kernel
from support.native import IS_FULL_RUN

# Other cases, and the tests of tuning, go the same ways for less.
DEAR = () if IS_FULL_RUN else ("tracing", "a parallel kernel", "a large product", "tuning")


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    with live_kernel(tmp_path_factory.mktemp("kernel")) as started:
        started.run(f"%xmode Minimal\n{PROGRAMS}")
        yield started


@pytest.mark.parametrize("name", [name for name in CASES if name not in DEAR])
def test_the_cell_ends_and_the_next_one_works(kernel, name):
    case = CASES[name]
    kernel.run(case.before)
    assert kernel.interrupt(case.work, case.seconds)[0] == "KeyboardInterrupt"
    kernel.run(f"assert {case.after}")
    kernel.run("import threading\nassert 'long-call' not in str(threading.enumerate())")
    # Python's trackers of shared resources stay, once tuning has started them.
    children = [" ".join(each.cmdline()) for each in kernel.process.children(recursive=True)]
    assert [each for each in children if "resource_tracker" not in each] == []
