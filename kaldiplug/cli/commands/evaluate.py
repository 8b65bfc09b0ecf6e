"""Measure scores: EER, DCF, Cllr and an HTML report.

Every trial needs a score. Higher scores mean "same speaker".

examples:
  kaldiplug evaluate --calibrated --data data/dev data/dev/trials exp/speakers/scores
  kaldiplug evaluate --json --intervals --preset sre10 data/dev/trials exp/mllr/scores
  kaldiplug evaluate --genders data/dev/spk2gender --report dev.html data/dev/trials exp/mllr/scores
"""

import argparse
import json
from dataclasses import asdict, replace

from kaldiplug.cli.options import scoring_options
from kaldiplug.cli.options.common import report_done
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.log import log
from kaldiplug.scoring import bootstrap, metadata
from kaldiplug.scoring.diagnostics import diagnose_trials, make_undecided_mask
from kaldiplug.scoring.measures import evaluate
from kaldiplug.scoring.speakers import trial_speakers
from kaldiplug.scoring.summary import describe_calibration, format_diagnostics, format_summary
from kaldiplug.scoring.trials import Trials, read_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments to `parser`."""
    add = parser.add_argument
    add("trials", metavar="TRIALS", help="trial list with labels")
    add("scores", metavar="SCORES", help="'model test score' lines, in any order")
    add("--json", action="store_true", help="print one JSON object")
    add("--threshold", type=float, metavar="T", help="accept scores from T up: error rates, DCF")
    add("--calibrated", action="store_true", help="the scores are log-likelihood ratios")
    add("--intervals", action="store_true", help="95%% intervals, by resampling speakers")
    add("--report", metavar="FILE", help="also write an HTML page")
    add(
        "--data",
        action="append",
        default=[],
        metavar="DIR",
        help="data directory with the keys' speakers, genders, sessions and durations; "
        "may be repeated, and the tables below override it",
    )
    scoring_options.add_speakers(parser)
    add("--genders", metavar="FILE", help="spk2gender, for the report's measures by gender")
    add("--sessions", metavar="FILE", help="'key session' table, such as side2chapter")
    add("--speech-seconds", metavar="FILE", help="'key seconds' table")
    add("--undecided", metavar="FILE", help="'model test reason' lines: trials with no decision")
    scoring_options.add_costs(parser)


def run(args: argparse.Namespace) -> None:
    """Print the measures and diagnostics of `args.scores`, and write the report if requested."""
    if args.genders and not args.report:
        raise InputError("measures by gender are part of the report; add --report FILE")
    costs = scoring_options.make_costs(args)
    trials = scoring_options.read_labelled_trials(args.trials)
    scores = read_scores(args.scores, trials)
    key_metadata = _load_metadata(args, trials)
    undecided = metadata.read_undecided(args.undecided, trials) if args.undecided else {}
    measures = evaluate(
        scores,
        trials.labels,
        costs,
        args.threshold,
        args.calibrated,
        is_undecided=make_undecided_mask(undecided, len(trials)),
    )
    diagnostics = diagnose_trials(
        trials,
        scores,
        measures,
        speech_seconds=key_metadata.speech_seconds,
        key_to_session=key_metadata.key_to_session,
        undecided=undecided,
    )
    intervals = {}
    if args.intervals:
        with add_error_context(args.trials):
            speakers = trial_speakers(trials, key_metadata.key_to_speaker)
            intervals = bootstrap.intervals(scores, trials.labels, speakers, costs)
    if args.report:
        from kaldiplug.scoring.report import write_report

        write_report(
            args.report,
            trials,
            scores,
            title=args.scores,
            key_to_speaker=key_metadata.key_to_speaker,
            key_to_gender=key_metadata.key_to_gender,
            descriptions=_describe_inputs(args, key_metadata),
            skipped=[],
            calibrated=args.calibrated,
            costs=costs,
            threshold=args.threshold,
            speech_seconds=key_metadata.speech_seconds,
            key_to_session=key_metadata.key_to_session,
            undecided=undecided,
        )
    if args.json:
        fields = asdict(measures) | asdict(diagnostics)
        fields["calibration_verdict"] = describe_calibration(measures)
        fields |= {"costs": asdict(costs), "intervals": intervals or None}
        print(json.dumps({name: value for name, value in fields.items() if value is not None}))
        if diagnostics.scores_reversed:
            log.warning("%s: %s", args.scores, diagnostics.warnings[0])
    else:
        print(f"{measures.targets:,} targets, {measures.nontargets:,} non-targets; {costs}")
        print(format_summary(measures, args.calibrated, intervals))
        print(format_diagnostics(diagnostics))
    report_done(len(trials), "trials")


def _load_metadata(args: argparse.Namespace, trials: Trials) -> metadata.KeyMetadata:
    """Read the `--data` directories, and override their fields with the tables in `args`."""
    loaded = metadata.read_key_metadata(args.data, trials) if args.data else metadata.KeyMetadata()
    if args.speakers or ((args.intervals or args.report) and not args.data):
        loaded = replace(loaded, key_to_speaker=scoring_options.load_speakers(args, trials))
    if args.genders:
        genders = metadata.read_model_genders(args.genders, trials, loaded.key_to_speaker)
        loaded = replace(loaded, key_to_gender=genders)
    if args.sessions:
        loaded = replace(loaded, key_to_session=metadata.read_key_table(args.sessions, trials))
    if args.speech_seconds:
        seconds = metadata.read_speech_seconds(args.speech_seconds, trials)
        loaded = replace(loaded, speech_seconds=seconds)
    elif loaded.speech_seconds:
        log.info("Seconds of speech are the utterances' durations, pauses included")
    return loaded


def _describe_inputs(
    args: argparse.Namespace, key_metadata: metadata.KeyMetadata
) -> list[tuple[str, str]]:
    directories = ", ".join(args.data)
    rows = [
        ("Trials", args.trials),
        ("Scores", args.scores),
        ("Speakers", args.speakers or directories or "inferred from the target trials"),
    ]
    if key_metadata.speech_seconds:
        source = args.speech_seconds or f"utterance durations of {directories}, pauses included"
        rows.append(("Seconds of speech", source))
    return rows
