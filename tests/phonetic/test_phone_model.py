"""The packaged phone model's posteriors, and the recipe that trains another model."""

import runpy
from pathlib import Path

import numpy as np
import pytest
import soundfile
from scipy.special import softmax
from tables import assert_close, read_scores, to_dense

import kaldiplug as kp
from kaldiplug.phonetic import model as model_module
from kaldiplug.phonetic.model import load_phone_model
from kaldiplug.phonetic.network import splice_inputs

RECIPE = Path(__file__).parents[2] / "recipes/phone_model/train.py"
MODEL = load_phone_model()


@pytest.fixture
def samples(demo):
    return soundfile.read("audio/dev/d00-0.wav", dtype="int16")[0][:24_000].astype(np.float32)


def compute_dense_posteriors(samples):
    return to_dense(MODEL.compute_posteriors(MODEL.filter_bank.compute(samples)), len(MODEL.priors))


def test_posteriors_equal_pruned_softmax(samples):
    log_energies, network = MODEL.filter_bank.compute(samples), MODEL.network
    inputs = splice_inputs(network.pad_inputs(MODEL.compute_inputs(log_energies)))
    logits = network.compute_layers(inputs)[-1][1] / MODEL.temperature
    logits[logits < logits.max(1, keepdims=True) - MODEL.beam] = -np.inf
    actual = compute_dense_posteriors(samples)
    assert_close(actual.sum(1), np.ones((len(log_energies) + 1) // 2))
    assert_close(actual, softmax(logits, 1))


@pytest.mark.parametrize(("block_frames", "gain"), [(1, 1), (37, 1), (512, 1 / 16), (512, 8)])
def test_posteriors_are_independent_of_block_size_and_gain(
    samples, monkeypatch, block_frames, gain
):
    expected = compute_dense_posteriors(samples)
    monkeypatch.setattr(model_module, "BLOCK_FRAMES", block_frames)
    errors = np.abs(compute_dense_posteriors(gain * samples) - expected).max(1)
    assert (errors > 1e-3).sum() <= 1  # rounding can move a state across the beam


@pytest.mark.parametrize("sample_count", [0, 100, 256, 8000])
def test_digital_silence_has_normalized_posteriors(sample_count):
    posteriors = compute_dense_posteriors(np.zeros(sample_count, np.float32))
    np.testing.assert_allclose(posteriors.sum(1), 1, atol=1e-5)


def test_recipe_trains_model_for_default_system(demo, cli, capfd, monkeypatch, tmp_path):
    path, output_directory = tmp_path / "phones.npz", tmp_path / "out"
    arguments = ["data/background", "exp/tri", "data/lang", str(path), "--states=60", "--epochs=1"]
    monkeypatch.setattr("sys.argv", ["train.py", *arguments])
    runpy.run_path(str(RECIPE), run_name="__main__")
    cross_entropy = float(capfd.readouterr().out.split()[-1])
    priors = load_phone_model(path).priors
    assert cross_entropy < -priors @ np.log(priors)

    sets = "--background=data/background", "--eval=data/dev", "--trials=data/dev/trials"
    settings = f"--set=phone_model={path}", "--set=augment=0", "--jobs=1"
    cli("run", *sets, *settings, output_directory)
    path.unlink()  # the system holds the model
    trained = kp.TrainedSystem.load(output_directory)
    assert_close(trained.verifier.subsystems[0].extractor.front_end.phone_model.priors, priors)
    labels = kp.read_trials("data/dev/trials").labels
    assert kp.evaluate(read_scores(output_directory / "scores"), labels).eer < 20
    assert kp.verify(trained, *(kp.Recording(f"audio/dev/d00-{n}.wav") for n in (0, 1))) > 0
