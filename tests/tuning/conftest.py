import pytest
from support.tuning import register_faulty

import tensorglass as tg
from tensorglass.compiler.target.backends import BACKENDS
from tensorglass.runtime.core.devices import DEVICE_KINDS


@pytest.fixture(scope="module")
def workers():
    """A builder and a runner that the tests share, as starting their processes takes a while."""
    builder = tg.tuning.Builder(timeout=120, processes=1)
    with builder, tg.tuning.Runner(timeout=120, threads=1) as runner:
        yield {"builder": builder, "runner": runner}


@pytest.fixture
def faulty():
    yield register_faulty()
    del BACKENDS["faulty"], DEVICE_KINDS["faulty"]
