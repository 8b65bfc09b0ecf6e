"""Finding in seconds the faults that would otherwise show only after training."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

import numpy as np

from kaldiplug.backend.nap import choose_rank
from kaldiplug.config.presets import list_subsystems, needs_recogniser
from kaldiplug.config.system import System
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.extraction.front_end import FrontEnd
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.feat.front_ends import find_front_end
from kaldiplug.io.specifier import Entry
from kaldiplug.io.text import read_script
from kaldiplug.posterior.sources import PosteriorOptions
from kaldiplug.training.front_end import get_stored_dim
from kaldiplug.verifiers.protocol import Verifier, list_front_ends

# The enrolment and the test set, each with the keys that the trials name.
type Ends = Sequence[tuple[CachedDataset, Sequence[str]]]
type Sets = list[tuple[CachedDataset, list[Side]]]


def preflight_training(system: System, background: CachedDataset, ends: Ends) -> None:
    """Raise InputError for faults of `background`, or of the trials' `ends`."""
    impostors, sets = list(background.data.sides.values()), _resolve_sides(ends)
    with add_error_context(background.data.path):
        _check_impostors(system, impostors, enrolled=sets[0][1])
    for subsystem in (
        list_subsystems(system) if system.scoring_config.classifier == "joined" else [system]
    ):
        _check_sets(_make_raw_front_end(subsystem, background), [(background, impostors), *sets])


def preflight_scoring(verifier: Verifier, ends: Ends) -> None:
    """Raise InputError if a front end of `verifier` cannot read the trials' `ends`."""
    for front_end in list_front_ends(verifier).values():
        _check_sets(replace(front_end, steps=()), _resolve_sides(ends))


def _resolve_sides(ends: Ends) -> Sets:
    return [
        (dataset, [side for key in keys for side in dataset.data.resolve(key)])
        for dataset, keys in ends
    ]


def _check_sets(front_end: FrontEnd, sets: Sets) -> None:
    for dataset, sides in sets:
        inputs = (front_end.compute_fingerprint(dataset), sides)
        dataset.cache.run_stage(
            "tried", inputs, partial(_check_readable, front_end, dataset, sides)
        )


def _check_impostors(system: System, impostors: Sequence[Side], enrolled: Sequence[Side]) -> None:
    genders = {side.gender for side in impostors}
    for side in (
        enrolled if any(genders) and system.scoring_config.classifier in ("svm", "joined") else ()
    ):
        if side.gender and side.gender not in genders:
            raise InputError(
                f"no speaker has gender {side.gender}, which {side.key} needs as impostors; add "
                "some, or leave out spk2gender to pool them"
            )
    if (
        system.scoring_config.classifier == "svm"
        and system.backend_config.compensation == "nap"
        and system.backend_config.nap_rank
    ):
        speakers = [side.speaker for side in impostors]
        choose_rank(np.empty((0, len(speakers))), speakers, system.backend_config.nap_rank)


def _make_raw_front_end(system: System, dataset: CachedDataset) -> FrontEnd:
    """It reads all that the system will, but has nothing to learn."""
    from_audio = system.front_end_config.front_end != "asr"
    cepstra = (
        find_front_end(
            system.front_end_config.front_end, system.front_end_config.sample_rate
        ).cepstra
        if from_audio
        else None
    )
    return FrontEnd(
        FeatureChain.spliced(cepstra.dim if cepstra else get_stored_dim(dataset), 0, 0),
        cepstra,
        system.posterior_config.posteriors if needs_recogniser(system) else "",
        PosteriorOptions(
            system.posterior_config.acoustic_scale,
            min_posterior=system.posterior_config.min_posterior,
        ),
        "vad" if system.front_end_config.speech == "vad" else "all",
        channel=system.front_end_config.audio_channel,
    )


def _check_readable(front_end: FrontEnd, dataset: CachedDataset, sides: Sequence[Side]) -> None:
    """Every side's files must be there, and the first side must load."""
    front_end.load(dataset, sides[0])
    keys = {key for side in sides for key in side.utterances}
    if front_end.cepstra:
        recordings = {dataset.data.segments[key].recording for key in keys}
        _require_files(dataset.data.path / "wav.scp", recordings)
    else:
        _require_files(dataset.data.path / "feats.scp", keys)


def _require_files(script: Path, keys: Collection[str]) -> None:
    get_size = cache(lambda name: Path(name).stat().st_size if Path(name).is_file() else None)
    for key, text in read_script(script).items():
        with add_error_context(f"{script}: key {key}"):
            entry = Entry.parse(text)
            if key not in keys or entry.name.endswith("|") or entry.name == "-":
                continue
            if (size := get_size(entry.name)) is None and not Path(entry.name).exists():
                raise InputError(f"{entry.name}: No such file; are you in the recipe's directory?")
            if size is not None and size <= entry.offset:
                raise InputError(f"{entry.name} ends before this entry; copy or make it again")
