"""Trials of the readers of programs: IR text at every stage, and ONNX files."""

import copy
import re
import signal
from contextlib import contextmanager, suppress
from math import prod

import numpy as np
import onnx
from onnx import helper
from support.fuzzing.files import SAMPLES
from support.fuzzing.mutations import (
    FLOATS,
    INTEGERS,
    SIZES,
    mutate_bytes,
    mutate_message,
    mutate_syntax,
    mutate_throughout,
    mutate_tokens,
)
from support.gpu_kernels import REVERSE

import tensorglass as tg
from tensorglass.compiler.arith.dims import evaluate_dim, symbols_of
from tensorglass.compiler.frontends.onnx.registry import CONVERTERS, find_schema
from tensorglass.compiler.ir.handles import Handle
from tensorglass.runtime.core.files import read_text
from tensorglass.runtime.core.random_arrays import random_array

COMPILED_SHARE = 0.12  # of the mutants that are read
WEIGHTS = {"layer.weight": np.ones((8, 4), np.float32)}
_LARGEST_RUN = 10**4  # A longer loop or a larger tensor may take as long as it asks for.

_TEXT_MUTATIONS = [mutate_tokens, mutate_throughout, *[mutate_syntax] * 4]
_WORDS = ["", "SAME_LOWER", "VALID", "cubic", "reflect", "max", "bidirectional", "i,j->", "...->"]

STAGED = {
    "cpu": '@graph\ndef main(x: f32[n, 8]): return relu(x @ const("layer.weight"))',
    "gpusim": "@graph\ndef main(x: f32[3, 40]): return sum(exp(x), axes=(1,))",
}
_PLANNED = """
@kernel(in_place=(0,))
def spread(x: f32[8], y: Out[f32[8]]):
    for i in vectorized(8):
        y[i] = x[i] + f32(i // 2)

@kernel
def pick(x: f32[8], at: i32[2], y: Out[f32[2]]):
    for i in parallel(2):
        held = alloc(f32[2, 4], scope="local")
        for k in unrolled(4):
            held[1, k] = x[k * 2 + 1]
        y[i] = held[1, at[i] % 4]

@graph
def main(x: f32[8], at: i32[2]):
    a: f32[8] @ workspace(0) = spread(x)
    b: f32[8] @ workspace(64) = spread(a)
    return pick(b, at)
"""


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
    return _text_trial(groups, COMPILED_SHARE)


def kernel_texts():
    """Small programs with loops, where one wrong index could crash the process. Most are run."""
    whole = [path for path in sorted(SAMPLES.glob("*.tgir")) if "operators" not in path.name]
    kernels = [each for path in whole for each in tg.parse(read_text(path), WEIGHTS).kernels]
    alone = [str(tg.IRModule({"main": each})) for each in kernels if not each.target]
    texts = [*alone, _PLANNED, _PLANNED]
    stages = [stage for target, text in STAGED.items() for stage in _stages(text, target)]
    groups = [
        [(text, {}, "cpu") for text in texts if len(text) < 1000],
        [stage for stage in stages if "@kernel" in stage[0] and len(stage[0]) < 1000],
        [(REVERSE, {}, "gpusim")],
    ]
    return _text_trial([groups[0]] * 3 + groups, 3 * COMPILED_SHARE)


def _text_trial(groups, compiled_share):
    def trial(random, folder):
        text, weights, target = random.choice(random.choice(groups))
        if random.random() < 0.1:
            (folder / "model.tgir").write_bytes(mutate_bytes(text.encode(), random))
            text = read_text(folder / "model.tgir")
        else:
            text = random.choice(_TEXT_MUTATIONS)(text, random)
        (folder / "model.tgir").write_text(text, "utf-8")
        try:
            module = tg.parse(text, weights)
        except tg.DiagnosticError as error:
            assert error.span.line > 0, f"No line is named in: {error}"
            raise
        yield from _use(module, target, random, compiled_share)

    return trial


