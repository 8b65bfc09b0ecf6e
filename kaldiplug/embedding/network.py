"""Inference with a speaker embedding network in ONNX Runtime."""

import os
from typing import Any

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.embedding.dependencies import import_optional_module
from kaldiplug.embedding.features import (
    FRAMEWORKS,
    NEMO,
    THREE_D_SPEAKER,
    WESPEAKER,
    EmbeddingFeatures,
)
from kaldiplug.errors import InputError

# The input names that each framework's export script assigns.
_INPUT_TO_FRAMEWORK = {"feats": WESPEAKER, "feature": THREE_D_SPEAKER, "audio_signal": NEMO}
_EMBEDDING_OUTPUTS = ("embs", "embedding")
_EXTERNAL_WEIGHTS_DIRECTORY = "session.model_external_initializers_file_folder_path"
_LOG_FATAL_ONLY = 4  # errors are raised, and would otherwise be printed too


class EmbeddingNetwork:
    """An inference session for the serialized ONNX model `content`. Thread-safe.

    Each call runs on the calling thread, so that the executor alone sets the parallelism.
    """

    def __init__(self, content: bytes) -> None:
        runtime = import_optional_module("onnxruntime")
        options = runtime.SessionOptions()
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False  # it would keep a plan for every frame count
        options.log_severity_level = _LOG_FATAL_ONLY
        # Weights in external files would not be covered by the model's digest.
        options.add_session_config_entry(_EXTERNAL_WEIGHTS_DIRECTORY, os.devnull)
        try:
            self._session = runtime.InferenceSession(content, options, ["CPUExecutionProvider"])
        except Exception as error:  # ONNX Runtime's exception types have no common base
            raise InputError(f"not a valid single-file ONNX model: {error}") from None
        self._inputs = self._session.get_inputs()
        names = [output.name for output in self._session.get_outputs()]
        self._output_name = next((name for name in names if name in _EMBEDDING_OUTPUTS), names[-1])

    def infer_features(self, framework: str | None = None) -> EmbeddingFeatures:
        """Return the model's features. By default its metadata or input name gives `framework`."""
        metadata = self._session.get_modelmeta().custom_metadata_map
        signature = ", ".join(f"{each.name} {each.shape}" for each in self._inputs)
        first_name = self._inputs[0].name if self._inputs else ""
        framework = framework or metadata.get("framework") or _INPUT_TO_FRAMEWORK.get(first_name)
        if not framework:
            raise InputError(
                f"neither the metadata nor the inputs ({signature}) identify the framework that "
                f"trained this model; set framework to one of {', '.join(FRAMEWORKS)}"
            )
        is_nemo = framework == NEMO
        if [len(each.shape) for each in self._inputs] == ([3, 1] if is_nemo else [3]):
            frame_count, bin_count = self._inputs[0].shape[1:][:: -1 if is_nemo else 1]
            if isinstance(bin_count, int) and not isinstance(frame_count, int):
                return EmbeddingFeatures.from_metadata(framework, bin_count, metadata)
        expected = (
            "[batch, mel bins, frames] and [batch]" if is_nemo else "[batch, frames, mel bins]"
        )
        raise InputError(
            f"the inputs are {signature}, but a {framework} model takes {expected}, with a fixed "
            "number of mel bins and any number of frames"
        )

    def compute_embedding(self, frames: Floats) -> Floats:
        """Return the embedding (dim,) of the normalized float32 `frames` (frame_count, dim)."""
        tensors: list[Any] = [frames[None]]
        if len(self._inputs) == 2:  # NeMo
            tensors = [np.ascontiguousarray(frames.T)[None], np.array([len(frames)], np.int64)]
        feed = {each.name: tensor for each, tensor in zip(self._inputs, tensors, strict=True)}
        try:
            (output,) = self._session.run([self._output_name], feed)
        except Exception as error:
            raise InputError(f"inference failed on {len(frames)} frames: {error}") from None
        if output.ndim != 2 or len(output) != 1:
            raise InputError(
                f"the output {self._output_name} has shape {output.shape}, expected (1, dim)"
            )
        if not np.isfinite(output).all():
            raise InputError(f"the output {self._output_name} is not finite")
        return output[0]
