"""Trials of the readers of programs: IR text at every stage, and ONNX files."""

import re
import signal
from contextlib import contextmanager, suppress
from math import prod

import numpy as np
import onnx
from onnx import helper
from support.fuzzing.files import SAMPLES
from support.fuzzing.mutations import mutate_bytes, mutate_message, mutate_syntax, mutate_tokens

import tensorglass as tg
from tensorglass.compiler.arith.dims import evaluate_dim, symbols_of
from tensorglass.compiler.frontends.onnx.registry import CONVERTERS
from tensorglass.compiler.ir.handles import Handle
from tensorglass.runtime.core.files import read_text
from tensorglass.runtime.core.random_arrays import random_array

COMPILED_SHARE = 0.12  # of the mutants that are read
WEIGHTS = {"layer.weight": np.ones((8, 4), np.float32)}
_LARGEST_RUN = 10**4  # A longer loop or a larger tensor may take as long as it asks for.

STAGED = {
    "cpu": '@graph\ndef main(x: f32[n, 8]): return relu(x @ const("layer.weight"))',
    "gpusim": "@graph\ndef main(x: f32[3, 40]): return sum(exp(x), axes=(1,))",
}


def _stages(text, target):
    steps = tg.trace(tg.parse(text, WEIGHTS), target).steps
    return [(str(s.after), s.after.constants, target) for s in steps if s.after is not s.before]


def ir_texts():
    whole = [path for path in sorted(SAMPLES.glob("*.tgir")) if "operators" not in path.name]
    _, *calls = (SAMPLES / "ir_v1_operators.tgir").read_text("utf-8").split("\n\n")
    groups = [
        [(path.read_text("utf-8"), WEIGHTS, "cpu") for path in whole],
        [stage for target, text in STAGED.items() for stage in _stages(text, target)],
        *[[(f"@graph\ndef main({each.partition('(')[2]}", {}, "cpu") for each in calls]] * 3,
    ]

    def trial(random, folder):
        text, weights, target = random.choice(random.choice(groups))
        if random.random() < 0.1:
            (folder / "model.tgir").write_bytes(mutate_bytes(text.encode(), random))
            text = read_text(folder / "model.tgir")
        else:
            text = random.choice([mutate_tokens, *[mutate_syntax] * 4])(text, random)
        (folder / "model.tgir").write_text(text, "utf-8")
        try:
            module = tg.parse(text, weights)
        except tg.DiagnosticError as error:
            assert error.span.line > 0, f"No line is named in: {error}"
            raise
        yield from _use(module, target, random)

    return trial


def onnx_files(every_operator=False):
    models = _node_test_models() if every_operator else _small_models()
    operators = sorted(CONVERTERS)

    def trial(random, folder):
        model = random.choice(models)
        if random.random() < 0.15:
            data = mutate_bytes(model.SerializeToString(), random)
        else:
            data = mutate_message(model, random, operators).SerializeToString()
        (folder / "model.onnx").write_bytes(data)
        yield from _use(tg.from_onnx(folder / "model.onnx"), "cpu", random)

    return trial


def _small_models():
    texts = (SAMPLES.parent / "support/fuzzing/models.onnxtxt").read_text("utf-8").split("\n\n")
    return list(map(onnx.parser.parse_model, texts))


def _node_test_models():
    """The standard's own tests. Sizes and axes are given both as inputs and as constants."""
    from support.node_suite import node_cases

    models = _small_models() * 40
    for name, case in sorted(node_cases().items()):
        if "expanded" in name or case.model.ByteSize() > 5000:
            continue
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        for info, value in list(zip(model.graph.input, case.data_sets[0][0], strict=False))[1:]:
            is_array = isinstance(value, np.ndarray | np.generic)
            if is_array and value.size <= 8 and value.dtype.kind in "iuf":
                code = helper.np_dtype_to_tensor_dtype(value.dtype)
                tensor = helper.make_tensor(info.name, code, value.shape, value.ravel().tolist())
                model.graph.initializer.append(tensor)
        models += [case.model, model]
    return models


def _use(module, target, random):
    yield "read"
    again = tg.parse(str(module), module.constants)
    assert tg.structural_equal(again, module), "It does not read back."
    tg.verify(module)
    yield "verified"
    if random.random() < COMPILED_SHARE:
        executable = tg.compile(module, target)
        yield "compiled"
        if (inputs := _small_inputs(module)) is not None:
            with suppress(tg.Error), _interrupted_after(seconds=1):
                tg.interpret(module, *inputs)
            with _interrupted_after(seconds=1):
                tg.VirtualMachine(executable, executable.devices, threads=1)["main"](*inputs)
                yield "run"


def _small_inputs(module):
    if "main" not in module or module["main"] not in module.graphs:
        return None
    types = module["main"].input_types
    numbers = [int(word) for word in re.findall(r"(?<![\w.])\d+(?![\w.])", str(module))]
    if any(isinstance(each, Handle) for each in types) or max(numbers) > _LARGEST_RUN:
        return None
    sizes = dict.fromkeys(symbols_of(dim for each in types for dim in each.shape), 3)
    shapes = [[max(evaluate_dim(dim, sizes), 0) for dim in each.shape] for each in types]
    if any(prod(shape) > 100 * _LARGEST_RUN for shape in shapes):
        return None
    generator = np.random.default_rng(0)
    return [random_array(s, t.dtype, (0, 1), generator) for s, t in zip(shapes, types, strict=True)]


@contextmanager
def _interrupted_after(seconds):
    """A program may loop for ever, and must then stop when it is interrupted."""
    signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        with suppress(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