def onnx_files(every_operator=False):
    models = _node_test_models() if every_operator else _small_models()
    operators = sorted(CONVERTERS)

    def trial(random, folder):
        model = random.choice(models)
        if random.random() < 0.1:
            data = mutate_bytes(model.SerializeToString(), random)
        elif random.random() < 0.5:
            data = random.choice(_MODEL_MUTATIONS)(model, random).SerializeToString()
        else:
            data = mutate_message(model, random, operators).SerializeToString()
        (folder / "model.onnx").write_bytes(data)
        (folder / "weights").write_bytes(bytes(64))
        yield from _use(tg.from_onnx(folder / "model.onnx"), "cpu", random, COMPILED_SHARE)

    return trial


def _with_attribute(original, random):
    """One of the attributes that a node may have, with an odd value of the right type."""
    model = copy.deepcopy(original)
    node = random.choice(model.graph.node)
    schema = find_schema(node.op_type, model.opset_import[0].version)
    if schema and schema.attributes:
        name, described = random.choice(sorted(schema.attributes.items()))
        kind, count = described.type.name, random.choice([0, 1, 2, 2, 3, 4])
        choices = {"INT": INTEGERS[:8] * 3 + INTEGERS, "FLOAT": FLOATS, "STRING": _WORDS}
        if values := choices.get(kind.removesuffix("S")):
            value = random.choices(values, k=count) if kind[-1] == "S" else random.choice(values)
            others = [each for each in node.attribute if each.name != name]
            del node.attribute[:]
            new = helper.make_attribute(name, value, attr_type=described.type.value)
            node.attribute.extend([*others, new])
    return model


def _with_other_inputs(original, random):
    """One size or dtype changes in all the inputs, so that they still agree."""
    model = copy.deepcopy(original)
    types = [info.type.tensor_type for info in model.graph.input]
    dims = [dim for each in types for dim in each.shape.dim]
    if dims and random.random() < 0.75:
        old, new = random.choice(dims).dim_value, random.choice([*SIZES, "n"])
        for dim in (dim for dim in dims if dim.dim_value == old):
            setattr(dim, "dim_param" if new == "n" else "dim_value", new)
    elif types:
        old, new = random.choice(types).elem_type, random.choice(onnx.TensorProto.DataType.values())
        for each in (each for each in types if each.elem_type == old):
            each.elem_type = new
    return model


_MODEL_MUTATIONS = [_with_attribute, _with_other_inputs]


def _small_models():
    texts = (SAMPLES.parent / "support/fuzzing/models.onnxtxt").read_text("utf-8").split("\n\n")
    models = list(map(onnx.parser.parse_model, texts))
    outside = models[0].graph.initializer[0]
    outside.ClearField("float_data")
    outside.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": "weights", "offset": "8", "length": "48"}.items():
        outside.external_data.add(key=key, value=value)
    return models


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
        for info in model.graph.output:
            info.ClearField("type")  # which the importer ignores
        models += [case.model, model, model]
    return models


def _use(module, target, random, compiled_share):
    yield "read"
    try:
        assert tg.structural_equal(tg.parse(str(module), module.constants), module)
    except tg.Error as error:
        raise AssertionError(f"What was read does not read back: {error}") from error
    tg.verify(module)
    if (inputs := _small_inputs(module)) is not None:
        with suppress(tg.Error), _interrupted_after(seconds=1):
            tg.interpret(module, *inputs)
            yield "interpreted"
    # Extreme numbers are rare among the mutants that are read, and the likeliest to do harm.
    if random.random() < compiled_share * (4 if inputs is None else 1):
        executable = tg.compile(module, target)
        yield "compiled"
        if inputs is not None:
            with _interrupted_after(seconds=1):
                tg.VirtualMachine(executable, executable.devices, threads=1)["main"](*inputs)
                yield "run"


def _small_inputs(module):
    if "main" not in module:
        return None
    types = module["main"].input_types
    # Indices and offsets may be anything. Only shapes and extents make a run long.
    lines = re.findall(r"(?m)^ *(?:def |for |\w+: |\w+ = alloc).*", str(module))
    numbers = map(int, re.findall(r"(?<!workspace\()(?<![\w.])\d+(?![\w.])", " ".join(lines)))
    if any(isinstance(each, Handle) for each in types) or max(numbers, default=0) > _LARGEST_RUN:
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
