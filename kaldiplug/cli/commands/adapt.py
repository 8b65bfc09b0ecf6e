"""Estimate MLLR or CMLLR transforms.

Writes one matrix per key: each class's [A b], stacked. MLLR is in model space. CMLLR is in feature
space, so one class feeds transform-feats. The features must be those of the model;
`kaldiplug features` builds them. With --write-regtree, the transforms are written for
gmm-decode-faster-regtree-mllr or gmm-latgen-faster-regtree-fmllr instead.

examples:
  kaldiplug adapt --method mllr --classes 2t --lang data/lang --spk2utt data/dev/spk2utt \\
      --lattices 'ark:gunzip -c exp/tri/decode_dev/lat.*.gz |' \\
      exp/tri/final.mdl ark:feats.ark ark:transforms.ark
  kaldiplug adapt --method cmllr --silence-weight 0.01 --lang data/lang \\
      --spk2utt data/dev/spk2utt --lattices 'ark:gunzip -c exp/tri/decode_dev/lat.*.gz |' \\
      exp/tri/final.mdl ark:feats.ark ark:cmllr.ark
"""

import argparse

import numpy as np

from kaldiplug.adapt.apply import add_identity_class
from kaldiplug.adapt.archives import TransformTable, encode_regtree_transforms
from kaldiplug.adapt.estimator import METHODS, PRIOR_FRAMES, Estimator
from kaldiplug.adapt.regression import RegressionStats
from kaldiplug.adapt.transforms import Transforms
from kaldiplug.arrays import Floats
from kaldiplug.cli.options import speech_options
from kaldiplug.cli.options.common import parse_nonnegative_float, report_done
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.gmm.classes import Classes, make_classes
from kaldiplug.gmm.kaldi_model import read_model
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.regtree import write_regtree
from kaldiplug.io import store
from kaldiplug.io.provenance import write_provenance
from kaldiplug.io.streams import open_output
from kaldiplug.io.writer import write_table
from kaldiplug.log import log
from kaldiplug.posterior.transition_info import TransitionInfo


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("model", metavar="MODEL", help="final.mdl, a UBM's final.dubm, or an MFA model")
    add("features", metavar="FEATS_R")
    add("transforms", metavar="TRANSFORMS_W")
    add("--method", choices=METHODS, default="mllr")
    speech_options.add_class_options(parser, "1t")
    add(
        "--prior-frames",
        type=parse_nonnegative_float,
        default=PRIOR_FRAMES,
        metavar="N",
        help="weight of the identity prior; 0 is maximum likelihood (300)",
    )
    add("--form", default="full", help="full, diagonal, or the sizes of blocks such as 13,13,13")
    add(
        "--silence-weight",
        type=parse_nonnegative_float,
        metavar="X",
        help="scale silence's posteriors, as weight-silence-post does (0; 1 with a Kaldi tree)",
    )
    add(
        "--initial",
        metavar="R",
        help="one-class CMLLR to apply to the features first; new CMLLR is composed with it",
    )
    add("--precise", action="store_true", help="sum without 16-bit factors, as `run` does")
    add("--write-regtree", metavar="FILE", help="write the classes as a Kaldi regression tree")
    add("--write-frames", metavar="FILE", help="write each key's speech frame count, for `score`")
    speech_options.add_speech_options(parser)


