"""The ONNX extractor, on tiny models and synthetic audio."""

import hashlib
import os
import pickle
import subprocess
import sys
from dataclasses import replace
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import onnx
import pytest
import soundfile
from onnx_models import DIM, compute_expected_embedding, write_model
from tables import assert_close, write_rows

from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import encode_speech_runs
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.embedding.network import EmbeddingNetwork
from kaldiplug.embedding.onnx_extractor import OnnxExtractor
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.executor import Executor
from kaldiplug.io import store

RATE, FRAME_COUNT = 16000, 298
KEYS = ("a", "b", "c")
SHERPA_METADATA = {"framework": "3d-speaker", "normalize_samples": "1", "sample_rate": "16000"}


def make_samples(key):
    rng = np.random.default_rng(ord(key))
    envelope = np.repeat(rng.uniform(100, 5000, 30), RATE // 10)
    return (rng.standard_normal(3 * RATE) * envelope).astype(np.int16)


def open_dataset(cache=Cache()):  # noqa: B008
    dataset = CachedDataset(DataDir.read("data"), cache=cache)
    return dataset, list(dataset.data.sides.values())


def compute_frames(extractor, key):
    samples = make_samples(key).astype(np.float32)
    return extractor.features.compute_frames(samples, np.ones(FRAME_COUNT, bool))


def embed_naively(frames):
    return compute_expected_embedding(frames - frames.mean(0))


@pytest.fixture(autouse=True)
def data_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    for key in KEYS:
        soundfile.write(f"{key}.wav", make_samples(key), RATE)
    write_rows("data/wav.scp", [(key, f"{key}.wav") for key in KEYS])
    write_rows("data/utt2spk", [(key, key) for key in KEYS])


@pytest.fixture
def extractor():
    return OnnxExtractor.from_model(write_model("model.onnx"))


@pytest.fixture
def hub(monkeypatch):
    """Replace the hub's client with one repository that holds `hub.filenames`."""
    hub = SimpleNamespace(filenames=["README.md", "model.onnx"], downloads=[])

    def get_model_info(repository):
        if repository != "owner/name":
            raise OSError("404 Not Found")
        siblings = [SimpleNamespace(rfilename=name) for name in hub.filenames]
        return SimpleNamespace(sha="abc", siblings=siblings)

    def download_file(repository, filename, revision):
        hub.downloads.append((repository, filename, revision))
        return write_model("downloaded.onnx")

    monkeypatch.setattr(huggingface_hub, "model_info", get_model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download_file)
    return hub


@pytest.mark.parametrize(
    ("exporter", "metadata", "framework"),
    [
        ("wespeaker", {}, "wespeaker"),
        ("3d-speaker", {}, "3d-speaker"),
        ("sherpa-onnx", SHERPA_METADATA, "3d-speaker"),
        ("nemo", {"framework": "nemo", "window_type": "hann"}, "nemo"),
    ],
)
def test_each_export_is_identified_and_run(exporter, metadata, framework):
    extractor = OnnxExtractor.from_model(write_model("model.onnx", exporter, metadata, 64))
    assert (extractor.features.framework, extractor.dim) == (framework, DIM)
    vectors = extractor.extract(*open_dataset())
    normalized = [extractor.features.normalize_frames(compute_frames(extractor, k)) for k in KEYS]
    assert_close(vectors.values, np.array(list(map(compute_expected_embedding, normalized))))
    assert vectors.frames.tolist() == [FRAME_COUNT] * 3
    assert extractor.get_layout("net", DIM) == [("net", "speech", DIM)]


def test_audio_is_resampled_to_rate_in_metadata():
    path = write_model("model.onnx", "wespeaker", {"sample_rate": "8000"}, 40)
    extractor = OnnxExtractor.from_model(path)
    assert extractor.features.sample_rate == 8000
    assert extractor.extract(*open_dataset()).frames.tolist() == [FRAME_COUNT] * 3


def test_only_frames_in_speech_mask_are_embedded(extractor):
    dataset, (side, *_) = open_dataset()
    is_speech = np.arange(300) // 60 % 2 == 1
    side = replace(side, speech_runs=encode_speech_runs({"a": 300}, is_speech))
    vectors = extractor.extract(dataset, [side])
    # A 25 ms window is centered in the second 10 ms frame that it spans.
    assert_close(vectors.values[0], embed_naively(compute_frames(extractor, "a")[is_speech[1:-1]]))
    assert vectors.frames[0] == 120


def test_silent_augmented_and_missing_sides_have_zero_frames(extractor):
    write_rows("data/wav.scp", [("a", "a.wav"), ("b", "b.wav")])
    dataset, (a, b, c) = open_dataset()
    sides = [replace(a, speech_runs=(("a", (300,)),)), replace(b, augmentation="any"), c, b]
    vectors = extractor.extract(dataset, sides)
    assert vectors.frames.tolist() == [0, 0, 0, FRAME_COUNT]
    assert vectors.values.any(1).tolist() == [False, False, False, True]
    assert vectors.skipped == {"c": "with no features"}
    assert extractor.extract(dataset, []).values.shape == (0, DIM)


def test_long_speech_is_chunked_and_short_speech_is_repeated(extractor):
    frames = compute_frames(extractor, "a")
    expected = (embed_naively(frames[:149]) + embed_naively(frames[149:])) / 2
    assert_close(replace(extractor, max_chunk_frames=200).embed_frames(frames), expected)
    assert_close(extractor.embed_frames(frames[:20]), embed_naively(np.tile(frames[:20], (5, 1))))


def test_pickled_extractor_gives_same_vectors_on_threads(extractor):
    expected = extractor.extract(*open_dataset()).values
    copy = pickle.loads(pickle.dumps(extractor))
    actual = copy.extract(*open_dataset(Cache(executor=Executor(3)))).values
    np.testing.assert_array_equal(actual, expected)


def test_stored_extractor_follows_moved_model_and_refuses_another(extractor, tmp_path):
    assert extractor.sha256 == hashlib.sha256((tmp_path / "model.onnx").read_bytes()).hexdigest()
    expected = extractor.extract(*open_dataset()).values
    store.save("extractor.npz", extractor)
    with np.load("extractor.npz") as arrays:
        assert list(arrays) == ["manifest"]
        assert str(tmp_path).encode() not in arrays["manifest"].tobytes()
    (tmp_path / "model.onnx").rename("moved.onnx")
    loaded = store.load("extractor.npz", OnnxExtractor)
    with pytest.raises(InputError, match=r"model\.onnx: cannot read the embedding model"):
        loaded.extract(*open_dataset())
    assert_close(loaded.with_model("moved.onnx").extract(*open_dataset()).values, expected)
    write_model("model.onnx", seed=1)
    with pytest.raises(InputError, match=f"trained with the embedding model {extractor.sha256}"):
        loaded.extract(*open_dataset())
    with pytest.raises(InputError, match="SHA-256"):
        loaded.with_model("model.onnx")


def test_cache_is_keyed_by_model_content_and_audio(extractor, tmp_path, monkeypatch):
    cache = Cache(tmp_path / "cache")
    expected = extractor.extract(*open_dataset(cache)).values
    other = OnnxExtractor.from_model(write_model("other.onnx", seed=1))
    assert not np.allclose(other.extract(*open_dataset(cache)).values, expected)
    with monkeypatch.context() as patch:
        patch.delattr(EmbeddingNetwork, "compute_embedding")
        moved = extractor.with_model(write_model("moved.onnx"))
        assert_close(moved.extract(*open_dataset(cache)).values, expected)
    soundfile.write("a.wav", make_samples("b"), RATE)
    assert_close(extractor.extract(*open_dataset(cache)).values[0], expected[1])


def test_hub_model_is_pinned_to_its_revision(hub):
    store.save("extractor.npz", OnnxExtractor.from_model("owner/name"))
    assert store.load("extractor.npz", OnnxExtractor).extract(*open_dataset()).values.all()
    assert hub.downloads == [("owner/name", "model.onnx", "abc")] * 2
    hub.filenames.append("onnx/int8.onnx")
    assert (
        OnnxExtractor.from_model("owner/name:onnx/int8.onnx").location.filename == "onnx/int8.onnx"
    )


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("owner/name", "ONNX files: model.onnx, other.onnx"),
        ("owner/name:absent.onnx", "ONNX files: model.onnx, other.onnx"),
        ("owner/absent", "cannot get this model from Hugging Face: 404"),
        ("models/absent.onnx", "expected an existing ONNX file"),
        ("exp/models/absent.onnx", "expected an existing ONNX file"),
        ("data", "expected an existing ONNX file"),
        ("a.wav", "a.wav: not a valid single-file ONNX model"),
    ],
)
def test_invalid_location_is_refused(hub, model, message):
    hub.filenames.append("other.onnx")
    with pytest.raises(InputError, match=message):
        OnnxExtractor.from_model(model)
    assert not hub.downloads


