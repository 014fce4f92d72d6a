"""Calls of PyTorch's operators, in groups that are each captured as one model."""

import math
from types import SimpleNamespace

import torch
import torch.nn.functional as F


def inputs():
    torch.manual_seed(0)
    return {
        "x": torch.randn(4, 6),
        "y": torch.randn(4, 6),
        "odd": torch.tensor([0.0, -0.0, 1.0, -1.0, 2.5, -3.5, math.inf, -math.inf, math.nan]),
        "i": torch.randint(-9, 10, (4, 6)),
        "j": torch.tensor([3, -2, 5, 1, -4, 7], dtype=torch.int32),
        "byte": torch.randint(0, 256, (4, 6), dtype=torch.uint8),
        "at": torch.tensor([[2, 0, 3], [1, 1, 0]]),
        "mask": torch.rand(4, 6) > 0.5,
        "one": torch.tensor(1.5),
        "count": torch.tensor(3),
        "wave": torch.randn(2, 4, 19),
        "image": torch.randn(2, 4, 9, 7),
        "volume": torch.randn(1, 2, 4, 5, 6),
        "w": torch.randn(6, 4, 3, 3),
    }


def evaluate(cases, tensors):
    named = SimpleNamespace(**tensors)
    return {name: case(named) for name, case in cases.items()}


def assigned(x, index, value):
    x = x.clone()
    x[index] = value
    return x


def each(names, call):
    return {name: lambda t, name=name: call(name, t) for name in names.split()}


def attention(t, **options):
    return F.scaled_dot_product_attention(t.image, t.image.flip(0), t.image.cos(), **options)


def resized(x, mode, **options):
    return F.interpolate(x, mode=mode, **options)


def spectrum(t):
    return torch.stft(t.wave[0], 8, 2, window=torch.hann_window(8), return_complex=True)


TURN = torch.tensor([1j, -1, 0.5 + 2j])

ARITHMETIC = {
    **each(
        "abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp exp2 expm1 floor frac "
        "isfinite isinf isnan log log10 log1p log2 nan_to_num neg reciprocal round rsqrt sigmoid "
        "sign signbit sinh sqrt square tanh trunc logical_not",
        lambda name, t: [getattr(torch, name)(x) for x in (t.x, t.odd)],
    ),
    **each(
        "add sub mul div floor_divide remainder fmod maximum minimum eq ne lt le gt ge logical_xor",
        lambda name, t: [getattr(torch, name)(a, b) for a, b in [(t.x, t.y), (t.i, t.j)]],
    ),
    **each(
        "atan2 copysign fmax fmin",
        lambda name, t: getattr(torch, name)(t.odd[:, None], t.odd),
    ),
    "hypot": lambda t: [torch.hypot(t.x, t.y), torch.logaddexp(t.x, t.y), t.x.sin(), t.x.tan()],
    "promotion": lambda t: [t.i + 0.5, t.j * t.count, t.j + t.one, t.x.double() * t.j, t.i / 2],
    "bytes": lambda t: [t.byte + 200, t.byte - 1, t.byte / 255, t.byte > 0.5, t.i.sqrt()],
    "booleans": lambda t: [t.mask + t.mask, t.mask * t.x, t.mask & (t.x > 0), ~t.mask, t.mask == 1],
    "bits": lambda t: [t.i & t.j, t.i | 5, t.i ^ t.j, ~t.i, t.i << 2, t.i >> 1],
    "alpha": lambda t: [torch.add(t.x, t.y, alpha=2), torch.sub(t.i, 3, alpha=2), 1 - t.x],
    "division": lambda t: [
        t.x.div(t.y, rounding_mode="trunc"),
        t.i.div(t.j, rounding_mode="trunc"),
    ],
    "powers": lambda t: [t.x**2, t.x.abs() ** t.y, 2**t.x, t.i**3, t.j ** t.i.abs(), t.x**0],
    "clamp": lambda t: [t.x.clamp(-0.5), t.x.clamp(max=t.y), t.i.clamp(-2.5, 3), t.odd.clamp(0, 1)],
    "where": lambda t: [torch.where(t.mask, t.x, 2), t.x.masked_fill(t.mask, -math.inf)],
    "casts": lambda t: [(t.x * 5).long(), t.x.bool(), t.mask.float(), t.i.to(torch.int8)],
    "decimals": lambda t: [t.x.round(decimals=2), torch.lerp(t.x, t.y, 0.3), t.x.ldexp(t.i)],
    **each(
        "celu elu gelu glu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish "
        "relu relu6 selu silu softplus softshrink softsign tanhshrink normalize",
        lambda name, t: getattr(F, name)(t.x * 3),
    ),
    "gelu-tanh": lambda t: [F.gelu(t.x, approximate="tanh"), F.prelu(t.x, t.y[0])],
}