def run(args: argparse.Namespace) -> None:
    """Estimate each key's transforms from `args.features`; write them to `args.transforms`."""
    speech_options.resolve_packaged_model(args)
    kaldi_model = read_model(args.model)
    model, transition_info = (
        kaldi_model.gaussians,
        speech_options.read_transition_info(args, kaldi_model),
    )
    classes, pdf_weights = _make_weighted_classes(args, model, transition_info)
    initial = TransformTable.read(args.initial, "cmllr") if args.initial else None
    estimator = Estimator(
        args.method,
        model,
        classes,
        args.prior_frames,
        speech_options.read_occupancy(args, kaldi_model),
        _parse_block_sizes(args.form, model.dim),
        pdf_weights,
        rounded=not args.precise,
    )

    def finalize_transforms(key: str, transforms: Transforms) -> Transforms:
        initial_transforms = initial[key] if initial and args.method == "cmllr" else None
        # With several classes, silence needs an identity class to retain the initial transform.
        if args.write_regtree or (initial_transforms and len(classes) > 1):
            transforms = add_identity_class(transforms, classes, model.dim)
        return transforms.after(initial_transforms) if initial_transforms else transforms

    def solve_transforms(stats: RegressionStats) -> Transforms:
        try:
            return estimator.solve(stats)
        except InputError as error:
            raise InputError(str(error).replace("prior_frames", "--prior-frames")) from None

    frame_counts = {}
    with (
        write_table(args.transforms) as writer,
        speech_options.open_feature_reader(args, transition_info) as reader,
    ):
        if initial:
            reader.transform = lambda key, features: initial[key].apply(features)
        for key, (transforms, count) in reader.map(
            lambda _, features, posteriors: estimator.accumulate(features, posteriors),
            lambda key, stats: (
                finalize_transforms(key, solve_transforms(stats)),
                stats.counts.sum(),
            ),
            args.jobs,
        ):
            if args.write_regtree:
                writer.write(key, *encode_regtree_transforms(transforms, args.method))
            else:
                writer.write(key, transforms.stacked)
            frame_counts[key] = count
        if args.write_regtree:
            write_regtree(args.write_regtree, classes.add_silence_class().gaussian_to_class, model)
        if args.write_frames:
            with open_output(args.write_frames) as file:
                file.write(
                    "".join(f"{key} {count:.2f}\n" for key, count in frame_counts.items()).encode()
                )
    settings = args.method, args.prior_frames, estimator.blocks, pdf_weights, bool(initial)
    write_provenance(
        args.transforms,
        store.compute_fingerprint(settings, model, estimator.classes.gaussian_to_class),
    )
    if silent_keys := [key for key, count in frame_counts.items() if not count]:
        log.warning("No speech, so the identity: %s", format_key_list(silent_keys))
    if reader.speakers and (
        missing_keys := [key for key in reader.speakers if key not in frame_counts]
    ):
        log.warning("No usable utterance, so no transform: %s", format_key_list(missing_keys))
    used_count = reader.utterances - len(reader.skipped)
    report_done(writer.count, f"transforms from {used_count} utterances", len(reader.skipped))


def _make_weighted_classes(
    args: argparse.Namespace, model: AcousticModel, transition_info: TransitionInfo | None
) -> tuple[Classes, Floats | None]:
    """Return the regression classes and the pdf weights (pdf_count,), or None for the default.

    With a nonzero `--silence-weight`, silence joins a single class; with several classes, it forms
    an additional one.
    """
    classes = make_classes(args.classes, model, transition_info)
    if args.silence_weight is None:
        return classes, None
    if transition_info is None:
        raise InputError("a UBM has no silence for --silence-weight")
    if args.silence_weight and len(classes) == 1:
        is_speech = transition_info.is_speech[model.gaussian_to_pdf]
        classes = Classes(
            classes.names, np.where(is_speech, classes.gaussian_to_class, np.int32(0))
        )
    elif args.silence_weight:
        classes = classes.add_silence_class()
    return classes, np.where(transition_info.is_speech, 1, args.silence_weight).astype(np.float32)


def _parse_block_sizes(form: str, dim: int) -> tuple[int, ...]:
    if form in ("full", "diagonal"):
        return (dim,) if form == "full" else (1,) * dim
    if not all(size.isdecimal() for size in form.split(",")):
        raise InputError(f"--form is '{form}', not full, diagonal or sizes such as 13,13,13")
    return tuple(map(int, form.split(",")))
