"""VerifyGpuLimits names the limit, the request and the line."""

from dataclasses import replace

import pytest
from support.native import floats

import tensorglass as tg
from tensorglass.compiler.ir.loops import For, map_statements


def in_block(*lines, blocks=1):
    body = "".join(f"\n        {line}" for line in lines)
    return tg.parse(
        f"@kernel\ndef main(x: f32[n], y: Out[f32[n]]):\n    for b in block_x({blocks}):{body}"
    )


@pytest.mark.parametrize(
    ("lines", "cause", "line"),
    [
        (["for t in thread_x(1025): y[t] = 0.0"], "1,025 threads along x, .* is 1,024", 4),
        (["for t in thread_z(65): y[t] = 0.0"], "65 threads along z, .* is 64", 4),
        (
            ["for t in thread_x(64):", "    for u in thread_y(17): y[t * 17 + u] = 0.0"],
            "1,088 threads per block, but the limit of sm_80 is 1,024",
            3,
        ),
        (["for c in block_y(65536): y[c] = 0.0"], "65,536 blocks along y, .* is 65,535", 4),
        (
            ['a = alloc(f32[4], scope="shared")', 's = alloc(f32[12288], scope="shared")'],
            "49,168 bytes of shared memory per block, .* is 49,152",
            5,
        ),
        (["s = alloc(f64[65537])"], "524,304 bytes of local memory per thread, .* is 524,288", 4),
        (["for i in vectorized(8): y[i] = x[i]"], "32 bytes per vector, .* is 16", 4),
        (['s = alloc(f32[n], scope="shared")'], "n elements of shared memory", 4),
        (['s = alloc(f32[4], scope="texture")'], "scope 'texture'", 4),
        (
            [
                "s = alloc(f32[8])",
                "for t in thread_x(8): s[t] = x[t]",
                "for t in thread_x(8): y[t] = s[7 - t]",
            ],
            "s is local, but a thread may touch what another one wrote",
            4,
        ),
        (
            ["s = alloc(f32[9])", "for t in thread_x(8): s[t] = s[t + 1]"],
            "s is local, but",
            4,
        ),
        (
            [
                "s = alloc(f32[()])",
                "s = x[0]",
                "if s > 0.0:",
                "    for t in thread_x(8): y[t] = 0.0",
            ],
            "s is local, but",
            4,
        ),
        (['for t in tensorized(16, "warp_reduce"): y[0] += x[t]'], "not 32 iterations", 4),
        (['for t in tensorized(32, "mma_m16n8k16"): y[0] += x[t]'], "loops are not of 32, 2", 4),
        (
            [
                "for t in thread_x(64): y[t] = 0.0",
                "barrier()",
                'for t in tensorized(32, "warp_reduce"): y[0] += x[t]',
            ],
            "64 threads along x, but warp_reduce needs exactly 32",
            6,
        ),
    ],
)
def test_a_request_beyond_a_limit_is_refused(lines, cause, line):
    with pytest.raises(tg.DiagnosticError, match=cause) as refusal:
        tg.lower(in_block(*lines), "cuda")
    assert refusal.value.span.line == line and refusal.value.remedy


def test_a_kernel_at_every_limit_is_accepted_and_local_memory_counts_for_one_thread():
    module = in_block(
        's = alloc(f32[12288], scope="shared")',
        "own = alloc(f32[1024, 256])",
        "for t in thread_x(1024):",
        "    own[t, 255] = 2.0",
        "    for i in vectorized(4): s[t * 4 + i] = x[t * 4 + i]",
        "barrier()",
        "for t in thread_x(1024):",
        "    for i in range(4): y[t * 4 + i] = s[4095 - t * 4 - i] * own[t, 255]",
    )
    x = floats(4096)
    vm = tg.VirtualMachine(tg.compile(module, "gpusim"), tg.gpusim())
    assert (vm["main"](x) == x[::-1] * 2).all()


@pytest.mark.parametrize(("phase", "step"), [(2, "VerifyGpuLimits"), (3, "GenerateCode")])
def test_what_a_pass_of_the_user_makes_is_verified_too(phase, step):
    @tg.passes.kernel_pass
    def Widen(kernel):
        def widened(stmt):
            is_threads = isinstance(stmt, For) and stmt.kind == "thread_x"
            return replace(stmt, extent=tg.arith.const(2048, "index")) if is_threads else stmt

        return replace(kernel, body=map_statements(kernel.body, widened))

    context = tg.PassContext(config={"add_lower_pass": [(phase, Widen)]})
    with context, pytest.raises(tg.DiagnosticError, match=rf"(?s)2,048 threads.*{step}"):
        tg.compile(in_block("for t in thread_x(8): y[t] = 0.0"), "cuda")


@pytest.mark.parametrize(
    ("extent", "cause"), [("index(x[0])", "be a size"), ("b + 1", "depends on b")]
)
def test_a_grid_that_the_host_cannot_work_out_is_refused(extent, cause):
    with pytest.raises(tg.DiagnosticError, match=cause):
        tg.lower(in_block(f"for c in block_y({extent}): y[c] = 0.0", blocks=3), "gpusim")
