"""Transforms are interchangeable with those of Kaldi's programs."""

import re

import numpy as np
import pytest

from kaldiplug import MATRIX, POSTERIORS, Posteriors, make_classes, read_model, read_table
from kaldiplug.adapt.archives import TransformTable

MODEL = "exp/tri/final.mdl"
FEATS = "ark:reference/feats.ark"
POSTS = "ark:reference/post.ark"
GRAPH = "exp/tri/graph/HCLG.fst"


@pytest.fixture
def working_directory(demo, tmp_path, monkeypatch):
    """A directory with links to the demo, with the reference utterances as the speaker `s`."""
    for name in ("exp", "data", "reference"):
        (tmp_path / name).symlink_to(demo / name)
    monkeypatch.chdir(tmp_path)
    utterances = (demo / "reference/utts").read_text().split()
    (tmp_path / "spk2utt").write_text(f"s {' '.join(utterances)}\n")
    (tmp_path / "utt2spk").write_text("".join(f"{key} s\n" for key in utterances))
    return tmp_path


@pytest.fixture
def adapt(working_directory, cli):
    def run(options, out, features=FEATS, **outcome):
        common = f"--lang data/lang --spk2utt spk2utt --posteriors {POSTS} --min-posterior 0"
        return cli("adapt", *common.split(), *options.split(), MODEL, features, out, **outcome)

    return run


def read_frames(rspecifier):
    return np.concatenate([matrix for _, matrix in read_table(rspecifier, MATRIX)])


def make_transformed_rspecifier(transforms):
    return f"ark:transform-feats --utt2spk=ark:utt2spk {transforms} {FEATS} ark:- |"


def decode(kaldi, command):
    """The log-likelihood per frame and the words."""
    output = kaldi(f"{command} 2>log; cat log")
    likelihood = re.search(r"(?:Overall|Average) log-likelihood per frame is (\S+)", output)
    return float(likelihood[1]), re.findall(r"^d\d.*", output, re.MULTILINE)


def read_pdf_posteriors():
    pdfs = read_model(MODEL).inventory.pdfs
    parts = [Posteriors(*arrays).relabel(pdfs) for _, arrays in read_table(POSTS, POSTERIORS)]
    return Posteriors.concatenate(parts)


@pytest.mark.parametrize("weight", [0, 0.01, 1])
def test_two_passes_equal_gmm_est_fmllr_and_compose_transforms(adapt, kaldi, weight):
    estimate = (
        f"weight-silence-post {weight} $(cat data/lang/phones/silence.csl) {MODEL} {POSTS} ark:- |"
        f"gmm-est-fmllr --fmllr-min-count=0 --spk2utt=ark:spk2utt {MODEL}"
    )
    kaldi(
        f"{estimate} {FEATS} ark:- ark:first; "
        f"{estimate} '{make_transformed_rspecifier('ark:first')}' ark:- ark:- |"
        "compose-transforms --b-is-affine=true ark:- ark:first ark:second"
    )
    options = f"--method cmllr --prior-frames 0 --silence-weight {weight}"
    adapt(options, "ark:ours1")
    adapt(f"{options} --initial ark:first", "ark:ours2")
    np.testing.assert_allclose(read_frames("ark:ours1"), read_frames("ark:first"), atol=2e-3)
    np.testing.assert_allclose(read_frames("ark:ours2"), read_frames("ark:second"), atol=2e-3)
    assert np.abs(read_frames("ark:first") - read_frames("ark:second")).max() > 0.02


def test_apply_equals_transform_feats(adapt, cli, kaldi):
    adapt("--method cmllr", "ark:cmllr")
    for speakers in ("spk2utt", "utt2spk"):
        cli("apply", "--method=cmllr", f"--{speakers}={speakers}", "ark:cmllr", FEATS, "ark:out")
        np.testing.assert_allclose(
            read_frames("ark:out"), read_frames(make_transformed_rspecifier("ark:cmllr")), atol=1e-4
        )


@pytest.mark.parametrize(("classes", "form"), [("1t", "ark"), ("2t", "ark,t"), ("3c", "ark")])
def test_mllr_decoder_agrees_with_adapted_model(adapt, cli, kaldi, classes, form):
    adapt(f"--classes {classes} --write-regtree tree", f"{form}:regtree")
    adapt(f"--classes {classes}", "ark:stacked")
    apply = ("apply", "--method=mllr", "--lang=data/lang")
    cli(*apply, f"--classes={classes}", "ark:stacked", MODEL, "a.mdl")
    cli(*apply, "--classes=tree", "--key=s", "ark:regtree", MODEL, "b.mdl")
    means = [read_model(name).gaussians.means for name in ("a.mdl", "b.mdl")]
    np.testing.assert_allclose(*means, atol=1e-4)

    kaldi(f"fstconvert --fst_type=vector {GRAPH} graph")
    by_tree = decode(
        kaldi,
        f"gmm-decode-faster-regtree-mllr --utt2spk=ark:utt2spk {MODEL} graph tree {FEATS} "
        "ark:regtree ark,t:-",
    )
    by_model = decode(kaldi, f"gmm-decode-faster a.mdl graph {FEATS} ark,t:-")
    unadapted = decode(kaldi, f"gmm-decode-faster {MODEL} graph {FEATS} ark,t:-")
    assert by_tree[1] == by_model[1] != []
    assert by_tree[0] == pytest.approx(by_model[0], abs=1e-3)
    assert by_model[0] > unadapted[0] + 0.02


