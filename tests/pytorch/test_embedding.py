"""A compiled module among PyTorch's own tools, and its export folder."""

import copy
import gc
import io
import json
import weakref
from pathlib import Path

import pytest
import torch
from support.torch_models import Function, Net, assert_close
from torch import nn
from torch.export import Dim

import tensorglass as tg

X = torch.linspace(-1, 1, 32).reshape(4, 8)
FILES = ["executable_0.tgx", "graphs.json", "manifest.json", "parameters.npz"]


@pytest.fixture(scope="module")
def fast():
    return tg.compile_torch(Net(), (X,), dynamic_shapes=[{0: Dim("n")}], debug=True)


@pytest.fixture
def folder(fast, tmp_path):
    fast.export(tmp_path / "first place")
    return (tmp_path / "first place").rename(tmp_path / "modèle")


def test_the_operator_passes_opcheck(fast):
    sized = tg.compile_torch(Function(lambda x: (x[x > 0], x.repeat(2, 1) > 0, x.sum())), (X,))
    for module in (fast, sized):
        arguments = (module.executable_0_tgx, [X], module._signatures[0])
        outcomes = torch.library.opcheck(torch.ops.tensorglass.run.default, arguments)
        assert set(outcomes.values()) == {"SUCCESS"}


def test_a_parent_exports_and_compiles_whole(fast):
    parent = nn.Sequential(nn.Linear(8, 8), fast, nn.Tanh())
    program = torch.export.export(parent, (X,), dynamic_shapes=[{0: Dim("rows")}])
    assert "tensorglass.run" in str(program)
    with torch.no_grad():
        expected = Net()(parent[0](X[:3])).tanh()
        assert_close(program.module()(X[:3]), expected)
        assert_close(torch.compile(parent, fullgraph=True, backend="aot_eager")(X[:3]), expected)
    with pytest.raises(ValueError, match="requires a gradient"):
        program.module()(X)


def test_copies_carry_the_executable(fast):
    saved = io.BytesIO()
    torch.save(fast, saved)
    saved.seek(0)
    for twin in (copy.deepcopy(fast), torch.load(saved, weights_only=False)):
        assert twin.executable_0_tgx.data_ptr() != fast.executable_0_tgx.data_ptr()
        assert_close(twin(X), Net()(X))
    executable = weakref.ref(twin.executables[0])
    del twin
    gc.collect()
    assert executable() is None


def test_a_state_dict_replaces_the_whole_model(fast):
    other = nn.Sequential(tg.compile_torch(nn.Tanh(), (X,)))
    other(X)
    other.load_state_dict(nn.Sequential(fast).state_dict())
    assert_close(other(X[:2]), Net()(X[:2]))


def test_an_export_can_be_moved_and_rebuilt(folder):
    assert sorted(path.name for path in folder.iterdir()) == FILES
    assert str(Path(__file__).parents[1]).encode() not in b"".join(
        map(Path.read_bytes, folder.iterdir())
    )
    assert_close(tg.load_torch(folder)(X[:2]), Net()(X[:2]))
    moved = tg.load_torch(folder, device="cpu:1")
    assert tg.cpu(1) in moved.executables[0].devices
    assert_close(moved(X), Net()(X))


@pytest.mark.parametrize("name", FILES)
def test_a_missing_or_damaged_asset_is_named(folder, name):
    content = (folder / name).read_bytes()
    for damaged in (content[: len(content) // 2], content.replace(b"8", b"9"), b""):
        (folder / name).write_bytes(damaged)
        with pytest.raises(tg.Error, match=f"{name} is damaged"):
            tg.load_torch(folder)
    (folder / name).unlink()
    with pytest.raises(FileNotFoundError, match=name):
        tg.load_torch(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"builds": [{"graph": 0, "device": "cuda:0", "target": "cpu"}]}, "the device is cuda:0"),
        ({"builds": None}, r"manifest\.json is damaged: builds is None"),
        ({"device": "cpu:5"}, "one build of each graph for 'cpu:5'"),
        ({"call": {"positional": [], "arguments": [], "result": []}}, "a part of call.result"),
        ({"graphs": [{"inputs": [], "outputs": []}]}, "other tensors than the call"),
    ],
)
def test_an_incompatible_manifest(folder, change, message):
    path = folder / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(tg.Error, match=message):
        tg.load_torch(folder)


def test_the_device_is_checked_against_the_executable(fast, tmp_path):
    forged = copy.deepcopy(fast).to("cpu:1").cpu()
    forged.executable_0_tgx = forged.executable_1_tgx
    forged.export(tmp_path)
    with pytest.raises(tg.Error, match=r"executable_0\.tgx was built for cpu:1"):
        tg.load_torch(tmp_path)


def test_an_export_spares_the_manifest_of_another_program(fast, tmp_path):
    (tmp_path / "manifest.json").write_text("{}")
    with pytest.raises(OSError, match="belongs to something else"):
        fast.export(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["manifest.json"]
