import pytest


@pytest.fixture(autouse=True, scope="session")
def empty_kernel_cache(tmp_path_factory):
    """Tests neither rely on nor fill the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORGLASS_CACHE", str(tmp_path_factory.mktemp("kernel-cache")))
        yield


@pytest.fixture(scope="session")
def lab(tmp_path_factory, empty_kernel_cache):
    """One JupyterLab server for the whole run."""
    from support.chromium import browser
    from support.lab import running_lab

    browser()
    with running_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running
