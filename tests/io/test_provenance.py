"""Vectors of one length, from two systems."""

import shutil
from pathlib import Path

import pytest
from tables import MODEL, make_lattice_rspecifier, read_rows, write_rows


@pytest.fixture
def systems(cli, demo_copy):
    """For each of two priors: vectors of `dev`, their back end, and the vectors after it."""
    cli("features", "--asr", "exp/tri", "data/dev", "feats")
    speech = (
        "--lang",
        "data/lang",
        "--spk2utt",
        "data/dev/spk2utt",
        "--lattices",
        make_lattice_rspecifier(),
    )
    for name, prior in (("a", 10), ("b", 300)):
        cli("adapt", *speech, "--prior-frames", prior, MODEL, "feats", "transforms")
        cli("supervectors", "--method", "mllr", "transforms", f"ark,scp:{name}.ark,{name}.scp")
        cli("train-backend", "--side2spk", "data/dev/side2spk", f"{name}.scp", f"{name}.npz")
        cli("apply-backend", f"{name}.npz", f"{name}.ark", f"{name}.ready")
    cli("enroll", "--allow-overlap", "--impostors", "a.ready", "a.ready", "models")
    write_rows("trials", read_rows("data/dev/trials")[:3])


def test_inputs_of_different_provenance_are_refused(cli, systems):
    for command in (
        "apply-backend a.npz b.ark x",
        "apply-backend a.npz scp:b.scp x",
        "apply-backend a.npz a.ready x",
        "enroll --allow-overlap --impostors a.ready b.ready x",
        "score models b.ready trials x",
        "score models a.ark trials x",
        "score --fb --allow-overlap --impostors b.ready models a.ready trials x",
    ):
        (line,) = cli(*command.split(), fails=True).err.splitlines()
        assert "another system" in line and not Path("x").exists()


def test_absent_or_stale_record_is_ignored(cli, systems):
    cli("score", "models", "a.ready", "trials", "expected")
    shutil.copyfile("a.ready", "b.ready")
    for vectors in ("b.ready", "ark:cat a.ready |"):
        cli("score", "models", vectors, "trials", "scores")
        assert read_rows("scores") == read_rows("expected")
