"""`kaldiplug adapt` on the demo's speech, against Kaldi's estimators."""

import re
from pathlib import Path

import numpy as np
import pytest
from tables import (
    FEATS,
    FORMATS,
    MODEL,
    SIDE,
    assert_close,
    make_lattice_rspecifier,
    read_dict,
    read_rows,
    read_single,
    to_dense,
    write_dict,
    write_rows,
)

import kaldiplug as kp
from kaldiplug.datasets import feature_table as stream

pytestmark = pytest.mark.usefixtures("demo")

POSTERIORS = "ark:reference/post.ark"
NO_SMOOTHING = ("--prior-frames", 0, "--min-posterior", 0)


@pytest.fixture
def spk2utt(tmp_path):
    return write_rows(tmp_path / "spk2utt", read_rows("data/dev/spk2utt")[:1])


@pytest.fixture
def adapt(cli, tmp_path, spk2utt):
    """The transforms of the reference side."""

    def run(*args, model=MODEL, features=FEATS):
        out = tmp_path / "transforms"
        cli(
            "adapt",
            "--lang",
            "data/lang",
            "--spk2utt",
            f"ark:{spk2utt}",
            *args,
            model,
            features,
            out,
        )
        return read_dict(out)[SIDE]

    return run


def make_demo_classes(spec):
    model = kp.read_model(MODEL)
    return model, kp.make_classes(spec, model.gaussians, model.inventory.with_lang("data/lang"))


def write_regression_tree(path, model, classes):
    """Flat, with silence as the last class."""
    count, pdfs = len(classes) + 1, model.gaussian_to_pdf
    text = f"<REGTREE> <NUMNODES> {count + 1} <PARENTS> [ {f'{count} ' * (count + 1)}] </PARENTS> "
    text += f"<BASECLASSES> <NUMBASECLASSES> {count} "
    for index in range(count):
        members = np.flatnonzero(classes.gaussian_to_class % count == index)
        pairs = " ".join(f"{pdfs[g]} {g - model.offsets[pdfs[g]]}" for g in members)
        text += f"<CLASS> {index} {len(members)} {pairs} </CLASS> "
    path.write_text(text + "</BASECLASSES>\n")


@pytest.mark.parametrize("spec", ["1t", "2t", "3t"])
def test_mllr_equals_gmm_est_regtree_mllr(adapt, kaldi, tmp_path, spk2utt, spec):
    model, classes = make_demo_classes(spec)
    write_regression_tree(tmp_path / "tree", model.gaussians, classes)
    text = kaldi(
        f"gmm-est-regtree-mllr --mllr-use-regtree=false --mllr-min-count=1 --spk2utt=ark:{spk2utt} "
        f"{MODEL} {FEATS} {POSTERIORS} {tmp_path}/tree ark,t:-"
    )
    *matrices, order = (body.split() for body in re.findall(r"\[([^\]]*)\]", text))
    expected = np.array([matrices[int(index)] for index in order[:-1]], float).reshape(-1, 21)
    assert_close(
        adapt("--classes", spec, "--lattices", make_lattice_rspecifier(), *NO_SMOOTHING),
        expected,
        1e-3,
    )


def compute_cmllr_objective(matrix, model, features, state_weights):
    """The auxiliary function for each frame, with Gaussian posteriors from the unadapted frames."""

    def compute_log_densities(frames):
        distances = (frames[:, None] - model.means) ** 2 / model.variances
        return np.log(model.weights) - (distances + np.log(model.variances)).sum(2) / 2

    joint, pdfs = np.exp(compute_log_densities(features.astype(float))), model.gaussian_to_pdf
    gammas = joint / (model.sum_by_pdf(joint.T).T[:, pdfs] + 1e-300) * state_weights[:, pdfs]
    moved = features @ matrix[:, :-1].T.astype(float) + matrix[:, -1]
    return (gammas * compute_log_densities(moved)).sum() / gammas.sum() + np.linalg.slogdet(
        matrix[:, :-1]
    )[1]


def assert_reaches(actual, kaldis, *problem):
    objective = compute_cmllr_objective(kaldis, *problem)
    assert compute_cmllr_objective(np.eye(20, 21), *problem) < objective - 0.1
    assert compute_cmllr_objective(actual, *problem) >= objective - 1e-4