SHAPES = {
    "views": lambda t: [t.x.view(2, -1), t.x.t().reshape(3, 8), t.x[None].squeeze(), t.one.view(1)],
    "axes": lambda t: [t.image.permute(0, 2, 3, 1), t.image.movedim(1, -1).flatten(1, 2), t.x.mT],
    "expand": lambda t: [t.x[:, :1].expand(2, -1, 3), t.x.repeat(2, 1, 2), t.x.tile(2)],
    "interleave": lambda t: [
        t.x.repeat_interleave(2, dim=1),
        t.x[:3].repeat_interleave(t.at[0], 0),
    ],
    "slices": lambda t: [
        t.x[1:, ::2],
        t.x[-1],
        t.x[:, -2],
        t.x[3:1],
        t.x[:, 2:99],
        t.x.narrow(1, 1, 2),
    ],
    "split": lambda t: [*t.x.split(4, 1), *t.x.chunk(3), *t.x.unbind(0), *t.x.tensor_split(4, 1)],
    "join": lambda t: [torch.cat([t.x, t.i, torch.empty(0)], 1), torch.stack([t.x, t.y], -1)],
    "flip": lambda t: [t.x.flip(0, 1), t.x.roll((1, -2), (0, 1)), t.x.rot90()],
    "pad": lambda t: [F.pad(t.x, (1, -2, 0, 3), value=2.5), F.pad(t.mask, (1, 1))],
    **each("reflect replicate circular", lambda name, t: F.pad(t.image, (2, 1, 0, 3), name)),
    "triangles": lambda t: [t.x.tril(), t.x.triu(2), t.mask.tril(-1), torch.triu_indices(3, 4)],
    "diagonals": lambda t: [
        t.x.diagonal(1),
        t.image.diagonal(-2, 3, 1),
        t.x[0].diag(),
        t.x.trace(),
    ],
    "unfold": lambda t: [t.wave.unfold(2, 4, 3), t.x.unfold(0, 2, 1), F.unfold(t.image, 2, 2, 1)],
    "fold": lambda t: F.fold(t.image.reshape(2, 12, 21), (4, 8), 2),
    "strided": lambda t: [t.x.as_strided((3, 3), (2, 5), 1), (t.x.t() + 1).as_strided((5,), (2,))],
    "pixels": lambda t: [F.pixel_shuffle(t.image, 2), F.pixel_unshuffle(t.image[..., 1:, 1:], 2)],
    "made": lambda t: [
        torch.zeros(2, 3),
        torch.ones_like(t.i),
        t.x.new_full((2,), 7),
        torch.eye(3),
    ],
    "ranges": lambda t: [torch.arange(5), torch.arange(1, 2, 0.25), torch.linspace(-1, 1, 5)],
    "grids": lambda t: [*torch.meshgrid(t.x[0], t.y[1], indexing="ij"), t.x[0].outer(t.y[0])],
    "gathers": lambda t: [
        t.x.gather(0, t.at),
        t.x.index_select(1, t.at[0]),
        F.embedding(t.at, t.x),
    ],
    "index": lambda t: [t.x[t.at], t.x[:, -t.at], t.x[t.at, t.at[0]], t.image[:, t.at, t.at]],
    "index-apart": lambda t: t.image[t.at % 2, :, t.at],
    "masks": lambda t: [
        t.x[t.mask],
        t.x[:, t.mask[0]],
        t.mask.nonzero(),
        t.x.masked_select(t.mask),
    ],
    "bags": lambda t: [
        *(
            F.embedding_bag(t.at.flatten(), t.x, torch.tensor([0, 2, 2]), mode=mode, padding_idx=1)
            for mode in ("sum", "mean", "max")
        ),
        F.embedding_bag(t.at, t.x, mode="sum", per_sample_weights=t.y[:2, :3]),
    ],
    "one-hot": lambda t: [F.one_hot(t.at, 5), torch.isin(t.i, t.j)],
    "counts": lambda t: [t.x[: t.count.item()], torch.arange(t.count.item()), t.x * t.one.item()],
    "buckets": lambda t: [
        torch.bucketize(t.i, torch.tensor([-3, 0, 4]), right=True),
        torch.searchsorted(t.x.sort().values, t.y),
    ],
    "assign-slices": lambda t: [
        assigned(t.x, (slice(1, 3), slice(None, -2)), t.y[:2, :4]),
        assigned(t.x, (..., slice(1, None, 2)), 0),
        assigned(t.x, -1, t.y[0]),
        t.x.clone().fill_diagonal_(5),
    ],
    "assign-indices": lambda t: [
        assigned(t.x, t.mask, 7),
        assigned(t.x, t.mask, t.y[t.mask]),
        assigned(t.x, (slice(None), t.at[0]), t.y[:, :3]),
        t.x.index_put((t.at, t.at), t.one, accumulate=True),
        t.x.index_add(0, t.at[1], t.y[:3]),
        t.x.masked_scatter(t.mask, t.y),
        torch.diagonal_scatter(t.x, t.y[0, :4]),
    ],
    "scatter": lambda t: [
        t.x.scatter(0, t.at, t.y),
        t.x.scatter(1, t.at, 9),
        t.x.scatter_add(1, t.at, t.y),
    ],
    **each(
        "sum prod mean amax amin",
        lambda name, t: [
            t.x.scatter_reduce(1, t.at, t.y, name, include_self=s) for s in (True, False)
        ],
    ),
}

