"""Compute the features of a recogniser or a front end.

With --asr: the stored features as Kaldi decodes them: CMVN per Kaldi speaker, then for a GMM the
deltas, or the splicing and final.mat, that the experiment directory names. With --front-end:
features from wav.scp, by a named front end or a Kaldi conf file. Every frame is written, aligned
with a recogniser's frames, unless --speech-only keeps only those that a system's VAD selects.

examples:
  kaldiplug features --asr exp/tri data/dev ark:feats.ark
  kaldiplug features --asr exp/tri data/background ark:background_feats.ark
  kaldiplug features --front-end plp15n --speech-only data/dev ark:plp.ark
  kaldiplug features --front-end conf/mfcc.conf --raw --write-speech ark:vad.ark \\
      data/dev ark:mfcc.ark
"""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from itertools import accumulate
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.asr.model_directory import resolve_model_directory
from kaldiplug.cli.options.common import add_jobs, parse_positive_int, report_done
from kaldiplug.config.system import System
from kaldiplug.data.datadir import DataDir
from kaldiplug.data.sides import Side
from kaldiplug.data.skips import SkipLog
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.datasets.model_features import compute_model_features
from kaldiplug.errors import InputError
from kaldiplug.execution.cache import Cache
from kaldiplug.execution.executor import Executor
from kaldiplug.execution.parallel import ordered_map
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.extraction.screening import detect_side_speech
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.feat.front_ends import FRONT_ENDS, find_front_end
from kaldiplug.io.audio import parse_channel
from kaldiplug.io.writer import write_table
from kaldiplug.log import log, report_progress
from kaldiplug.training.front_end import train_front_end

AUDIO_ONLY_OPTIONS = (
    *("sample_rate", "channel", "raw", "speech", "speech_only", "write_speech"),
    *("background", "cleaning"),
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's options to `parser`."""
    add = parser.add_argument
    add("data", metavar="DATA")
    add("features", metavar="FEATS_W")
    add_source = parser.add_mutually_exclusive_group(required=True).add_argument
    add_source("--asr", type=Path, metavar="DIR", help="the experiment directory")
    add_source("--front-end", metavar="NAME|FILE", help=f"{', '.join(FRONT_ENDS)}, or a conf file")
    add("--sample-rate", type=parse_positive_int, metavar="HZ", help="overrides the front end's")
    add("--channel", type=parse_channel, metavar="C", help="0, A or left; 1, B or right")
    add("--speech", choices=("voiced", "energy"), help="how speech is detected")
    add("--speech-only", action="store_true", help="drop non-speech frames, before warping")
    add("--write-speech", metavar="VAD_W", help="1 or 0 for every frame, as compute-vad writes")
    add_stage = parser.add_mutually_exclusive_group().add_argument
    add_stage("--raw", action="store_true", help="static cepstra only: no normalisation or deltas")
    add_stage(
        "--background", metavar="DIR", help="data on which to train feature mapping or cleaning"
    )
    add("--cleaning", action="store_true", help="session compensation by CMLLR and NAP")
    add_jobs(parser)


def run(args: argparse.Namespace) -> None:
    """Write the features that the parsed options `args` describe."""
    skips = SkipLog()
    count = (_write_model_features if args.asr else _write_audio_features)(args, skips)
    skips.report()
    report_done(count, "utterances", len(skips))


def _write_audio_features(args: argparse.Namespace, skips: SkipLog) -> int:
    data = DataDir.read(args.data)
    log.info("%s", data)
    needs_vad = args.speech_only or args.write_speech

    def compute_side_features(side: Side) -> list[tuple[str, Floats, Floats]]:
        screened = detect_side_speech(dataset, side, args.channel) if needs_vad else side
        raw = front_end.read(dataset, screened)
        masks = {key: mask.copy() for key, mask in raw.masks.items() if len(mask)}
        if needs_vad and raw.frames:
            ends = np.cumsum([len(frames) for frames in raw.frames.values()])
            parts = np.split(front_end.detect_speech(raw.frames), ends[:-1])
            for key, is_speech in zip(raw.frames, parts, strict=True):
                masks[key][raw.masks[key]] = is_speech
        if needs_vad and not args.speech_only:
            raw = output_front_end.read(dataset, side)
        speech = output_front_end.process_frames(dataset, side, raw)
        skips.reasons.update(speech.skipped)
        counts = [int(mask.sum()) if args.speech_only else len(mask) for mask in masks.values()]
        features = np.split(speech.features, list(accumulate(counts)))[:-1]
        decisions = [mask.astype(np.float32) for mask in masks.values()]
        return list(zip(masks, features, decisions, strict=True))

    with ExitStack() as stack:
        dataset = stack.enter_context(CachedDataset(data))
        writer = stack.enter_context(write_table(args.features))
        vad_writer = (
            stack.enter_context(write_table(args.write_speech)) if args.write_speech else None
        )
        front_end = _make_front_end(args, dataset)
        output_front_end = front_end if args.speech_only else replace(front_end, speech="all")
        front_end = front_end if needs_vad else output_front_end  # VAD costs more than the cepstra
        sides = ordered_map(compute_side_features, data.sides.values(), args.jobs)
        for side in report_progress(sides, "sides", len(data.sides)):
            for key, features, decisions in side:
                if vad_writer is not None:
                    vad_writer.write(key, decisions)
                if len(features):
                    writer.write(key, features)
                else:
                    skips.add(key, "with no speech")
        skips.check(len(data.segments), data.path)
    return writer.count


def _write_model_features(args: argparse.Namespace, skips: SkipLog) -> int:
    for name in AUDIO_ONLY_OPTIONS:
        if (value := getattr(args, name)) is not None and value is not False:
            raise InputError(f"--{name.replace('_', '-')} goes with --front-end, not with --asr")
    with write_table(args.features) as writer:
        for key, features in compute_model_features(
            Path(args.data), resolve_model_directory(args.asr), skips, args.jobs
        ):
            writer.write(key, features)
    return writer.count


def _make_front_end(args: argparse.Namespace, dataset: CachedDataset) -> FrontEnd:
    system = System(
        front_end=args.front_end,
        model="ubm",
        sample_rate=args.sample_rate,
        audio_channel=args.channel,
        speech=args.speech or "auto",
        cleaning=args.cleaning,
    )
    has_feature_mapping = find_front_end(system.front_end).feature_mapping
    if args.background:
        if not (has_feature_mapping or args.cleaning):
            raise InputError(f"{args.front_end} has no feature mapping to train on --background")
        cache = Cache(executor=Executor(args.jobs))
        with CachedDataset(DataDir.read(args.background), cache=cache) as background:
            return train_front_end(system, background)
    if args.cleaning:
        raise InputError("--cleaning needs --background, to learn how sessions differ")
    front_end = train_front_end(system.replace(feature_mapping=False), dataset)
    if args.raw:
        identity_chain = FeatureChain.spliced(front_end.chain.input_dim, 0, 0)
        return replace(front_end, chain=replace(identity_chain, norm_means=False), steps=())
    if has_feature_mapping:
        log.info("Feature mapping is left out, as there is no --background to train it on")
    return front_end
