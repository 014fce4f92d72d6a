"""Patterns, rules, and the bookkeeping that the rewriter does for them."""

import numpy as np
import pytest
from support.check_pass import check_pass, main, parse

import tensorglass as tg
from tensorglass.compiler import ops
from tensorglass.compiler.passes import Rule, any_constant, rewrite, rewrite_bindings, wildcards

x, y, a, b = wildcards("x", "y", "a", "b")
c = any_constant("c")
XY = "x: f32[4], y: f32[4]"
EXPS = ops.multiply(ops.exp(x), ops.exp(y))
MERGE_EXPS = Rule("merge-exps", EXPS, ops.exp(ops.add(x, y)))


def pass_of(*rules, once=False):
    return tg.passes.graph_pass(name="Mine")(lambda function: rewrite(function, rules, once=once))


def lines_of(module):
    return {b.result.name: [span.line for span in b.origins] for b in module["main"].bindings}


def test_a_rewrite_keeps_the_name_removes_the_dead_and_hands_on_origins():
    record = check_pass(
        pass_of(MERGE_EXPS),
        main(XY, "p = exp(x); q = exp(y); r = multiply(p, q); s = relu(r); return s"),
        main(XY, "add = add(x, y); r = exp(add); s = relu(r); return s"),
    )
    assert lines_of(record.after) == {"add": [3, 4, 5], "r": [3, 4, 5], "s": [6]}
    [fired] = record.rewrites
    assert str(fired) == "merge-exps: multiply(exp(x), exp(y)) -> exp(add(x, y))"
    assert [span.line for span in fired.origins] == [3, 4, 5]


def test_an_inner_value_with_other_users_stays_and_a_guard_can_tell():
    before = main(XY, "p = exp(x); q = exp(y); r = multiply(p, q); return r, p")
    expected = main(XY, "p = exp(x); add = add(x, y); r = exp(add); return r, p")
    check_pass(pass_of(MERGE_EXPS), before, expected)

    def alone(match):
        return not any(map(match.has_other_users, EXPS.args))

    careful = pass_of(Rule("careful", EXPS, MERGE_EXPS.after, when=alone))
    check_pass(careful, before)
    twice_within = main(XY, "p = exp(x); r = multiply(p, p); return r")
    check_pass(careful, twice_within, main(XY, "add = add(x, x); r = exp(add); return r"))


@pytest.mark.parametrize(
    ("pattern", "call", "matches"),
    [
        (ops.add(x, x), "add(v, v)", True),
        (ops.add(x, x), "add(v, w)", False),
        (ops.add(ops.add(x, c), c), "add(add(v, 2.0), 2.0)", True),
        (ops.add(ops.add(x, c), c), "add(add(v, 2.0), 3.0)", False),
        (ops.add(x, c), "add(v, w)", False),
        (ops.add(ops.exp(x), x), "add(v, exp(v))", True),
        (ops.subtract(ops.exp(x), x), "subtract(v, exp(v))", False),
        (ops.subtract(ops.add(x, y), x), "subtract(add(v, w), w)", True),
        (ops.add(x, 0.1), "add(0.1, v)", True),
        (ops.add(x, 2), "add(v, f32([[2.0]]))", True),
        (ops.add(x, 2), "add(v, f32([[[2.0]]]))", False),
        (ops.add(x, 2), "add(v, f32([2.0, 2.0]))", False),
        (ops.add(x, 0), "add(v, -0.0)", False),
        (ops.add(x, np.float32([1, 2])), "add(v, f32([1.0, 2.0]))", True),
        (ops.softmax(x), "softmax(v, axis=1)", True),
        (ops.softmax(x), "softmax(v, axis=0)", False),
        (ops.softmax(x, axis=-2), "softmax(v, axis=0)", True),
        (ops.softmax(x, axis=5), "softmax(v, axis=0)", False),
        (ops.softmax(ops.softmax(x, a), a), "softmax(softmax(v, axis=0), axis=0)", True),
        (ops.softmax(ops.softmax(x, a), a), "softmax(softmax(v, axis=0), axis=1)", False),
        (ops.reshape(x, shape=(a, 1)), "reshape(v, shape=(4, 1))", True),
        (ops.reshape(x, shape=(a, a)), "reshape(v, shape=(4, 1))", False),
        (ops.reshape(x, shape=(a, b)), "reshape(v, shape=(4,))", False),
        (ops.concat(x, y), "concat(v, w, v)", False),
    ],
)
def test_what_matches(pattern, call, matches):
    found = []
    module = parse(main("v: f32[2, 2], w: f32[2, 2]", f"return {call}"))
    assert pass_of(Rule("look", pattern, after=found.append))(module) is module
    assert bool(found) == matches


