"""Apply transforms to features, or write an adapted model.

CMLLR transforms features, as transform-feats does. With several classes, each frame is a blend by
the classes' posteriors, which takes --model, --classes and, for a recogniser, its lattices.
MLLR adapts a model's means. Transforms may be matrices or the objects of Kaldi's regtree programs.

examples:
  kaldiplug apply --method cmllr --spk2utt data/dev/spk2utt \\
      ark:cmllr.ark ark:feats.ark ark:adapted.ark
  kaldiplug apply --method mllr --classes 2t --lang data/lang --key d03-1 \\
      ark:transforms.ark exp/tri/final.mdl d03-1.mdl
"""

import argparse
from collections.abc import Callable, Iterator

from kaldiplug.adapt.apply import MulticlassCmllr, adapt_means
from kaldiplug.adapt.archives import TransformTable
from kaldiplug.adapt.estimator import METHODS
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.cli.options import speech_options
from kaldiplug.cli.options.common import parse_table_path, read_groups, report_done
from kaldiplug.errors import InputError, add_error_context, format_key_list
from kaldiplug.gmm.classes import make_classes
from kaldiplug.gmm.kaldi_model import read_model, write_model
from kaldiplug.io.objects import MATRIX
from kaldiplug.io.table import read_table
from kaldiplug.io.text import read_map
from kaldiplug.io.writer import write_table

type TransformLookup = Callable[[str], Transforms]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("transforms", metavar="TRANSFORMS_R")
    add("features", metavar="FEATS_R|MODEL")
    add("out", metavar="FEATS_W|MODEL")
    add("--method", choices=METHODS, required=True, help="cmllr for features, mllr for a model")
    add("--key", help="key of the MLLR transform to apply, if there are several")
    add("--utt2spk", metavar="FILE", help="instead of --spk2utt")
    add("--model", metavar="MODEL", help="the model of multi-class CMLLR")
    speech_options.add_class_options(parser, "1t", stats=False)
    speech_options.add_speech_options(parser)


def run(args: argparse.Namespace) -> None:
    """Apply `args.transforms` to features (CMLLR) or a model (MLLR), and write `args.out`."""
    if args.method == "mllr" and args.features.startswith(("ark:", "ark,", "scp:", "scp,")):
        raise InputError("MLLR moves a model's means, so give a model; features take CMLLR")
    if args.method == "cmllr" and args.key:
        raise InputError("CMLLR applies to features, since a model would need full covariances")
    table = TransformTable.read(args.transforms, args.method)
    if args.method == "mllr":
        _write_model(args, table)
        return
    if not args.model and any(len(transforms) > 1 for transforms in table.by_key.values()):
        raise InputError(f"{table.name}: several classes need --model and --classes")
    get_transforms = _make_transform_lookup(args, table)
    with write_table(args.out) as writer:
        if args.model:
            skipped_count = _write_blended_features(args, get_transforms, writer.write)
        else:
            skipped_count = 0
            for key, features in _transform_features(args.features, get_transforms):
                writer.write(key, features)
    report_done(writer.count, "utterances", skipped_count)


def _write_model(args: argparse.Namespace, table: TransformTable) -> None:
    keys = list(table.by_key)
    key = args.key or (keys[0] if len(keys) == 1 else None)
    if key not in table.by_key:
        raise InputError(f"{table.name}: --key must be one of its keys: {format_key_list(keys)}")
    kaldi_model = read_model(args.features)
    model = kaldi_model.gaussians
    classes = make_classes(
        args.classes, model, speech_options.read_transition_info(args, kaldi_model)
    )
    with add_error_context(f"{table.name}: key {key}"):
        adapted = adapt_means(model, classes, table[key])
    write_model(args.out, adapted, kaldi_model)
    report_done(1, "model")


def _make_transform_lookup(args: argparse.Namespace, table: TransformTable) -> TransformLookup:
    if args.utt2spk:
        utterance_to_speaker = read_map(parse_table_path(args.utt2spk))
    elif args.spk2utt:
        utterance_to_speaker = {u: s for s, keys in read_groups(args.spk2utt).items() for u in keys}
    else:
        return table.__getitem__

    def get_transforms(utterance: str) -> Transforms:
        if utterance not in utterance_to_speaker:
            raise InputError(f"it has no speaker in {args.utt2spk or args.spk2utt}")
        return table[utterance_to_speaker[utterance]]

    return get_transforms


def _transform_features(
    rspecifier: str, get_transforms: TransformLookup
) -> Iterator[tuple[str, Floats]]:
    for key, features in read_table(rspecifier, MATRIX):
        with add_error_context(f"{rspecifier}: key {key}"):
            transformed = get_transforms(key).apply(features) if len(features) else features
        yield key, transformed


def _write_blended_features(
    args: argparse.Namespace, get_transforms: TransformLookup, write: Callable[[str, Floats], None]
) -> int:
    """Apply multi-class CMLLR, pass the results to `write`, and return the skipped count."""
    kaldi_model = read_model(args.model)
    model, transition_info = (
        kaldi_model.gaussians,
        speech_options.read_transition_info(args, kaldi_model),
    )
    blend = MulticlassCmllr(model, make_classes(args.classes, model, transition_info))
    utterance_args = argparse.Namespace(**vars(args) | {"spk2utt": None})
    with speech_options.open_feature_reader(utterance_args, transition_info) as reader:
        for key, features in reader.map(
            lambda key, features, posteriors: blend(get_transforms(key), features, posteriors),
            lambda _, features: features,
            args.jobs,
        ):
            write(key, features)
    return len(reader.skipped)
