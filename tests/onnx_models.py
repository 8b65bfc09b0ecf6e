"""Tiny ONNX speaker embedding models, with the signature of each framework's exports."""

import os

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

DIM = 12
SIGNATURES = {
    "wespeaker": ("feats", "embs"),
    "3d-speaker": ("feature", "embedding"),
    "nemo": ("audio_signal", "embs"),
    "sherpa-onnx": ("x", "embedding"),
}


def make_weights(bin_count=80, seed=0):
    return np.random.default_rng(seed).standard_normal((bin_count, DIM), np.float32) / 9


def compute_expected_embedding(frames, seed=0):
    """Return what the model of `write_model` gives for normalized `frames`."""
    return np.abs(frames @ make_weights(frames.shape[1], seed)).mean(0)


def write_model(path, exporter="3d-speaker", metadata=None, bin_count=80, frames="T", seed=0):
    """Write a model that averages the magnitudes of a random projection of the frames."""
    input_name, output_name = SIGNATURES[exporter]
    is_nemo = exporter == "nemo"
    shape = ["B", bin_count, frames] if is_nemo else ["B", frames, bin_count]
    inputs = [helper.make_tensor_value_info(input_name, TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info(output_name, TensorProto.FLOAT, ["B", DIM])]
    nodes = [
        helper.make_node("Transpose", [input_name], ["rows"], perm=[0, 1 + is_nemo, 2 - is_nemo]),
        helper.make_node("MatMul", ["rows", "weights"], ["projected"]),
        helper.make_node("Abs", ["projected"], ["magnitudes"]),
        helper.make_node("ReduceMean", ["magnitudes"], [output_name], axes=[1], keepdims=0),
    ]
    if is_nemo:
        inputs.append(helper.make_tensor_value_info("length", TensorProto.INT64, ["B"]))
        outputs.insert(0, helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["B", DIM]))
        nodes.append(helper.make_node("Neg", [output_name], ["logits"]))
    weights = numpy_helper.from_array(make_weights(bin_count, seed), "weights")
    model = helper.make_model(
        helper.make_graph(nodes, "embedding", inputs, outputs, [weights]),
        opset_imports=[helper.make_opsetid("", 13)],
        ir_version=8,
    )
    helper.set_model_props(model, metadata or {})
    onnx.save(model, path)
    return path
