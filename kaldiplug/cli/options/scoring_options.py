"""Options shared by the commands that read score files."""

import argparse
import dataclasses

from kaldiplug.errors import InputError
from kaldiplug.log import log
from kaldiplug.scoring.measures import PRESETS, Costs, describe_unmeasurable
from kaldiplug.scoring.speakers import read_speakers
from kaldiplug.scoring.trials import Trials, read_trials


def add_costs(parser: argparse.ArgumentParser) -> None:
    """Add the options of the operating point to `parser`."""
    group = parser.add_argument_group("operating point")
    group.add_argument(
        "--preset",
        type=str.lower,
        choices=PRESETS,
        default="sre06",
        metavar="NAME",
        help=f"one of {', '.join(PRESETS)} (sre06)",
    )
    group.add_argument("--p-target", type=float, metavar="P", help="override the target prior")
    group.add_argument("--c-miss", type=float, metavar="C", help="override the miss cost")
    group.add_argument("--c-fa", type=float, metavar="C", help="override the false alarm cost")


def make_costs(args: argparse.Namespace) -> Costs:
    """Return the preset that `args` names, with the overrides of `add_costs`'s options."""
    options = {field.name: getattr(args, field.name) for field in dataclasses.fields(Costs)}
    overrides = {name: value for name, value in options.items() if value is not None}
    return dataclasses.replace(PRESETS[args.preset], **overrides)


def add_speakers(parser: argparse.ArgumentParser) -> None:
    """Add `--speakers` to `parser`."""
    parser.add_argument(
        "--speakers",
        metavar="FILE",
        help="'key speaker' table, such as side2spk (inferred from the target trials)",
    )


def load_speakers(args: argparse.Namespace, trials: Trials) -> dict[str, str]:
    """Return the speaker of each key of `trials` from `--speakers`; empty without the option."""
    if args.speakers:
        return read_speakers(args.speakers, trials)
    assert trials.labels is not None
    targets = trials.select(trials.labels)
    keys, target_keys = ({*part.model_keys, *part.test_keys} for part in (trials, targets))
    if unlinked_count := len(keys - target_keys):
        log.warning(
            "%d of %d keys are in no target trial, so each counts as a speaker; --speakers says "
            "who they are",
            unlinked_count,
            len(keys),
        )
    return {}


def read_labelled_trials(path: str) -> Trials:
    """Read the trial list at `path`, which must hold target and non-target trials."""
    trials = read_trials(path)
    if reason := describe_unmeasurable(trials.labels):
        raise InputError(f"{path}: {reason}; give a key with both kinds of trial")
    return trials
