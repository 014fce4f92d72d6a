import pytest
from support.check_pass import check_pass, main, parse

import tensorglass as tg
from tensorglass.compiler.passes import InlineFunctions

FLATTEN = """
@graph(bounds={k: (1, 8)})
def flatten(a: f32[k, 2]):
    e = exp(a)
    f = reshape(e, shape=(k * 2,))
    return f, a
"""


def test_each_call_gets_its_own_sizes_and_names():
    params = "x: f32[4, 2], e: f32[n, 2]"
    expected = main(
        params,
        """
        e_1 = exp(x); p = reshape(e_1, shape=(8,))
        e_2 = exp(e); r = reshape(e_2, shape=(n * 2,))
        return p, x, r, e
        """,
    ).replace("@graph", "@graph(bounds={n: (1, 8)})")
    before = main(params, "p, q = flatten(x); r, s = flatten(e); return p, q, r, s") + FLATTEN
    record = check_pass(InlineFunctions, before, expected)
    assert [span.line for span in record.after["main"].bindings[0].origins] == [9, 3]


def test_a_size_outside_the_callees_bounds_is_reported_at_the_call():
    with pytest.raises(tg.DiagnosticError, match=r"(?s)k from 1 to 8, but gets 9.*line 3"):
        InlineFunctions(parse(main("x: f32[9, 2]", "p, q = flatten(x); return p") + FLATTEN))


def test_a_size_bound_at_run_time_is_renamed_in_each_copy():
    total = """
@graph
def total(a: f32[k]):
    m = match_shape(a, shape=(n,))
    t = sum(m)
    return t
"""
    params = "x: f32[n], y: f32[5]"
    expected = """
        m = match_shape(x, shape=(n_1,)); p = sum(m)
        m_1 = match_shape(y, shape=(n_2,)); q = sum(m_1)
        return p, q
    """
    before = main(params, "p = total(x); q = total(y); return p, q") + total
    check_pass(InlineFunctions, before, main(params, expected))


def test_fused_groups_and_other_entry_points_stay():
    group = "@graph(fused=True)\ndef group(a: f32[k]):\n    return exp(a)\n"
    helper = "@graph\ndef helper(a: f32[k]):\n    return group(a)\n"
    other = "@graph\ndef other(a: f32[3]):\n    b = {}(a)\n    return b\n"
    check_pass(
        InlineFunctions,
        group + helper + other.format("helper") + main("x: f32[4]", "y = helper(x); return y"),
        group + other.format("group") + main("x: f32[4]", "y = group(x); return y"),
    )


def nested(depth, body):
    text = "@graph\ndef f0(x: f32[4]):\n    return exp(x)\n"
    for level in range(depth):
        text += f"@graph\ndef f{level + 1}(x: f32[4]):\n    return {body.format(f'f{level}')}\n"
    return parse(text + main("x: f32[4]", f"y = f{depth}(x); return y"))


def test_nested_calls_are_inlined_all_the_way():
    expected = parse(main("x: f32[4]", "y = exp(x); return y"))
    assert str(InlineFunctions(nested(90, "{}(x)"))) == str(expected)


def test_an_exponential_program_is_refused_before_it_is_built():
    with pytest.raises(tg.DiagnosticError, match="over 250,000 bindings"):
        InlineFunctions(nested(40, "{0}({0}(x))"))
