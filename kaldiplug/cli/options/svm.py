"""Options that `enroll` and backward scoring share."""

import argparse
from collections.abc import Mapping, Sequence

from kaldiplug.cli.options.common import add_jobs, parse_nonnegative_float, read_all
from kaldiplug.data.datadir import read_genders
from kaldiplug.errors import InputError, format_key_list
from kaldiplug.io.keys import get_required, normalize_nfc
from kaldiplug.io.provenance import read_provenance, require_provenance
from kaldiplug.supervector.vectors import read_vectors
from kaldiplug.svm.models import Impostors
from kaldiplug.svm.trainer import COST


def add_svm_options(parser: argparse.ArgumentParser, required: bool) -> None:
    """Add the SVM training options to `parser`; `required` applies to `--impostors`."""
    add = parser.add_argument
    add("--impostors", required=required, metavar="R", help="the background's vectors")
    add(
        "--genders",
        action="append",
        default=[],
        metavar="FILE",
        help="keys and m or f, for impostors of the target's gender only; may be repeated",
    )
    add("--spk2utt", metavar="FILE", help="people, and the keys of their several sides")
    add(
        "--cost",
        type=parse_nonnegative_float,
        default=COST,
        metavar="C",
        help="liblinear's C (1000)",
    )
    add(
        "--allow-overlap", action="store_true", help="accept targets whose key is an impostor's too"
    )
    add_jobs(parser)


def read_impostors(
    args: argparse.Namespace, groups: Mapping[str, Sequence[str]]
) -> tuple[Impostors, dict[str, str]]:
    """Return the impostors that the options of `add_svm_options` in `args` name, and the genders.

    `groups` maps each target's name to its keys in `args.vectors`. The genders are by that name.
    """
    if not args.cost:
        raise InputError("--cost must be above 0")
    keys, values = read_vectors(args.impostors)
    targets = {normalize_nfc(key) for members in groups.values() for key in members}
    overlap = sorted(targets.intersection(map(normalize_nfc, keys)))
    if overlap and not args.allow_overlap:
        raise InputError(
            f"{args.impostors}: {format_key_list(overlap)} would be both target and impostor, "
            "which falsifies the result; take them out, or pass --allow-overlap"
        )
    gender_table, location = read_all(read_genders, args.genders), " and ".join(args.genders)
    genders = {}
    if args.genders:
        gender_keys = [
            key if key in gender_table else members[0] for key, members in groups.items()
        ]
        genders = dict(zip(groups, get_required(gender_table, gender_keys, location), strict=True))
    impostors = Impostors(
        values, tuple(get_required(gender_table, keys, location)) if genders else (), args.cost
    )
    require_provenance(args.vectors, read_provenance(args.impostors), args.impostors)
    return impostors, genders
