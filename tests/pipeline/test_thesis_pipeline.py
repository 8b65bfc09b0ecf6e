"""Front ends, model training, settings and commands of the thesis's systems, on the demo data."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import soundfile
from numpy.testing import assert_allclose

from kaldiplug.adapt.estimator import Estimator
from kaldiplug.asr.recogniser import Recogniser
from kaldiplug.config.presets import SYSTEMS
from kaldiplug.data.datadir import DataDir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.extraction.reuse import open_reused_features
from kaldiplug.gmm.classes import make_classes
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.gmm.train import reestimate
from kaldiplug.io.audio import read_audio
from kaldiplug.io.objects import MATRIX, VECTOR
from kaldiplug.io.table import read_table
from kaldiplug.io.text import read_script
from kaldiplug.training.acoustic_model import train_model
from kaldiplug.training.extractor import train_extractor
from kaldiplug.training.front_end import train_front_end


@pytest.fixture(scope="module")
def stage_cache(tmp_path_factory):
    return Cache(tmp_path_factory.mktemp("stages"))


@pytest.fixture
def dataset(demo, stage_cache):
    recogniser = Recogniser.read("exp/tri", "data/lang")
    with CachedDataset(DataDir.read("data/dev"), "eval", recogniser, cache=stage_cache) as opened:
        yield opened


def train_named_model(dataset, name, **settings):
    """A system's speech and model."""
    system, sides = SYSTEMS[name].with_settings(settings), list(dataset.data.sides.values())
    front_end = train_front_end(system, dataset)
    model = train_model(system, front_end, dataset, sides)
    return open_reused_features(front_end, dataset, sides), model


def read_archive(path, kind=MATRIX):
    return dict(read_table(f"ark:{path}", kind))


def test_table_6_2_has_its_26_names():
    rows = "g12 g12-sat g15 g15-sat h12-1t h12-2t h12-3t".split() + [  # noqa: SIM905
        f"h15-{n}t{sat}" for n in (1, 2, 3) for sat in ("", "-sat")
    ]
    for name in (letter + row for letter in "cm" for row in rows):
        system = SYSTEMS[name]
        assert system.vectors == ("cmllr" if name[0] == "c" else "mllr")
        assert (system.front_end[3:5], system.sat_rounds) == (name[2:4], "sat" in name)
        if name[1] == "h":
            forms = [SYSTEMS[form].posteriors for form in (name, f"{name}-1best", f"l{name}")]
            assert forms == ["alignments", "1best", "lattices"]


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("mg15", {"coefficients": "feature"}, "needs CMLLR vectors"),
        ("gsv-svm", {"symmetry": "skew"}, "needs vectors of MLLR"),
        ("gsv-svm", {"model": "hmm"}, "needs model = 'ubm'"),
        ("plp-svm", {"scaling": "kl"}, "needs transforms"),
        ("cg15", {"scaling": "kl", "sub_bands": 2}, "needs another scaling"),
        ("cg15", {"matched": True}, "cmllr.mllr"),
        ("cg15", {"singular_values": "sqrt"}, "power:X"),
        ("cmh15-2t2t-sat", {"matched": True}, "cmllr_classes"),
        ("mh15-2t-sat", {"sat_keeps_session": True}, "model = 'ubm'"),
        ("gmm-ubm", {"compensation": "wccn"}, "classifier = 'svm'"),
        ("mllr-2t", {"sample_rate": 16000}, "starts from audio"),
        ("mllr-2t", {"front_end": "plp13"}, "plp12, plp15n"),
    ],
)
def test_incompatible_settings_are_refused(name, settings, message):
    with pytest.raises(InputError, match=message):
        SYSTEMS[name].with_settings(settings)


def test_plp12_is_normalised_and_plp15n_is_warped(dataset):
    side = next(iter(dataset.data.sides.values()))
    plp12, plp15n = (train_front_end(SYSTEMS[name], dataset) for name in ("mg12", "mg15"))
    every_frame = replace(plp12, speech="all").load(dataset, side).features
    assert every_frame.shape == (sum(map(len, dataset.read_stored_features(side).values())), 39)
    assert_allclose(every_frame[:, :13].mean(0), 0, atol=1e-3)
    assert_allclose(every_frame[:, :13].std(0), 1, atol=1e-3)
    warped = plp15n.load(dataset, side).features
    assert warped.shape[1] == 47
    assert 0.2 < len(warped) / len(every_frame) < 0.9
    assert_allclose(np.mean(np.abs(warped) < 1, 0), 0.68, atol=0.06)


