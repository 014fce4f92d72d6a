import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.native import assert_close, floats
from support.pools import CHAIN, chain

import tensorglass as tg
from tensorglass.runtime.profiling import Profile
from tensorglass.workbench.cli import main, running

LAYER = """
@graph
def main(x: f32[n, 4], y: f32[n, 4]):
    return relu(subtract(x, y))
"""
X = np.arange(8, dtype=np.float32).reshape(2, 4)
Y = np.full((2, 4), 3, np.float32)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TENSORGLASS_BACKTRACE", raising=False)
    Path("layer.tgir").write_text(LAYER)
    np.save("x.npy", X)
    np.save("y.npy", Y)


@pytest.fixture
def run(capsys):
    def run(command, *more, status=0):
        actual = main([*command.split(), *more])
        printed = capsys.readouterr()
        assert actual == status, printed.err
        return printed

    return run


def result():
    with np.load("out.npz") as saved:
        return saved["output_0"]


@pytest.mark.parametrize(
    "inputs", ["-i x.npy -i y.npy", "-i y=y.npy -i x=x.npy", "-i named.npz", "-i plain.npz"]
)
def test_compile_then_run(run, inputs):
    np.savez("named.npz", y=Y, x=X)
    np.savez("plain.npz", X, Y)
    run("compile layer.tgir -o layer.bin")
    printed = run(f"run layer.bin {inputs} -o out.npz --threads 1")
    np.testing.assert_array_equal(result(), np.maximum(X - Y, 0))
    assert "output_0: f32[2, 4]" in printed.out and "random" not in printed.err


def test_onnx_with_a_shape(run):
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[n, 4] x) => (float[n, 4] y)'
    onnx.save(onnx.parser.parse_model(text + "{ y = Neg(x) }"), "model.onnx")
    assert "x: f32[2, 4]" in run("compile model.onnx --shape x=2,4 --print ir").out
    run("run model.onnx -i x.npy -o out.npz")
    np.testing.assert_array_equal(result(), -X)


def test_printed_ir_runs_with_its_weights_however_it_was_saved(run):
    module, images = tg.examples.stroke_classifier(), tg.examples.stroke_images()
    Path("mon modèle.TGIR").write_text(str(module), encoding="utf-8-sig", newline="\r\n")
    np.savez("weights.npz", **module.constants)
    np.save("a=b.npy", images)
    run("run --weights weights.npz -i images=a=b.npy -o out.npz", "mon modèle.TGIR")
    np.testing.assert_allclose(result(), tg.interpret(module, images), atol=1e-5)


@pytest.mark.parametrize(
    ("form", "sign"),
    [("lowered", "@kernel"), ("llvm", "define"), ("asm", ".text"), ("bytecode", "vm.alloc")],
)
def test_each_form_prints(run, form, sign):
    assert sign in run(f"compile layer.tgir --print {form}").out


def test_the_target_and_the_level_reach_the_compiler(run):
    assert "fsub\tv" in run("compile layer.tgir --print asm --target", "cpu -arch=aarch64").out
    assert run("compile layer.tgir --print lowered").out.count("@kernel") == 1
    assert run("compile layer.tgir --print lowered --opt-level 0").out.count("@kernel") == 2


def test_a_program_on_two_kinds_of_device_takes_a_target_for_each(run):
    Path("placed.tgir").write_text(LAYER.replace("subtract(x, y)", 'on(x - y, "gpusim")'))
    run("run placed.tgir --target cpu --target gpusim -i x.npy -i y.npy -o out.npz")
    np.testing.assert_array_equal(result(), np.maximum(X - Y, 0))
    assert ".entry" in run("compile layer.tgir --target cuda --print ptx").out


def test_pools_reach_the_plan_and_the_executable(run):
    Path("chain.tgir").write_text(CHAIN)
    np.save("rows.npy", floats(4, 64))
    pools = "--pool sram,size_cap=2K,alignment=16,external --pool dram --constant-pool flash"
    printed = run(f"compile chain.tgir {pools} --pool-algorithm best --print memory -o chain.tgx")
    assert "Pool 'sram' on cpu:0: 2,048 bytes, cap 2,048." in printed.out
    published = [(p.name, p.size, p.alignment, p.external) for p in tg.load("chain.tgx").pools]
    assert published == [
        ("sram", 2048, 16, True),
        ("dram", 1024, 64, False),
        ("flash", 0, 64, False),
    ]
    run("run chain.tgx -i rows.npy -o out.npz")
    assert_close(result(), chain(floats(4, 64)))

    assert (
        "Raise the cap of 's' to 3,072" in run("run chain.tgir --pool s,size_cap=2k", status=1).err
    )
    run("compile chain.tgir --io-in-workspace -o mapped.tgx")
    assert list(tg.VirtualMachine(tg.load("mapped.tgx")).map_inputs()) == ["x"]
    assert "without --io-in-workspace" in run("run mapped.tgx", status=1).err


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        ("size_cap=1K", "does not start with a name"),
        ("sram,cap=1K", "They are size_cap="),
        ("sram,size_cap=-1", "not a number of bytes"),
        ("sram,external,external", "twice"),
    ],
)
def test_a_bad_pool_shows_the_usage(pool, message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["run", "layer.tgir", "--pool", pool])
    assert message in capsys.readouterr().err


