import pytest


@pytest.fixture(autouse=True, scope="session")
def empty_kernel_cache(tmp_path_factory):
    """Tests neither rely on nor fill the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TENSORGLASS_CACHE", str(tmp_path_factory.mktemp("kernel-cache")))
        yield
