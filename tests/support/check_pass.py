"""Text in, text out: the one way in which a pass over graphs is tested."""

import textwrap

import numpy as np

import tensorglass as tg
from tensorglass.compiler.arith.dims import evaluate_dim
from tensorglass.runtime.core.dtypes import to_numpy

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0]


def main(parameters, body):
    """The text of a main function. A semicolon in `body` starts a new line."""
    lines = [part.strip() for line in body.strip().splitlines() for part in line.split(";")]
    return f"@graph\ndef main({parameters}):\n" + "".join(f"    {line}\n" for line in lines)


def parse(text, constants=None):
    return tg.parse(textwrap.dedent(text), constants)


def random_weights(**shapes):
    rng = np.random.default_rng(0)
    return {name: rng.uniform(0.5, 1.5, shape).astype(np.float32) for name, shape in shapes.items()}


def random_inputs(module, special=False):
    """Arguments for main. Symbolic sizes are 3, 4, 5 and so on."""
    rng = np.random.default_rng(1)
    function = module["main"]
    sizes = {var: 3 + position for position, var in enumerate(function.sizes)}
    inputs = []
    for type_ in function.input_types:
        shape = [evaluate_dim(dim, sizes) for dim in type_.shape]
        dtype = to_numpy(type_.dtype)
        array = rng.normal(size=shape) if dtype.kind == "f" else rng.integers(0, 2, shape)
        array = np.array(array, dtype)
        if special and dtype.kind == "f":
            array.flat[: len(SPECIAL)] = SPECIAL[: array.size]
        inputs.append(array)
    return inputs


def assert_same_results(before, after, special=False):
    """With `special`, the inputs include NaN and infinities, and the signs of zeros must agree."""
    inputs = random_inputs(before, special)
    results = [tg.interpret(module, *inputs) for module in (before, after)]
    for wanted, got in zip(*(r if isinstance(r, tuple) else (r,) for r in results), strict=True):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        scale = np.abs(wanted[np.isfinite(wanted)].astype(float)).max(initial=0)
        np.testing.assert_allclose(got.astype(float), wanted, rtol=1e-5, atol=1e-5 * scale)
        if special:
            assert (np.signbit(got) == np.signbit(wanted))[wanted == 0].all()


def check_pass(pass_, before, expected=None, constants=None, special=False, run=True):
    """Run a pass, and compare the whole text. With nothing `expected`, nothing may change.

    The result must also verify, read back, keep origins, compute the same, and be left alone by a
    second run. `expected` may name the result's own constants. Returns the pass's record.
    """
    module = parse(before, constants)
    text = str(module)
    with tg.passes.record_passes() as records:
        result = pass_(module)
    assert str(module) == text
    tg.verify(result)
    if expected is None:
        assert result is module, str(result)
    else:
        assert str(result) == str(parse(expected, result.constants))
    assert tg.structural_equal(tg.parse(str(result), result.constants), result)
    assert all(binding.origins for function in result.graphs for binding in function.bindings)
    assert pass_(result) is result
    if run:
        assert_same_results(module, result, special)
    return records[-1]
