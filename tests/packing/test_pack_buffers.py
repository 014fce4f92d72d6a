from itertools import repeat
from pathlib import Path

import numpy as np
import pytest

import tensorglass as tg
from tensorglass.compiler.packing import pack_buffers
from tensorglass.compiler.packing.packers import BUILT_IN
from tensorglass.compiler.packing.problem import Buffer
from tensorglass.compiler.packing.table import read_buffers

SAMPLE = Path(__file__).parents[1] / "samples" / "buffers_v1.csv"
HEADER = "id,lower,upper,size\n"


@pytest.mark.parametrize("algorithm", BUILT_IN)
def test_a_buffer_that_ends_makes_room_for_one_that_starts(algorithm):
    rows = [(0, 2, 4), (1, 3, 8), (2, 4, 4), (0, 4, 0)]
    assert tg.pack_buffers(rows, 12, algorithm) == [8, 0, 8, 0]
    assert tg.pack_buffers(np.array(rows, np.uint8), algorithm=algorithm) == [8, 0, 8, 0]
    assert tg.pack_buffers([], algorithm=algorithm) == []


def test_a_file_gives_offsets_in_the_order_of_its_rows():
    assert tg.pack_buffers(SAMPLE) == tg.pack_buffers(str(SAMPLE)) == [2**20, 0, 1060864, 2**20]


def test_an_endless_list_is_refused(monkeypatch):
    monkeypatch.setattr(pack_buffers, "BUFFER_LIMIT", 10)
    with pytest.raises(tg.Error, match="more buffers than the limit"):
        tg.pack_buffers(repeat((0, 1, 1)))


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffid,lower,upper,size\r\na,0,2,1048576\r\n",
        "sep=;\nID;Lower;UPPER;Size;;\n\n;;;\na;0;2;1048576,00;;\n",
        "Buffers, by size\n\nsize\tnote\tupper\tid\tlower\n1 048 576\tbig, old\t2\ta\t0",
        '"id", "lower", "upper", "size"\r"a", "0", 2.0, "1,048,576"\r',
        HEADER + "a,0,2,1.048576E+06\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_files_as_spreadsheets_save_them(text, encoding, tmp_path):
    path = tmp_path / "buffers.csv"
    path.write_bytes((text if encoding == "utf-8" else text.lstrip("\ufeff")).encode(encoding))
    assert read_buffers(path) == [Buffer("a", 1048576, 0, 2)]


def test_a_file_may_have_alignments_and_no_ids(tmp_path):
    path = tmp_path / "buffers.csv"
    path.write_text("lower,upper,size,alignment\n0,1,5,8\n0,1,3,8\n")
    assert tg.pack_buffers(path) == [0, 8]


@pytest.mark.parametrize(
    ("text", "line", "message"),
    [
        ("a,0,1,4\n", 1, "no header"),
        ("Title\nid,lower,size\n", 2, "lacks upper"),
        ("id,lower,upper,size,size\n", 1, "more than once"),
        (HEADER + "\na,0,1\n", 3, "'size' is empty"),
        (HEADER + "a,0,1,1.000\n", 2, "not a plain integer"),
        (HEADER + "a,0,1,1.05E+06\n", 2, "not a plain integer"),
        (HEADER + "a,0,1,1,024\n", 2, "5 cells"),
        (HEADER + "a,0,1,-4\n", 2, "size is -4"),
        (HEADER + "a,3,1,4\n", 2, "never live"),
        (HEADER + "a,0,1,4\na,0,1,4\n", 3, "used twice"),
        (HEADER + "a,0,1,4\nb,1,2,4\nTotal,1,3,8\n", 4, "sum of the rows"),
    ],
)
def test_errors_name_file_line_and_remedy(text, line, message, tmp_path):
    path = tmp_path / "buffers.csv"
    path.write_text(text)
    with pytest.raises(tg.Error, match=message) as caught:
        tg.pack_buffers(path)
    assert caught.value.place == f"{path}, line {line}"
    assert caught.value.remedy
