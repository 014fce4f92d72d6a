"""Each kind of fault is found at its line, and requests cost what NVIDIA's rules say."""

import json
from dataclasses import asdict

import numpy as np
import pytest
from support.gpu_kernels import (
    REVERSE,
    ROW_SUMS,
    TENSOR_CORES,
    TILED_MATMUL,
    TRANSPOSE,
    TWO_LAUNCHES,
)
from support.native import floats

import tensorglass as tg

MATRICES = (floats(32, 48), floats(48, 16))
HALVES = (floats(16, 64).astype(np.float16), floats(64, 8).astype(np.float16))


def check(text, *inputs, change=None, **options):
    if change:
        assert change[0] in text
        text = text.replace(*change)
    return tg.check_gpu(tg.parse(text), *inputs, **options)


def found(report):
    return {(fault.kind, fault.buffer) for fault in report.faults}


def counts(report, buffer, is_write=False):
    [kernel] = report.kernels.values()
    return [each for each in kernel.accesses if (each.buffer, each.is_write) == (buffer, is_write)]


def test_a_missing_barrier_is_a_race_between_two_lines():
    report = check(REVERSE, floats(2, 64), change=("barrier()", "pass"))
    [fault] = report.faults
    assert (fault.kind, fault.buffer, fault.element) == ("race", "row", 63)
    assert (fault.event.thread, fault.event.is_write) == ((0, 0, 0), False)
    assert (fault.other.thread, fault.other.is_write) == ((63, 0, 0), True)
    lines = report.kernels[fault.kernel].text.splitlines()
    assert lines[fault.line.number - 1].strip() == fault.line.text
    assert fault.line.text.startswith("y") and fault.other.line.text.startswith("row")
    assert fault.line.origins[0].endswith("line 10")
    assert "no barrier between" in repr(report)
    assert (
        json.loads(json.dumps(asdict(report.kernels[fault.kernel])))["faults"][0]["element"] == 63
    )


@pytest.mark.parametrize("barrier", ["barrier()  # filled", "barrier()  # used"])
def test_either_barrier_of_a_tiled_loop_is_missed(barrier):
    report = check(TILED_MATMUL, *MATRICES, change=(barrier, "pass"))
    assert found(report) == {("race", "left"), ("race", "right")}


def test_tensor_cores_need_the_barrier_too():
    report = check(TENSOR_CORES, *HALVES, change=("barrier()", "pass"))
    assert found(report) == {("race", "a"), ("race", "b")}


def test_blocks_that_write_one_element_race_and_leave_the_rest_unwritten():
    report = check(REVERSE, floats(3, 64), change=("y[b, t]", "y[b // 2, t]"))
    race, unwritten = report.faults
    assert (race.kind, race.event.block, race.other.block) == ("race", (1, 0, 0), (0, 0, 0))
    assert (unwritten.kind, unwritten.element, unwritten.line.number) == ("unwritten", 128, 2)


def test_threads_of_one_block_race_in_global_memory():
    report = check(REVERSE, floats(1, 64), change=("y[b, t]", "y[b, t // 2]"))
    assert (report.faults[0].kind, report.faults[0].event.thread) == ("race", (1, 0, 0))


@pytest.mark.parametrize(
    ("text", "inputs", "change", "buffer"),
    [
        (REVERSE, [floats(2, 64)], ("(64):\n            row", "(60):\n            row"), "row"),
        (TILED_MATMUL, MATRICES, ("acc[i, j] = 0.0", "pass"), "acc"),
        (ROW_SUMS, [floats(2, 4, 64)], ("total = 0.0", "if w == 0: total = 0.0"), "total"),
        (ROW_SUMS, [floats(2, 4, 64)], ("y[b, w] = total", "y[b, w] += total"), "y"),
        (TWO_LAUNCHES, [floats(3, 32)], ("block_x(n)", "block_x(n - 1)"), None),
    ],
)
def test_a_read_of_what_nothing_wrote(text, inputs, change, buffer):
    [fault] = check(text, *inputs, change=change).faults
    assert fault.kind == "uninitialised" and buffer in (None, fault.buffer)


def test_any_barrier_of_a_default_schedule_is_missed():
    text = "@graph\ndef main(a: f32[64, 96], b: f32[96, 64]): return matmul(a, b)"
    lowered = str(tg.lower(tg.parse(text), "gpusim"))
    parts = lowered.split("barrier()")
    assert len(parts) > 1
    for at in range(1, len(parts)):
        broken = "barrier()".join(parts[:at]) + "pass" + "barrier()".join(parts[at:])
        report = check(broken, floats(64, 96), floats(96, 64))
        assert "race" in {fault.kind for fault in report.faults}


def test_an_access_out_of_bounds_names_its_thread_and_ends_the_run():
    report = check(REVERSE, floats(2, 64), change=("x[b, t]", "x[b, t + b]"))
    [fault] = report.faults
    assert (fault.kind, fault.buffer, fault.element) == ("out of bounds", "x", 64)
    assert (fault.event.block, fault.event.thread) == ((1, 0, 0), (63, 0, 0))
    assert report.result is None


