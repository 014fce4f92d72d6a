"""The passes after the graph passes: text in, text out."""

import textwrap

import numpy as np
import pytest
from support.check_pass import check_pass, main, parse, random_weights
from support.native import assert_close, floats, native

import tensorglass as tg
from tensorglass import passes


def fusion_of(parameters, body):
    """The operators of each call that is left in main, and the pass's remarks."""
    module = parse(main(parameters, body))
    with passes.record_passes() as records:
        fused = passes.FuseOps(module)
    tg.verify(fused)
    groups = [
        " ".join(inner.op.name for inner in fused[call.op.name].bindings)
        if call.op.name in fused
        else call.op.name
        for call in fused["main"].bindings
    ]
    return groups, " ".join(remark.message for remark in records[0].remarks)


@pytest.mark.parametrize(
    ("body", "groups", "reason"),
    [
        ("return relu(x @ w + b)", ["matmul add relu"], "matmul is fused into add, so 256 bytes"),
        ("return transpose(x) @ w", ["transpose matmul"], "is fused into matmul"),
        ("return sum(x * x, (1,))", ["multiply sum"], "is fused into sum"),
        ("y = x @ w; return y * tanh(y)", ["matmul tanh multiply"], "into tanh and multiply"),
        ("return exp(x) @ w", ["exp", "matmul"], "each time that matmul reads"),
        ("return softmax(x @ w + b)", ["matmul add", "softmax"], "each time that softmax reads"),
        ("return x @ w + w @ x", ["matmul", "matmul add"], "already built around a matmul"),
        ("return transpose(x @ w + b)", ["matmul add", "transpose"], "in another order"),
        ("return x + exp(b)", ["exp", "add"], "8 elements are broadcast to 64"),
        ("y = exp(x); return y + transpose(y)", ["exp", "transpose add"], "several positions"),
        ("y = exp(x); return y, relu(y)", ["exp", "relu"], "a result of the function"),
        ("y = exp(x); return -y, relu(y)", ["exp", "negative", "relu"], "2 different kernels"),
        ("return reshape(exp(x), (64,))", ["exp", "reshape"], "needs no kernel"),
        ("return concat(exp(x), w)", ["exp", "concat"], "may read an element many times"),
        ("return match_shape(exp(x), (8, 8))", ["exp", "match_shape"], "opaque"),
    ],
)
def test_fusion_decides_and_says_why(body, groups, reason):
    found, remarks = fusion_of("x: f32[8, 8], w: f32[8, 8], b: f32[8]", body)
    assert found == groups
    assert reason in remarks


def test_a_long_chain_is_cut_and_its_pieces_share_a_function():
    module = passes.FuseOps(parse(main("x: f32[4]", "x = x * x;" * 96 + "return x")))
    assert [len(function.bindings) for function in module.graphs] == [3, 32]
    lines = [[span.line for span in call.origins] for call in module["main"].bindings]
    assert lines == [list(range(start, start + 32)) for start in (3, 35, 67)]
    assert len(module.graphs[1].origins) == 96
    assert len(str(tg.lower(module))) < 20_000  # written as a tree, it would have 2**32 leaves


def test_groups_with_different_numbers_are_not_shared():
    text = main("x: f32[4]", "return exp(x * 2.0), exp(x * 3.0), exp(x * 2.0)")
    assert len(passes.FuseOps(parse(text)).graphs) == 3


def test_weights_are_packed_once_in_panels_of_a_tile():
    weights = random_weights(w=(40, 40))
    check_pass(
        passes.PackWeights("cpu -arch=x86-64-v3"),
        main("x: f32[n, 40]", 'a = x @ const("w"); b = a @ const("w"); return b'),
        main(
            "x: f32[n, 40]",
            """unpack_panels = unpack_panels(const("w.packed"), columns=40)
            a = matmul(x, unpack_panels)
            unpack_panels_1 = unpack_panels(const("w.packed"), columns=40)
            b = matmul(a, unpack_panels_1); return b""",
        ),
        weights,
    )