@pytest.mark.parametrize("form", ["reference", "diagonal"])
def test_cmllr_reaches_objective_of_gmm_est_fmllr(request, adapt, tmp_path, spk2utt, form):
    kaldis = "reference/fmllr.ark"
    if form == "diagonal":
        kaldis = tmp_path / "kaldis"
        request.getfixturevalue("kaldi")(
            f"weight-silence-post 0 $(cat data/lang/phones/silence.csl) "
            f"{MODEL} {POSTERIORS} ark:- | "
            f"gmm-est-fmllr --fmllr-update-type=diag --fmllr-min-count=0 --spk2utt=ark:{spk2utt} "
            f"{MODEL} {FEATS} ark:- ark:{kaldis}"
        )
    shape = "full" if form == "reference" else form
    actual = adapt("--method", "cmllr", "--form", shape, "--posteriors", POSTERIORS, *NO_SMOOTHING)
    model = kp.read_model(MODEL)
    transition_info = model.inventory.with_lang("data/lang")
    parts = [kp.Posteriors(*arrays) for arrays in read_dict(POSTERIORS, kp.POSTERIORS).values()]
    weights = to_dense(
        kp.Posteriors.concatenate(parts).relabel(transition_info.pdfs), transition_info.num_pdfs
    )
    features = np.concatenate(list(read_dict(FEATS).values()))
    assert_reaches(
        actual, read_single(kaldis), model.gaussians, features, weights * transition_info.is_speech
    )


def test_cmllr_on_ubm_reaches_gmm_global_est_fmllr(adapt, kaldi, tmp_path, spk2utt):
    ubm, moved = FORMATS / "final.dubm", {key: 1.3 * x + 0.4 for key, x in read_dict(FEATS).items()}
    table = write_dict(f"ark:{tmp_path}/feats", moved)
    kaldi(f"gmm-global-est-fmllr --spk2utt=ark:{spk2utt} {ubm} {table} ark:{tmp_path}/kaldis")
    actual = adapt("--method", "cmllr", *NO_SMOOTHING, model=ubm, features=table)
    features = np.concatenate(list(moved.values()))
    problem = kp.read_model(ubm).gaussians, features, np.ones((len(features), 1))
    assert_reaches(actual, read_single(tmp_path / "kaldis"), *problem)


def test_posterior_sources_give_equal_transforms(cli, adapt, tmp_path):
    expected = adapt("--lattices", make_lattice_rspecifier())
    assert_close(adapt("--posteriors", POSTERIORS), expected)
    cli("posteriors", "--pdfs", MODEL, make_lattice_rspecifier(), tmp_path / "pdfs")
    assert_close(adapt("--posteriors", tmp_path / "pdfs", "--pdf-ids"), expected)
    best = adapt("--lattices", make_lattice_rspecifier(), "--one-best")
    assert_close(adapt("--alignments", "reference/best.ali"), best, 0)
    assert np.abs(best - expected).max() > 1e-5


@pytest.mark.parametrize("method", ["mllr", "cmllr"])
def test_transforms_are_independent_of_order_jobs_and_chunks(cli, tmp_path, monkeypatch, method):
    cli("features", "--asr", "exp/tri", "data/dev", tmp_path / "feats")

    def adapt(*args, source=None, features=tmp_path / "feats", speakers="data/dev/spk2utt"):
        cli(
            *("adapt", "--method", method, "--classes", "2t", "--lang", "data/lang", *args),
            *(
                "--spk2utt",
                speakers,
                "--lattices",
                source or make_lattice_rspecifier(),
                MODEL,
                features,
            ),
            tmp_path / "out",
        )
        return read_dict(tmp_path / "out")

    expected = adapt()
    assert len(expected) == 32
    assert_close(adapt("--jobs", 3), expected, 0)
    write_dict(tmp_path / "reversed", dict(reversed(read_dict(tmp_path / "feats").items())))
    assert_close(
        adapt(
            source="ark:gunzip -c exp/tri/decode_dev/lat.2.gz exp/tri/decode_dev/lat.1.gz |",
            features=f"ark:cat {tmp_path}/reversed |",
            speakers=write_rows(tmp_path / "spk2utt", read_rows("data/dev/spk2utt")[::-1]),
        ),
        expected,
        0,
    )
    monkeypatch.setattr(stream, "CHUNK_FRAMES", 500)
    assert_close(adapt("--jobs", 2), expected, 1e-3)


def test_vowels_come_first_and_silence_is_in_no_class(adapt, tmp_path):
    phones = {
        re.sub(r"\d?_.", "", name) for (name,) in read_rows("data/lang/phones/nonsilence.txt")
    }
    vowels = sorted(phone for phone in phones if phone[0] in "AEIOU")
    table = [["V", *vowels], ["C", *sorted(phones - set(vowels))]]
    expected = adapt("--posteriors", POSTERIORS, "--classes", "2t")
    from_file = adapt("--posteriors", POSTERIORS, "--classes", write_rows(tmp_path / "c", table))
    assert_close(from_file, expected, 0)
    model, classes = make_demo_classes("2t")
    silence = Path("data/lang/phones/silence.csl").read_text().split(":")
    silent = model.inventory.get_pdf_mask(list(map(int, silence)))[model.gaussians.gaussian_to_pdf]
    assert np.array_equal(classes.gaussian_to_class < 0, silent)