def test_ubm_passes_never_lower_likelihood(dataset):
    speech, ubm = train_named_model(dataset, "mg12", gaussians=16)
    likelihoods = []
    for _ in range(4):
        likelihoods.append(speech.sum(lambda s, m=ubm: m.stats(s.features), "").log_likelihood)
        ubm = reestimate(ubm, speech)
    assert len(ubm) == 16
    assert (np.diff(likelihoods) > 0).all()


def test_single_pass_retraining_matches_kaldi(dataset, cli, kaldi, tmp_path):
    actual = train_named_model(dataset, "mh12-1t")[1]
    cli("features", "--asr", "exp/tri", "data/dev", f"ark:{tmp_path}/old.ark")
    cli("features", "--front-end", "plp12", "data/dev", f"ark:{tmp_path}/new.ark")
    kaldi(
        f"gunzip -c exp/tri_ali_dev/ali.*.gz | ali-to-post ark:- ark:{tmp_path}/post; "
        f"gmm-acc-stats-twofeats exp/tri/final.mdl ark:{tmp_path}/old.ark ark:{tmp_path}/new.ark "
        f"ark:{tmp_path}/post {tmp_path}/acc; gmm-est --remove-low-count-gaussians=false "
        f"--write-occs={tmp_path}/new.occs exp/tri/final.mdl {tmp_path}/acc {tmp_path}/new.mdl"
    )
    kaldis = read_model(tmp_path / "new.mdl")
    counts, model = kaldis.read_training_occupancy(), kaldis.gaussians
    is_observed = (counts > 60) & dataset.recogniser.inventory.is_speech[model.gaussian_to_pdf]
    pdf_means = model.sum_by_pdf(actual.weights[:, None] * actual.means)[model.gaussian_to_pdf]
    smoothed = (counts[:, None] * model.means + 5 * pdf_means) / (counts[:, None] + 5)
    assert is_observed.sum() > 20
    assert np.abs(actual.means - smoothed)[is_observed].mean() < 0.005


@pytest.mark.parametrize(("name", "settings"), [("cg12", {"gaussians": 16}), ("ch12-1t", {})])
def test_sat_raises_likelihood_of_adapted_speech(dataset, name, settings):
    def likelihood(rounds):
        speech, model = train_named_model(dataset, name, sat_rounds=rounds, **settings)
        transition_info = dataset.recogniser.inventory if model.num_pdfs > 1 else None
        cmllr = Estimator("cmllr", model, make_classes("1t", model, transition_info), 10.0)

        def adapted(side):
            transform = cmllr(side.features, side.posteriors)
            stats = model.stats(transform.apply(side.features), side.posteriors)
            return (
                stats.log_likelihood + stats.counts.sum() * np.linalg.slogdet(transform.linear)[1]
            )

        return speech.sum(adapted, "")[0]

    assert likelihood(0) < likelihood(1) < likelihood(2)


def test_joined_vectors_and_matched_features(dataset):
    sides = list(dataset.data.sides.values())[:3]
    cmllr, mllr, joined, matched = (
        train_extractor(SYSTEMS[name], dataset).extract(dataset, sides).values
        for name in ("ch15-1t-sat", "mh15-2t-sat", "cmh15-1t2t-sat", "cmh15-1t2t-sat-matched")
    )
    assert (joined == np.hstack([cmllr, mllr])).all()
    assert (matched[:, :2256] == cmllr).all()
    identity = np.tile(np.eye(47, 48).ravel(), 2)
    assert np.abs(matched[:, 2256:] - identity).mean() < np.abs(mllr - identity).mean()


def test_phone_loop_mostly_agrees_with_forced_alignment(dataset):
    side, transition_info = next(iter(dataset.data.sides.values())), dataset.recogniser.inventory
    looped, aligned = (
        train_front_end(replace(SYSTEMS["mllr-2t"], posteriors=kind), dataset).load(dataset, side)
        for kind in ("phone-loop", "alignments")
    )
    actual = looped.posteriors
    assert 0.9 < actual.weights.sum() / len(actual) <= 1
    right = actual.ids == aligned.posteriors.ids[actual.entry_frames]
    speech = transition_info.is_speech[aligned.posteriors.ids]
    assert actual.weights[right & transition_info.is_speech[actual.ids]].sum() > 0.4 * speech.sum()


def test_conf_file_reproduces_recipe_features(dataset, cli, tmp_path):
    cli(
        *("features", "--front-end", "conf/mfcc.conf", "--raw"),
        *("--write-speech", f"ark:{tmp_path}/vad", "data/dev", f"ark:{tmp_path}/raw"),
    )
    actual, vad = read_archive(tmp_path / "raw"), read_archive(tmp_path / "vad", VECTOR)
    for key, stored in read_table("scp:data/dev/feats.scp", MATRIX):
        assert np.abs(actual[key] - stored).mean() < 0.02 * stored.std()  # they are compressed
        assert len(vad[key]) == len(stored)
    assert 0.2 < np.concatenate(list(vad.values())).mean() < 0.9


