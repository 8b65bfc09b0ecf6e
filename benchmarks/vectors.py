"""Generated supervectors and trials."""

from pathlib import Path

import numpy as np

from kaldiplug import write_table

DIM = 4512  # the thesis's two classes of 47 × 48
SIDES_PER_SPEAKER = 5
SPEAKER_RANK, CHANNEL_RANK = 300, 50


def write_sides(path: Path, prefix: str, count: int, first_speaker: int = 0) -> list[str]:
    """Write `count` vectors of speaker, channel and noise terms, with gender and speaker tables.

    Side n is of speaker `first_speaker + n // SIDES_PER_SPEAKER`, and odd speakers are female.
    """
    rank = np.arange(1, SPEAKER_RANK + CHANNEL_RANK + 1)
    factor_stddevs = np.where(
        rank <= SPEAKER_RANK, 0.25 * rank**-0.3, 0.3 * abs(rank - 300.5) ** -0.5
    )
    basis = (np.random.default_rng(0).standard_normal((len(rank), DIM)).T * factor_stddevs).T
    basis, rng = basis.astype(np.float32), np.random.default_rng(list(prefix.encode()))
    keys = [f"{prefix}{n:06d}" for n in range(count)]
    speakers = first_speaker + np.arange(count) // SIDES_PER_SPEAKER
    with write_table(f"ark:{path}") as out:
        for rows in np.array_split(np.arange(count), count // 1000 + 1):
            factors = rng.standard_normal((len(rows), len(rank)), np.float32)
            for row, side_factors in zip(rows, factors, strict=True):
                speaker_factors = np.random.default_rng(1 + speakers[row]).standard_normal(
                    SPEAKER_RANK
                )
                side_factors[:SPEAKER_RANK] = (
                    0.7 * speaker_factors + 0.7 * side_factors[:SPEAKER_RANK]
                )
            block = factors @ basis + rng.standard_normal((len(rows), DIM), np.float32)
            for row, vector in zip(rows, block * (0.3 / DIM**0.5), strict=True):
                out.write(keys[row], vector)
    for suffix, labels in ((".speakers", speakers), (".genders", np.where(speakers % 2, "f", "m"))):
        lines = (f"{key} {label}\n" for key, label in zip(keys, labels, strict=True))
        path.with_suffix(suffix).write_text("".join(lines))
    return keys


def write_trials(path: Path, models: list[str], tests: list[str], count: int) -> None:
    """Write `count` trials: every target trial, and random same-gender non-targets."""
    rng = np.random.default_rng(0)
    pairs = rng.choice(len(models) * len(tests), int(2.2 * count), replace=False)
    speaker_sides = np.arange(min(len(models), len(tests))).reshape(-1, SIDES_PER_SPEAKER)
    targets = (speaker_sides[:, :, None] * len(tests) + speaker_sides[:, None]).ravel()
    speaker_offsets = (
        pairs // len(tests) // SIDES_PER_SPEAKER - pairs % len(tests) // SIDES_PER_SPEAKER
    )
    nontargets = pairs[(speaker_offsets != 0) & (speaker_offsets % 2 == 0)][: count - len(targets)]
    with path.open("w") as file:
        for model, test in zip(
            *np.divmod(np.sort(np.r_[targets, nontargets]), len(tests)), strict=True
        ):
            label = (
                "target" if model // SIDES_PER_SPEAKER == test // SIDES_PER_SPEAKER else "nontarget"
            )
            file.write(f"{models[model]} {tests[test]} {label}\n")


def write_scored_trials(directory: Path, count: int) -> None:
    """Write `count` trials as `trials` and `scores`, and as `labelled` for compute-eer."""
    rng = np.random.default_rng(0)
    labels = rng.random(count) < 0.01
    scores = (rng.standard_normal(count) * 2 + 8 * labels - 4).round(6)
    with (
        (directory / "trials").open("w") as trials,
        (directory / "scores").open("w") as score_file,
        (directory / "labelled").open("w") as labelled,
    ):
        for n, (score, target) in enumerate(zip(scores.tolist(), labels.tolist(), strict=True)):
            pair, label = f"model{n // 4000} test{n % 4000}", "target" if target else "nontarget"
            trials.write(f"{pair} {label}\n")
            score_file.write(f"{pair} {score}\n")
            labelled.write(f"{score} {label}\n")
