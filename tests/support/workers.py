"""How pytest's workers share the tests, and the machine."""

import gc
import os

import pytest

# Its tests share no fixture, and each is long enough to be worth handing out by itself.
_SPREAD = "tests/course/test_lessons.py"


def pytest_configure(config):
    # Idle threads of NumPy and PyTorch would spin on the core that the other worker needs.
    # The workers, and whatever they start, inherit these.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Python's collector need never go over the millions of objects that the imports make."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_make_scheduler(config, log):
    """Whole files, as for `--dist loadfile`, except for the lessons.

    Groups with the fewest tests go last, so the lessons fill the time until both workers end.
    """
    from xdist.scheduler import LoadFileScheduling

    class FilesAndLessons(LoadFileScheduling):
        def _split_scope(self, nodeid):
            return nodeid if nodeid.startswith(_SPREAD) else super()._split_scope(nodeid)

    return FilesAndLessons(config, log) if config.option.dist == "loadfile" else None
