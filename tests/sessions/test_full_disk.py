"""With no room for files, compiling works, and saving says why it fails and loses nothing."""

import os
import resource
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from support.native import assert_close, floats

import tensorglass as tg
from tensorglass.compiler.codegen import cache_filler
from tensorglass.compiler.records.logs import append_records, load_records, pick_best

SAMPLE_LOG = Path(__file__).parents[1] / "samples" / "tuning_v1.jsonl"


@contextmanager
def room_for(size):
    """No file may grow past this size. That includes pytest's file of what is printed."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def trace():
    text = '@graph\ndef main(x: f32[16384]):\n    return x + const("w")'
    return tg.trace(tg.parse(text, {"w": floats(16384)}))


@pytest.mark.parametrize("room", [0, 200])
def test_compiling_needs_neither_the_cache_nor_temporary_files(room, tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORGLASS_CACHE", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    monkeypatch.setattr(cache_filler, "default_thread_count", lambda: 2)
    results = ", ".join(f"x * {number}.5" for number in range(6))
    module, x = tg.parse(f"@graph\ndef main(x: f32[7]):\n    return {results}"), floats(7)
    with room_for(room):
        actual = tg.VirtualMachine(tg.compile(module))["main"](x)
    assert_close(actual, tuple(x * (number + 0.5) for number in range(6)))
    assert not list(tmp_path.iterdir())


def export_report(trace, path):
    with closing(tg.explore(trace)) as explorer:
        explorer.export(path)


@pytest.mark.parametrize(
    ("save", "old_file"),
    [
        (lambda trace, path: trace.executable.save(path), "saved"),
        (lambda trace, path: trace.executable.export_c(path), "saved/model.h"),  # The new one fits.
        (export_report, "saved"),
    ],
    ids=["executable", "C", "report"],
)
def test_a_save_that_does_not_fit_leaves_the_old_files(save, old_file, trace, tmp_path):
    (tmp_path / old_file).parent.mkdir(exist_ok=True)
    (tmp_path / old_file).write_text("old")
    before = contents(tmp_path)
    with pytest.raises(tg.Error, match=r"(?s)Cannot write .*saved.*Free some"), room_for(30_000):
        save(trace, tmp_path / "saved")
    assert contents(tmp_path) == before


def test_a_log_takes_a_batch_whole_or_not_at_all(tmp_path):
    log, records = tmp_path / "log.jsonl", load_records(SAMPLE_LOG)
    append_records(log, records)
    before = contents(tmp_path)
    with pytest.raises(tg.Error, match="Free some"), room_for(os.path.getsize(log) + 20):
        append_records(log, records)
    with pytest.raises(tg.Error, match="Free some"), room_for(20):
        pick_best(records, log)
    assert contents(tmp_path) == before
