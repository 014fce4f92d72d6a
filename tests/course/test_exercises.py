"""Judging: each kind of exercise, each way to go wrong, and the report."""

import json
import os
import signal
import threading
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import tensorglass as tg
from tensorglass import course, ops, passes
from tensorglass.compiler.ir.loops import For, walk
from tensorglass.compiler.ir.operator import OPERATORS
from tensorglass.workbench.course.feedback import feedback_html

SAMPLE = Path(__file__).parents[1] / "samples" / "report_v1.json"

TWO_SUMS = """
@graph
def main(x: f32[6, 6], y: f32[6, 6]):
    t = tanh(x)
    a = sum(t, axes=(0,))
    b = sum(t, axes=(1,))
    c = exp(y)
    d = exp(y)
    e = add(c, d)
    return subtract(a, b), e
"""
NOTHING_TO_DO = "@graph\ndef main(x: f32[3]):\n    return relu(x)"
TWICE = "@graph\ndef main(x: f32[5]):\n    return add(relu(x), relu(x))"


def no_repeats(before, after):
    calls = [(each.op, each.args, each.attrs) for each in after["main"].bindings]
    return "A call is left twice." if len(set(calls)) < len(calls) else None


def merging(**options):
    options = {"cases": [TWO_SUMS, NOTHING_TO_DO, TWICE], "points": 4} | options
    return course.PassExercise("merging", goal=no_repeats, **options)


def merge(function, key=lambda binding: binding.attrs, renames=True):
    seen, twin, kept = {}, {}, []
    for binding in function.bindings:
        if renames:
            binding = replace(binding, args=tuple(twin.get(arg, arg) for arg in binding.args))
        first = seen.setdefault((binding.op, binding.args, key(binding)), binding.result)
        twin[binding.result] = first
        kept += [binding] * (first is binding.result)
    results = tuple(twin.get(each, each) for each in function.results)
    return replace(function, bindings=tuple(kept), results=results)


def ignoring_axes(function):
    return merge(function, key=lambda binding: binding.result.type)


def failed(report):
    return [each.failed for each in report.outcomes]


@pytest.mark.parametrize("answer", [merge, passes.EliminateCommonSubexpr])
def test_any_right_answer_gets_full_marks(answer):
    exercise = merging(generate=lambda random: course.random_graph(random, repeats=0.3, results=2))
    report = exercise.judge(answer, hidden=[TWICE])
    assert (report.marks, report.passed, report.failure) == (4, True, None)
    assert len(report.outcomes) == 3 + 1 + 8


def test_doing_nothing_is_valid_and_equivalent_but_earns_nothing():
    report = merging().judge(lambda function: function)
    assert (report.marks, failed(report)) == (0, ["goal", "", "goal"])
    assert "✓ Validity" in repr(report)
    assert "✓ Equivalence" in repr(report)
    assert "✗ Goal: holds on 1 of 3" in repr(report)


def test_partial_marks_count_the_cases_that_need_work():
    def small_only(function):
        return merge(function) if len(function.bindings) < 4 else function

    assert merging().judge(small_only).marks == 2


def test_a_miscompile_is_shrunk_and_halves_the_marks():
    report = merging().judge(ignoring_axes)
    assert (report.marks, failed(report)) == (1, ["equivalence", "", ""])
    small = tg.parse(report.failure.before)["main"]
    assert [each.op for each in small.bindings] == [ops.sum, ops.sum]
    assert small.params[0].type.shape == (2, 2)
    assert list(report.failure.sections) == ["Inputs", "Expected", "Actual"]
    [step] = report.explore().trace.steps
    assert tg.structural_equal(step.after["main"], ignoring_axes(small))
    assert report == merging().judge(ignoring_axes)


def test_shrinking_keeps_the_symptom():
    # With an axis shortened, this mistake would give another shape and not other values.
    report = merging().judge(lambda function: merge(function, key=lambda binding: None))
    assert "computes something else" in report.failure.message
    assert tg.parse(report.failure.before)["main"].params[0].type.shape == (2, 2)


def test_the_offending_rewrite_is_named_and_weights_are_kept():
    x, y = passes.wildcards("x", "y")
    swap = passes.Rule("swap", before=ops.subtract(x, y), after=ops.add(x, y))
    text = '@graph\ndef main(x: f32[40, 40]):\n    return relu(subtract(tanh(x), const("w")))'
    module = tg.parse(text, {"w": np.ones((40, 40), np.float32)})
    report = merging(cases=[module]).judge(lambda function: passes.rewrite(function, [swap]))
    assert [rule for rule, _, _ in report.failure.rewrites] == ["swap"]
    [step] = course.Report.from_json(report.to_json()).explore().trace.steps
    assert [array.tolist() for array in step.before.constants.values()] == [[[1.0]]]


