"""The promise of docs/formats.md: what a release has stored opens whole in every later one.

A released sample is never edited or deleted, and neither are the values that are expected of it
here. When a format changes, raise its `VERSION`, keep reading the old one, and add a sample.
"""

import csv
import io
import json
import re
import shutil
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from support import fake_cupy

import tensorglass as tg
from tensorglass.compiler.packing.problem import Buffer
from tensorglass.compiler.packing.table import read_buffers
from tensorglass.runtime.core.dtypes import DTYPES, to_numpy
from tensorglass.runtime.core.processor import host_processor
from tensorglass.runtime.executable import Builtin, gpu, kernel, signatures, work

ROOT = Path(__file__).parents[2]
SAMPLES = ROOT / "tests" / "samples"
WEIGHTS = {"layer.weight": np.arange(32, dtype=np.float32).reshape(8, 4) / 32}

# For each file that has a VERSION, what its samples' names start with.
FORMATS = {
    "compiler/packing/table.py": "buffers",
    "compiler/pytorch/assets.py": "torch_export",
    "compiler/records/record.py": "tuning",
    "compiler/text/printer.py": "ir",
    "runtime/executable/container.py": "executable",
    "runtime/profiling/chrome_trace.py": "chrome_trace",
    "runtime/profiling/storage.py": "profile",
    "workbench/python/course/grading/record.py": "grading",
    "workbench/python/course/report.py": "report",
    "workbench/python/views/report/__init__.py": None,  # An HTML report holds its own reader.
}

on_x86_linux = pytest.mark.skipif(
    (host_processor().architecture, host_processor().system) != ("x86_64", "linux"),
    reason="The samples hold code for x86-64 Linux.",
)


def text_of(name):
    return (SAMPLES / name).read_text("utf-8")


def floats(*shape):
    return np.random.default_rng(0).standard_normal(shape, np.float32)


def profile_in(path):
    return tg.profiling.Profile.from_json(path.read_bytes())


def report_in(path):
    return tg.course.Report.from_json(json.loads(path.read_bytes()))


def record_of_grading_in(path):
    from tensorglass.workbench.course.grading.record import Record

    return Record.of({"metadata": json.loads(path.read_bytes())})


@pytest.fixture
def positives():
    tg.register_func("sample.positives", lambda values: values[values > 0], override=True)
    yield
    tg.remove_global_func("sample.positives")


def test_every_version_of_every_format_has_a_sample():
    versions = {
        str(path.relative_to(ROOT)): int(found[1])
        for folder in ("compiler", "runtime", "workbench/python")
        for path in (ROOT / folder).rglob("*.py")
        if (found := re.search(r"^_?VERSION = (\d+)", path.read_text("utf-8"), re.MULTILINE))
    }
    assert versions.keys() == FORMATS.keys()
    for source, name in FORMATS.items():
        for version in range(1, versions[source] + 1) if name else ():
            assert list(SAMPLES.glob(f"{name}_v{version}*")), f"{name} {version} has no sample."


def test_every_sample_is_opened_here():
    tests = Path(__file__).read_text("utf-8")
    assert [path.name for path in SAMPLES.iterdir() if f'"{path.name}"' not in tests] == []


def test_ir(positives):
    module = tg.parse(text_of("ir_v1.tgir"), WEIGHTS)
    tg.verify(module)
    assert str(module) == text_of("ir_v1.tgir")
    x = np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)
    flat, grown, found, count, padded = tg.interpret(module, x, scale=2.0)
    totals = x.sum(axis=1)
    hidden = np.maximum(x @ WEIGHTS["layer.weight"], 0)
    np.testing.assert_allclose(flat, hidden.ravel() * 2, rtol=1e-5)
    np.testing.assert_allclose(grown, np.exp(x.max(axis=1) / 2), rtol=1e-5)
    np.testing.assert_allclose(found, [totals[0] * 0.1, -totals[1]], rtol=1e-5)
    np.testing.assert_allclose(padded, [-np.inf, *totals[totals > 0]], rtol=1e-5)
    assert count == 1


def test_ir_with_devices_and_control_flow():
    module = tg.parse(text_of("ir_v1_placed.tgir"))
    assert str(module) == text_of("ir_v1_placed.tgir")
    x, a = floats(2, 3, 4)
    repeated, total = tg.interpret(module, 2, x, (a, (np.array([6, -1]),)))
    b = np.exp(x) + a
    np.testing.assert_allclose(repeated, np.tanh(b) * b * b, rtol=1e-5)
    np.testing.assert_allclose(total, a[:, 2:].sum(), rtol=1e-5)


def test_ir_for_a_gpu():
    module, x = tg.parse(text_of("ir_v1_gpu.tgir")), floats(2, 64)
    assert str(module) == text_of("ir_v1_gpu.tgir")
    np.testing.assert_array_equal(tg.interpret(module, x), x[:, ::-1])


def test_lowered_ir_with_pools():
    module, x = tg.parse(text_of("ir_v1_lowered.tgir")), floats(4, 4)
    assert str(module) == text_of("ir_v1_lowered.tgir")
    expected = 2 * (np.exp(x) @ np.exp(x)).sum(axis=1)
    np.testing.assert_allclose(tg.interpret(module, x), expected, rtol=1e-5)


