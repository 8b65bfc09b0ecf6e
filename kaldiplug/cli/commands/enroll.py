"""Train one SVM per speaker against impostors.

The vectors are used as given; `apply-backend` prepares them.

examples:
  kaldiplug enroll --impostors ark:impostors.ark ark:ready.ark models.npz
  kaldiplug enroll --liblinear-models svms --impostors ark:impostors.ark ark:ready.ark models.npz
"""

import argparse
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.cli.options.common import read_groups, report_done
from kaldiplug.cli.options.svm import add_svm_options, read_impostors
from kaldiplug.errors import add_error_context
from kaldiplug.io import store
from kaldiplug.io.keys import get_required
from kaldiplug.io.provenance import read_provenance
from kaldiplug.supervector.vectors import read_vectors
from kaldiplug.svm.liblinear_files import write_liblinear_models


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    parser.add_argument("vectors", metavar="VECTORS_R")
    parser.add_argument("models", metavar="MODELS")
    parser.add_argument(
        "--liblinear-models", metavar="DIR", help="also write DIR/KEY.model in liblinear's format"
    )
    add_svm_options(parser, required=True)


def run(args: argparse.Namespace) -> None:
    """Enrol the speakers of `args.vectors`, and write their models to `args.models`."""
    vectors = dict(zip(*read_vectors(args.vectors), strict=True))
    groups = read_groups(args.spk2utt) if args.spk2utt else {key: [key] for key in vectors}
    impostors, genders = read_impostors(args, groups)
    speakers = {
        key: _stack_vectors(get_required(vectors, members, args.vectors))
        for key, members in groups.items()
    }
    with add_error_context(args.vectors):
        models = impostors.enroll(speakers, genders, args.jobs)
    provenance = read_provenance(args.impostors) or read_provenance(args.vectors)
    store.save(args.models, replace(models, provenance=provenance))
    if args.liblinear_models:
        write_liblinear_models(args.liblinear_models, models)
    report_done(len(groups), "models", len(vectors) - sum(map(len, groups.values())))


def _stack_vectors(vectors: Sequence[Floats]) -> Floats:
    """Stack `vectors` of shape (dim,) into (count, dim), without a copy if there is only one."""
    return vectors[0][None] if len(vectors) == 1 else np.array(vectors)
