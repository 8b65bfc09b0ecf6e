"""Kaldi tables as dicts, and the demo's files, for the tests of the core."""

from pathlib import Path

import numpy as np

from kaldiplug import MATRIX, read_table, write_table

MODEL = "exp/tri/final.mdl"
FEATS = "ark:reference/feats.ark"  # of one side, as Kaldi built them
FORMATS = Path("reference/formats")
SIDE = "d00-0"


def make_lattice_rspecifier(part="dev", model="tri"):
    return f"ark:gunzip -c exp/{model}/decode_{part}/lat.*.gz |"


def make_run_args(out, *extra, system="mllr-2t", asr="exp/tri", trials="data/dev/trials"):
    """Return the arguments of `kaldiplug run` on the demo's data directories."""
    return [
        *("run", "--system", system, "--asr", asr, "--lang", "data/lang", "--jobs", 1),
        *("--background", "data/background", "--eval", "data/dev", "--trials", trials, *extra, out),
    ]


def read_dict(rspecifier, kind=MATRIX):
    return dict(read_table(str(rspecifier), kind))


def read_single(rspecifier, kind=MATRIX):
    (value,) = read_dict(rspecifier, kind).values()
    return value


def write_dict(wspecifier, table):
    with write_table(str(wspecifier)) as out:
        for key, value in table.items():
            out.write(key, value)
    return wspecifier


def read_rows(path):
    return [line.split() for line in Path(path).read_text().splitlines()]


def write_rows(path, table):
    Path(path).write_text("".join(" ".join(map(str, row)) + "\n" for row in table))
    return path


def read_scores(path):
    return np.array([float(row[2]) for row in read_rows(path)])


def to_dense(posteriors, ids):
    """Return `posteriors` as a matrix of shape (frame_count, ids)."""
    matrix = np.zeros((len(posteriors), ids))
    np.add.at(matrix, (posteriors.entry_frames, posteriors.ids), posteriors.weights)
    return matrix


def assert_close(actual, expected, tolerance=1e-4):
    """`tolerance` is relative to max(abs(expected)). Dicts must have the same keys."""
    if isinstance(expected, dict):
        assert expected and actual.keys() == expected.keys()
        for key in expected:
            assert_close(actual[key], expected[key], tolerance)
        return
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())