REDUCTIONS = {
    **each(
        "sum mean prod amax amin argmax argmin var std logsumexp max min",
        lambda name, t: [getattr(t.image, name)(1), getattr(t.x, name)(-1, keepdim=True)],
    ),
    "whole": lambda t: [t.x.sum(), t.x.mean(), t.x.max(), t.i.min(), t.x.argmax(), t.odd.argmin()],
    "dtypes": lambda t: [t.mask.sum(1), t.byte.sum(), t.i.mean(0, dtype=torch.float64), t.j.prod()],
    "truths": lambda t: [t.mask.any(), t.mask.all(0), t.x.any(1), t.i.count_nonzero(0)],
    "scalars": lambda t: [t.one.sum(0), t.one.softmax(0), t.one.cumsum(0), t.one.argmax()],
    "spread": lambda t: [*torch.var_mean(t.image, (0, 2), correction=0), t.x.std()],
    "norms": lambda t: [t.x.norm(p, dim=1) for p in (0, 1, 2, 3, math.inf)],
    "distances": lambda t: [torch.cdist(t.x, t.y), F.cosine_similarity(t.x, t.y), t.x.dist(t.y)],
    "scans": lambda t: [t.x.cumsum(0), t.mask.cumsum(-1), t.x.cumprod(1), t.x.diff()],
    "softmax": lambda t: [t.image.softmax(1), t.x.log_softmax(-1), t.x.softmax(0, torch.float64)],
    "sorting": lambda t: [*t.x.sort(0, True), *t.i.sort(stable=True), t.x.argsort(), *t.x.topk(2)],
    "ranks": lambda t: [*t.x.kthvalue(2), *t.x.median(0, True), t.x.median(), *t.odd.median(0)],
    "losses": lambda t: [F.cross_entropy(t.x[:3], t.at[0]), F.mse_loss(t.x, t.y)],
}

