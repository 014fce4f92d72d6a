"""GPU kernels written by hand, which the tests of the simulator and of CUDA run and break."""

import numpy as np
from support.native import floats

REVERSE = """
@kernel
def main(x: f32[n, 64], y: Out[f32[n, 64]]):
    for b in block_x(n):
        row = alloc(f32[64], scope="shared")
        for t in thread_x(64):
            row[t] = x[b, t]
        barrier()
        for t in thread_x(64):
            y[b, t] = row[63 - t]
"""

TILED_MATMUL = """
@kernel
def main(a: f32[32, 48], b: f32[48, 16], c: Out[f32[32, 16]]):
    for by in block_y(4):
        for bx in block_x(2):
            left = alloc(f32[8, 8], scope="shared")
            right = alloc(f32[8, 8], scope="shared")
            acc = alloc(f32[8, 8])
            for i in thread_y(8):
                for j in thread_x(8):
                    acc[i, j] = 0.0
            for step in range(6):
                for i in thread_y(8):
                    for j in thread_x(8):
                        left[i, j] = a[by * 8 + i, step * 8 + j]
                        right[i, j] = b[step * 8 + i, bx * 8 + j]
                barrier()  # filled
                for i in thread_y(8):
                    for j in thread_x(8):
                        for k in range(8):
                            acc[i, j] = acc[i, j] + left[i, k] * right[k, j]
                barrier()  # used
            for i in thread_y(8):
                for j in thread_x(8):
                    c[by * 8 + i, bx * 8 + j] = acc[i, j]
"""

TRANSPOSE = """
@kernel
def main(x: f32[32, 32], y: Out[f32[32, 32]]):
    for b in block_x(1):
        tile = alloc(f32[32, 32], scope="shared")
        for i in thread_y(32):
            for j in thread_x(32):
                tile[i, j] = x[i, j]
        barrier()
        for i in thread_y(32):
            for j in thread_x(32):
                y[i, j] = tile[j, i]
"""

ROW_SUMS = """
@kernel
def main(x: f32[n, 4, 64], y: Out[f32[n, 4]]):
    for b in block_x(n):
        for w in thread_y(4):
            partial = alloc(f32[32])
            total = alloc(f32[()])
            for t in thread_x(32):
                partial[t] = x[b, w, t] + x[b, w, t + 32]
            total = 0.0
            for lane in tensorized(32, "warp_reduce"):
                total = total + partial[lane]
            y[b, w] = total
"""

TENSOR_CORES = """
@kernel
def main(x: f16[16, 64], w: f16[64, 8], y: Out[f32[16, 8]]):
    for block in block_x(1):
        a = alloc(f16[16, 64], scope="shared")
        b = alloc(f16[64, 8], scope="shared")
        c = alloc(f32[32, 2, 2])
        for t in thread_x(32):
            for i in range(32):
                a[i // 2, i % 2 * 32 + t] = x[i // 2, i % 2 * 32 + t]
            for i in range(16):
                b[i * 4 + t // 8, t % 8] = w[i * 4 + t // 8, t % 8]
            for i in range(4):
                c[t, i // 2, i % 2] = 0.0
        barrier()
        for s in range(4):
            for lane in tensorized(32, "mma_m16n8k16"):
                for half in range(2):
                    for pair in range(2):
                        for k in range(16):
                            c[lane, half, pair] += f32(a[half * 8 + lane // 4, s * 16 + k]) * f32(
                                b[s * 16 + k, lane % 4 * 2 + pair]
                            )
        for t in thread_x(32):
            for i in range(4):
                y[i // 2 * 8 + t // 4, t % 4 * 2 + i % 2] = c[t, i // 2, i % 2]
"""

TWO_LAUNCHES = """
@kernel
def main(x: f32[n, 32], y: Out[f32[n, 32]]):
    doubled = alloc(f32[n, 32], scope="")
    for b in block_x(n):
        for t in thread_x(32):
            doubled[b, t] = x[b, t] * 2.0
    for b in block_y(n):
        for t in thread_x(32):
            y[b, t] = doubled[n - 1 - b, t]
"""


def halves(*shape):
    return floats(*shape).astype(np.float16)


# Each with its inputs, and what NumPy makes of them.
HAND_WRITTEN = {
    "barrier": (REVERSE, [floats(3, 64)], lambda x: x[:, ::-1]),
    "no blocks": (REVERSE, [floats(0, 64)], lambda x: x),
    "barriers in a loop": (TILED_MATMUL, [floats(32, 48), floats(48, 16)], np.matmul),
    "two axes": (TRANSPOSE, [floats(32, 32)], np.transpose),
    "warp reduction": (ROW_SUMS, [floats(5, 4, 64)], lambda x: x.sum(axis=2)),
    "mma": (TENSOR_CORES, [halves(16, 64), halves(64, 8)], lambda a, b: a.astype("f4") @ b),
    "two launches": (TWO_LAUNCHES, [floats(7, 32)], lambda x: 2 * x[::-1]),
}