def test_speech_comes_from_vad_scp_or_from_alignment(demo_copy, cli):
    written = "ark,scp:vad.ark,data/dev/vad.scp"
    cli("features", "--front-end", "plp12", "--write-speech", written, "data/dev", "ark:all.ark")
    recogniser = Recogniser.read("exp/tri", "data/lang")
    with CachedDataset(DataDir.read("data/dev"), "eval", recogniser) as dataset:
        side = next(iter(dataset.data.sides.values()))
        front_end = train_front_end(SYSTEMS["mh12-1t"], dataset)
        all_frames = replace(front_end, speech="all").load(dataset, side)
        masks = {
            "vad": np.concatenate([dataset.read_vad(key) for key in side.utterances]) > 0,
            "posteriors": recogniser.inventory.is_speech[all_frames.posteriors.ids],
        }
        assert (masks["vad"] != masks["posteriors"]).any()
        for source, mask in masks.items():
            assert 0 < mask.mean() < 1
            chosen = replace(front_end, speech=source).load(dataset, side)
            assert_allclose(chosen.features, all_frames.features[mask])


def test_speech_only_matches_system_frames_for_any_channel_and_rate(dataset, cli, tmp_path):
    side, data = next(iter(dataset.data.sides.values())), tmp_path / "data"
    recording = dataset.data.segments[side.utterances[0]].recording
    samples = read_audio(read_script("data/dev/wav.scp")[recording], 8000).astype(np.int16)
    soundfile.write(tmp_path / "two.wav", np.column_stack([0 * samples, samples]), 8000)
    data.mkdir()
    shutil.copy("data/dev/segments", data)
    (data / "wav.scp").write_text(f"{recording} {tmp_path}/two.wav\n")
    (data / "utt2spk").write_text("".join(f"{key} a\n" for key in side.utterances))

    command = ("features", "--front-end", "PLP15N", "--speech-only", data, f"ark:{tmp_path}/out")
    assert "2 channels that differ; select" in cli(*command, fails=True).err
    assert "with no speech" in cli(*command, "--channel", 0, fails=True).err
    cli(*command, "--channel", 1)
    expected = train_front_end(SYSTEMS["gmm-ubm"], dataset).load(dataset, side).features
    assert_allclose(
        np.concatenate(list(read_archive(tmp_path / "out").values())), expected, atol=1e-5
    )
    cli(*command, "--channel", 1, "--sample-rate", 16000)
    assert sum(map(len, read_archive(tmp_path / "out").values())) == pytest.approx(
        len(expected), rel=0.1
    )


def test_commands_accept_thesis_options(demo, cli, tmp_path):
    feats, cmllr, out = (f"ark:{tmp_path}/{name}" for name in ("feats", "cmllr", "out"))
    ubm, pooled = "reference/formats/final.dubm", ("--spk2utt", "data/dev/spk2utt")
    cli("features", "--asr", "exp/tri", "data/dev", feats)
    cli("adapt", "--method", "cmllr", *pooled, ubm, feats, cmllr)
    for args, size in (
        (("cmllr", "--coefficients", "both", "--sub-bands", 2, "--symmetry", "skew", cmllr), 800),
        (("gsv", "--ubm", ubm, *pooled, feats), 80),
        (("glds", *pooled, feats), 1770),
    ):
        cli("supervectors", "--method", *args, out)
        assert [len(vector) for vector in read_archive(tmp_path / "out", VECTOR).values()] == [
            size
        ] * 32
    outcome = cli("supervectors", "--method", "glds", "--symmetry", "skew", feats, out, fails=True)
    assert "--symmetry does not go with" in outcome.err
    for compensation in ("dnap", "knap", "wccn"):
        options = ("--compensation", compensation, "--scaling", "rank")
        cli("train-backend", *options, "--side2spk", "data/dev/side2spk", out, tmp_path / "b.npz")
        cli("apply-backend", tmp_path / "b.npz", out, f"ark:{tmp_path}/ready")
        assert max(map(np.linalg.norm, read_archive(tmp_path / "ready", VECTOR).values())) < 1

    output = cli("singular-values", "--cmllr", cmllr, "--plot", tmp_path / "values.svg").out
    condition = np.mean(
        [np.linalg.cond(m[:, :-1]) for m in read_archive(tmp_path / "cmllr").values()]
    )
    row = next(line.split()[1:] for line in output.splitlines() if line.startswith("condition"))
    assert list(map(float, row)) == pytest.approx([condition] * 2, rel=1e-3)
    assert "<svg" in Path(tmp_path / "values.svg").read_text()
