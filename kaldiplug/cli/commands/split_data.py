"""Split a data directory into jobs, keeping each side whole.

Writes the data directories OUT/1, OUT/2 and so on, whose speakers are sides, and OUT/num_jobs. With
--asr, each also lists the archives that hold its lattices or alignments, however the decode was
split, and OUT/stamp changes whenever an input does.

example:
  kaldiplug split-data --asr exp/tri --lang data/lang data/dev 3 split
"""

import argparse
from collections.abc import Mapping
from pathlib import Path

from kaldiplug.asr.recogniser import Decoding, Recogniser
from kaldiplug.cli.options.common import parse_positive_int, report_done
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import NO_POSTERIORS, SkipLog
from kaldiplug.data.write import add_path_prefix, encode_lines, format_data_dir
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import compute_code_fingerprint, stat_files
from kaldiplug.feat.chain import CHAIN_FILES
from kaldiplug.io import store
from kaldiplug.io.manifest import write_owned_files
from kaldiplug.io.table import Table
from kaldiplug.io.text import read_script
from kaldiplug.log import log
from kaldiplug.posterior.sources import TABLE_KINDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of this command to `parser`."""
    add = parser.add_argument
    add("data", metavar="DATA")
    add("count", type=parse_positive_int, metavar="N", help="jobs; fewer if there are fewer sides")
    add("out", type=Path, metavar="OUT")
    add("--per-utterance", action="store_true", help="treat each utterance as a side")
    add("--asr", type=Path, metavar="DIR", help="the recogniser's experiment directory")
    add("--lang", metavar="DIR", help="its lang directory")
    add("--eval-lattices", type=Path, metavar="DIR", help="a decode or alignment directory to use")


def run(args: argparse.Namespace) -> None:
    """Write one data directory per job for the parsed `args`."""
    if bool(args.asr) != bool(args.lang):
        raise InputError("--asr and --lang go together")
    if args.eval_lattices and not (args.asr and args.eval_lattices.is_dir()):
        raise InputError(f"{args.eval_lattices}: --eval-lattices takes a directory and needs --asr")
    data, skips = DataDir.read(args.data), SkipLog()
    log.info("%s", data)
    sides = list(data.sides.values())
    if args.per_utterance:
        sides = [data.resolve(key)[0] for key in data.segments]
    if args.asr:
        kind, utterance_to_archive, fingerprint_inputs = _find_posteriors(args, data)
        for key in data.segments.keys() - utterance_to_archive.keys():
            skips.add(key, NO_POSTERIORS)
        skips.check(len(data.segments), data.path)
        sides = [
            side for side in sides if not utterance_to_archive.keys().isdisjoint(side.utterances)
        ]

    audio, features = (_read_optional_script(data.path / name) for name in ("wav.scp", "feats.scp"))
    count = min(args.count, len(sides))
    files: dict[str, bytes | None] = {}
    for job in range(1, count + 1):
        job_sides: list[Side] = sides[(job - 1) * len(sides) // count : job * len(sides) // count]
        files |= add_path_prefix(
            str(job), format_data_dir(job_sides, data.segments, audio, features)
        )
        if args.asr:
            keys = (
                key for side in job_sides for key in side.utterances if key in utterance_to_archive
            )
            files[f"{job}/archives"] = encode_lines(
                dict.fromkeys(utterance_to_archive[key] for key in keys)
            )
    if args.asr:
        files["kind"] = encode_lines([kind])
        files["stamp"] = encode_lines([store.compute_fingerprint(fingerprint_inputs, sides, count)])
    files["num_jobs"] = encode_lines([str(count)])
    write_owned_files(args.out, files, "split-data")
    skips.report()
    report_done(len(sides), f"sides in {count} jobs", len(skips))


def _find_posteriors(args: argparse.Namespace, data: DataDir) -> tuple[str, dict[str, str], object]:
    """Return the posterior kind, each utterance's archive, and the inputs to fingerprint."""
    recogniser = Recogniser.read(args.asr, args.lang)
    explicit_decoding = (
        Decoding.from_location(str(args.eval_lattices), "lattices") if args.eval_lattices else None
    )
    with CachedDataset(data, "eval", recogniser, explicit_decoding) as dataset:
        decoding, inputs = (
            dataset.find_decoding("lattices"),
            dataset.compute_fingerprint(["feats.scp"], "lattices"),
        )
    utterance_to_archive: dict[str, str] = {}
    for rspecifier in decoding.rspecifiers:
        with Table(rspecifier, TABLE_KINDS[decoding.kind]) as table:
            table.finish()
            utterance_to_archive |= dict.fromkeys(table.keys(), rspecifier.removeprefix("ark:"))
    model_file_stats = stat_files(args.asr / name for name in ("final.mdl", *CHAIN_FILES))
    return (
        decoding.kind,
        utterance_to_archive,
        (compute_code_fingerprint(), inputs, model_file_stats, recogniser.inventory),
    )


def _read_optional_script(path: Path) -> Mapping[str, str]:
    return read_script(path) if path.exists() else {}