def test_an_operator_of_ones_own_is_the_same_in_the_case_and_in_the_answer(monkeypatch):
    twice = replace(ops.relu, name="twice", reference=lambda x: 2 * x)
    monkeypatch.setitem(OPERATORS, "twice", twice)

    def expand(binding, graph):
        return ops.add(*binding.args * 2) if binding.op is twice else None

    exercise = course.PassExercise(
        "expanding",
        cases=["@graph\ndef main(x: f32[3]):\n    return twice(x)"],
        goal=lambda before, after: "It is still there." if "twice(" in str(after) else None,
    )
    assert exercise.judge(lambda function: passes.rewrite_bindings(function, expand)).passed


def test_an_undefined_value_leads_to_the_line_that_built_it():
    failure = merging().judge(lambda function: merge(function, renames=False)).failure
    assert failure.failed == "validity"
    assert "d is used before it is defined" in failure.message
    assert "`return replace(function, bindings=tuple(kept), results=results)`" in failure.message


def raises(function):
    print("so far, so good")
    return function.bindings[99]


def loops(function):
    while True:
        pass


def loops_and_swallows(function):
    while True:
        try:
            loops(function)
        except BaseException:
            continue


def hoards(function):
    return [np.empty(10**8, np.uint8) for _ in range(1000)]


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (raises, ["IndexError", "`return function.bindings[99]`", "so far, so good"]),
        (loops, ["still running after 0.3 s", "test_exercises.py, line"]),
        (loops_and_swallows, ["had to be killed"]),
        (hoards, ["more than 512 MB"]),
        (lambda function: os.kill(os.getpid(), signal.SIGSEGV), ["crashed", "Segmentation"]),
        (lambda function: os._exit(0), ["ended its process"]),
        (lambda function: exit(), ["SystemExit"]),
        (lambda function: None, ["returned None"]),
        (lambda function: replace(function, results=(7,)), ["stands where a value"]),
    ],
)
def test_a_mistake_costs_only_its_own_case(mistake, words):
    def answer(function):
        is_first = any(each.op is ops.tanh for each in function.bindings)
        return mistake(function) if is_first else merge(function)

    report = merging(seconds=0.3).judge(answer)
    assert failed(report) == ["validity", "", ""]
    assert all(word in repr(report) for word in words), repr(report)


def test_cases_that_were_not_run_never_pass():
    report = merging(cases=[TWICE] * 3 + [NOTHING_TO_DO] * 2).judge(lambda function: os.abort())
    assert (report.marks, failed(report)) == (0, ["validity"] * 3 + ["not run"] * 2)


def test_an_answer_leaves_nothing_behind():
    def meddles(function):
        type(function).results = property(lambda self: 1 / 0)
        return function

    assert not merging().judge(meddles).passed
    assert merging().judge(merge).passed


def test_an_interrupt_ends_the_check_and_the_next_one_works(tmp_path):
    def sleeps(function):
        (tmp_path / "pid").write_text(str(os.getpid()))
        (tmp_path / "started").touch()
        time.sleep(600)

    def interrupt():
        while not (tmp_path / "started").exists():
            time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        merging().judge(sleeps)
    assert merging().judge(merge).passed
    status = Path(f"/proc/{(tmp_path / 'pid').read_text()}/status")
    assert not status.exists() or "zombie" in status.read_text()


def test_an_answer_that_cannot_be_sent_is_explained():
    lock = threading.Lock()
    report = merging().judge(lambda function: lock and function)
    assert report.marks == 0
    assert "cannot be copied" in report.failure.message


def test_a_broken_case_is_the_teachers_error():
    with pytest.raises(tg.Error, match="given case 2 cannot be used"):
        merging(cases=[TWICE, "@graph\ndef main(:"]).judge(merge)


def used(function):
    return {each.name for each in function.operands()}


@pytest.mark.parametrize(
    ("answer", "outcome", "words"),
    [
        (lambda function: frozenset(used(function)), "", "1 of 1"),
        (lambda function: sorted(used(function)), "validity", "must be a set, but is a list"),
        (lambda function: used(function) - {"x"}, "equivalence", "should be `{'relu', 'x'}`"),
        (lambda function: used(function) | {"z"}, "goal", "Safe, but not precise"),
    ],
)
def test_an_analysis_is_safe_and_then_precise(answer, outcome, words):
    exercise = course.AnalysisExercise(
        "uses", cases=[NOTHING_TO_DO], expected=used, is_safe=lambda got, right: got >= right
    )
    report = exercise.judge(answer)
    assert failed(report) == [outcome]
    assert words in repr(report)


RUNNING_SUM = """
@kernel
def running(x: f32[8, 8], y: Out[f32[8, 8]]):
    for i in range(8):
        for j in range(8):
            y[i, j] = x[i, j] + (y[i, j - 1] if j > 0 else 0.0)
"""