def check_kernel_pass(pass_, before, expected):
    def kernel(body):
        header = "@kernel\ndef k(x: f32[10, 4], y: Out[f32[10, 4]]):\n"
        return tg.parse(header + textwrap.indent(textwrap.dedent(body).strip(), "    "))

    result = pass_(kernel(before))
    assert str(result) == str(kernel(expected))
    x = floats(10, 4)
    assert_close(native(result, opt_level=0)(x), tg.interpret(kernel(before)["k"], x))


def test_specialize_tails():
    before = """
        for tile in range(5):
            for lane in vectorized(9):
                if tile * 9 + lane < 40:
                    y.flat[tile * 9 + lane] = x.flat[tile * 9 + lane]
    """
    expected = """
        for tile in range(5):
            if tile * 9 <= 31:
                for lane in vectorized(9):
                    y.flat[tile * 9 + lane] = x.flat[tile * 9 + lane]
            else:
                for lane in vectorized(9):
                    if tile * 9 + lane < 40:
                        y.flat[tile * 9 + lane] = x.flat[tile * 9 + lane]
    """
    check_kernel_pass(passes.SpecializeTails, before, expected)


def test_flattening_and_simplifying_undo_a_fused_loop():
    both = passes.Sequential([passes.FlattenBuffers, passes.SimplifyIndices])
    before = "for p in range(40):\n  if p < 50:\n    y[p // 4, p % 4] = x[9 - p // 4, 3 - p % 4]"
    check_kernel_pass(both, before, "for p in range(40):\n  y.flat[p] = x.flat[39 - p]")


def test_vectorize_widens_variables_and_folds_sums():
    before = """
        for i in range(10):
            total = 0.0
            for j in vectorized(4):
                t = x[i, j] * 2.0
                total += t
                y[i, j] = t
            y[i, 0] = total
    """
    expected = """
        for i in range(10):
            total = 0.0
            t = alloc(f32[4])
            t[ramp(4)] = x[i, ramp(4)] * 2.0
            total = total + reduce_add(t[ramp(4)])
            y[i, ramp(4)] = t[ramp(4)]
            y[i, 0] = total
    """
    check_kernel_pass(passes.VectorizeLoops, before, expected)


def test_unrolling_lets_a_buffer_move_to_registers():
    before = """
        for i in range(10):
            pair = alloc(f32[2])
            row = alloc(f32[4])
            for p in unrolled(2):
                pair[p] = x[i, p]
            for j in range(4):
                row[j] = pair[0] - pair[1]
                y[i, j] = row[j]
    """
    expected = before.replace("alloc(f32[2])", 'alloc(f32[2], scope="register")').replace(
        "for p in unrolled(2):\n                pair[p] = x[i, p]",
        "pair[0] = x[i, 0]\n            pair[1] = x[i, 1]",
    )
    both = passes.Sequential([passes.UnrollLoops, passes.RewriteStorage])
    check_kernel_pass(both, before, expected)


def test_the_workspace_is_reused_but_never_under_a_living_view():
    body = """a = softmax(x); view = reshape(a, (4, 4)); b = softmax(a); c = softmax(b)
        d = softmax(c); e = reshape(softmax(d), (4, 4)); return view @ e, reshape(c, (2, 8))"""
    module = parse(main("x: f32[16]", body))
    lowered = tg.PassContext(disabled=["FuseOps"])
    with lowered:
        planned = tg.lower(module)
        assert tg.compile(module).stats()["workspace_bytes"] == 3 * 64
    offsets = {binding.result.name: binding.result.offset for binding in planned["main"].bindings}
    assert offsets["c"] is None  # a view of it is returned
    assert list(offsets.values()).count(offsets["a"]) == 1
    x = floats(16)
    assert_close(native(planned)(x), tg.interpret(module, x))


def test_tensors_of_symbolic_size_go_back_to_the_pool():
    executable = tg.compile(parse(main("x: f32[n]", "x = softmax(x);" * 20 + "return x")))
    vm = tg.VirtualMachine(executable, tg.cpu())
    vm["main"](np.ones(1024, np.float32))
    assert vm.allocator().counters.peak_bytes == 2 * 4096
