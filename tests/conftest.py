import os
import signal
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytest_plugins = ["support.workers"]

IS_ONE_OF_SEVERAL_WORKERS = "PYTEST_XDIST_WORKER" in os.environ

# A shell starts its background jobs deaf to Ctrl-C, which some tests send.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# A machine that is borrowed for its GPU may have just a clone, and few packages.
if find_spec("tensorglass") is None:
    sys.path.append(str(Path(__file__).parents[1] / ".dev"))


def pytest_ignore_collect(collection_path, config):
    """`pytest -m gpu` imports no other tests, since those need more packages."""
    if config.option.markexpr == "gpu" and collection_path.match("test_*.py"):
        return not collection_path.name.startswith("test_cuda") or None
    return None


@pytest.fixture(autouse=True, scope="session")
def empty_kernel_cache(tmp_path_factory):
    """Tests neither rely on nor fill the user's own cache. The workers of a run share one."""
    folder = tmp_path_factory.getbasetemp()
    with pytest.MonkeyPatch.context() as patch:
        if IS_ONE_OF_SEVERAL_WORKERS:
            folder = folder.parent
            # No core is free, so a second process to fill the cache would only add work.
            filler = "tensorglass.compiler.codegen.cache_filler"
            patch.setattr(f"{filler}.default_thread_count", lambda: 1)
        patch.setenv("TENSORGLASS_CACHE", str(folder / "kernel-cache"))
        yield


@pytest.fixture(scope="session")
def lab(tmp_path_factory, empty_kernel_cache):
    """One JupyterLab server for the whole run."""
    from support.chromium import browser
    from support.lab import running_lab

    browser()
    with running_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running


@pytest.fixture(autouse=True, scope="module")
def no_views_left_over():
    """A view that one file registers would be a tab in the explorers of the next."""
    yield
    if registry := sys.modules.get("tensorglass.workbench.views.registry"):
        registry._added.clear()