def test_a_program_with_no_kernel_is_profiled(run):
    Path("flat.tgir").write_text("@graph\ndef main(x: f32[2, 4]):\n    return reshape(x, (8,))")
    assert "vm.reshape" in run("profile flat.tgir --seconds 0.01").out


def test_random_inputs_are_announced_seeded_and_shaped(run):
    first = run("run layer.tgir --shape x=3,4")
    assert "random (seed 0)" in first.err and "y: f32[3, 4]" in first.err
    assert run("run layer.tgir --shape x=3,4").out == first.out
    assert run("run layer.tgir --shape x=3,4 --seed 1").out != first.out


@pytest.mark.parametrize("call", ["gather(table, i)", "divide(i, i)"])
def test_random_integers_are_valid_indices_and_divisors(run, call):
    text = f"@graph\ndef main(table: f32[1, 2], i: i64[64]):\n    return {call}"
    Path("lookup.tgir").write_text(text)
    assert "output_0" in run("run lookup.tgir").out


def test_profile_writes_every_form(run):
    table = run("profile layer.tgir --csv p.csv --json p.json --trace t.json --plot p.png").out
    profile = Profile.from_json(Path("p.json").read_text())
    assert table.startswith(profile.table() + "\n")
    assert profile.losses().table() in table
    assert Path("t.json").read_text() == profile.to_chrome_trace()
    rows = csv.DictReader(Path("p.csv").read_text().splitlines())
    assert [row["name"] for row in rows] == [row.name for row in profile.rows]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("compile missing.onnx -o a", "missing.onnx does not exist"),
        ("compile typo.tgir -o a", "typo.tgir, line 4"),
        ("compile layer.tgir", "Give -o FILE"),
        ("compile layer.tgir -o ./layer.tgir", "would be overwritten"),
        ("compile layer.tgir -o nowhere/a", "folder does not exist"),
        ("compile layer.tgir -o a --target gpu", "Unknown target"),
        ("compile layer.tgir -o a --shape x=1,4", "states its own shapes"),
        ("run x.npy", "neither a model nor"),
        ("run empty.tgx", "empty.tgx"),
        ("run empty.tgx --opt-level 0", "already compiled"),
        ("run empty.tgx --pool sram", "Give --pool to"),
        ("run layer.tgir --pool a --constant-pool a", "2 pools are called 'a'"),
        ("run layer.tgir --pool-algorithm worst", "hill_climb"),
        ("run layer.tgir -i x.npy", "Missing: 'y'"),
        ("run layer.tgir -i x=x.npy -i x=y.npy", "given twice"),
        ("run layer.tgir -i x.npy -i y.npy -o y.npy", "would be overwritten"),
        ("run layer.tgir -i layer.tgir", "not an .npy"),
        ("run layer.tgir -i objects.npy", "Cannot read objects.npy"),
        ("run layer.tgir -i cut.npy", "Cannot read cut.npy"),
        ("run layer.tgir --shape z=1", "Inputs: x, y"),
        ("run layer.tgir --shape x=1,5", "has size 5 on axis 1"),
        ("run layer.tgir --shape x=99999999999999999999,4", "does not fit in memory"),
        ("run layer.tgir --threads 0", "threads must be"),
        ("profile layer.tgir --plot chart.doc", ".png, .svg or .pdf"),
    ],
)
def test_bad_input_is_explained_and_loses_nothing(run, command, message):
    Path("typo.tgir").write_text(LAYER.replace("relu", "rellu"))
    Path("empty.tgx").touch()
    Path("cut.npy").write_bytes(Path("x.npy").read_bytes()[:-4])
    np.save("objects.npy", np.array([{}]), allow_pickle=True)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in run(command, status=1).err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("command", ["", "run a --shape x=-1", "run a --seed -1", "doctor --fast"])
def test_bad_flags_show_the_usage(command, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(command.split())
    assert "usage: tensorglass" in capsys.readouterr().err


def test_an_interrupt_is_one_line(run, monkeypatch):
    def interrupt(arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(running, "executable_for", interrupt)
    assert run("run layer.tgir", status=130).err == "Interrupted.\n"


def test_a_closed_pipe_is_silent():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tensorglass", "compile", "layer.tgir", "--print", "ir"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_a_saved_executable_runs_without_the_compiler(run):
    run("compile layer.tgir -o layer.tgx")
    script = (
        "import sys; sys.modules['tensorglass.compiler'] = None\n"
        "from tensorglass.workbench.cli import main; sys.exit(main(['run', 'layer.tgx']))"
    )
    assert b"output_0" in subprocess.check_output([sys.executable, "-c", script])


def test_doctor_passes_and_notices_a_wrong_result(run, monkeypatch):
    assert "agrees with the interpreter" in run("doctor").out
    monkeypatch.setattr("tensorglass.compiler.interpreter.interpret", lambda *_: np.nan)
    assert "failed: compiler, simulator" in run("doctor", status=1).err