def test_ir_keeps_the_names_attributes_and_types_of_its_operators():
    module = tg.parse(text_of("ir_v1_operators.tgir"))
    tg.verify(module)
    assert str(module) == text_of("ir_v1_operators.tgir")


@on_x86_linux
def test_executable():
    executable = tg.load(SAMPLES / "executable_v1.tgx")
    assert executable.scopes == {"/embed/Gather": ("net", "embed")}
    main = tg.VirtualMachine(executable, threads=2)["main"]
    table = np.arange(10, dtype=np.float32)
    picked, flag = main((table, np.array([7, 2])), True)
    assert (picked.tolist(), flag.tolist()) == ([707, 202], True)
    assert main((table, np.array([7, 2])), False)[0].tolist() == [7, 2]
    with pytest.raises(IndexError, match=r"(?s)Index 12 .* of size 10.*/embed/Gather"):
        main((table, np.array([12])), False)
    with pytest.raises(ValueError, match="1 <= n <= 100"):
        main((table, np.zeros(101, np.int64)), False)


@on_x86_linux
def test_executable_with_devices_pools_and_a_closure():
    executable = tg.load(SAMPLES / "executable_v1_pools.tgx")
    pools = [(pool.name, pool.size) for pool in executable.pools if pool.device.id]
    assert pools == [("ram", 72), ("flash", 32)]
    vm = tg.VirtualMachine(executable, executable.devices, pools=executable.allocate_pools())
    assert vm["main"](np.ones(8, np.float32), False).tolist() == [12, 44]
    assert vm["main"](np.ones(8, np.float32), True).tolist() == [14, 48]
    [summing] = [each for each in executable.kernels if each.name == "sum_kernel"]
    assert [(nest.passes([]), nest.flops) for nest in summing.work] == [(2, 0), (8, 1)]


@on_x86_linux
def test_executable_with_its_inputs_in_the_workspace():
    vm = tg.VirtualMachine(tg.load(SAMPLES / "executable_v1_mapped.tgx"))
    vm.map_inputs()["x"][...] = [1, 2, 3, 4]
    vm["main"]()
    result = vm.map_outputs()["add"]
    assert (result.dtype, result.tolist()) == (to_numpy("bf16"), [2, 4, 6, 8])


@on_x86_linux
def test_executable_with_the_other_builtins_the_c_library_and_failing_kernels(positives):
    vm = tg.VirtualMachine(tg.load(SAMPLES / "executable_v1_builtins.tgx"), threads=2)
    x = np.linspace(0, 3, 100)
    waves, quotient = vm["main"](x, 7, 2)
    np.testing.assert_allclose(waves, np.sin(x[::-1]), rtol=1e-14)
    assert quotient == 3
    assert vm["sizes"](17, 5) == (22, 12, 85, 3, 2, 5, 17, 0)
    square, storage, kept = vm["tensors"](np.float32([1, -2, 3, -4]))
    assert square.tolist() == [[1, -2], [3, -4]]
    assert (storage.tolist(), kept.tolist()) == ([0, 0, 1, -2, 3, -4, 0, 0], [1, 3])
    with pytest.raises(ZeroDivisionError, match="a // b"):
        vm["main"](x, 7, 0)
    with pytest.raises(ValueError, match="b is 0"):
        vm["sizes"](1, 0)
    with pytest.raises(ValueError, match="the index must be below 10"):
        vm["asserting"](np.zeros(10, np.float32), np.array([10]))


@on_x86_linux
def test_executable_for_cuda(monkeypatch):
    cupy, x = fake_cupy.install(monkeypatch), floats(3, 32)
    main = tg.VirtualMachine(tg.load(SAMPLES / "executable_v1_cuda.tgx"), tg.cuda())["main"]
    np.testing.assert_array_equal(main(x).get(), 2 * x[::-1])
    assert cupy.system.faults == []


@on_x86_linux
def test_the_executables_call_every_builtin_and_are_written_back_the_same():
    called = set()
    for path in SAMPLES.glob("executable_v1*"):
        executable = tg.load(path)
        assert executable.to_bytes().tobytes() == path.read_bytes()
        called |= {call.function for each in executable.functions for call in each.calls}
    assert set(Builtin) - called == set()


def test_what_saved_code_relies_on():
    """Each of these may gain members, in a new version. None may lose or change one."""
    assert kernel.CONTEXT_TYPE == "{ ptr, ptr, i64, i64, i64 }"
    fields = [field.name for field in sorted(kernel.ContextField)]
    assert fields == ["PARALLEL_FOR", "POOL", "FAILURE", "VALUE", "LIMIT"]
    assert kernel.STACK_LIMIT_BYTES >= 256 * 1024
    assert (gpu.TENSOR_ALIGNMENT, gpu.STATUS_WORDS) == (16, 3)
    assert " ".join(signatures.RELATIONS) == "== != < <= > >="
    assert " ".join(DTYPES) == "bf16 f16 f32 f64 i8 i16 i32 i64 u8 u16 u32 u64 bool"
    operations = "add and eq floordiv le lt max min mod mul ne neg not or sub"
    assert " ".join(sorted(work.OPERATIONS)) == operations


