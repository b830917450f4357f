"""A tiny ONNX speaker model, generated for tests. Importing it skips a module that cannot run."""

import numpy as np
import pytest

SKIP_REASON = "onnxruntime is not installed; it has no build for Python 3.15"
pytest.importorskip("onnxruntime", reason=SKIP_REASON)
onnx = pytest.importorskip("onnx", reason=SKIP_REASON)

BAND_COUNT, DIMENSION = 80, 24


def make_weights(seed=0):
    return np.random.default_rng(seed).normal(0, 0.03, (BAND_COUNT, DIMENSION)).astype(np.float32)


def run_network(fbank, seed=0):
    """Compute the model's output in NumPy: a projection, then mean absolute pooling over time."""
    return np.abs(fbank @ make_weights(seed)).mean(axis=0)


def write_model(
    path, seed=0, input_name="feature", producer="pytorch", frame_axis="T", keepdims=0, **properties
):
    """Write the model of `run_network` to `path`, with `properties` as its metadata."""
    helper, float_type = onnx.helper, onnx.TensorProto.FLOAT
    nodes = [
        helper.make_node("MatMul", [input_name, "weights"], ["projected"]),
        helper.make_node("Abs", ["projected"], ["activations"]),
        helper.make_node("ReduceMean", ["activations"], ["embedding"], axes=[1], keepdims=keepdims),
    ]
    graph = helper.make_graph(
        nodes,
        "speaker_model",
        [helper.make_tensor_value_info(input_name, float_type, ["B", frame_axis, BAND_COUNT])],
        [helper.make_tensor_value_info("embedding", float_type, None)],
        [onnx.numpy_helper.from_array(make_weights(seed), "weights")],
    )
    model = helper.make_model(
        graph, producer_name=producer, ir_version=8, opset_imports=[helper.make_opsetid("", 14)]
    )
    helper.set_model_props(model, properties)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(model.SerializeToString())
    return path
