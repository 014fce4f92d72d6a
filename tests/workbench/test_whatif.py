"""The requests of the what-if and decisions views."""

import json
import sys

import pytest
from support.check_pass import main

import tensorglass as tg
from tensorglass import passes
from tensorglass.workbench.session.session import session_of
from tensorglass.workbench.views.registry import find_view

TEXT = main(
    "x: f32[8, 16], w: f32[16, 16]",
    "p = x @ w; y = relu(p); e = softmax(y); f = exp(e); z = f + f; return z",
)


@pytest.fixture
def session():
    return session_of(tg.trace(tg.parse(TEXT)))


def ask(session, request, view="whatif", **params):
    return json.loads(json.dumps(find_view(view).ask(session, request, params)))


def change(session, request, **params):
    """Edit the branch that the linked state is on."""
    return ask(session, request, branch=session.state["branch"], **params)["branch"]


def step(session, name):
    return session.trace(session.state["branch"]).step_names.index(name)


def plan(session):
    return ask(session, "plan", branch=session.state["branch"])["rows"]


def statuses(session):
    return [(row["name"], row["status"]) for row in plan(session)]


def test_a_pass_goes_off_and_on_again(session):
    names, fuse = [row["name"] for row in plan(session)], step(session, "FuseOps")
    assert change(session, "without", step=fuse) == session.state["branch"] == 1
    expected = ["reused"] * fuse + ["off"] + ["rerun"] * (len(names) - fuse - 1)
    assert statuses(session) == list(zip(names, expected, strict=True))
    assert change(session, "restore", entry=fuse) == 0
    assert change(session, "without", step=fuse) == 1  # made once

    change(session, "without", step=step(session, "PackWeights"))
    last = change(session, "restore", entry=fuse)
    assert [name for name, _ in statuses(session)] == names
    assert [name for name, status in statuses(session) if status == "off"] == ["PackWeights"]
    assert session.trace(last).executable.stats() == session.trace(0).executable.stats()


def test_essential_passes_say_why(session):
    reasons = {row["name"]: row["essential"] for row in plan(session) if row["essential"]}
    assert len(set(reasons.values())) == len(reasons) == 8
    with pytest.raises(tg.Error, match="depends on LowerOperators"):
        change(session, "without", step=step(session, "LowerOperators"))
    with pytest.raises(tg.Error, match="there already"):
        change(session, "move", step=3, after=2)
    assert len(session.branches) == 1


def test_the_rows_follow_moves_and_insertions(session):
    change(session, "move", step=0, after=3)
    change(session, "insert", name="ScheduleKernels", after=None, is_builtin=True)
    branch = change(session, "move", step=step(session, "FoldConstant"), after=0)
    assert [row["name"] for row in plan(session)] == session.trace(branch).step_names
    marked = [(row["name"], row["change"]) for row in plan(session) if row["change"]]
    assert marked == [
        ("ScheduleKernels", "inserted"),
        ("FoldConstant", "moved"),
        ("InferType", "moved"),
    ]


def test_a_pass_that_fails_leaves_a_usable_branch(session):
    @passes.module_pass
    def Quits(module):
        sys.exit("no luck")

    assert {"name": "Quits", "problem": None} in ask(session, "insertable")["users"]
    broken = change(session, "insert", name="Quits", after=3)
    assert statuses(session)[3:6] == [
        ("DeadCodeElimination", "reused"),
        ("Quits", "failed"),
        ("FoldShapes", "not run"),
    ]
    assert ask(session, "differences", left=0, right=broken) == {}
    assert ask(session, "kernels", left=0, right=broken) is None
    assert "Quits failed" in find_view("whatif").static(session, session.state)
    mended = change(session, "without", step=4)
    assert ask(session, "kernels", left=0, right=mended) == []


