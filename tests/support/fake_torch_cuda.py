"""Just enough of PyTorch's CUDA side, on the stand-in for CuPy, for a PyTorch that has none."""

from contextlib import contextmanager
from types import SimpleNamespace

import torch
from support import fake_cupy
from support.fake_cupy import Device, Stream, ndarray

from tensorglass.compiler.frontends.pytorch.tensors import as_array, as_torch


class CudaTensor(torch.Tensor):
    """To PyTorch's dispatcher, a CPU tensor of zeros. Its values are in `array`."""

    is_cpu, is_cuda = False, True

    @staticmethod
    def of(array):
        dtype = as_torch(array._elements()[None][:0].copy()).dtype
        tensor = torch.zeros(array.shape, dtype=dtype).as_subclass(CudaTensor)
        tensor.array = array
        return tensor

    @property
    def device(self):
        return torch.device("cuda", self.array.device.id)

    def detach(self):
        return self

    resolve_neg = contiguous = detach

    def cpu(self):
        _current.synchronize()
        return as_torch(self.array._elements().copy())

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()

    def __dlpack__(self, *, stream):
        assert stream == (_current.ptr or 1), "This would need a wait for another stream."
        return self.array


def install(monkeypatch):
    """Return what a test needs in place of `Tensor.cuda` and `torch.cuda.stream`."""
    global _current
    _current = fake_cupy.get_current_stream()
    from_dlpack = torch.from_dlpack
    replacements = {
        "is_available": lambda: True,
        "current_device": lambda: 0,
        "device": Device,
        "current_stream": lambda device: SimpleNamespace(cuda_stream=_current.ptr),
    }
    for name, replacement in replacements.items():
        monkeypatch.setattr(torch.cuda, name, replacement)
    monkeypatch.setattr(
        torch,
        "from_dlpack",
        lambda x: (CudaTensor.of if isinstance(x, ndarray) else from_dlpack)(x),
    )
    return SimpleNamespace(send=_send, new_stream=_new_stream)


def _send(tensor):
    """The values arrive only once PyTorch's stream gets that far."""
    with _current:
        array = ndarray(tensor.shape, as_array(tensor).dtype)
        array.set(as_array(tensor))
    return CudaTensor.of(array)


@contextmanager
def _new_stream():
    """CuPy does not hear of it."""
    global _current
    outer, _current = _current, Stream()
    yield
    _current = outer
