"""What the runtime asks of CuPy, and its errors. Only the stand-in can tell, or arrange, these."""

import re
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from support import fake_cupy
from support.fake_cupy import KERNEL_MILLISECONDS, ForeignTensor
from support.gpu_kernels import REVERSE, TWO_LAUNCHES
from support.native import assert_close, floats
from support.pools import CHAIN, chain

import tensorglass as tg
from tensorglass.compiler.target.gpus import GPUS
from tensorglass.runtime.cuda.discovery import CAPABILITIES

X = floats(4, 64)


def machine(text, target="cuda", **options):
    return tg.VirtualMachine(tg.compile(tg.parse(text), target), tg.cuda(), **options)


def calls_during(cupy, work):
    cupy.calls.clear()
    result = work()
    return dict(cupy.calls), result


@pytest.mark.parametrize("wrap", [lambda array: array, ForeignTensor])
def test_an_array_on_the_gpu_is_neither_copied_nor_waited_for(stand_in, wrap):
    run, x = machine(REVERSE)["main"], stand_in.asarray(X)
    calls, result = calls_during(stand_in, lambda: run(wrap(x)))
    assert calls == {"malloc": 1, "launch": 1}
    assert_close(result.get(), X[:, ::-1])


def test_fixed_shapes_become_one_graph_from_the_second_call_on(stand_in):
    run, x = machine(CHAIN)["main"], stand_in.asarray(X)
    assert calls_during(stand_in, lambda: run(x))[0]["launch"] >= 5
    run(x)
    calls, result = calls_during(stand_in, lambda: run(x))
    assert calls == {"graph launch": 1, "copy": 2}
    assert_close(result.get(), chain(X))


@pytest.mark.parametrize(
    ("text", "options"), [(CHAIN.replace("[4,", "[n,"), {}), (CHAIN, {"memory_cfg": "naive"})]
)
def test_symbolic_shapes_and_the_naive_allocator_get_no_graph(stand_in, text, options):
    vm = machine(text, **options)
    for _ in range(3):
        assert_close(vm["main"](X).get(), chain(X))
    assert (stand_in.calls["graph launch"], vm.allocator().counters.live_bytes) == (0, 0)


def test_calls_go_on_if_a_graph_does_not_fit(stand_in):
    vm, x = machine(CHAIN), stand_in.asarray(X)
    vm["main"](x)
    vm.allocator().limit = vm.allocator().counters.peak_bytes
    for _ in range(2):
        assert_close(vm["main"](x).get(), chain(X))
    assert stand_in.calls["graph launch"] == 0


def test_kernels_are_timed_by_events_and_a_timer_waits_for_them(stand_in):
    vm, x = machine(TWO_LAUNCHES), stand_in.asarray(floats(3, 32))
    [row] = [row for row in vm.profile("main", x).rows if row.kind == "kernel"]
    assert row.duration_us == 2 * 1000 * KERNEL_MILLISECONDS
    vm.time_evaluator("main", tg.cuda(), number=2)(x)
    assert not stand_in.cuda.get_current_stream().queue


def test_two_gpus(stand_in):
    text = """
        @graph
        def main(x: f32[4, 64] @ "cuda:1"):
            y = on_device(exp(x), device="cuda:1")
            return on_device(exp(y), device="cuda:0"), y
    """
    executable = tg.compile(tg.parse(text), "cuda")
    run = tg.VirtualMachine(executable, executable.devices)["main"]
    twice, once = run(X)
    assert (twice.device.id, once.device.id) == (0, 1)
    assert_close((twice.get(), once.get()), (np.exp(np.exp(X)), np.exp(X)), tolerance=1e-4)
    with pytest.raises(tg.Error, match="'x' of main must be on cuda:1, but is on cuda:0"):
        run(twice)


def test_a_tensor_that_dlpack_refuses(stand_in):
    tensor = ForeignTensor(stand_in.asarray(X), refusal="Detach it first.")
    with pytest.raises(TypeError, match=r"(?s)'x' of main cannot be shared.*Detach it first"):
        machine(REVERSE)["main"](tensor)


