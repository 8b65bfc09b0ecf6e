"""Decode directories: missing jobs, logged scales, and lattices or a lang of another model."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tables import make_lattice_rspecifier, read_dict, read_rows

import kaldiplug as kp
from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.tree import DecisionTree

DECODER = "nnet3-latgen-faster --beam=15.0 --acoustic-scale=1.0 final.mdl HCLG.fst 'ark:a | b |'"


@pytest.mark.parametrize("state", ["empty", "missing"])
@pytest.mark.parametrize("job", [1, 2])
def test_missing_job_output_is_refused(demo_copy, state, job):
    path = Path(f"exp/tri/decode_dev/lat.{job}.gz")
    path.write_bytes(b"") if state == "empty" else path.unlink()
    recogniser, kinds = Recogniser.read("exp/tri", "data/lang"), ("lattices", "alignments")
    message = rf"lat\.{job}\.gz: .*job {job} of 2 is {state}"
    with pytest.raises(InputError, match=message):
        Decoding.from_location("exp/tri/decode_dev", "lattices")
    with pytest.raises(InputError, match=message):
        recogniser.find(kinds, dict(read_rows("data/dev/utt2spk")), "eval", Cache())
    background = recogniser.find(
        kinds, dict(read_rows("data/background/utt2spk")), "train", Cache()
    )
    assert background.name.endswith("decode_background")


@pytest.mark.parametrize(
    "preamble",
    [
        "",
        "# Running on node7\n# Started at Mon\n",
        "# Running on node7\n# Started at Mon\n# SLURM_JOB_ID=7\n# SLURM_NNODES=1\n",
    ],
)
@pytest.mark.parametrize(
    "output, expected",
    [("'ark:|gzip -c'", 10), ("'ark:|lattice-scale --acoustic-scale=1e1 ark:- ark:- | gzip'", 1)],
)
def test_chain_scale_is_read_from_any_job_log(tmp_path, preamble, output, expected):
    (tmp_path / "log").mkdir()
    (tmp_path / "log/decode.1.log").write_text(f"{preamble}# {DECODER} {output}\nLOG done\n")
    (tmp_path / "lat.1.gz").write_bytes(b"x")
    for name in ("{}", "{}/lat.1.gz", "ark:{}/lat.1.gz", "ark:gunzip -c {}/lat.*.gz |"):
        assert Decoding.from_location(name.format(tmp_path), "lattices").acoustic_factor == expected


def test_lang_must_name_phones_as_model_does(demo, tmp_path):
    table = shutil.copytree("data/lang", tmp_path / "lang") / "phones.txt"
    table.write_text(table.read_text() + "#99 9999\n")
    Recogniser.read("exp/tri", table.parent)
    table.write_text(table.read_text().replace("AA_", "@").replace("S_", "AA_").replace("@", "S_"))
    with pytest.raises(
        InputError, match=r"lang/phones\.txt: .*is AA_B, but S_B in exp/tri/phones\.txt"
    ):
        Recogniser.read("exp/tri", table.parent)


@pytest.fixture
def chain_paths(demo):
    table = read_dict(make_lattice_rspecifier(model="chain"), kp.LATTICE)
    return [Posteriors.from_lattice(lattice, one_best=True).ids for lattice in table.values()]


@pytest.mark.parametrize("uses_tree", [True, False])
def test_chain_lattices_of_another_tree_are_refused(chain_paths, uses_tree):
    recogniser = Recogniser.read("exp/chain", "data/lang")
    transition_info, tree = recogniser.inventory, recogniser.tree if uses_tree else None
    if uses_tree:
        transition_info = replace(transition_info, phone_names=())
    for ids in chain_paths:
        transition_info.check_path(ids, tree)
    # Another tree has other numbers of transition states, each of two ids, per phone.
    other_ids = (chain_paths[0] - 1 + 2 * 7) % (len(transition_info.pdfs) - 1) + 1
    with pytest.raises(InputError, match="another model"):
        transition_info.check_path(other_ids, tree)


@pytest.mark.parametrize("model", ["tri", "chain"])
def test_tree_in_text_equals_tree_in_binary(demo, kaldi, tmp_path, model):
    kaldi(f"copy-tree --binary=false exp/{model}/tree {tmp_path}/tree")
    assert DecisionTree.read(tmp_path / "tree").root == DecisionTree.read(f"exp/{model}/tree").root
    (tmp_path / "tree").write_bytes(Path(f"exp/{model}/tree").read_bytes()[:500])
    with pytest.raises(InputError, match="tree: is damaged"):
        DecisionTree.read(tmp_path / "tree")


@pytest.mark.parametrize("subsampling", [1, 3])
@pytest.mark.parametrize("seconds", [2, 7.77, 9.5, 14, 31.3, 300, 3600])
def test_lattices_at_22050_hz_align_with_features_at_8000_hz(seconds, subsampling):
    lattice_count = -(-(1 + (int(seconds * 22050) - 551) // 220) // subsampling)
    frame_count = 1 + (int(seconds * 8000) - 200) // 80
    posteriors = Posteriors.from_alignment(np.arange(lattice_count))
    for known_subsampling in (0, subsampling):
        times = posteriors.fit_length(frame_count, 2, known_subsampling).ids * subsampling / 22050
        np.testing.assert_allclose(220 * times, np.arange(frame_count) / 100, atol=0.05, rtol=0)
    with pytest.raises(InputError, match="frames"):
        posteriors.fit_length(frame_count - 12)
