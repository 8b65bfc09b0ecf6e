"""Speaker embeddings from a pretrained ONNX model."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data import skips
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.embedding.base import (
    STAGE_NAME,
    EmbeddingExtractor,
    SideEmbedding,
    collect_embeddings,
)
from kaldiplug.embedding.features import EmbeddingFeatures
from kaldiplug.embedding.location import ModelLocation
from kaldiplug.embedding.network import EmbeddingNetwork
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.io.output import PathLike
from kaldiplug.io.store import serializable
from kaldiplug.memo import get_or_compute
from kaldiplug.supervector.vectors import Vectors

MAX_CHUNK_FRAMES = 3000
MIN_CHUNK_FRAMES = 100  # shorter speech is repeated, since networks subsample before they pool


@serializable("ONNX extractor")
@dataclass(frozen=True, eq=False)
class OnnxExtractor(EmbeddingExtractor):
    """Embeds the speech frames of each side with an ONNX model. Thread-safe and picklable.

    The weights are not stored. They are read from `location` on first use.

    Attributes:
        location: Where the model is.
        sha256: The digest of the model file. Any other file is refused.
        features: The features that the model expects.
        dim: The dimension of an embedding.
        channel: The audio channel index, for segments that specify none.
        max_chunk_frames: Longer speech is split into equal chunks, whose embeddings are averaged.
    """

    location: ModelLocation
    sha256: str
    features: EmbeddingFeatures
    dim: int
    channel: int | None = None
    max_chunk_frames: int = MAX_CHUNK_FRAMES

    @classmethod
    def from_model(
        cls, model: PathLike, *, framework: str | None = None, channel: int | None = None
    ) -> Self:
        """Load and validate a model.

        Args:
            model: An ONNX file, or a Hugging Face name `OWNER/REPOSITORY[:FILE]`.
            framework: "wespeaker", "3d-speaker" or "nemo". By default the model identifies it.
            channel: The audio channel index, for segments that specify none.
        """
        location = ModelLocation.resolve(model)
        content = location.read_model()
        with add_error_context(location):
            network = EmbeddingNetwork(content)
            features = network.infer_features(framework)
            shape = (MIN_CHUNK_FRAMES, features.fbank.dim)
            noise = np.random.default_rng(0).standard_normal(shape, np.float32)
            dim = len(network.compute_embedding(noise))
        extractor = cls(location, hashlib.sha256(content).hexdigest(), features, dim, channel)
        get_or_compute(extractor, EmbeddingNetwork, lambda: network)
        return extractor

    @property
    def supports_excerpts(self) -> bool:
        """True: only the frames in a side's speech mask are embedded."""
        return True

    def with_model(self, model: PathLike) -> Self:
        """Return a copy that reads the same model from `model`, a file or a Hugging Face name."""
        extractor = replace(self, location=ModelLocation.resolve(model))
        extractor.load_network()
        return extractor

    def without_location(self) -> Self:
        """Return a copy for fingerprints, which must not change when the model file moves."""
        return replace(self, location=ModelLocation())

    def load_network(self) -> EmbeddingNetwork:
        """Return the network, which is loaded once. Raise InputError if its SHA-256 differs."""

        def load_verified() -> EmbeddingNetwork:
            content = self.location.read_model()
            with add_error_context(self.location):
                if (sha256 := hashlib.sha256(content).hexdigest()) != self.sha256:
                    raise InputError(
                        f"the SHA-256 is {sha256}, but the system was trained with the embedding "
                        f"model {self.sha256}; give that model, or train a new system"
                    )
                return EmbeddingNetwork(content)

        return get_or_compute(self, EmbeddingNetwork, load_verified)

    def extract(self, dataset: CachedDataset, sides: Sequence[Side]) -> Vectors:
        """Return the embedding of each of `sides` in `dataset`, from its audio."""
        if not dataset.lists_audio:
            raise InputError(
                f"{dataset.data.path}: the embedding model {self.location} needs audio, and none "
                "is listed; a data directory needs a wav.scp"
            )
        self.load_network()  # another model is refused even if the stage is cached
        inputs = (self.without_location(), dataset.compute_fingerprint(["wav.scp"]), sides)
        embed_side = partial(self._embed_side, dataset)
        return dataset.cache.run_stage(
            STAGE_NAME, inputs, lambda: collect_embeddings(dataset, sides, embed_side, self.dim)
        )

    def embed_frames(self, frames: Floats) -> Floats:
        """Return the embedding (dim,) of `frames` from `features.compute_frames`; zero if none."""
        if not len(frames):
            return np.zeros(self.dim, np.float32)
        if len(frames) < MIN_CHUNK_FRAMES:
            frames = np.resize(frames, (MIN_CHUNK_FRAMES, frames.shape[1]))
        network, normalize = self.load_network(), self.features.normalize_frames
        chunks = np.array_split(frames, -(-len(frames) // self.max_chunk_frames))
        with add_error_context(self.location):
            return np.mean([network.compute_embedding(normalize(chunk)) for chunk in chunks], 0)

    def _embed_side(self, dataset: CachedDataset, side: Side) -> SideEmbedding:
        features = self.features
        waveforms = dataset.read_waveforms(side, features.sample_rate, self.channel)
        skipped = {key: skips.NO_FEATURES for key in side.utterances if key not in waveforms}
        parts: list[Floats] = [np.zeros((0, features.fbank.dim), np.float32)]
        for key, samples in waveforms.items():
            if frame_count := features.fbank.count_frames(len(samples)):
                parts.append(
                    features.compute_frames(samples, side.get_speech_mask(key, frame_count))
                )
            else:
                skipped[key] = skips.NO_FRAMES
        frames = np.concatenate(parts)
        with add_error_context(f"{dataset.data.path}: side {side.key}"):
            return self.embed_frames(frames), float(len(frames)), skipped