def test_an_edit_is_checked_then_applied(session):
    after = step(session, "FuseOps")
    text = ask(session, "text", branch=0, after=after, function="fused_matmul_relu")["text"]

    def check(edited):
        return ask(session, "problems", branch=0, after=after, text=edited)

    assert check(text + "# a comment") == {"problems": [], "changed": []}
    typo = text.replace("= relu(", "= rleu(")
    [problem] = check(typo)["problems"]
    line, start, end = problem["span"]
    assert typo.splitlines()[line - 1][start:end].startswith("rleu")
    assert "Did you mean relu" in problem["message"]
    assert check(text.replace("x0: ", "extra: f32[1], x0: "))["problems"]  # main no longer fits
    with pytest.raises(tg.Error, match="rleu"):
        change(session, "edit", text=typo, after=after)

    branch = change(session, "edit", text=text.replace("= relu(", "= abs("), after=after)
    assert session.trace(branch).steps[session.state["step"]].name == "EditIR"
    assert ask(session, "summary", branch=branch)["reusedSteps"] == after + 1
    [row] = ask(session, "kernels", left=0, right=branch)
    assert row["left"] == row["right"] == [["fused_matmul_relu", 1]]


def test_an_edit_keeps_the_constants_themselves():
    trace = tg.trace(tg.examples.stroke_classifier())
    branch = trace.editing(str(trace.source).replace("relu(", "abs("), after=None)
    assert branch.steps[0].after["main"].constants() == trace.source["main"].constants()


def test_forbidding_a_fusion_from_its_decision(session):
    def decisions(branch):
        rows = ask(session, "rows", "decisions", branch=branch, start=0)["rows"]
        return {row["subject"]: row for row in rows if row["topic"] == "fusion"}

    taken, refused = decisions(0)["p"], decisions(0)["y"]
    assert (taken["outcome"], taken["override"], taken["node"]) == ("taken", "forbid", "main/p")
    assert (refused["outcome"], refused["override"]) == ("refused", None)
    assert "512 bytes" in refused["reason"]

    branch = change(session, "forbid", value="p")
    changes = ask(session, "differences", left=0, right=branch)
    assert (changes["Kernels"], changes["Intermediate bytes"]) == ("+1", f"+{8 * 16 * 4}")
    [row] = ask(session, "kernels", left=0, right=branch)
    assert row["left"] == [["fused_matmul_relu", 1]]
    assert row["right"] == [["matmul_kernel", 1], ["relu_kernel", 1]]
    assert [session.origins.span(each).line for each in row["origins"]] == [3, 4]

    assert decisions(branch)["p"]["override"] == "allow"
    change(session, "forbid", value="f")
    allowed = decisions(change(session, "allow", value="p"))
    assert (allowed["p"]["outcome"], allowed["f"]["outcome"]) == ("taken", "refused")


def test_symbolic_intermediates_are_a_formula():
    mod = tg.parse(main("x: f32[n, 4]", "a = exp(x); b = abs(a); c = tanh(b); return c"))
    session = session_of(tg.trace(mod))
    measures = ask(session, "summary", branch=change(session, "forbid", value="a"))["measures"]
    assert (measures["Workspace bytes"], measures["Intermediate bytes"]) == ("0", "n * 16")
    for left, right, expected in [(0, 1, "+n * 16"), (1, 0, "-n * 16"), (1, 1, "same")]:
        assert ask(session, "differences", left=left, right=right)["Intermediate bytes"] == expected


def test_an_edge_from_an_opaque_call_has_a_reason():
    kernel = "@kernel\ndef mine(x: f32[1], y: Out[f32[4]]):\n for i in range(4): y[i] = x[0]\n"
    mod = tg.parse(kernel + main("x: f32[1]", "a = mine(x); b = exp(a); return b"))
    rows = ask(session_of(tg.trace(mod)), "rows", "decisions", branch=0, start=0)["rows"]
    assert [row["reason"] for row in rows if row["subject"] == "a"] == [
        "mine is not fused into exp, so 16 bytes go to memory: mine is opaque to fusion."
    ]


def test_static_forms_keep_names_as_text(session):
    @passes.module_pass(name="<script>")
    def Talks(module):
        passes.remark("<img src=x>")
        return module

    change(session, "insert", name="<script>", after=None)
    for view, shown in [("whatif", "&lt;script&gt;"), ("decisions", "&lt;img src=x&gt;")]:
        assert shown in find_view(view).static(session, session.state)
