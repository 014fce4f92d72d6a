"""Compiled PyTorch modules on CUDA: on stand-ins for it, and on any real GPU."""

from copy import deepcopy
from types import SimpleNamespace

import pytest
import torch
from support.torch_models import Net

import tensorglass as tg

X = torch.linspace(-2, 2, 32).reshape(4, 8)


@pytest.fixture(scope="module")
def on_cpu():
    return tg.compile_torch(Net(), (X,))


@pytest.fixture
def gpu(cupy, monkeypatch, on_cpu):
    if hasattr(cupy, "calls"):
        from support import fake_torch_cuda

        yield fake_torch_cuda.install(monkeypatch)
    elif torch.cuda.is_available():
        yield SimpleNamespace(
            send=torch.Tensor.cuda, new_stream=lambda: torch.cuda.stream(torch.cuda.Stream())
        )
    else:
        pytest.skip("This PyTorch has no CUDA.")


@pytest.fixture
def fast(on_cpu):
    return deepcopy(on_cpu)


def test_a_module_moves_to_the_gpu_and_back_with_its_parent(gpu, fast):
    parent = torch.nn.Sequential(fast).to("cuda")
    result = parent(gpu.send(X))
    assert (fast.device, str(result.device)) == (tg.cuda(0), "cuda:0")
    torch.testing.assert_close(result.cpu(), Net()(X))
    with pytest.raises(tg.Error, match=r'(?s)x is on cpu, but.* on cuda:0.*to\("cuda:0"\)'):
        parent(X)
    assert {row.device for row in fast.profile(gpu.send(X)).rows} >= {"cuda:0"}
    torch.testing.assert_close(parent.cpu()(X), Net()(X))
    with pytest.raises(tg.Error, match=r"(?s)x is on cuda:0, but.* on cpu:0"):
        parent(gpu.send(X))


def test_kernels_run_on_pytorchs_current_stream(gpu, fast):
    fast.cuda()
    for scale in range(1, 5):
        with gpu.new_stream():
            result = fast(gpu.send(X * scale)).cpu()
        torch.testing.assert_close(result, Net()(X * scale))


def test_the_simulator_takes_cpu_tensors(fast):
    torch.testing.assert_close(fast.to("gpusim")(X), Net()(X))
    assert fast.executables[0].devices == [tg.cpu(), tg.gpusim()]


@pytest.mark.gpu
def test_torch_compile_on_cuda_tensors(hardware):
    if not torch.cuda.is_available():
        pytest.skip("This PyTorch has no CUDA.")
    from tensorglass.compiler.pytorch.backend import compile_graph

    with torch.no_grad():
        result = torch.compile(Net().cuda(), backend=compile_graph)(X.cuda())
    torch.testing.assert_close(result.cpu(), Net()(X))