def test_new_bindings_are_rewritten_too():
    unfold = Rule("unfold", ops.subtract(x, y), ops.add(x, ops.negative(y)))
    cancel = Rule("cancel", ops.negative(ops.negative(x)), x)
    before = main(XY, "n = negative(y); d = subtract(x, n); return d")
    record = check_pass(pass_of(unfold, cancel), before, main(XY, "d = add(x, y); return d"))
    assert [each.rule for each in record.rewrites] == ["unfold", "cancel"]


@pytest.mark.parametrize(
    "after", [ops.add(y, x), ops.add(ops.add(x, y), ops.add(x, y)), ops.relu(ops.add(x, y))]
)
def test_a_rule_that_loops_is_named_and_once_tames_it(after):
    module = parse(main(XY, "z = add(x, y); return z"))
    rule = Rule("again", ops.add(x, y), after)
    with pytest.raises(tg.DiagnosticError, match=r"(?s)never ends: again.*z = add"):
        pass_of(rule)(module)
    assert not tg.structural_equal(pass_of(rule, once=True)(module), module)


@pytest.mark.parametrize(
    ("after", "cause"),
    [
        (0, r"z is f32\[4\], but would become f32\[\(\)\]"),
        (ops.cast(x, "f64"), r"would become f64\[4\]"),
        (ops.reshape(x, shape=(5,)), "reshape cannot"),
        (lambda match: "x", "Expected a tensor"),
        (lambda match: ops.relu(match.root.result), "uses z, which is not defined"),
    ],
)
def test_a_bad_replacement_names_the_rule_and_the_line(after, cause):
    with pytest.raises(tg.DiagnosticError, match=f"(?s)rule careless .*{cause}.*line 3"):
        pass_of(Rule("careless", ops.exp(x), after))(parse(main(XY, "z = exp(x); return z")))


@pytest.mark.parametrize(
    ("before", "after"), [(x, x), (ops.exp(x), y), (ops.add(x), x), (ops.softmax(x, axes=1), x)]
)
def test_a_rule_that_cannot_work_is_refused_when_it_is_made(before, after):
    with pytest.raises(tg.Error, match="rule hopeless"):
        Rule("hopeless", before, after)


def test_a_visitor_gets_the_same_bookkeeping():
    def shorter_softplus(binding, graph):
        inner = graph.producer(binding.args[0])
        if binding.op is ops.log and inner and inner.op is ops.exp:
            return ops.add(inner.args[0], 0)
        return None

    record = check_pass(
        tg.passes.graph_pass(lambda function: rewrite_bindings(function, shorter_softplus)),
        main(XY, "e = exp(x); z = log(e); return z"),
        main(XY, "z = add(x, 0.0); return z"),
    )
    assert lines_of(record.after) == {"z": [3, 4]}
    assert record.rewrites[0].rule == "shorter-softplus"


def test_a_binding_with_effects_outlives_its_last_user():
    zero = Rule("zero", ops.subtract(x, x), np.zeros(4, np.int32))
    check_pass(
        pass_of(zero),
        main("x: i32[4]", "m = match_shape(x, shape=(4,)); z = subtract(m, m); return z"),
        main("x: i32[4]", "m = match_shape(x, shape=(4,)); return i32([0, 0, 0, 0])"),
    )


def test_callers_stop_passing_a_size_that_is_no_longer_used():
    before = """
        @graph
        def f(x: i64[()], *, k: index):
            y = multiply(sizes(values=k), 0)
            return y

        @graph
        def main(x: i64[()]):
            z = f(x, k=3)
            return z
    """
    expected = """
        @graph
        def f(x: i64[()]):
            return i64(0)

        @graph
        def main(x: i64[()]):
            z = f(x)
            return z
    """
    check_pass(pass_of(Rule("zero", ops.multiply(x, 0), 0)), before, expected)
