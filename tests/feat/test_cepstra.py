import os
import pickle
import subprocess
import sys
from dataclasses import replace

import kaldi_io
import numpy as np
import pytest
import soundfile
from scipy.signal import lfilter

from kaldiplug.errors import InputError
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.io import store

KINDS = ["mfcc", "plp", "fbank"]


def generate_resonant_noise(size):
    """Resonant noise with an offset, whose level swings by 35 dB."""
    noise = lfilter([1], [1, -1.2, 0.7], np.random.default_rng(0).standard_normal(size))
    return np.rint(50 + 200 * noise * np.exp(2 * np.sin(np.arange(size) / 700))).astype(np.float32)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    "options",
    [
        "",
        "--sample-frequency=8000 --frame-length=30 --low-freq=0 --high-freq=3800 --use-energy=f",
        "--snip-edges=false --window-type=hamming --use-energy --raw-energy=false --high-freq=-400",
        "--round-to-power-of-two=false --window-type=blackman --remove-dc-offset=false",
        "--sample-frequency=8000 --frame-length=26.25 --round-to-power-of-two=false",
        "--sample-frequency=22050 --frame-shift=7 --num-mel-bins=40 --window-type=hanning",
        "--preemphasis-coefficient=0 --window-type=sine --use-energy=true --energy-floor=1e7",
        "--window-type=rectangular OWN",
    ],
)
def test_cepstra_match_kaldi(kaldi, tmp_path, kind, options):
    kind_options = {
        "mfcc": "--num-ceps=20 --cepstral-lifter=0",
        "plp": "--num-ceps=16 --lpc-order=19 --compress-factor=0.25 --cepstral-lifter=30",
        "fbank": "--use-log-fbank=true",
    }
    (tmp_path / "conf").write_text(
        "\n".join(["--dither=0", *options.replace("OWN", kind_options[kind]).split()])
    )
    cepstra = Cepstra.from_kaldi_config(kind, tmp_path / "conf")
    samples = generate_resonant_noise(12345)
    soundfile.write(tmp_path / "a.wav", samples.astype(np.int16), int(cepstra.sample_frequency))
    kaldi(f"echo a a.wav | compute-{kind}-feats --config=conf --dither=0 scp:- ark:ark", tmp_path)
    ((_, expected),) = kaldi_io.read_mat_ark(str(tmp_path / "ark"))
    assert expected.shape[1] == cepstra.dim
    np.testing.assert_allclose(cepstra.compute(samples), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("length, offset", [(30, -20), (20, 20)])
def test_aligned_frames_have_reference_count_and_centres(length, offset):
    cepstra, samples = Cepstra("plp", 8000, length), generate_resonant_noise(4200)
    aligned = cepstra.compute(samples, align_to=25.0)
    assert len(aligned) == len(Cepstra("plp", 8000).compute(samples))
    mirrored = np.pad(samples, 20, "symmetric")[20 + offset :]
    np.testing.assert_array_equal(aligned, cepstra.compute(mirrored)[: len(aligned)])


@pytest.mark.parametrize("kind", KINDS)
def test_silence_and_short_audio(kind):
    cepstra = Cepstra(kind, use_energy=False)
    assert np.isfinite(cepstra.compute(np.zeros(1000, np.float32))).all()
    for size, frames in [(0, 0), (399, 0), (400, 1)]:
        assert cepstra.compute(generate_resonant_noise(400)[:size]).shape == (frames, cepstra.dim)
    assert replace(cepstra, snip_edges=False).compute(generate_resonant_noise(80)).shape == (
        1,
        cepstra.dim,
    )


def test_dither_is_deterministic_with_given_stddev():
    cepstra, silence = Cepstra(dither=2.0), np.zeros(16000, np.float32)
    features = cepstra.compute(silence)
    np.testing.assert_array_equal(features, cepstra.compute(silence))
    assert features[:, 0].mean() == pytest.approx(np.log(400 * 2**2), abs=0.05)


def test_config_round_trips_through_storage(tmp_path):
    cepstra = Cepstra("plp", 8000, num_ceps=16, lpc_order=15)
    cepstra.compute(generate_resonant_noise(400))
    store.save(tmp_path / "m.npz", cepstra)
    assert store.load(tmp_path / "m.npz", Cepstra) == cepstra == pickle.loads(pickle.dumps(cepstra))


@pytest.mark.parametrize(
    "line, message",
    [
        ("--num-ceps=30", "num-ceps is 30"),
        ("--num-ceps=many", "conf:2: --num-ceps: expected a value like 13"),
        ("--num-mel-bins=200", "some are empty"),
        ("--high-freq=9000", "0 to 8000 Hz"),
        ("--low-freq=8000", "low-freq is 8000"),
        ("--frame-length=0.025", "give milliseconds"),
        ("--frame-shift=nan", "must be finite"),
        ("--window-type=kaiser", "may be povey"),
        ("--htk-compat=true", "only false is supported"),
        ("--colour=red", "not a feature option"),
    ],
)
def test_invalid_settings_are_refused(tmp_path, line, message):
    (tmp_path / "conf").write_text(f"# a comment\n{line}\n")
    with pytest.raises(InputError, match=message):
        Cepstra.from_kaldi_config("plp", tmp_path / "conf")


def test_config_accepts_formatting_variants(tmp_path):
    text = "\ufeff--use-energy=False  # why\r\n\r\n\t--allow-downsample=true\r\n--num_ceps=20"
    (tmp_path / "conf").write_bytes(text.encode())
    expected = Cepstra(use_energy=False, num_ceps=20, dither=1.0)
    assert Cepstra.from_kaldi_config("mfcc", tmp_path / "conf") == expected


def test_instruction_sets_agree(tmp_path):
    script = """
import sys, numpy as np
from kaldiplug.feat import cepstra, pitch, warp
x = np.load(sys.argv[1])
plp = cepstra.Cepstra("plp", 8000).compute(x)
parts = plp, pitch.track_pitch(x, 8000, len(plp)), warp.warp(x.reshape(-1, 20), 31)
np.save(sys.argv[2], np.concatenate([part.ravel() for part in parts]))
"""
    np.save(tmp_path / "x.npy", generate_resonant_noise(4000) + np.arange(4000) % 57 * 400)
    outputs = []
    for isa in ("baseline", "avx2", "avx512"):
        command = [sys.executable, "-c", script, tmp_path / "x.npy", tmp_path / "y.npy"]
        subprocess.run(command, env=os.environ | {"KALDIPLUG_SIMD": isa}, check=True)
        outputs.append(np.load(tmp_path / "y.npy"))
    np.testing.assert_allclose(outputs[:2], [outputs[2]] * 2, atol=1e-3)


def test_dither_defaults_to_kaldi_value(kaldi, tmp_path):
    (tmp_path / "conf").write_text("--use-energy=false\n")
    soundfile.write(tmp_path / "a.wav", np.zeros(160_000, np.int16), 16000)
    kaldi("echo a a.wav | compute-mfcc-feats --config=conf scp:- ark:ark", tmp_path)
    ((_, expected),) = kaldi_io.read_mat_ark(str(tmp_path / "ark"))
    cepstra, silence = Cepstra.from_kaldi_config("mfcc", tmp_path / "conf"), np.zeros(160_000)
    actual = cepstra.compute(silence)
    np.testing.assert_array_equal(actual, cepstra.compute(silence.astype(np.float32)))
    assert actual[:, 0].mean() == pytest.approx(expected[:, 0].mean(), abs=0.2)
    np.testing.assert_allclose(actual.std(0), expected.std(0), rtol=0.15)
