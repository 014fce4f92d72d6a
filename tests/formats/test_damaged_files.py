"""One case of each kind of damage that the readers name. test_fuzzing.py looks for more."""

import json
import zipfile
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pytest
from support.fuzzing.files import SAMPLES, with_header

import tensorglass as tg
from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.core.stored import JsonReader
from tensorglass.workbench.cli.arrays import read_arrays, write_arrays

READER = JsonReader("The file", "Write it again.")


@dataclass
class Part:
    name: str
    size: tuple[int, float] | None = None
    kind: Literal["a", "b"] = "a"
    rest: Any = None


def test_json_is_read_by_its_annotations():
    data = [{"name": "é\ud800", "size": [2.0, 3], "later": 1}, {"name": "", "rest": {"a": [-1]}}]
    first, second = READER.read(tuple[Part, ...], data)
    assert (first, second) == (Part("é\\ud800", (2, 3.0)), Part("", rest={"a": [-1]}))
    assert list(map(type, first.size)) == [int, float]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ([], "it is [], but must be an object"),
        ({}, "it lacks name"),
        ({"name": 1}, "name is 1, but must be a string"),
        ({"name": "", "size": "big"}, "size is 'big', but must be a list or null"),
        ({"name": "", "size": [1]}, "size is [1], but must be a list of 2"),
        ({"name": "", "size": [True, 1]}, "size[0] is True, but must be a whole number"),
        ({"name": "", "size": [0.5, 1]}, "size[0] is 0.5, but must be a whole number"),
        ({"name": "", "size": [1, np.nan]}, "size[1] is nan, but must be a number below 1e+30"),
        ({"name": "", "kind": "c"}, "kind is 'c', but must be one of 'a', 'b'"),
        ({"name": "", "rest": {"a": [2**64]}}, f"rest['a'][0] is {2**64}, but must be within 64"),
        ({"name": "", "rest": json.loads("[" * 300 + "]" * 300)}, "is nested more than 250 deep"),
    ],
)
def test_a_bad_field_is_named(data, problem):
    with pytest.raises(FormatError) as caught:
        READER.read(Part, data)
    assert problem in caught.value.cause


def changed(data, path, value):
    *way, last = [int(key) if key.isdigit() else key for key in path.split()]
    inner = data
    for key in way:
        inner = inner[key]
    inner[last] = value
    return data


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        ("blobs 0", 900, "blobs do not add up"),
        ("content kernels", [], "has 10 blobs, but describes 2"),
        ("content constants 0 shape", [-1], r"8 bytes are no constant f32\[-1\]"),
        ("content constants 0 dtype", "f7", "unknown dtype 'f7'"),
        ("content kernels 0 outputs", 1e999, r"kernels\[0\].outputs is inf"),
        ("content kernels 0 work 0 extents 0", ["add", 1], "not a formula"),
        ("content pools 2 constants 0 0", 9, "no such constant: 9"),
        ("content functions 0 parameters 0 1", {}, "not the type of a parameter"),
        ("content functions 0 instructions 0", ["call"], "not an instruction"),
        ("content functions 0 instructions 2 1", 2**40, "far beyond the others"),
        ("content functions 0 instructions 4", ["goto", 5], "leaves the function"),
    ],
)
def test_an_executable_whose_checksum_is_right(path, value, problem, tmp_path):
    def change(header):
        return json.dumps(changed(json.loads(header), path, value)).encode()

    data = with_header((SAMPLES / "executable_v1_pools.tgx").read_bytes(), change)
    (tmp_path / "model.tgx").write_bytes(data)
    with pytest.raises(FormatError, match=problem):
        tg.load(tmp_path / "model.tgx")


@pytest.mark.parametrize(
    ("path", "value", "problem"),
    [
        ("failure is_shrunk", 2**62, "failure.is_shrunk"),
        ("failure rewrites 0", ["rule"], "a rewrite"),
        ("marks", 5, "at most its 4 points"),
        ("points", np.nan, "points is nan"),
    ],
)
def test_a_report(path, value, problem):
    stored = json.loads((SAMPLES / "report_v1.json").read_bytes())
    with pytest.raises(FormatError, match=problem):
        tg.course.Report.from_json(changed(stored, path, value))


@pytest.mark.parametrize("shape", ["(True,)", f"({2**50},)", f"({10**30},)", "(1,"])
def test_an_array_with_a_bad_header(shape, tmp_path):
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}".ljust(118)
    (tmp_path / "x.npy").write_bytes(b"\x93NUMPY\x01\x00v\x00" + header.encode() + bytes(4))
    with pytest.raises(FormatError, match=r"Cannot read .*x\.npy"):
        read_arrays(str(tmp_path / "x.npy"))


def test_an_archive_of_something_else(tmp_path):
    with zipfile.ZipFile(tmp_path / "x.npz", "w") as archive:
        archive.writestr("model/data.pkl", "not an array")
    with pytest.raises(FormatError, match=r"holds 'model/data\.pkl', which is not an array"):
        read_arrays(str(tmp_path / "x.npz"))


def test_an_array_may_have_the_name_of_a_parameter_of_savez(tmp_path):
    write_arrays(str(tmp_path / "out.npz"), {"file": np.arange(2), "allow_pickle": np.arange(1)})
    with np.load(tmp_path / "out.npz") as loaded:
        assert (loaded["file"].tolist(), loaded["allow_pickle"].tolist()) == ([0, 1], [0])


def test_a_size_that_could_not_be_written_out_again():
    text = f"@graph\ndef main(x: f32[n]): return pad(x, widths=((1, {2**63 - 1}),))"
    with pytest.raises(tg.DiagnosticError, match=f"{2**63} does not fit in 64 bits"):
        tg.parse(text)


def test_an_export_that_fails_leaves_the_earlier_files(tmp_path):
    module = tg.load_torch(SAMPLES / "torch_export_v1")
    (tmp_path / "graphs.json").write_text("earlier")
    (tmp_path / "executable_0.tgx").mkdir()
    with pytest.raises(tg.Error, match="is a folder"):
        module.export(tmp_path)
    assert (tmp_path / "graphs.json").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
