"""Models as files: mapped weights, external data, and files that are damaged or something else."""

import mmap

import numpy as np
import onnx
import pytest
from onnx.helper import make_node, make_tensor
from support.onnx_models import assert_agrees, make_model, value_info

import tensorglass as tg


def adding(size):
    weights = np.arange(size, dtype=np.float32)
    nodes = [make_node("Add", ["x", "w"], ["y"])]
    return make_model(nodes, [value_info("x", (1,))], constants={"w": weights})


FEED = {"x": np.float32([0.5])}
LARGE = 2**18 + 1


def save_with_external_data(folder, size=8, **entries):
    folder.mkdir(exist_ok=True)
    path = folder / "model.onnx"
    onnx.save(adding(size), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    model = onnx.load(path, load_external_data=False)
    for entry in model.graph.initializer[0].external_data:
        entry.value = entries.get(entry.key, entry.value)
    path.write_bytes(model.SerializeToString())
    return path


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, memoryview) and isinstance(array.obj, mmap.mmap)


@pytest.mark.parametrize("shift", range(4))
def test_weights_inside_the_file_are_mapped_at_any_alignment(tmp_path, shift):
    model, path = adding(LARGE), tmp_path / "mon modèle.onnx"
    model.producer_name = "p" * (1 + shift)
    onnx.save(model, path)
    module = assert_agrees(path, FEED)
    assert is_mapped(module.constants["w"])
    assert module["main"].bindings[0].origins[0].source == "mon modèle.onnx"


def test_external_weights_are_mapped(tmp_path):
    path = save_with_external_data(tmp_path / "données 1", LARGE)
    assert is_mapped(assert_agrees(str(path), FEED).constants["w"])


def test_small_model_survives_its_file_being_overwritten(tmp_path):
    onnx.save(adding(3), tmp_path / "model.onnx")
    module = tg.from_onnx(tmp_path / "model.onnx")
    (tmp_path / "model.onnx").write_bytes(b"")
    assert tg.interpret(module, **FEED).tolist() == [0.5, 1.5, 2.5]


def test_weights_listed_as_numbers(tmp_path):
    model = adding(2)
    model.graph.initializer[0].CopyFrom(make_tensor("w", onnx.TensorProto.FLOAT, [2], [3, 4]))
    onnx.save(model, tmp_path / "model.onnx")
    assert_agrees(tmp_path / "model.onnx", FEED)


def test_download_cache_of_links(tmp_path):
    stored = save_with_external_data(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "w.bin"):
        (tmp_path / "snapshot" / name).symlink_to(stored.parent / name)
    module = tg.from_onnx(tmp_path / "snapshot" / "model.onnx")
    assert module.constants["w"].tolist() == list(range(8))


@pytest.mark.parametrize(
    ("entries", "words"),
    [
        ({"location": "gone.bin"}, "gone.bin, which does not exist"),
        ({"location": "../outside.bin"}, "outside its folder"),
        ({"location": "link.bin"}, "outside its folder"),
        ({"location": ""}, "does not name"),
        ({"location": "."}, "it is a folder"),
        ({"offset": "4"}, "truncated"),
        ({"offset": "-4"}, "invalid offset"),
        ({"length": "many"}, "invalid offset or length"),
        ({"length": "28"}, "does not fit its type"),
    ],
)
def test_bad_external_data_is_refused(tmp_path, entries, words):
    path = save_with_external_data(tmp_path / "model", **entries)
    (tmp_path / "outside.bin").write_bytes(bytes(32))
    (path.parent / "link.bin").symlink_to(tmp_path / "outside.bin")
    with pytest.raises(tg.Error, match=words):
        tg.from_onnx(path)


def test_proto_without_its_external_data_asks_for_the_path(tmp_path):
    model = onnx.load(save_with_external_data(tmp_path), load_external_data=False)
    with pytest.raises(tg.Error, match="Pass the model's path"):
        tg.from_onnx(model)


@pytest.mark.parametrize(
    ("contents", "words"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS"),
        (b"PK\x03\x04" + bytes(40), "ZIP"),
        (b"just some notes", "not an ONNX model"),
        (adding(99).SerializeToString()[:200], "truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_file_is_refused_with_the_reason(tmp_path, contents, words):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(tg.Error) as caught:
        tg.from_onnx(tmp_path / "model.onnx")
    assert words in str(caught.value).replace(str(tmp_path), "")


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(FileNotFoundError, match="does not exist"):
        tg.from_onnx(tmp_path / "model.onnx")
    with pytest.raises(tg.Error, match="it is a folder"):
        tg.from_onnx(tmp_path)


def test_file_cut_anywhere_is_refused(tmp_path):
    whole = adding(3).SerializeToString()
    for length in range(len(whole)):
        (tmp_path / "model.onnx").write_bytes(whole[:length])
        with pytest.raises(tg.Error):
            tg.from_onnx(tmp_path / "model.onnx")