LAYERS = {
    "products": lambda t: [t.x @ t.y.T, t.x @ t.y[0], t.x[0] @ t.y[0], t.image @ t.image[0].mT],
    "addends": lambda t: [
        torch.addmm(t.one, t.x, t.y.T, beta=2, alpha=3),
        torch.baddbmm(t.odd[-1], t.wave, t.wave.mT, beta=0),
        torch.addmv(t.x[:, 0], t.x, t.y[0]),
    ],
    "linear": lambda t: [F.linear(t.volume, t.x, t.y[:, 0]), F.linear(t.x[0], t.y)],
    "bilinear-layer": lambda t: F.bilinear(t.x, t.y[:, :2], t.w.reshape(18, 6, 2)),
    "einsum": lambda t: torch.einsum("bcij,bck->ikb", t.image, t.wave),
    "attention": lambda t: [attention(t), attention(t, is_causal=True, scale=0.3)],
    "attention-masks": lambda t: [
        attention(t, attn_mask=t.wave[0, :1, :9] > 0),
        attention(t, attn_mask=torch.ones(9, 9, dtype=torch.bool).tril(-1)),  # row 0 sees nothing
        attention(t, attn_mask=t.wave[:, :, None, :9]),
    ],
    "attention-groups": lambda t: F.scaled_dot_product_attention(
        t.image, t.image[:, :2], t.image[:, 2:], enable_gqa=True
    ),
    "layer-norm": lambda t: [
        F.layer_norm(t.x, (6,), t.y[0], t.y[1]),
        F.layer_norm(t.image, (9, 7)),
    ],
    "rms-norm": lambda t: [F.rms_norm(t.x, (6,), t.y[0], 1e-6), F.rms_norm(t.x, (4, 6))],
    "group-norm": lambda t: [F.group_norm(t.image, g, t.x[:, 0], t.y[:, 0]) for g in (1, 2, 4)],
    "batch-norm": lambda t: [
        F.batch_norm(t.image, t.x[:, 0], t.x[:, 1].abs(), t.y[:, 0], t.y[:, 1]),
        F.batch_norm(t.wave, None, None, training=True),
    ],
    "instance-norm": lambda t: [
        F.instance_norm(t.image, weight=t.x[:, 0]),
        F.local_response_norm(t.image, 3),
    ],
    "conv": lambda t: [
        F.conv2d(t.image, t.w, t.x[0], (2, 1), (1, 2), (1, 2)),
        F.conv2d(t.image[0], t.w[:, :2, :1], padding="same", groups=2),
        F.conv1d(t.wave, t.w[..., 0], stride=2),
        F.conv3d(t.volume, t.w.reshape(6, 2, 2, 3, 3), padding=1),
    ],
    "conv-transposed": lambda t: [
        F.conv_transpose2d(t.image, t.w.transpose(0, 1), t.x[0], 2, 1, 1),
        F.conv_transpose1d(t.wave, t.w[:4, :, 0], stride=3, groups=2, dilation=2),
    ],
    "max-pool": lambda t: [
        F.max_pool2d(t.image, 3, 2, 1),
        *F.max_pool2d(t.image[0], 2, ceil_mode=True, return_indices=True),
        F.max_pool1d(t.wave, 3, dilation=2),
        F.max_pool3d(t.volume, 2),
    ],
    "average-pool": lambda t: [
        F.avg_pool2d(t.image, 3, 2, 1, ceil_mode=True),
        F.avg_pool2d(t.image, (3, 2), padding=1, count_include_pad=False),
        F.avg_pool2d(t.image, 2, divisor_override=3),
        F.avg_pool1d(t.wave, 4),
        F.avg_pool3d(t.volume, 2),
    ],
    "adaptive-pool": lambda t: [
        *(F.adaptive_avg_pool2d(t.image, size) for size in (1, (3, 7), (4, 3), (10, 2))),
        F.adaptive_max_pool2d(t.image, (4, 3)),
        F.adaptive_avg_pool1d(t.wave, 5),
        F.adaptive_avg_pool3d(t.volume, (2, 2, 4)),
    ],
    **each(
        "nearest nearest-exact bilinear bicubic area",
        lambda mode, t: [
            resized(t.image, mode, size=(14, 5)),
            resized(t.image, mode, scale_factor=(2, 1.7)),
        ],
    ),
    "resize-more": lambda t: [
        resized(t.image, "bilinear", size=(1, 12), align_corners=True),
        resized(t.image, "bicubic", size=(4, 10), antialias=True),
        resized(t.image, "bilinear", size=(4, 3), antialias=True),
        resized(t.wave, "linear", scale_factor=0.6),
        resized(t.wave, "nearest", size=33),
        resized(t.volume, "trilinear", scale_factor=2),
    ],
    "grid-sample": lambda t: [
        F.grid_sample(t.image, t.image[..., :2], mode, padding, align_corners=False)
        for mode, padding in [
            ("bilinear", "zeros"),
            ("nearest", "border"),
            ("bicubic", "reflection"),
        ]
    ],
    "dropout": lambda t: [F.dropout(t.x, 0.5, training=False), F.dropout(t.x, 0.0, training=True)],
}

SIGNALS = {
    "spectrogram": lambda t: spectrum(t).abs() ** 2,
    "inverse-spectrogram": lambda t: torch.istft(
        spectrum(t) * 2, 8, 2, window=torch.hamming_window(8)
    ),
    "real-transforms": lambda t: [
        torch.fft.irfft(torch.fft.rfft(t.x, dim=0, norm="ortho") * t.y[0], dim=0),
        torch.fft.irfft2(torch.fft.rfft2(t.image), s=(9, 7)),
    ],
    "complex-transforms": lambda t: [
        torch.fft.fft2(t.wave).real,
        torch.fft.fftshift(torch.fft.ifft(torch.complex(t.x, t.y), norm="forward")).imag,
    ],
    "rotary": lambda t: torch.view_as_real(
        torch.view_as_complex(t.x.view(4, 3, 2)) * torch.polar(t.one, t.y[0, :3])[None] * TURN
    ),
    "complex-arithmetic": lambda t: [
        (torch.complex(t.x, t.y).conj() / (t.x + 2j) - 1).angle(),
        torch.cat([(1j * t.x).exp(), t.y]).sum(0).real,
    ],
}

GROUPS = {
    "arithmetic": ARITHMETIC,
    "shapes": SHAPES,
    "reductions": REDUCTIONS,
    "layers": LAYERS,
    "signals": SIGNALS,
}
