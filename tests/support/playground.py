"""Kernels of several kinds, for the playground's tests."""

import tensorglass as tg

KERNELS = tg.parse(
    """
@kernel
def matmul(a: f32[n, 12], b: f32[12, 20], c: Out[f32[n, 20]]):
    for i in range(n):
        for j in range(20):
            c[i, j] = 0.0
            for k in range(12):
                c[i, j] += a[i, k] * b[k, j]

@kernel
def stencil(x: f32[9, 10], y: Out[f32[9, 10]]):
    for i in range(9):
        for j in range(10):
            y[i, j] = x[i, j] + (y[i - 1, j + 1] if i > 0 and j < 9 else 0.0)

@kernel
def triangle(x: f32[7, 7], y: Out[f32[7]]):
    for i in range(7):
        total = 0.0
        for k in range(i + 1):
            total += x[i, k]
        y[i] = total

@kernel
def lookup(table: f32[16], at: i64[n], y: Out[f32[n]]):
    for i in range(n):
        y[i] = table[at[i]]
"""
)

MODEL = tg.parse(
    """
@graph
def main(x: f32[1, 6, 7, 5], w: f32[3, 3, 5, 18], s: f32[n, 37], v: f32[70]):
    features = relu(conv(x, w, padding=1, layout="channels_last"))
    shares = softmax(s, axis=-1)
    return features, shares, exp(v) + v
"""
)