def test_fmllr_decoder_likelihood_rises_with_each_class(adapt, kaldi):
    def likelihood(options):
        adapt(f"--method cmllr --write-regtree tree {options}", "ark:regtree")
        command = f"gmm-latgen-faster-regtree-fmllr --utt2spk=ark:utt2spk {MODEL} tree {GRAPH}"
        return decode(kaldi, f"{command} {FEATS} ark:regtree ark:/dev/null")[0]

    adapt("--method cmllr --silence-weight 1", "ark:first")
    baseline = decode(kaldi, f"gmm-latgen-faster {MODEL} {GRAPH} {FEATS} ark:/dev/null ark,t:-")[0]
    one = likelihood("--silence-weight 1")
    assert baseline + 0.02 < one < likelihood("--classes 3t --initial ark:first") - 0.02
    silence = TransformTable.read("ark:regtree", "cmllr")["s"].matrices[-1]
    np.testing.assert_allclose(silence, read_frames("ark:first"), atol=1e-6)


@pytest.fixture
def kaldi_tree(working_directory, kaldi):
    kaldi(f"gmm-make-regtree --max-leaves=3 --state-occs=exp/tri/final.occs {MODEL} tree")
    return make_classes("tree", read_model(MODEL).gaussians, None)


def test_kaldi_tree_gives_kaldi_mllr(adapt, kaldi, kaldi_tree):
    kaldi(
        "gmm-est-regtree-mllr --mllr-use-regtree=false --mllr-min-count=1 --spk2utt=ark:spk2utt "
        f"{MODEL} {FEATS} {POSTS} tree ark:kaldi"
    )
    adapt("--classes tree --prior-frames 0", "ark:ours")
    assert len(kaldi_tree) == 3
    expected = TransformTable.read("ark:kaldi", "mllr")["s"].stacked
    np.testing.assert_allclose(read_frames("ark:ours"), expected, atol=0.02)


def test_multi_class_cmllr_reaches_kaldi_objective(adapt, kaldi, kaldi_tree):
    kaldi(
        "gmm-est-regtree-fmllr --fmllr-use-regtree=false --fmllr-min-count=1 --spk2utt=ark:spk2utt "
        f"{MODEL} {FEATS} {POSTS} tree ark:kaldi"
    )
    adapt("--method cmllr --classes tree --prior-frames 0", "ark:ours")
    model, features, posteriors = (
        read_model(MODEL).gaussians,
        read_frames(FEATS),
        read_pdf_posteriors(),
    )

    def compute_objectives(matrices):
        for index, matrix in enumerate(matrices.astype(float)):
            moved = (features @ matrix[:, :-1].T + matrix[:, -1]).astype(np.float32)
            stats = model.stats(features, posteriors, summed=moved, second_order=True)
            fit = ((stats.sums * model.means - stats.squares / 2) / model.variances).sum(1)
            fit += stats.counts * np.linalg.slogdet(matrix[:, :-1])[1]
            yield fit[kaldi_tree.gaussian_to_class == index].sum()

    actual, kaldis = (
        np.array(list(compute_objectives(TransformTable.read(name, "cmllr")["s"].matrices)))
        for name in ("ark:ours", "ark:kaldi")
    )
    assert (actual >= kaldis - 0.01).all()
    assert (
        kaldis > np.array(list(compute_objectives(np.tile(np.eye(20, 21), (3, 1, 1))))) + 100
    ).all()


def test_multi_class_features_blend_by_class_posterior(adapt, cli):
    adapt("--method cmllr --classes 2t", "ark:cmllr")
    options = f"--model {MODEL} --classes 2t --lang data/lang --spk2utt spk2utt --min-posterior 0"
    cli(
        "apply",
        "--method=cmllr",
        *options.split(),
        "--posteriors",
        POSTS,
        "ark:cmllr",
        FEATS,
        "ark:out",
    )
    model, features, posteriors = read_model(MODEL), read_frames(FEATS), read_pdf_posteriors()
    classes = make_classes("2t", model.gaussians, model.inventory.with_lang("data/lang"))
    pdf_to_class = classes.gaussian_to_class[model.gaussians.offsets[:-1]]
    expected = posteriors.mass(pdf_to_class < 0)[:, None] * features
    for index, matrix in enumerate(np.split(read_frames("ark:cmllr"), 2)):
        moved = features @ matrix[:, :-1].T + matrix[:, -1]
        expected += posteriors.mass(pdf_to_class == index)[:, None] * moved
    np.testing.assert_allclose(read_frames("ark:out"), expected, atol=2e-3)


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (f"--method=cmllr ark:two {FEATS} ark:out", "need --model and --classes"),
        (f"--method=cmllr ark:one {FEATS} ark:out", "give --spk2utt"),
        (f"--method=cmllr ark:regtree {FEATS} ark:out", "is MLLR, not CMLLR"),
        (f"--method=mllr ark:one {FEATS} ark:out", "give a model"),
        (f"--method=mllr --key=t ark:one {MODEL} out", "one of its keys: s"),
        (f"--method=mllr --classes=3t ark:two {MODEL} out", "that they were estimated with"),
        ("--method=mllr --classes=tree ark:regtree reference/formats/final.dubm out", "another"),
    ],
)
def test_apply_refuses_mismatched_transforms(adapt, cli, working_directory, args, message):
    adapt("", "ark:one")
    adapt("--classes 2t", "ark:two")
    adapt("--write-regtree tree", "ark:regtree")
    assert message in cli("apply", "--lang=data/lang", *args.split(), fails=True).err
    assert not (working_directory / "out").exists()