def is_threaded(before, after):
    loops = [each for each in walk(after.body) if isinstance(each, For)]
    return None if any(each.kind == "parallel" for each in loops) else "No loop is parallel."


@pytest.mark.parametrize(
    ("answer", "outcome"),
    [
        (lambda schedule: schedule.parallel("i"), ""),
        (lambda schedule: schedule.parallel("j"), "validity"),
        (lambda schedule: schedule.kernel, "validity"),
        (lambda schedule: tg.Schedule(schedule.parallel("i").kernel), "validity"),
        (lambda schedule: schedule.split("j", 4), "goal"),
    ],
)
def test_a_schedule_is_legal_and_reaches_its_goal(answer, outcome):
    report = course.ScheduleExercise("threads", cases=[RUNNING_SUM], goal=is_threaded).judge(answer)
    assert failed(report) == [outcome], repr(report)
    if outcome == "goal":
        assert "j_inner" in str(report.explore().trace.steps[0].after)


def stacked(buffers):
    return np.cumsum([0] + [size for _, _, size in buffers])[:-1]


@pytest.mark.parametrize(
    ("answer", "outcome", "buffers_left"),
    [
        (tg.pack_buffers, "", None),
        (lambda buffers: buffers.clear() or [], "validity", 1),
        (lambda buffers: [0.5] * len(buffers), "validity", 1),
        (lambda buffers: [0] * len(buffers), "equivalence", 2),
        (stacked, "goal", 3),
    ],
)
def test_a_plan_is_checked_and_shrunk(answer, outcome, buffers_left):
    chain = [(step, step + 2, 64) for step in range(9)]
    exercise = course.PlannerExercise("chain", cases=[chain], most_bytes=lambda buffers: 128)
    report = exercise.judge(answer)
    assert failed(report) == [outcome]
    if outcome:
        assert len(report.failure.sections["Buffers"].splitlines()) == 1 + buffers_left


def test_validate_refuses_a_weak_exercise_or_a_wrong_solution(capsys):
    exercise = merging()
    course.answer(exercise)(merge)
    course.validate("merging", wrong=[ignoring_axes])
    assert "These do not: doing nothing, ignoring_axes" in capsys.readouterr().out

    merging(cases=[TWICE])
    with pytest.raises(tg.Error, match="ignoring_axes gets full marks"):
        course.validate("merging", wrong=[ignoring_axes])
    course.check("merging", hidden=[TWO_SUMS])
    course.validate("merging", wrong=[ignoring_axes])

    merging(cases=[NOTHING_TO_DO])
    with pytest.raises(tg.Error, match="Doing nothing gets full marks"):
        course.validate("merging")
    course.answer(merging())(ignoring_axes)
    with pytest.raises(tg.Error, match="solution does not get full marks"):
        course.validate("merging")


def test_a_missing_answer_or_exercise_says_what_to_do():
    course.PassExercise("unanswered", cases=[TWICE], goal=no_repeats)
    report = course.check("unanswered")
    assert (report.marks, report.passed) == (0, False)
    assert '@course.answer("unanswered")' in report.failure.message
    with pytest.raises(tg.Error, match="Did you mean unanswered"):
        course.check("unanswerd")


def test_text_stays_text_and_hints_open_in_turn():
    def shouts(function):
        print("<script>")
        raise ValueError("<img src=x>")

    html = feedback_html(merging(hints=["<b>one", "two"]).judge(shouts))
    assert not any(tag in html for tag in ("<script", "<img", "<b>one"))
    assert "</details>" not in html[html.index("Hint 1") : html.index("Hint 2")]


def test_a_stored_report_exports_its_counterexample(tmp_path):
    report = course.Report.from_json(json.loads(SAMPLE.read_text(encoding="utf-8")))
    assert report._repr_mimebundle_()["text/plain"] == "1.0"
    report.explore().export(tmp_path / "failure.html")
    assert "Tensorglass report" in (tmp_path / "failure.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("seed", range(10))
def test_random_graphs_are_well_typed(seed):
    operators = ["matmul", "softmax", "mean", "transpose", "maximum", "exp"]
    text = course.random_graph(
        np.random.default_rng(seed), operators, length=20, repeats=0.2, constants=0.3, results=3
    )
    main = tg.parse(text)["main"]
    assert (len(main.bindings), len(main.results)) == (20, 3)


def test_source_shows_a_file_or_a_definition():
    shown = course.source("compiler/ir/graph.py", "Binding.result")
    assert shown.text.split()[:3] == ["@property", "def", "result(self)"]
    assert "-&gt;" in shown._repr_html_()
    assert "class Explorer" in course.source("workbench/python/widgets/explorer.py").text
    with pytest.raises(tg.Error, match="Did you mean Binding"):
        course.source("compiler/ir/graph.py", "Bindings")
    with pytest.raises(tg.Error, match="no source file"):
        course.source("compiler/nothing.py")
