"""The published models, end to end, beside ONNX Runtime."""

import onnxruntime
import pytest
from real_models import MODELS, fetch_minilm, minilm_inputs
from support.native import IS_FULL_RUN, assert_close, step_named

import tensorglass as tg


def by_onnxruntime(path, inputs):
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


@pytest.mark.parametrize("name", MODELS if IS_FULL_RUN else ["minilm", "resnet"])
def test_model_agrees_and_every_stage_reads_back(name):
    model = MODELS[name]
    inputs = model.make_inputs()
    shapes = {key: array.shape for key, array in inputs.items()}
    trace = tg.trace(tg.from_onnx(model.fetch(), shapes=shapes))
    expected = by_onnxruntime(model.fetch(), inputs)
    for threads in (1, 2):
        vm = tg.VirtualMachine(trace.executable, tg.cpu(), threads=threads)
        assert_close(vm["main"](**inputs), expected, tolerance=1e-4)
    if name == "resnet":  # The usual count for ResNet-50 is 4.09 billion multiply-adds.
        flops = sum(row.flops for row in vm.sampler("main", **inputs).profile().rows)
        assert flops == pytest.approx(2 * 4.09e9, rel=0.01)
    assert not [r for r in step_named(trace, "ScheduleKernels").remarks if "naive" in r.message]
    for step in trace.steps if IS_FULL_RUN else trace.steps[::7]:
        assert tg.structural_equal(tg.parse(str(step.after), step.after.constants), step.after)


def test_quantised_minilm_is_nearer_to_onnx_runtimes_result_than_the_f32_model_is():
    path = fetch_minilm("model_quantized")
    run = tg.VirtualMachine(tg.compile(tg.from_onnx(path)), tg.cpu())["main"]
    for inputs in (minilm_inputs(1, 128), minilm_inputs(3, 17)):
        expected, unquantised = (by_onnxruntime(each, inputs) for each in (path, fetch_minilm()))
        assert abs(run(**inputs) - expected).mean() < abs(unquantised - expected).mean()


def test_minilm_takes_any_batch_and_length():
    run = tg.VirtualMachine(tg.compile(tg.from_onnx(fetch_minilm())), tg.cpu())["main"]
    for batch, tokens in [(1, 1), (3, 17), (2, 130), (1, 512)]:
        inputs = minilm_inputs(batch, tokens)
        inputs["attention_mask"][-1, tokens // 2 + 1 :] = 0
        assert_close(run(**inputs), by_onnxruntime(fetch_minilm(), inputs), tolerance=1e-4)
    with pytest.raises(ValueError, match="513"):
        run(**minilm_inputs(1, 513))
    with pytest.raises(IndexError, match=r"(?s)99999 is out of range.*30522.*Gather"):
        run(**minilm_inputs(1, 4) | {"input_ids": minilm_inputs(1, 4)["input_ids"] * 0 + 99999})


@pytest.mark.skipif(not IS_FULL_RUN, reason="interprets a real model at every stage")
def test_no_step_changes_minilms_result():
    assert tg.trace(tg.from_onnx(fetch_minilm())).first_wrong_step(**minilm_inputs(1, 7)) is None


def test_a_wrong_rule_in_minilm_is_reduced_to_one_binding():
    @tg.passes.graph_pass
    def RoughErf(function):
        x = tg.passes.wildcard("x")
        return tg.passes.rewrite(function, [tg.passes.Rule("rough", tg.ops.erf(x), tg.ops.tanh(x))])

    with tg.PassContext(config={"add_graph_pass": [("FoldConstant", RoughErf)]}):
        blame = tg.trace(tg.from_onnx(fetch_minilm())).blame()
    [binding] = blame.module["main"].bindings
    assert (blame.name, binding.op.name, blame.inputs[0].size) == ("RoughErf", "erf", 1)
