"""`kaldiplug info` and `kaldiplug check` on good files."""

import re
from pathlib import Path

import numpy as np
import pytest
from tables import FORMATS, MODEL, make_lattice_rspecifier, make_run_args, read_dict, write_dict

import kaldiplug as kp
from kaldiplug.io.encode import encode_posteriors

pytestmark = pytest.mark.usefixtures("demo")


@pytest.fixture
def info(cli):
    def run(name):
        first, *lines = cli("info", name).out.splitlines()
        metadata = dict(re.split(r"  +", line.strip(), maxsplit=1) for line in lines)
        return {"is": first.removeprefix(f"{name}: "), **metadata}

    return run


def test_model_sizes_equal_gmm_info(info, kaldi):
    expected = [line.split()[-1] for line in kaldi(f"gmm-info {MODEL}").splitlines()]
    phones, pdfs, ids, _, dimensions, gaussians = (f"{int(size):,}" for size in expected)
    assert info(MODEL) == {
        "is": "GMM model",
        "phones": phones,
        "transition ids": ids,
        "pdfs": pdfs,
        "Gaussians": gaussians,
        "dimensions": dimensions,
    }


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("exp/chain/final.mdl", "transitions of a neural model"),
        (FORMATS / "final.dubm", "diagonal UBM"),
        (FORMATS / "final.dubm.txt", "diagonal UBM"),
        ("exp/tri/final.mat", "matrix"),
        ("exp/tri/final.occs", "vector"),
        ("data/dev", "data folder"),
    ],
)
def test_single_object_types_are_detected(info, name, kind):
    assert info(name)["is"] == kind


@pytest.mark.parametrize(
    ("stem", "kind"),
    [
        ("lattice", "lattice"),
        ("compact_lattice", "lattice"),
        ("alignment", "alignment"),
        ("posterior", "posteriors"),
        ("vector", "vector"),
    ],
)
def test_binary_and_text_archives_are_described_alike(info, stem, kind):
    binary = info(FORMATS / f"{stem}.ark")
    assert binary["entries"] == f"{kind} (1)" and binary == info(FORMATS / f"{stem}.txt")


def test_script_and_pipe_are_counted_in_full(info):
    rows = [len(matrix) for matrix in read_dict("scp:data/dev/feats.scp").values()]
    metadata = info("data/dev/feats.scp")
    assert metadata["rows"] == f"{min(rows)} to {max(rows)}, and {sum(rows):,} in all"
    assert (
        metadata["columns"] == "13"
        and info(make_lattice_rspecifier())["entries"] == f"lattice ({len(rows)})"
    )


def test_posteriors_that_start_with_empty_frames_are_no_alignment(info, tmp_path):
    with kp.write_table(str(tmp_path / "x")) as out:
        body = encode_posteriors(np.array([0, 0, 0, 1]), np.array([7]), np.array([0.5]))
        out.write_encoded("k", body)
    assert info(tmp_path / "x")["entries"] == "posteriors (1)"


def test_invalid_input_is_reported(info, tmp_path):
    path = write_dict(tmp_path / "x", {"a": np.array([1, np.nan, np.inf])})
    path.write_bytes(path.read_bytes() * 2)
    metadata = info(path)
    assert metadata["repeated keys"] == "a" and metadata["NaN or infinite"] == "2"


SAMPLE_MODELS = [
    path
    for path in sorted(Path(__file__).parents[1].glob("stored/v*/*.npz"))
    if path.stem != "library_objects"  # a tuple, not one model
]


@pytest.mark.parametrize("path", SAMPLE_MODELS, ids=lambda path: path.stem)
def test_every_stored_format_is_described(info, path):
    metadata = info(path)
    assert metadata["is"] != "stored data" and len(metadata) > 1


def test_regtree_transforms_are_described(cli, info, tmp_path):
    cli(
        *("adapt", "--lang", "data/lang", "--classes", "2t", "--posteriors", "reference/post.ark"),
        *("--write-regtree", tmp_path / "tree", MODEL, "reference/feats.ark", tmp_path / "x"),
    )
    assert info(tmp_path / "x")["entries"] == "regtree MLLR (4)"
    assert info(tmp_path / "tree")["is"] == "regression tree"


@pytest.mark.parametrize("system", ["joined", "mllr-2t", "joined-ubm"])
def test_check_accepts_valid_experiment_and_writes_nothing(cli, tmp_path, system):
    _, *args = make_run_args(tmp_path / "out", system=system)
    assert cli("check", *args).err.endswith("Found no fault.\n")
    assert not list(tmp_path.iterdir())
