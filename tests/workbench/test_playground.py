"""The playground's requests: schedules, the order of accesses, and measurements."""

import os
import random
import time
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from support.playground import KERNELS, MODEL

import tensorglass as tg
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.compiler.arith.expr import Var
from tensorglass.compiler.ir.accesses import accesses, flat_index
from tensorglass.compiler.ir.loops import For, If, Store
from tensorglass.workbench.session.playground.controls import Controls
from tensorglass.workbench.session.playground.stopwatch import Job, Stopwatch
from tensorglass.workbench.session.playground.subject import naive_kernels, subject_of
from tensorglass.workbench.session.playground.timeline import Timeline
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.playground import VIEW

ROUNDS = 20 if os.environ.get("TENSORGLASS_TEST_FULL") else 4
SWITCHES = ("accumulate", "vectorize", "unroll", "parallel")


def playground(program):
    """Returns a function that asks about the program's busiest kernel."""
    session = session_of(tg.trace(program))
    kernel = VIEW.ask(session, "kernels", {"branch": 0})[0]["name"]

    def ask(request="arrange", params=(), **settings):
        question = {"branch": 0, "kernel": kernel, "settings": settings}
        return VIEW.ask(session, request, question | dict(params))

    return ask


def schedule_from(answer, kernel):
    names = {"tg": tg}
    exec(answer["result"]["python"], names)
    return names["schedule"](kernel)


def until_done(poll):
    while None in (results := poll()):
        time.sleep(0.05)
    return results


def test_the_controls_make_a_register_tile_that_copies_out_as_python():
    answer = playground(KERNELS["matmul"])(tiles={"i": 3, "j": 4}, switches=SWITCHES)
    assert answer["refusals"] == {}
    order = [name for _, name in answer["order"]]
    assert order == ["i_outer", "j_outer", "k", "i_inner", "j_inner"]
    schedule = schedule_from(answer, KERNELS["matmul"])
    assert str(schedule) == answer["result"]["text"]
    for line in ("alloc(f32[3, 4])", "j_inner in vectorized", "i_inner in unrolled", "parallel("):
        assert line in str(schedule)
    a, b = (np.random.default_rng(0).random(shape, np.float32) for shape in [(7, 12), (12, 20)])
    product = tg.VirtualMachine(tg.compile(schedule.kernel))["main"](a, b)
    np.testing.assert_allclose(product, a @ b, rtol=1e-5)


def test_an_illegal_order_is_refused_with_its_dependence():
    ask = playground(KERNELS["stencil"])
    answer = ask(order=["j", "i"])
    assert answer["result"] is None
    assert "writes y[i, j], and a later one reads y[i - 1, j + 1]" in answer["refusals"]["order"]
    # A tile that cannot go innermost stays beside its loop, and a refused switch is left out.
    answer = ask(tiles={"i": 2}, switches=["parallel"])
    assert [name for _, name in answer["order"]] == ["i_outer", "i_inner", "j"]
    assert "cannot be parallel" in answer["refusals"]["parallel"]
    assert "parallel" not in answer["result"]["python"]


def random_schedules(program, rounds=ROUNDS):
    """Yields each kernel's subject with schedules from random positions of the controls."""
    session, dice = session_of(tg.trace(program)), random.Random(0)
    for name in naive_kernels(session.trace(0)):
        subject = subject_of(session, 0, name)
        for _ in range(rounds):
            switches = frozenset(each for each in SWITCHES if dice.random() < 0.5)
            loops = [
                each.var.name for each in subject.arrangement(Controls((), (), switches)).untiled
            ]
            tiles = tuple((loop, dice.choice([2, 3, 4])) for loop in loops if dice.random() < 0.4)
            order = list(subject.arrangement(Controls(tiles, (), switches)).order)
            dice.shuffle(order)
            yield subject, subject.arrangement(Controls(tiles, tuple(order), switches)).schedule


@pytest.mark.parametrize("program", [MODEL, *map(KERNELS.__getitem__, ["stencil", "triangle"])])
def test_no_position_of_the_controls_changes_the_result(program):
    values = np.random.default_rng(0)
    for subject, schedule in random_schedules(program):
        sizes = dict.fromkeys(subject.naive.sizes, 5)
        shapes = [[evaluate_dim(dim, sizes) for dim in each.shape] for each in subject.naive.inputs]
        inputs = [values.random(shape, np.float32) for shape in shapes]
        actual = tg.VirtualMachine(tg.compile(schedule.kernel))["main"](*inputs)
        np.testing.assert_allclose(actual, tg.interpret(subject.naive, *inputs), rtol=1e-4)


@cache
def as_python(expr):
    return compile(str(expr), "<expression>", "eval")


@cache
def positions_in(store):
    return [(each, flat_index(each.element)) for each in accesses((store,))]


def run_plainly(body, values, lanes=({},)):
    """The accesses in order, by running the loops in Python. Lanes go together at each store."""

    def value(expr, lane):
        return eval(as_python(expr), {}, values | lane)

    for stmt in body:
        if isinstance(stmt, For):
            counts = range(value(stmt.extent, lanes[0])) if lanes else ()
            if stmt.kind == "vectorized":
                wide = [lane | {stmt.var.name: at} for at in counts for lane in lanes]
                yield from run_plainly(stmt.body, values, wide)
            else:
                for at in counts:
                    yield from run_plainly(stmt.body, values | {stmt.var.name: at}, lanes)
        elif isinstance(stmt, If):
            for side, holds in ((stmt.body, True), (stmt.orelse, False)):
                active = [lane for lane in lanes if value(stmt.condition, lane) == holds]
                yield from run_plainly(side, values, active)
        elif isinstance(stmt, Store):
            for lane in lanes:
                for access, position in positions_in(stmt):
                    if all(value(each, lane) for each in access.place.conditions):
                        yield access.buffer.name, value(position, lane)