@on_x86_linux
def test_torch_export(tmp_path):
    """It computes {"y": relu(x * [1, 2, 3])}. Moving it compiles its stored graph."""
    torch = pytest.importorskip("torch")
    module = tg.load_torch(shutil.copytree(SAMPLES / "torch_export_v1", tmp_path / "sample"))
    x = torch.tensor([[1.0, -1.0, 2.0]])
    assert module(x)["y"].tolist() == module.to("cpu:1")(x)["y"].tolist() == [[1, 0, 6]]
    # A program that torch.export saved with such a module in it calls this operator.
    schema = "tensorglass::run(Tensor executable, Tensor[] inputs, str signature) -> Tensor[]"
    assert str(torch.ops.tensorglass.run.default._schema) == schema


def test_profile():
    profile = profile_in(SAMPLES / "profile_v1.json")
    assert profile.to_json() == text_of("profile_v1.json")
    kernels = [(row.name, row.duration_us, row.flops) for row in profile.rows if row.is_work]
    assert kernels == [("add", 0.692, 8), ("multiply", 0.261, 8), ("add", 0.36, 8)]
    assert (profile.latency_us, profile.outputs.is_close) == (39.835, True)
    assert {each.group.name for each in profile.losses()} == {"add", "multiply"}


def test_what_a_profile_writes_for_other_programs():
    profile = profile_in(SAMPLES / "profile_v1.json")
    trace = json.loads(profile.to_chrome_trace())
    assert trace == json.loads(text_of("chrome_trace_v1.json"))
    slices = [event for event in trace["traceEvents"] if event["ph"] == "X" and event["tid"] == 1]
    assert [each["name"] for each in slices] == ["add", "multiply", "add"]
    assert sum(each["dur"] for each in slices) == pytest.approx(profile.total_us)
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-9 for a, b in pairwise(slices))
    tables = (text_of("profile_table.csv"), profile.to_csv())
    for old, new in zip(*(csv.reader(io.StringIO(each)) for each in tables), strict=True):
        assert new[: len(old)] == old


def test_tuning_log(tmp_path):
    trial, failure, verdict = records = tg.tuning.load_records(SAMPLES / "tuning_v1.jsonl")
    assert trial.key == ("znver3", ("matmul", 64, 64, 64))
    assert trial.knobs == {"rows": (16, 4), "unroll": True}
    assert (trial.cost, trial.gflops) == pytest.approx((2e-5, 26.2144))
    assert (failure.result.error_no, failure.cost) == (tg.tuning.ErrorNo.WRONG_ANSWER, np.inf)
    assert verdict.default_cost == 3e-5
    tg.tuning.log_to_file(tmp_path / "copy")(records)
    written = (tmp_path / "copy").read_text()
    for old, new in zip(text_of("tuning_v1.jsonl").splitlines(), written.splitlines(), strict=True):
        assert json.loads(new) == json.loads(old)


def test_buffers():
    assert tg.pack_buffers(SAMPLES / "buffers_v1.csv") == [2**20, 0, 1060864, 2**20]
    expected = [Buffer("flags", 3, 0, 2, 1), Buffer("weights", 100, 1, 3, 64)]
    assert read_buffers(SAMPLES / "buffers_v1_aligned.csv") == expected


def test_report():
    report = report_in(SAMPLES / "report_v1.json")
    assert report.to_json() == json.loads(text_of("report_v1.json"))
    assert (report.marks, report.points, report.passed) == (1, 4, False)
    [step] = report.explore().trace.steps
    assert [len(side["main"].bindings) for side in (step.before, step.after)] == [2, 1]


def test_record_of_grading():
    record = record_of_grading_in(SAMPLES / "grading_v1.json")
    assert (record.file, record.has_work) == ("exercice é.ipynb", True)
    assert record.notes == ["Damaged cells left out: 1."]


@pytest.mark.parametrize(
    ("name", "before_version", "read"),
    [
        ("ir_v1_gpu.tgir", b"IR ", lambda path: tg.parse(path.read_text())),
        ("executable_v1.tgx", b"TGLASS\n", tg.load),
        ("torch_export_v1/manifest.json", b'"version": ', lambda path: tg.load_torch(path.parent)),
        ("profile_v1.json", b'"version": ', profile_in),
        ("tuning_v1.jsonl", b'"version":', lambda path: tg.tuning.load_records(path)),
        ("buffers_v1_aligned.csv", b"buffers ", tg.pack_buffers),
        ("report_v1.json", b'"version": ', report_in),
        ("grading_v1.json", b'"version": ', record_of_grading_in),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_later_version_is_refused_with_an_explanation(name, before_version, read, tmp_path):
    data = bytearray((SAMPLES / name).read_bytes())
    data[data.index(before_version) + len(before_version)] += 8
    (path := tmp_path / Path(name).name).write_bytes(data)
    with pytest.raises(tg.Error, match=r"(?s)format version 9, .* up to 1.*Upgrade Tensorglass"):
        read(path)
