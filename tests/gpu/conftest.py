import pytest

from tensorglass.runtime.core.errors import DeviceError
from tensorglass.runtime.cuda.discovery import count_cards, load_cupy


@pytest.fixture
def stand_in(monkeypatch):
    from support import fake_cupy

    cupy = fake_cupy.install(monkeypatch)
    yield cupy
    for stream in cupy.system.streams:
        stream.run()
    assert cupy.system.faults == []


@pytest.fixture
def hardware():
    try:
        if count_cards():
            return load_cupy()
    except DeviceError as error:
        pytest.skip(error.cause)
    pytest.skip("There is no GPU.")


@pytest.fixture(params=["stand_in", pytest.param("hardware", marks=pytest.mark.gpu)])
def cupy(request):
    """A test that takes this runs on the stand-in for CuPy, and on a real GPU if there is one."""
    return request.getfixturevalue(request.param)
