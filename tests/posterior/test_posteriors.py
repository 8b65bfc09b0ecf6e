import io
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tables import (
    FORMATS,
    MODEL,
    assert_close,
    make_lattice_rspecifier,
    read_dict,
    read_single,
    to_dense,
)

import kaldiplug as kp
from kaldiplug._core import kaldi as core

pytestmark = pytest.mark.usefixtures("demo")

IDS = 2400  # more than the demo's model has


def read_dense(rspecifier, ids=IDS):
    table = read_dict(rspecifier, kp.POSTERIORS)
    return {key: to_dense(kp.Posteriors(*arrays), ids) for key, arrays in table.items()}


@pytest.mark.parametrize("kind", ["lattice", "compact_lattice"])
@pytest.mark.parametrize("form", ["ark", "txt"])
def test_each_lattice_format_gives_kaldi_posteriors_and_best_path(kind, form):
    lattice = read_single(FORMATS / f"{kind}.{form}", kp.LATTICE)
    (expected,) = read_dense(FORMATS / "posterior.ark").values()
    assert_close(to_dense(kp.Posteriors.from_lattice(lattice), IDS), expected, 1e-4)
    best = kp.Posteriors.from_lattice(lattice, one_best=True)
    assert np.array_equal(best.ids, read_single(FORMATS / "alignment.ark", kp.ALIGNMENT))


@pytest.mark.parametrize(
    ("model", "acoustic", "graph", "form"),
    [("tri", 0.083333, 1, "ark"), ("tri", 0.02, 0.5, "ark,t"), ("chain", 0.1, 1, "ark")],
)
def test_command_matches_lattice_to_post(cli, kaldi, tmp_path, model, acoustic, graph, form):
    source, mdl = f"'{make_lattice_rspecifier(model=model)}'", f"exp/{model}/final.mdl"
    scales = f"--acoustic-scale={acoustic} --lm-scale={graph}"
    to_pdfs = f"post-to-pdf-post {mdl} ark:-"
    kaldi(f"lattice-to-post {scales} {source} ark:- | {to_pdfs} ark:{tmp_path}/expected")
    for name, extra in (("ids", ()), ("pdfs", ("--pdfs", mdl))):
        cli("posteriors", *scales.split(), *extra, source[1:-1], f"{form}:{tmp_path}/{name}")
    kaldi(f"{to_pdfs} ark:{tmp_path}/mapped < {tmp_path}/ids")
    pdfs = kp.read_model(mdl).inventory.num_pdfs
    for name in ("pdfs", "mapped"):
        assert_close(read_dense(tmp_path / name, pdfs), read_dense(tmp_path / "expected", pdfs))


def test_small_posteriors_are_dropped_after_their_pdfs_are_merged():
    lattice, pdfs = (
        read_single(FORMATS / "lattice.ark", kp.LATTICE),
        kp.read_model(MODEL).inventory.pdfs,
    )
    unpruned, pruned = (
        to_dense(
            kp.Posteriors.from_lattice(lattice, pdfs, acoustic_scale=0.01, min_posterior=p), IDS
        )
        for p in (0, 0.2)
    )
    assert ((unpruned > 0) & (unpruned < 0.2)).any()
    assert np.array_equal(pruned, unpruned * (unpruned >= 0.2))


def make_random_lattice(rng):
    """Arcs (from, to, graph, acoustic, ids), with None for the end. Some lead nowhere."""
    times = np.concatenate([[0], np.sort(rng.integers(0, 6, 6)), [7]])
    pairs = [*pairwise([0, 3, 7]), *(sorted(rng.choice(8, 2, replace=False)) for _ in range(10))]
    pairs += [(7, None), (rng.integers(1, 7), None)]
    lengths = [(8 if b is None else times[b]) - times[a] for a, b in pairs]
    return [
        (a, b, *rng.normal(0, 2, 2).round(3), rng.integers(1, 5, length).tolist())
        for (a, b), length in zip(pairs, lengths, strict=True)
    ]


def list_paths(arcs, state=0):
    if state is None:
        return [(0, [])]
    return [
        (graph + 0.3 * acoustic + cost, ids + suffix_ids)
        for source, target, graph, acoustic, ids in arcs
        if source == state
        for cost, suffix_ids in list_paths(arcs, target)
    ]


@given(st.integers(0, 10**6))
def test_forward_backward_is_sum_over_paths(seed):
    rng = np.random.default_rng(seed)
    arcs, names = make_random_lattice(rng), rng.permutation(8)
    text = "".join(
        f"{names[a]} {'' if b is None else f'{names[b]} 1'} {g},{c},{'_'.join(map(str, ids))}\n"
        for a, b, g, c, ids in arcs
    )
    lattice = core.Reader(io.BytesIO(f"\n{text}\n".encode()).readinto).read_lattice()
    expected = np.zeros((8, 5))
    for cost, ids in list_paths(arcs):
        expected[np.arange(8), ids] += np.exp(-cost)
    actual = kp.Posteriors.from_lattice(lattice, acoustic_scale=0.3)
    assert_close(to_dense(actual, 5), expected / expected[0].sum(), 1e-5)
    best = kp.Posteriors.from_lattice(lattice, acoustic_scale=0.3, one_best=True)
    assert best.ids.tolist() == min(list_paths(arcs))[1]


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        (4, [0, 1, 2, 3]),
        (2, [0, 1]),
        (6, [0, 1, 2, 3, 3, 3]),
        (10, [0, 0, 1, 1, 1, 2, 2, 2, 3, 3]),
        (12, [0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 3]),
    ],
)
def test_small_length_mismatch_is_adjusted(frames, expected):
    assert kp.Posteriors.from_alignment(np.arange(4)).fit_length(frames).ids.tolist() == expected


@pytest.mark.parametrize("frames", [97, 103, 200, 295, 303])
def test_large_length_mismatch_is_refused(frames):
    with pytest.raises(kp.InputError, match=f"{frames} frames.* 100"):
        kp.Posteriors.single_state(100).fit_length(frames)
