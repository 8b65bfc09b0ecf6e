"""Every verb, step and named system as a whole command on two cores."""

import shutil
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path
from shlex import quote

from benchmarks.speech import Recipe
from benchmarks.timing import KALDIPLUG_COMMAND, measure, prepare, shown

DATA = "--asr $asr --lang data/lang"
SETS = f"{DATA} --background data/background --eval data/dev --trials data/dev/trials"
FROM_LATTICES = (
    '--lattices "ark:cat $asr/decode_dev/lat.*.gz | gunzip |" $asr/final.mdl ark:$o/feats'
)
PER_SIDE = "--spk2utt data/dev/spk2utt"
SIDES = "$(awk 'NR <= 2 { print $1 }' data/dev/spk2utt)"
SCORES = "data/dev/trials $o/run/scores"
STEP = "--cmd $o/run.pl --nj 2"

# In the order in which they need each other's output.
COMMANDS = (
    "--help",
    "systems",
    "info $asr/final.mdl data/dev",
    f"check --system mllr-2t-kl {SETS} $o/run",
    f"run --system mllr-2t-kl --set calibrated=true {SETS} $o/run",
    f"verify $o/run --data data/dev {SIDES}",
    f"explain $o/run --data data/dev {SIDES}",
    f"identify $o/run --data data/dev --enroll data/dev {SIDES}",
    "audit $o/run data/dev",
    "features --asr $asr data/dev ark:$o/feats",
    'posteriors "ark:cat $asr/decode_dev/lat.*.gz | gunzip |" ark:$o/post',
    f"acc-stats {FROM_LATTICES} $o/stats.npz",
    "sum-stats $o/sum.npz $o/stats.npz $o/stats.npz",
    "update-model $asr/final.mdl $o/sum.npz $o/new.mdl",
    f"adapt --method cmllr --lang data/lang {PER_SIDE} {FROM_LATTICES} ark:$o/cmllr",
    f"apply --method cmllr {PER_SIDE} ark:$o/cmllr ark:$o/feats ark:$o/adapted",
    "singular-values --cmllr ark:$o/cmllr",
    "supervectors --method cmllr ark:$o/cmllr ark:$o/vectors",
    "train-backend --side2spk data/dev/side2spk ark:$o/vectors $o/backend.npz",
    "apply-backend $o/backend.npz ark:$o/vectors ark:$o/ready",
    "enroll --allow-overlap --impostors ark:$o/ready ark:$o/ready $o/models.npz",
    "score $o/models.npz ark:$o/ready data/dev/trials $o/scores",
    f"evaluate --report $o/report.html {SCORES}",
    f"normalize --norm t --t-scores $o/cohort {SCORES} -o $o/normed",
    f"fuse {SCORES} $o/scores -o $o/fused",
    f"plot {SCORES} $o/det.svg",
    "train-ubm --gaussians 64 ark:$o/feats $o/ubm",
    "train-channel-map --gaussians 64 data/dev ark:$o/feats $o/map.npz",
    "apply-channel-map --data data/dev $o/map.npz ark:$o/feats ark:$o/mapped",
    "make-trials data/dev $o/trials",
    f"split-data {DATA} data/dev 4 $o/split",
    "prepare-calls audio $o/calls.txt $o/calls",
    "segment --rate 8000 $o/calls/eval $o/cut",
    "install-steps $o",
    f"$o/spk/get_transforms.sh {STEP} data/background data/lang $asr $o/b",
    f"$o/spk/get_transforms.sh {STEP} --background-dir $o/b data/dev data/lang $asr $o/d",
    "$o/spk/extract_supervectors.sh --cmd $o/run.pl $o/b data/lang $asr $o/vb",
    "$o/spk/extract_supervectors.sh --cmd $o/run.pl $o/d data/lang $asr $o/vd",
    "$o/spk/train_backend.sh --cmd $o/run.pl $o/vb $o/end",
    "$o/spk/enroll.sh --cmd $o/run.pl $o/vd $o/end $o/m",
    "$o/spk/score.sh --cmd $o/run.pl data/dev/trials $o/m $o/vd $o/end $o/s",
    f"$o/spk/verify.sh {STEP} --system mllr-2t-kl {DATA} data/background data/dev "
    "data/dev/trials $o/v",
)

RUN_PL = (Path(__file__).parents[1] / "tests/run.pl").read_text()


def commands(recipes: Sequence[Recipe], work: Path) -> Iterator[list[str]]:
    """A column for each recipe."""
    shutil.rmtree(work, ignore_errors=True)
    settings = [_settings(recipe, work / str(n)) for n, recipe in enumerate(recipes)]
    for command in COMMANDS:
        is_step = command.startswith("$o/")
        costs = (
            measure(
                prefix + command if is_step else f"{prefix}{KALDIPLUG_COMMAND} {command}",
                2,
                recipe.directory,
                1,
            )
            for recipe, prefix in zip(recipes, settings, strict=True)
        )
        cells = (f"{shown(cost.seconds)}, {cost.megabytes:,.0f} MB" for cost in costs)
        yield [f"`{command.split()[0].removeprefix('$o/')}`", *cells]
    shutil.rmtree(work)


def systems(recipe: Recipe, work: Path) -> Iterator[list[str]]:
    """Each from nothing, with no stage shared."""
    for line in prepare(f"{KALDIPLUG_COMMAND} systems").splitlines():
        shutil.rmtree(work, ignore_errors=True)
        command = f"{_settings(recipe, work)}{KALDIPLUG_COMMAND} run --system {line.split()[0]} "
        command += f"{SETS} $o/run"
        cost = measure(command, 2, recipe.directory, 1)
        yield [f"`{line.split()[0]}`", shown(cost.seconds), f"{cost.megabytes:,.0f}"]


def _settings(recipe: Recipe, out: Path) -> str:
    out.mkdir(parents=True)
    for name, text in (
        ("run.pl", RUN_PL),
        ("kaldiplug", f'#!/bin/sh\nexec {KALDIPLUG_COMMAND} "$@"\n'),
    ):
        (out / name).write_text(text)
        (out / name).chmod(0o755)
    speakers = (recipe.directory / "data/dev/side2spk").read_text()
    (out / "calls.txt").write_text("file speaker\n" + speakers)
    pairs = product(range(50), speakers.split()[::2])
    (out / "cohort").write_text("".join(f"other{n} {side} {n / 50}\n" for n, side in pairs))
    return f"o={quote(str(out))} asr={recipe.asr}; PATH=$o:$PATH; "