@pytest.mark.parametrize("name", ["matmul", "stencil", "triangle"])
def test_the_timeline_has_the_accesses_in_the_order_in_which_the_loops_make_them(name):
    for _, schedule in random_schedules(KERNELS[name], rounds=ROUNDS * 10):
        timeline = Timeline(schedule.kernel, {Var("n"): 5})
        events, firsts = [], {}
        for statement in timeline.statements:
            running = timeline.running(statement, np.arange(timeline.length))
            for number, access in enumerate(statement.accesses):
                buffer = access.buffer.name
                touches = zip(*timeline.touched(access, *running), strict=True)
                events += [(when, number, (buffer, at)) for when, at in touches]
                for when, at in zip(*timeline.first_touches(statement, access), strict=True):
                    firsts[buffer, at] = min(when, firsts.get((buffer, at), when))
        events.sort()
        assert [event for *_, event in events] == [*run_plainly(schedule.kernel.body, {"n": 5})]
        assert firsts == {event: when for when, _, event in reversed(events)}


def test_strides_follow_the_innermost_loop():
    ask = playground(KERNELS["matmul"])

    def strides(order):
        return {each["name"]: each["stride"] for each in ask(order=order)["result"]["buffers"]}

    assert strides([*"ijk"]) == {
        "a": "stride 1 along k",
        "b": "stride 20 along k",
        "c": "stride 0 along k",
    }
    assert strides([*"jki"]) == {
        "a": "stride 12 along i",
        "b": "stride 0 along i",
        "c": "stride 20 along i",
    }
    table = playground(KERNELS["lookup"])()["result"]["buffers"][1]
    assert (table["name"], table["stride"]) == ("table", "data decides the index")


def test_the_player_steps_from_store_to_store():
    ask = playground(KERNELS["matmul"])
    moment = ask("moment", {"time": 3 * 20 * 13 + 2 * 13 + 1 + 5, "way": 1}, sizes={"n": 8})
    assert moment["counters"] == ["i = 3", "j = 2", "k = 5"]
    assert [each["now"] for each in moment["marks"]] == [[3 * 12 + 5], [5 * 20 + 2], [3 * 20 + 2]]

    ask, moments = playground(KERNELS["triangle"]), [{"next": 0}]
    for _ in range(5):
        moments.append(ask("moment", {"time": moments[-1]["next"], "way": 1}))
    assert [each["store"] for each in moments[1:]] == [0, 1, 2, 0, 1]
    assert all(early["time"] < late["time"] for early, late in pairwise(moments[1:]))


@pytest.mark.parametrize("size", [0, -1, 2.5, None, 10**12])
def test_a_bad_size_is_refused(size):
    with pytest.raises(tg.Error, match="n cannot be"):
        playground(KERNELS["matmul"])(sizes={"n": size})


def test_sizes_that_would_fill_the_memory_are_not_run():
    ask = playground(KERNELS["matmul"])
    assert "limit" in ask(sizes={"n": 10**9})["result"]["problem"]
    with pytest.raises(tg.Error, match="GB"):
        ask("measure", {"client": "a"}, sizes={"n": 10**9})


@pytest.mark.parametrize("name", ["matmul", "stencil", "lookup"])
def test_measurements_are_checked(name):
    ask = playground(KERNELS[name])
    settings = {"tiles": {"i": 2}, "sizes": {"n": 6}}
    results = until_done(lambda: [*ask("measure", {"client": "a"}, **settings)["results"].values()])
    measured = [each for each in results if "error" not in each]
    assert len(measured) == (2 if name == "stencil" else 3)  # no strategy fits a dependence
    for result in measured:
        assert (result["fault"], result["reference"]) == (None, "the interpreter")
        assert result["median"] > 0


@pytest.fixture
def stopwatch():
    stopwatch = Stopwatch()
    yield stopwatch
    stopwatch.stop()


QUICK = str(KERNELS["triangle"])
ENDLESS = QUICK.replace("range(i + 1)", f"range({2**60})").replace("x[i, k]", "x[i, k % 7]")


def test_a_wrong_result_is_reported(stopwatch):
    wrong = Job(QUICK.replace("total + x", "total - x"), QUICK, (), "cpu")
    [result] = until_done(lambda: stopwatch.poll([wrong], "a"))
    assert "7 of 7" in result["fault"]


def test_an_endless_kernel_is_stopped(stopwatch):
    endless = Job(ENDLESS, QUICK, (), "cpu", seconds=1)
    [result] = until_done(lambda: stopwatch.poll([endless], "a"))
    assert "Stopped after 1 s" in result["error"]


def test_a_newer_job_takes_the_place_of_an_endless_one(stopwatch):
    assert stopwatch.poll([Job(ENDLESS, QUICK, (), "cpu", seconds=10**6)], "a") == [None]
    [result] = until_done(lambda: stopwatch.poll([Job(QUICK, QUICK, (), "cpu")], "a"))
    assert result["fault"] is None


def test_a_schedule_is_the_starting_point_and_has_a_static_form():
    explorer = tg.playground(tg.Schedule(KERNELS["matmul"]).split("j", 4))
    html = explorer._repr_mimebundle_()[0]["text/html"]
    assert "for j_inner in range(4)" in html
    assert "data:image/png" in html
    subject = subject_of(session_of(explorer.trace), 0, "matmul")
    assert tg.structural_equal(subject.naive, KERNELS["matmul"])
    assert ".split('j', 4" in subject.to_python(subject.start)
    explorer.close()
