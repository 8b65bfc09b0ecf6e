"""Each framework's features, against kaldi-native-fbank."""

import kaldi_native_fbank as knf
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kaldiplug.embedding import features as features_module
from kaldiplug.embedding.features import FRAMEWORKS, EmbeddingFeatures
from kaldiplug.errors import InputError

SAMPLES = np.random.default_rng(0).normal(200, 3000, 8000).astype(np.float32)


def compute_reference_frames(samples, framework, sample_rate, window_ms, bin_count):
    options = knf.FbankOptions()
    options.frame_opts.dither = 0
    options.frame_opts.samp_freq = sample_rate
    options.frame_opts.frame_length_ms = window_ms
    options.mel_opts.num_bins = bin_count
    if framework == "wespeaker":
        options.frame_opts.window_type = "hamming"
    else:
        samples = samples / 32768
    if framework == "nemo":
        options.frame_opts.window_type = "hanning"
        options.frame_opts.remove_dc_offset = False
        options.mel_opts.low_freq = 0
        options.mel_opts.is_librosa = True
    fbank = knf.OnlineFbank(options)
    fbank.accept_waveform(sample_rate, samples.tolist())
    fbank.input_finished()
    return np.array([fbank.get_frame(index) for index in range(fbank.num_frames_ready)])


@pytest.mark.parametrize("framework", FRAMEWORKS)
@pytest.mark.parametrize(
    ("sample_rate", "window_ms", "bin_count"), [(16000, 25, 80), (8000, 20, 40)]
)
def test_frames_match_kaldi_native_fbank(framework, sample_rate, window_ms, bin_count):
    metadata = {"sample_rate": str(sample_rate), "window_size_ms": str(window_ms)}
    features = EmbeddingFeatures.from_metadata(framework, bin_count, metadata)
    expected = compute_reference_frames(SAMPLES, framework, sample_rate, window_ms, bin_count)
    if framework == "nemo":  # NeMo adds an offset before the logarithm, where Kaldi has a floor
        expected = np.log(np.exp(expected) + 2.0**-24)
    actual = features.compute_frames(SAMPLES, np.ones(len(expected), bool))
    is_above_floor = expected > -15
    assert is_above_floor.mean() > 0.98
    np.testing.assert_allclose(actual[is_above_floor], expected[is_above_floor], atol=3e-3)


@given(st.sampled_from(FRAMEWORKS), st.lists(st.booleans(), min_size=48, max_size=48))
def test_masked_frames_equal_rows_of_all_frames(framework, is_kept):
    features = EmbeddingFeatures.from_metadata(framework, 40, {})
    expected = features.compute_frames(SAMPLES, np.ones(48, bool))[is_kept]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(features_module, "MAX_BLOCK_FRAMES", 3)
        actual = features.compute_frames(SAMPLES, np.array(is_kept))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_only_nemo_normalizes_variance(framework):
    frames = np.random.default_rng(0).normal(5, 3, (50, 40)).astype(np.float32)
    actual = EmbeddingFeatures.from_metadata(framework, 40, {}).normalize_frames(frames)
    stddev = frames.std(0, ddof=1) if framework == "nemo" else 1
    np.testing.assert_allclose(actual, (frames - frames.mean(0)) / stddev, atol=1e-4)


@pytest.mark.parametrize(
    ("framework", "metadata", "message"),
    [
        ("speechbrain", {}, "framework must be one of wespeaker, 3d-speaker, nemo"),
        ("wespeaker", {"normalize_samples": "1"}, "normalize_samples='1'"),
        ("nemo", {"feature_normalize_type": "all_features"}, "only 'per_feature'"),
        ("3d-speaker", {"sample_rate": "16k"}, "sample_rate='16k'"),
    ],
)
def test_unsupported_metadata_is_refused(framework, metadata, message):
    with pytest.raises(InputError, match=message):
        EmbeddingFeatures.from_metadata(framework, 80, metadata)
