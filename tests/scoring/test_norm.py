import numpy as np
import pytest

from kaldiplug.scoring.norm import NORMS, normalise

# Keys 0 and 1 are the trials' own, and the rest are the cohort.
SCORES = np.random.default_rng(0).normal(size=(8, 8))
COHORT = range(2, 8)
HANDSETS = ["carbon", "electret"] * 4
PAIRS = [(0, 1), (1, 0), (1, 1)]


def standardize_score(score, cohort):
    return (score - np.mean(cohort)) / np.std(cohort)


def get_raw_score(m, t):
    return SCORES[m, t]


def add_z_norm(inner):
    return lambda m, t: standardize_score(inner(m, t), [inner(m, c) for c in COHORT if c != m])


def add_t_norm(inner):
    return lambda m, t: standardize_score(inner(m, t), [inner(c, t) for c in COHORT if c != t])


def compute_h_norm(m, t):
    return standardize_score(
        get_raw_score(m, t), [get_raw_score(m, c) for c in COHORT if HANDSETS[c] == HANDSETS[t]]
    )


def compute_s_norm(m, t, top_count):
    cohorts = SCORES[m, COHORT], SCORES[COHORT, t]
    return np.mean([standardize_score(SCORES[m, t], sorted(c)[-top_count:]) for c in cohorts])


FORMULAS = {
    "z": add_z_norm(get_raw_score),
    "t": add_t_norm(get_raw_score),
    "h": compute_h_norm,
    "zt": add_t_norm(add_z_norm(get_raw_score)),
    "tz": add_z_norm(add_t_norm(get_raw_score)),
    "s": lambda m, t: compute_s_norm(m, t, len(COHORT)),
    "as": lambda m, t: compute_s_norm(m, t, len(COHORT) // 2),
}


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, pairs in {
        "scores": PAIRS,
        "z": [(m, c) for m in (1, 0) for c in COHORT],
        "t": [(c, t) for t in (0, 1) for c in COHORT],
        "among": [(a, b) for a in reversed(COHORT) for b in COHORT if a != b],
    }.items():
        (tmp_path / name).write_text(
            "".join(f"k{m} k{t} {get_raw_score(m, t)}\n" for m, t in pairs)
        )
    (tmp_path / "trials").write_text("".join(f"k{m} k{t}\n" for m, t in PAIRS))
    (tmp_path / "handsets").write_text("".join(f"k{n} {x}\n" for n, x in enumerate(HANDSETS)))


@pytest.mark.parametrize("norm", NORMS)
def test_each_norm_follows_its_formula(cli, files, norm):
    options = {
        "z": "--z-scores z",
        "t": "--t-scores t",
        "h": "--z-scores z --side2handset handsets",
        "s": "--z-scores z --t-scores t",
        "as": "--z-scores z --t-scores t",
    }
    norm_options = options.get(norm, "--z-scores z --t-scores t --cohort-scores among")
    cli("normalize", "--norm", norm, *norm_options.split(), "trials", "scores", "-o", "out")
    expected = [FORMULAS[norm](*pair) for pair in PAIRS]
    assert np.loadtxt("out", usecols=2) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--norm zt --z-scores z", "needs --t-scores"),
        ("--norm z --z-scores z --t-scores t", "takes no --t-scores"),
        ("--norm z --z-scores t", "k0"),
        ("--norm z --z-scores scores", "two or more"),
    ],
)
def test_missing_cohort_scores_are_named(cli, files, options, message):
    assert (
        message in cli("normalize", *options.split(), "trials", "scores", "-o", "x", fails=True).err
    )


def test_constant_cohort_gives_neutral_score():
    first = np.array([0])
    assert normalise("z", np.array([3.0]), first, first, z_scores=np.ones((1, 4))) == 0
