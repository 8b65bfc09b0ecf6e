"""Preparing a background for training: screening, prompts, conditions and a canonical order."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kaldiplug.arrays import subsample
from kaldiplug.data.sides import Side
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError
from kaldiplug.extraction.screening import Screener, SideAnalysis, exclude_spans
from kaldiplug.feat.landmarks import Landmarks
from kaldiplug.feat.recurring import find_prompt_spans, find_prompts
from kaldiplug.log import log
from kaldiplug.scoring.domain import ConditionModel
from kaldiplug.scoring.reliability import FRAMES_PER_SECOND, MIN_SPEECH_FRAMES

MAX_PROMPT_SEARCH_SIDES = 3000
MIN_CONDITION_SPEAKERS = 4
MIN_TRAINING_FRAMES = MIN_SPEECH_FRAMES * 3 // 2  # front ends drop pauses that screening keeps


@dataclass(frozen=True)
class ScreenedBackground:
    """A background whose content alone, and none of its keys, decides what is trained.

    Attributes:
        corpus: The screened sides, sorted by content, with speakers renamed by their rank.
        screener: It holds the prompts that were found.
        analyses: One for each side of `corpus`.
    """

    dataset: CachedDataset
    screener: Screener
    analyses: Sequence[SideAnalysis]

    def list_usable_sides(self) -> list[Side]:
        """Return the sides that have enough speech for a decision."""
        pairs = zip(self.dataset.data.sides.values(), self.analyses, strict=True)
        return [side for side, analysis in pairs if analysis.conditions]

    def fit_condition_model(self) -> ConditionModel | None:
        """Return the model of the background's conditions; None if it has too few speakers."""
        speakers = [side.speaker for side in self.list_usable_sides()]
        analyses = [analysis for analysis in self.analyses if analysis.conditions]
        if len(set(speakers)) < MIN_CONDITION_SPEAKERS:
            return None
        frames = np.array([analysis.frame_count for analysis in analyses], np.float64)
        return ConditionModel.fit([analysis.conditions for analysis in analyses], speakers, frames)


def screen_background(screener: Screener, background: CachedDataset) -> ScreenedBackground:
    """Run `screener` on every side of `background`, and remove the prompts that recur in it."""
    sides = list(background.data.sides.values())
    analyses = screener.analyze(background, sides)
    order = _sort_by_content(sides, analyses)
    speaker_to_rank = {
        key: n for n, key in enumerate(dict.fromkeys(sides[i].speaker for i in order))
    }
    analyses = [analyses[index] for index in order]
    sides = [
        replace(analysis.apply(sides[index]), speaker=f"{speaker_to_rank[sides[index].speaker]:07}")
        for index, analysis in zip(order, analyses, strict=True)
    ]

    sample = subsample(len(sides), MAX_PROMPT_SEARCH_SIDES)
    landmarks = [analysis.landmarks for analysis in analyses]
    speakers = [side.speaker for side in sides]
    prompts = Landmarks(
        *background.cache.run_stage(
            "prompts",
            (landmarks[sample], speakers[sample]),
            lambda: find_prompts(landmarks[sample], speakers[sample]),
        )
    )
    if len(prompts.frames):
        log.info(
            "%s: dropping %.0f s of audio that recurs among different speakers",
            background.data.path,
            len(prompts.frames) / FRAMES_PER_SECOND,
        )
        spans = [find_prompt_spans(each, prompts) for each in landmarks]
        sides = [exclude_spans(s, x) if len(x) else s for s, x in zip(sides, spans, strict=True)]
        analyses = screener.analyze(background, sides)
        screener = replace(screener, prompt_arrays=tuple(prompts))

    # `check` leaves `speech_runs` empty for the sides that it does not screen.
    usable = [each for each in analyses if each.conditions]
    if sum(not each.speech_runs or each.frame_count >= MIN_TRAINING_FRAMES for each in usable) < 2:
        raise InputError(
            f"{background.data.path}: the recordings are too short: fewer than two sides have "
            f"{MIN_TRAINING_FRAMES / FRAMES_PER_SECOND:g} s of speech. Put short clips of one "
            "session into one side, by side2spk"
        )
    return ScreenedBackground(background.with_sides(sides), screener, analyses)


def _sort_by_content(sides: Sequence[Side], analyses: Sequence[SideAnalysis]) -> list[int]:
    """Return the indices of `sides` by gender, then by speaker, in an order that digests give."""
    digests = [
        hashlib.sha256("".join(sorted(analysis.digests.values())).encode()).digest()
        for analysis in analyses
    ]
    by_speaker = defaultdict(list)
    for index in sorted(range(len(sides)), key=digests.__getitem__):
        by_speaker[sides[index].speaker].append(index)
    groups = sorted(by_speaker.values(), key=lambda group: sides[group[0]].gender)
    return [index for group in groups for index in group]