def test_unidentified_framework_must_be_given():
    path = write_model("model.onnx", "sherpa-onnx")
    with pytest.raises(InputError, match=r"model\.onnx: .* set framework to one of"):
        OnnxExtractor.from_model(path)
    assert OnnxExtractor.from_model(path, framework="wespeaker").features.sample_scale == 1
    with pytest.raises(InputError, match=r"a nemo model takes \[batch, mel bins, frames\]"):
        OnnxExtractor.from_model(path, framework="nemo")


def test_fixed_frame_count_is_refused():
    with pytest.raises(InputError, match="any number of frames"):
        OnnxExtractor.from_model(write_model("model.onnx", frames=200))


def test_external_weights_are_refused_because_digest_omits_them():
    model = onnx.load(write_model("model.onnx"))
    onnx.save(model, "split.onnx", save_as_external_data=True, location="weights.bin")
    with pytest.raises(InputError, match="single-file"):
        OnnxExtractor.from_model("split.onnx")


def test_non_finite_embedding_is_refused(extractor):
    with pytest.raises(InputError, match=r"model\.onnx: the output embedding is not finite"):
        extractor.embed_frames(np.full((200, 80), np.nan, np.float32))


def test_directory_without_audio_is_refused(extractor, tmp_path):
    (tmp_path / "data/wav.scp").unlink()
    with pytest.raises(InputError, match=r"needs a wav\.scp"):
        extractor.extract(*open_dataset())


def test_telemetry_is_disabled(monkeypatch, extractor):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    OnnxExtractor.from_model("model.onnx")
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"


def test_missing_onnxruntime_fails_only_on_use_and_names_extra():
    write_model("model.onnx")
    program = (
        "import sys; sys.modules.update(onnxruntime=None, huggingface_hub=None)\n"
        "from kaldiplug.embedding.onnx_extractor import OnnxExtractor\n"
        "print('imported'); OnnxExtractor.from_model('model.onnx')"
    )
    completed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert completed.stdout == "imported\n"
    assert "pip install 'kaldiplug[embedding]'" in completed.stderr.splitlines()[-1]