def test_a_grid_that_is_too_large(stand_in):
    with pytest.raises(tg.Error, match=r"grid of \(1, 65536, 1\) blocks"):
        machine(TWO_LAUNCHES)["main"](np.zeros((65536, 32), "f4"))


def test_without_cupy(monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(tg.Error, match=r"(?s)CuPy, which is not installed.*\[cuda12\].*gpusim"):
        machine(REVERSE)


@pytest.mark.parametrize(
    ("system", "message"),
    [
        ({"driver": 0}, "There is no NVIDIA driver"),
        ({"driver": 11040}, "driver cannot be used: cudaErrorInsufficientDriver.*Update it"),
        ({"capabilities": ()}, "no device cuda:0: the driver sees 0 GPUs"),
        ({"capabilities": (61,)}, r"capability 6\.1\) is too old: 7\.0 is the least"),
        ({"capabilities": (75,)}, 'too old for code compiled for sm_80.*"cuda -arch=sm_75"'),
    ],
)
def test_a_system_that_cannot_run_it(monkeypatch, system, message):
    fake_cupy.install(monkeypatch, **system)
    with pytest.raises(tg.Error, match=f"(?s){message}"):
        machine(REVERSE)


def test_every_target_that_an_error_may_suggest_exists():
    assert [f"sm_{each}" for each in CAPABILITIES] == list(GPUS)


def test_ptx_that_the_driver_refuses(stand_in):
    executable = tg.compile(tg.parse(REVERSE), "cuda")
    [kernel] = executable.kernels
    future = replace(kernel.gpu, ptx=kernel.gpu.ptx.replace(".version ", ".version 99"))
    executable.kernels = (replace(kernel, gpu=future),)
    with pytest.raises(tg.Error, match=r"(?s)UNSUPPORTED_PTX_VERSION.*update the driver"):
        tg.VirtualMachine(executable, tg.cuda())


@pytest.mark.parametrize("device", [tg.cuda(), tg.gpusim()], ids=str)
def test_code_for_the_cpu_is_refused(device):
    with pytest.raises(tg.Error, match=f'(?s)cannot run on {device}.*target="{device.kind}"'):
        tg.VirtualMachine(tg.compile(tg.parse(CHAIN)), device)


def test_compiling_needs_no_other_packages_and_no_installation():
    """A machine with a GPU may have only a clone, and the packages that docs/cuda.md lists."""
    script = f"""
import importlib.metadata, sys
known = importlib.metadata.version
importlib.metadata.version = lambda name: known(name.replace("tensorglass", "absent"))
sys.modules.update(dict.fromkeys(["platformdirs", "IPython", "matplotlib", "onnxruntime"]))
import tensorglass as tg
tg.from_onnx
assert ".entry" in tg.compile(tg.parse({REVERSE!r}), "cuda").source("ptx")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("system", "finding"),
    [
        ({}, "ok: .* on Stand-in, compute capability 8.0"),
        ({"driver": 0}, "FAILED.*no NVIDIA driver"),
    ],
)
def test_the_doctor_tries_the_gpu(monkeypatch, capsys, system, finding):
    from tensorglass.workbench.cli import doctor

    fake_cupy.install(monkeypatch, **system)
    monkeypatch.setattr(doctor, "_explorer", str)
    with suppress(tg.Error):
        doctor.check_installation(None)
    assert re.search(f"(?m)^cuda +{finding}", capsys.readouterr().out)


def test_tools_read_results_from_the_gpu(stand_in, tmp_path, capsys):
    from tensorglass.workbench.cli import main

    text = "@graph\ndef main(x: f32[2]):\n    return x * 0.0 + 42.0"
    assert tg.trace(tg.parse(text), "cuda").first_wrong_step(floats(2)) is None
    assert stand_in.calls["launch"]
    (tmp_path / "model.tgir").write_text(text)
    main(["run", str(tmp_path / "model.tgir"), "--target", "cuda"])
    assert "[42. 42.]" in capsys.readouterr().out


def test_cuda_kernels_are_not_exported_to_c(tmp_path):
    with pytest.raises(tg.Error, match="it is for CUDA"):
        tg.compile(tg.parse(CHAIN), "cuda").export_c(tmp_path)