def test_a_barrier_under_a_condition_that_races_is_divergent():
    decided = """flag = alloc(f32[()], scope="shared")
        flag = x[b, 0]
        {}
        if flag > 0.0: barrier()"""
    x = np.ones((1, 64), np.float32)
    assert check(REVERSE, x, change=("barrier()", decided.format("barrier()"))).faults == []
    [fault] = check(REVERSE, x, change=("barrier()", decided.format("pass"))).faults
    assert (fault.kind, fault.line.text) == ("divergent barrier", "if 0.0 < flag:")


STRIDED = """
@kernel
def main(x: f32[2048], y: Out[f32[64]]):
    for t in thread_x(64):
        y[t] = x[INDEX]
"""


@pytest.mark.parametrize(
    ("index", "sectors", "needed"),
    [
        ("t", 4, 4),
        ("63 - t", 4, 4),
        ("t + 1", 5, 4),
        ("t * 2", 8, 4),
        ("t * 32", 32, 4),
        ("7", 1, 1),
    ],
)
def test_sectors_of_a_request(index, sectors, needed):
    [load] = counts(check(STRIDED, floats(2048), change=("INDEX", index)), "x")
    assert (load.requests, load.transactions, load.ideal_transactions) == (
        2,
        2 * sectors,
        2 * needed,
    )
    assert load.touches == [(t, eval(index, {"t": t})) for t in range(64)]


def test_an_aligned_vector_is_one_request_and_any_other_is_one_for_each_lane():
    vectors = STRIDED.replace("f32[64]", "f32[256]").replace(
        "y[t] = x[INDEX]", "for v in vectorized(4): y[t * 4 + v] = x[t * 4 + v + 1]"
    )
    report = check(vectors, floats(2048))
    [store] = counts(report, "y", is_write=True)
    assert (store.width, store.requests, store.transactions, store.efficiency) == (4, 2, 32, 1)
    assert [(each.width, each.ideal_transactions) for each in counts(report, "x")] == [(1, 8)] * 4


@pytest.mark.parametrize(("row", "ways"), [(32, 32), (33, 1), (34, 2), (40, 8)])
def test_padding_a_tile_removes_its_bank_conflicts(row, ways):
    report = check(TRANSPOSE, floats(32, 32), change=("alloc(f32[32, 32]", f"alloc(f32[32, {row}]"))
    [store], [load] = counts(report, "tile", is_write=True), counts(report, "tile")
    assert (store.bank_conflicts, load.requests, load.transactions) == (0, 32, 32 * ways)


def test_lanes_that_read_one_word_do_not_conflict():
    [load] = counts(check(TILED_MATMUL, *MATRICES), "left")
    assert (load.requests, load.bank_conflicts) == (8 * 2 * 48, 0)


@pytest.mark.parametrize(("row", "ways"), [(64, 8), (72, 1), (80, 2)])
def test_ldmatrix_reads_eight_rows_in_a_pass(row, ways):
    report = check(TENSOR_CORES, *HALVES, change=("alloc(f16[16, 64]", f"alloc(f16[16, {row}]"))
    [left], [right] = counts(report, "a"), counts(report, "b")
    assert (left.requests, left.ideal_transactions, left.transactions) == (4, 16, 16 * ways)
    assert (right.ideal_transactions, right.bank_conflicts) == (8, 0)


def test_some_blocks_are_watched_but_all_run():
    x = floats(9, 64)
    report = check(REVERSE, x, blocks=2)
    np.testing.assert_array_equal(report.result, x[:, ::-1])
    [launch] = next(iter(report.kernels.values())).launches
    assert (launch.grid, launch.block, launch.checked_blocks) == ((9, 1, 1), (64, 1, 1), 2)
    assert (counts(report, "x")[0].requests, report.faults) == (4, [])
    in_the_last = ("row[t] = x[b, t]", "if b + t < 71: row[t] = x[b, t]")
    assert found(check(REVERSE, x, change=in_the_last, blocks=2)) == {("uninitialised", "row")}


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "cpu"}, "Only the simulator can check"),
        ({"kernels": ["absent"]}, "There is no GPU kernel 'absent'"),
        ({"blocks": 0}, "from 1 up"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(tg.Error, match=cause):
        check(REVERSE, floats(1, 64), **options)


@pytest.mark.parametrize(
    ("block", "thread", "element"),
    [("b", "tx", "x.flat[b * 32 + tx]"), ("tx", "t", "x.flat[tx * 32 + tx_1]")],
)
def test_the_thread_is_called_tx_unless_that_is_something_else(block, thread, element):
    text = f"""
        @kernel
        def main(x: f32[2, 32], y: Out[f32[2, 32]]):
            for {block} in block_x(2):
                for {thread} in thread_x(32):
                    y[{block}, {thread}] = x[{block}, {thread}]
    """
    [load] = counts(check(text, floats(2, 32)), "x")
    assert load.element == element
