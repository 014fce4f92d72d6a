import csv
import io
import json

import numpy as np
import pytest
from support.bytecode import layer_program, take_program

from tensorglass.runtime.core.errors import FormatError
from tensorglass.runtime.profiling import Profile, Row
from tensorglass.runtime.vm import VirtualMachine

X = np.ones(8, np.float32)
AWKWARD = '=<b>"a",\r</b>'

PROFILE = Profile(
    "main",
    (
        Row("add", "kernel", "cpu:0", 10.0, 8, 96, "f32[8]", ("a",)),
        Row("matmul", "kernel", "cpu:0", 60.0, 100, 200, "f32[8, 8]", (AWKWARD,)),
        Row("add", "kernel", "cpu:0", 25.0, 8, 96, "f32[8]", ("b", "a")),
        Row("add", "kernel", "cpu:0", 5.0, 2, 24, "f32[2]", ()),
    ),
    {"threads": 1},
)


def kernel_rows(profile):
    rows = [row for row in profile.rows if row.kind == "kernel"]
    return [(row.name, row.flops, row.bytes, row.origins) for row in rows]


def test_each_call_gets_a_row():
    profile = VirtualMachine(layer_program(X), threads=1).profile("main", X)
    assert len(profile.rows) == 7
    assert kernel_rows(profile) == [
        ("add", 8, 96, ("first",)),
        ("multiply", 8, 96, ("second",)),
        ("add", 8, 96, ("third",)),
    ]
    assert profile.total_us > 0
    assert profile.configuration["threads"] == 1


def test_dynamic_shapes_are_profiled():
    vm = VirtualMachine(take_program())
    profile = vm.profile("main", np.ones(10, np.float32), y=np.array([1, 2, 3]))
    assert [row.name for row in profile.rows] == ["vm.dimension", "vm.alloc_tensor", "take"]
    take = profile.rows[-1]
    assert (take.flops, take.bytes, take.shapes) == (3, 76, "f32[10], i64[3], f32[3]")


def test_table_merges_equal_calls():
    assert PROFILE.table().splitlines() == [
        "Name    Duration (us)  Percent  Device  Count  Argument Shapes",
        "matmul           60.0     60.0  cpu:0       1  f32[8, 8]",
        "add              35.0     35.0  cpu:0       2  f32[8]",
        "add               5.0      5.0  cpu:0       1  f32[2]",
        "Total           100.0    100.0              4",
    ]
    merged = PROFILE.groups()[1]
    assert (merged.flops, merged.bytes, merged.origins) == (16, 192, ("a", "b"))


def test_empty_profile_has_a_table():
    assert Profile("main", (), {}).table().splitlines()[-1].split() == ["Total", "0.0", "0.0", "0"]


def test_names_stay_text():
    page = PROFILE._repr_html_()
    assert "<b>" not in page
    assert "&lt;b&gt;&quot;a&quot;" in page
    rows = list(csv.DictReader(io.StringIO(PROFILE.to_csv())))
    assert [float(row["duration_us"]) for row in rows] == [10, 60, 25, 5]
    assert [row["origins"] for row in rows] == ["a", '\'=<b>"a",\n</b>', "b; a", ""]


def test_json_round_trip():
    assert Profile.from_json(PROFILE.to_json()) == PROFILE
    assert Profile.from_json("\ufeff" + PROFILE.to_json()) == PROFILE
    assert json.loads(PROFILE.to_json())["device_totals_us"] == {"cpu:0": 100}


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        (PROFILE.to_json()[:-20], "not valid JSON"),
        ("[1]", "not a Tensorglass profile"),
        (PROFILE.to_json().replace("60.0", '"slow"'), r"rows\[1\].duration_us is 'slow'"),
    ],
    ids=["truncated", "foreign", "field"],
)
def test_bad_json_is_refused(text, reason):
    with pytest.raises(FormatError, match=reason):
        Profile.from_json(text)
