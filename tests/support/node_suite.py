"""The node tests that the onnx package generates, run through `tg.OnnxBackend`.

python tests/support/node_suite.py 'resize|upsample'    # a regular expression
"""

import argparse
import re
import traceback
import warnings
from collections import Counter
from functools import cache

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests

import tensorglass as tg


@cache
def node_cases():
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        return {case.name: case for case in load_model_tests(kind="node")}


def as_value(value):
    if isinstance(value, list):
        return [as_value(each) for each in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)


def assert_same(actual, expected, rtol, atol):
    """The comparison of onnx's own runner."""
    if expected is None:
        assert actual is None
    elif isinstance(expected, list):
        assert len(actual) == len(expected), f"{len(actual)} results, not {len(expected)}"
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, rtol, atol)
    else:
        found, wanted = (f"{x.dtype}{list(x.shape)}" for x in (actual, expected))
        assert found == wanted, f"{found}, not {wanted}"
        if expected.dtype.name == "bfloat16":
            rtol = max(rtol, 2**-6)
        if expected.dtype.kind == "V" or expected.dtype.name.startswith("float8"):
            actual, expected = actual.astype(np.float32), expected.astype(np.float32)
        np.testing.assert_allclose(actual, expected, rtol=rtol, atol=atol)


def check_case(case):
    prepared = tg.OnnxBackend.prepare(case.model)
    for inputs, expected in case.data_sets:
        results = prepared.run(as_value(list(inputs)))
        assert_same(list(results), as_value(list(expected)), case.rtol, case.atol)


def outcome_of(case):
    """One of "pass", "refused", "WRONG" and "CRASH", and the reason."""
    try:
        check_case(case)
    except tg.Error as error:
        return "refused", " ".join(str(error).split())
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        if any(frame.name == "assert_same" for frame in frames):
            return "WRONG", " ".join(str(error).split())
        return "CRASH", f"{error!r} at {frames[-1].filename}:{frames[-1].lineno}"
    return "pass", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="")
    pattern = parser.parse_args().pattern
    counts = Counter()
    for name, case in node_cases().items():
        if re.search(pattern, name):
            outcome, reason = outcome_of(case)
            counts[outcome] += 1
            if outcome != "pass":
                print(f"{outcome:8}{name}: {reason[:300]}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))


if __name__ == "__main__":
    main()
