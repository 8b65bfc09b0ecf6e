"""Train a system and score trials, from a recipe's directories.

Writes OUT/scores, OUT/report.html and the trained OUT/system.npz. Stages are cached, so a rerun
resumes. With --trained, enrols and scores new recordings with an earlier run's system;
with --background too, first adapts that system to the new source.
The default system needs only audio; it also uses a recogniser's lattices if it is given some.

examples:
  kaldiplug run --asr exp/tri --lang data/lang --background data/background \\
      --eval data/dev --trials data/dev/trials exp/speakers
  kaldiplug run --trained exp/speakers --enroll data/dev --test data/dev \\
      --trials data/dev/trials exp/speakers_again
  kaldiplug run --system mllr-2t-kl --asr exp/tri --lang data/lang \\
      --background data/background --eval data/dev --trials data/dev/trials exp/mllr
  kaldiplug run --background data/background --eval data/dev --trials data/dev/trials \\
      exp/speakers_ubm
"""

import argparse
import re
from pathlib import Path

from kaldiplug.cli.options.common import add_jobs, parse_nonnegative_float, report_done
from kaldiplug.cli.options.labels import add_label_options
from kaldiplug.cli.options.sources import add_sources, parse_decoding
from kaldiplug.config.presets import DEFAULT, find_system, parse_setting
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.cluster import (
    MIN_SHARDED_SECONDS,
    NEXT_PASS,
    ShardComplete,
    ShardExecutor,
    SharedCache,
)
from kaldiplug.execution.executor import Executor
from kaldiplug.execution.parallel import count_available_cores
from kaldiplug.log import log
from kaldiplug.pipeline import run as pipeline
from kaldiplug.scoring.summary import format_summary

ROLES = ("background", "eval", "enroll", "test")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("out", metavar="OUT")
    add("--system", metavar="NAME", help=f"see `kaldiplug systems`, or a TOML file ({DEFAULT})")
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="change one setting")
    add("--trained", metavar="DIR", help="an earlier run's OUT; --background adapts it")
    add(
        "--asr", metavar="DIR", help="the recogniser's experiment directory, or a Vosk or MFA model"
    )
    add("--lang", metavar="DIR", help="its lang directory")
    add(
        "--embedding-model",
        metavar="FILE",
        help="join a pretrained speaker embedding: an ONNX file, or a Hugging Face name",
    )
    add("--background", metavar="DIR", help="data of other speakers, to train on")
    add("--eval", metavar="DIR", help="data that the trials name")
    add("--enroll", metavar="DIR", help="data of the trials' first keys, instead of --eval")
    add("--test", metavar="DIR", help="data of their second keys")
    add("--side2spk", metavar="FILE", help="the true speaker of each Kaldi speaker, in all sets")
    add("--trials", required=True, metavar="FILE")
    for role in ROLES:
        add_sources(parser, role)
    add_label_options(parser)
    add("--cache", type=Path, metavar="DIR", help="share stages and frames among runs (OUT/cache)")
    add("--allow-overlap", action="store_true", help="accept trial speakers in the background")
    add(
        "--share",
        type=_parse_shard,
        metavar="J/N",
        help="run as cluster job J of N, for spk/verify.sh",
    )
    add(
        "--brief-pass",
        type=parse_nonnegative_float,
        default=MIN_SHARDED_SECONDS,
        metavar="SECONDS",
        help="with --share, shard only passes that take longer (%(default)s)",
    )
    add_jobs(parser, count_available_cores())


def run(args: argparse.Namespace) -> None:
    """Run the pipeline for `args`, in one process or as one cluster job (`--share`)."""
    if not args.share:
        return run_pipeline(args, Cache(args.cache, Executor(args.jobs)) if args.cache else None)
    (job, job_count), plan_path = args.share, Path(args.out, NEXT_PASS)
    executor = ShardExecutor(
        args.jobs, job=job, count=job_count, plan=plan_path, min_sharded_seconds=args.brief_pass
    )
    cache = SharedCache.from_executor(args.cache or Path(args.out, "cache"), executor)
    try:
        run_pipeline(args, cache)
    except ShardComplete as completion:
        return log.info("Done %s.", completion)
    if not args.cache:
        cache.drop_frames()


def run_pipeline(args: argparse.Namespace, cache: Cache | None) -> None:
    """Run the pipeline for `args`, and print its measures. `cache=None` selects OUT/cache."""
    enroll, test = args.enroll or args.eval, args.test or args.eval
    if not (enroll and test):
        raise InputError("give --eval, or both --enroll and --test")
    if args.trained and (args.system or args.set):
        raise InputError("a --trained system has its settings; leave out --system and --set")
    system = find_system(args.system or DEFAULT)
    with add_error_context("--set"):
        system = system.with_settings(dict(map(parse_setting, args.set)))
    result = pipeline.run(
        args.out,
        trials=args.trials,
        enroll=enroll,
        test=test,
        system=system,
        background=args.background,
        trained=args.trained,
        asr=args.asr,
        lang=args.lang,
        decodings={role: decoding for role in ROLES if (decoding := parse_decoding(args, role))},
        jobs=args.jobs,
        cache=cache,
        allow_overlap=args.allow_overlap,
        side2spk=args.side2spk,
        embedding_model=args.embedding_model,
    )
    if result.measures:
        print(format_summary(result.measures, result.trained.calibration is not None))
    log.info("Wrote %s and %s", Path(args.out, "scores"), Path(args.out, "report.html"))
    report_done(len(result.trials), "trials", len(result.skips))


def _parse_shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/([1-9]\d*)", text)) or int(match[1]) > int(match[2]):
        raise argparse.ArgumentTypeError(f"'{text}' is not a job and a count, such as 2/8")
    return int(match[1]), int(match[2])
