"""What a student, and then the teacher, sees of a pass that is written without the rewriter."""

import ctypes
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from support.chromium import browser
from support.harness import Bench

import tensorglass as tg
from tensorglass import course
from tensorglass.compiler.diagnostics.progress import listening_to_progress
from tensorglass.workbench.course.judging.rewrites import inferred_rewrites
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

HEAD = "@graph\ndef main(x: f32[3, 3], y: f32[3, 3]):\n    "
TWO_SUMS = HEAD + "a = sum(x, axes=(0,))\n    b = sum(x, axes=(1,))\n    return subtract(a, b)"


def exercise(**options):
    options = {"cases": [TWO_SUMS], "goal": lambda before, after: None} | options
    return course.PassExercise("sums", **options)


def merges_whatever_the_axes(function):
    first, twins, kept = {}, {}, []
    for binding in function.bindings:
        binding = replace(binding, args=tuple(twins.get(arg, arg) for arg in binding.args))
        twins[binding.result] = first.setdefault((binding.op, binding.args), binding.result)
        kept += [binding] * (twins[binding.result] is binding.result)
    return replace(function, bindings=tuple(kept), results=tuple(map(twins.get, function.results)))


def test_the_wrong_merge_is_named_and_a_saved_notebook_keeps_the_whole_program():
    report = exercise().judge(merges_whatever_the_axes)
    assert "your pass: sum(x, axes=(1,)) -> sum(x, axes=(0,))" in repr(report)
    session = session_of(course.Report.from_json(report.to_json()).explore().trace)
    saved = find_view("diff").static(session, session.state)
    assert saved.count("def main(") == saved.count("a: f32[2] = sum(x, axes=(0,))") == 1
    assert "-     b: f32[2] = sum(x, axes=(1,))" in saved


@pytest.mark.parametrize(
    ("before", "after", "rewrites"),
    [
        ("relu(exp(x)), abs(y)", "relu(tanh(x)), abs(y)", [("exp(x)", "tanh(x)")]),
        ("subtract(x, y)", "subtract(y, x)", [("subtract(x, y)", "subtract(y, x)")]),
        ("relu(add(x, 1.0))", "relu(add(x, 2.0))", [("add(x, 1.0)", "add(x, 2.0)")]),
        ("exp(negative(abs(x)))", "exp(x)", [("negative(abs(x))", "x")]),
        ("negative(tanh(exp(x)))", "abs(exp(x))", [("negative(tanh(exp))", "abs(exp)")]),
        ("add(exp(x), exp(x))", "add(exp(x), exp(x))", []),
    ],
)
def test_a_rewrite_is_found_where_the_programs_part(before, after, rewrites):
    found = inferred_rewrites(*(tg.parse(f"{HEAD}return {each}") for each in (before, after)))
    assert [(each.before, each.after) for each in found] == rewrites


def test_invalid_ir_opens_as_a_failed_pass_and_not_as_no_change():
    report = exercise().judge(lambda function: replace(function, bindings=function.bindings[1:]))
    with Bench(browser(), session_of(report.explore().trace), ["pipeline", "diff"]) as bench:
        failure = bench.page.locator(".tg-failure")
        expect(failure).to_contain_text("your answer failed")
        expect(failure).to_contain_text("a is used before it is defined")
        expect(bench.view("diff")).to_contain_text("a: f32[")
        assert not bench.errors


def test_a_hang_in_native_code_is_told_before_the_other_cases_run(monkeypatch, tmp_path):
    def hangs_once(function):
        if (tmp_path / "told").exists():
            return function
        lock = ctypes.byref(ctypes.c_int())
        ctypes.CDLL(None).pthread_spin_init(lock, 0)
        while True:
            ctypes.CDLL(None).pthread_spin_lock(lock)

    def listen(news):
        if "given case 1 failed. It ran out of time" in news:
            (tmp_path / "told").touch()

    showing = "tensorglass.workbench.course.judging.worker.showing_progress"
    monkeypatch.setattr(showing, lambda title: listening_to_progress(listen))
    report = exercise(cases=[TWO_SUMS] * 2, seconds=0.3).judge(hangs_once)
    assert [each.failed for each in report.outcomes] == ["validity", ""]
