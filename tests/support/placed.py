"""Short ways to write and to run programs that name devices."""

import re

import numpy as np

import tensorglass as tg
from tensorglass.compiler.interpreter.graphs import leaves_of


def program(text, gpu="cpu:2"):
    """C, C1 and G are devices, C/A adds a scope, and an untyped parameter is an f32[4, 4]."""
    devices = {"C": "cpu:0", "C1": "cpu:1", "G": gpu}
    text = re.sub(r"\b(C1|C|G)\b(/\w+)?", lambda m: f'"{devices[m[1]]}{m[2] or ""}"', text)
    text = re.sub(r"\bT\b", "f32[4, 4]", text)

    def typed(signature):
        params = re.sub(r"(^|, )([a-z]\w*)(?=$|,| @)", r"\1\2: f32[4, 4]", signature[2])
        return f"{signature[1]}({params}){signature[3]}"

    text = re.sub(r"(?m)^( *def \w+)\((.*?)\)( ->.*:|:)", typed, text)
    lines = text.strip("\n").split("\n")
    indent = re.match(" *", lines[0])[0]
    marked = []
    for line in lines:
        if line.startswith(f"{indent}def ") and not (marked and marked[-1].lstrip()[:1] == "@"):
            marked.append(f"{indent}@graph")
        marked.append(line)
    return tg.parse("\n".join(marked))


def machine(module, **options):
    executable = tg.compile(module, **options)
    return tg.VirtualMachine(executable, executable.devices)


def assert_same_results(actual, expected):
    assert isinstance(actual, tuple) == isinstance(expected, tuple)
    for ours, theirs in zip(leaves_of(actual), leaves_of(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=2e-5, atol=2e-5, strict=True)
