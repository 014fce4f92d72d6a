import pytest
from support.check_pass import assert_same_results, check_pass, main, parse, random_weights

from tensorglass.compiler import ops
from tensorglass.compiler.passes import ConvertLayout, FoldConstant

PARAMS = "x: f32[n, 4, 6, 6], other: f32[n, 4, 6, 6]"
WEIGHTS = random_weights(w=(4, 4, 3, 3), bias=(4, 1, 1), plane=(6, 6), row=(6,))
LAST = 'layout="channels_last"'


def conv(x):
    return f'conv({x}, const("w"), padding=1)'


def test_the_transposes_end_up_at_the_edges_with_remarks():
    before = f"""
        a = {conv("x")}; b = add(a, const("bias")); c = add(b, x)
        d = max_pool(c, window=2); return d
    """
    expected = f"""
        x_last = transpose(x, axes=(0, 2, 3, 1))
        w_last = transpose(const("w"), axes=(2, 3, 1, 0))
        a = conv(x_last, w_last, padding=1, {LAST})
        bias_last = reshape(const("bias"), shape=(1, 1, 1, 4))
        b = add(a, bias_last); c = add(b, x_last)
        d = max_pool(c, window=2, {LAST})
        d_first = transpose(d, axes=(0, 3, 1, 2))
        return d_first
    """.replace('const("bias")', str(f"f32({WEIGHTS['bias'].tolist()})"))
    record = check_pass(ConvertLayout, main(PARAMS, before), main(PARAMS, expected), WEIGHTS)
    assert [remark.message for remark in record.remarks] == [
        "x_last is a layout copy: conv takes x with its channels last.",
        "d_first is a layout copy: a result has the layout that the caller expects.",
    ]


def test_a_model_that_was_channels_last_all_along_loses_its_transposes():
    before = """
        t = transpose(x, axes=(0, 3, 1, 2)); p = sum_pool(t, window=2)
        y = transpose(p, axes=(0, 2, 3, 1)); return y
    """
    expected = f"p = sum_pool(x, window=2, {LAST}); return p"
    assert check_pass(ConvertLayout, main(PARAMS, before), main(PARAMS, expected)).remarks == ()


# What is returned, given `a = conv(x)`, and how many transposes that needs beside the one of x.
@pytest.mark.parametrize(
    ("returned", "transposes"),
    [
        ("mean(a, axes=(2, 3))", 0),
        ("reshape(max(a, axes=(2, 3), keepdims=True), shape=(n, 4))", 0),
        ("sum(a, axes=1)", 0),
        ("sum(a)", 0),
        ("sum(a, axes=2)", 1),
        ("sum(a, axes=0)", 1),
        ("average_pool(gelu(a), window=6)", 0),
        (conv('multiply(add(a, const("plane")), const("row"))'), 1),
        (conv("where(less(a, 0.0), a, 2.0)"), 1),
        (conv("multiply(a, sigmoid(mean(a, axes=(2, 3), keepdims=True)))"), 1),
        (conv("pad(a, widths=((0, 0), (0, 0), (1, 2), (3, 0)), value=1.0)"), 1),
        (conv("slice(concat(a, x, axis=1), (0, 1, 0, 2), (n, 8, 5, 6), (1, 2, 1, 1))"), 1),
        (conv("concat(a, other, axis=3)"), 2),
        (conv("add(a, other)"), 2),
        (conv("gather(a, i64([0, 0, 5, 2]), axis=3)"), 1),
        (conv("relu(transpose(softmax(transpose(a, (0, 2, 3, 1))), (0, 3, 1, 2)))"), 1),
        ("add(a, other)", 1),
        (f"a, {conv('a')}, a", 2),
        (conv("softmax(a, axis=2)"), 3),
        ("add(a, reshape(other, shape=(1, n, 4, 6, 6)))", 1),
        ("conv(a, a)", 1),
    ],
)
def test_transposes_sink_until_they_cancel(returned, transposes):
    module = parse(main(PARAMS, f"a = {conv('x')}; return {returned}"), WEIGHTS)
    result = FoldConstant(ConvertLayout(module))
    bindings = result["main"].bindings
    assert sum(binding.op is ops.transpose for binding in bindings) == 1 + transposes
    assert all(binding.attrs.get("layout") != "channels_first" for binding in bindings)
    assert_same_results(module, result)


@pytest.mark.parametrize("space", [(7,), (5, 6), (4, 5, 6)])
def test_any_number_of_spatial_axes_with_groups(space):
    weights = random_weights(w=(6, 2, *(size - 2 for size in space)))
    body = 'return relu(conv(x, const("w"), groups=2, strides=2, padding=1))'
    module = parse(main(f"x: f32{[2, 4, *space]}", body), weights)
    result = ConvertLayout(module)
    assert "channels_last" in str(result)
    assert_same_results(module, result)
