"""Screening: the selection of each side's speech frames, and its recording conditions.

Every system applies a `Screener` to its sides, before any front end. The result is attached to
each `Side` as `speech_runs`, so later stages and their cache keys depend on it.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kaldiplug.arrays import Bools, Floats, Ints
from kaldiplug.data.sides import Side, SpeechRuns, encode_speech_runs
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.feat.conditions import (
    Conditions,
    compute_audio_conditions,
    compute_feature_conditions,
)
from kaldiplug.feat.landmarks import (
    Landmarks,
    compute_landmarks,
    concatenate_landmarks,
    expand_ranges,
    select_spans,
)
from kaldiplug.feat.recurring import find_prompt_spans
from kaldiplug.feat.spectrogram import FRAME_SHIFT, SAMPLE_RATE, compute_power_spectrogram
from kaldiplug.feat.vad import detect_speech_regions, detect_speech_regions_in_features
from kaldiplug.feat.vad_regions import find_runs
from kaldiplug.io.store import serializable
from kaldiplug.scoring.reliability import MIN_SPEECH_FRAMES

PASS_LABEL = "detecting speech"
_NO_LANDMARKS = tuple(concatenate_landmarks([]))


@serializable("side analysis")
@dataclass(frozen=True, eq=False)
class SideAnalysis:
    """The screening result of one side. Frame indices span its concatenated `utterances`.

    Attributes:
        utterances: The side's utterances, in an order that does not depend on their keys.
        speech_runs: The selected speech frames; see `Side`.
        landmark_arrays: The `Landmarks` of those frames; empty without audio.
        conditions: Their conditions; empty if there is too little speech.
        digests: A digest of the samples or features of each utterance that has any.
    """

    utterances: tuple[str, ...]
    speech_runs: SpeechRuns
    landmark_arrays: tuple[Ints, ...]
    conditions: Conditions
    digests: Mapping[str, str]

    @property
    def landmarks(self) -> Landmarks:
        """The audio fingerprint of the speech frames."""
        return Landmarks(*(self.landmark_arrays or _NO_LANDMARKS))

    @property
    def frame_count(self) -> int:
        """The number of 10 ms speech frames."""
        return sum(sum(runs[1::2]) for _, runs in self.speech_runs)

    def apply(self, side: Side) -> Side:
        """Return `side` with this analysis's utterance order and speech runs."""
        return replace(side, utterances=self.utterances, speech_runs=self.speech_runs)


@serializable("screener")
@dataclass(frozen=True, eq=False)
class Screener:
    """Runs the VAD on sides, and removes the prompts that recurred in the background.

    Attributes:
        needs_audio: Whether the system reads audio. If so, conditions are measured on the audio,
            and otherwise on the stored features.
        prefers_audio: Whether the VAD runs on the audio wherever there is some.
        channel: The audio's channel, zero-based, for segments that specify none.
        vad: If false, every frame is selected.
        prompt_arrays: The `Landmarks` of the prompts; empty if there are none.
    """

    needs_audio: bool
    prefers_audio: bool = True
    channel: int | None = None
    vad: bool = True
    prompt_arrays: tuple[Ints, ...] = ()

    def analyze(self, dataset: CachedDataset, sides: Sequence[Side]) -> list[SideAnalysis]:
        """Return each side's analysis. A side that has `speech_runs` keeps them."""
        memoized: dict[Side, SideAnalysis] = dataset.memoize(("analyses", self), dict)
        requests = [_strip_labels(side) for side in sides]
        keys = {request: side.key for request, side in zip(requests, sides, strict=True)}
        missing = [
            replace(request, key=key) for request, key in keys.items() if request not in memoized
        ]
        if missing:
            uses_audio = self.needs_audio or (self.vad and self.prefers_audio and dataset.has_audio)
            tables = ["wav.scp"] * uses_audio + ["feats.scp"] * (not self.needs_audio)
            analyze = partial(self.analyze_side, dataset, uses_audio)
            analyses = dataset.cache.run_stage(
                "screening",
                (self, dataset.compute_fingerprint(tables), missing),
                lambda: dataset.cache.executor.run(analyze, missing, PASS_LABEL, summed=False),
            )
            for side, analysis in zip(missing, analyses, strict=True):
                memoized[_strip_labels(side)] = memoized[_strip_labels(analysis.apply(side))] = (
                    analysis
                )
        return [memoized[request] for request in requests]

    def screen(self, dataset: CachedDataset, sides: Sequence[Side]) -> list[Side]:
        """Return `sides`, each with its `speech_runs` set."""
        return list(map(SideAnalysis.apply, self.analyze(dataset, sides), sides, strict=True))

    def analyze_side(self, dataset: CachedDataset, uses_audio: bool, side: Side) -> SideAnalysis:
        """Return the analysis of one `side`, from its audio if `uses_audio`, else its features."""
        features = {} if self.needs_audio else dataset.read_stored_features(side)
        signals = (
            dataset.read_waveforms(side, SAMPLE_RATE, self.channel) if uses_audio else features
        )
        digests = {key: _compute_digest(signal) for key, signal in signals.items()}
        order = dataset.order_utterances(side, digests)
        lengths, parts = _trim_to_frames(signals, order, FRAME_SHIFT if uses_audio else 1)

        is_speech = side.get_joined_speech_mask() if side.speech_runs else None
        if is_speech is None and not (parts and self.vad):
            is_speech = np.ones(sum(lengths.values()), bool)
        landmarks: tuple[Ints, ...] = ()
        conditions: Conditions = {}
        if parts and uses_audio:
            is_speech, landmarks, conditions = self._analyze_audio(np.concatenate(parts), is_speech)
        elif is_speech is None:
            is_speech = detect_speech_regions_in_features(dataset.concatenate_features(side, parts))
        screened = replace(side, speech_runs=encode_speech_runs(lengths, is_speech))
        if not self.needs_audio:
            speech = [
                frames[screened.get_speech_mask(key, len(frames))]
                for key, frames in features.items()
                if len(frames)
            ]
            if sum(map(len, speech)) >= MIN_SPEECH_FRAMES:
                conditions = compute_feature_conditions(dataset.concatenate_features(side, speech))
        return SideAnalysis(tuple(order), screened.speech_runs, landmarks, conditions, digests)

    def _analyze_audio(
        self, samples: Floats, is_speech: Bools | None
    ) -> tuple[Bools, tuple[Ints, ...], Conditions]:
        """Return the mask, which is detected unless given, with its landmarks and conditions."""
        power = compute_power_spectrogram(samples)
        landmarks: tuple[Ints, ...] = ()
        if is_speech is None:
            is_speech = detect_speech_regions(samples, power)
            landmarks = compute_landmarks(power, is_speech)
            prompts = Landmarks(*(self.prompt_arrays or _NO_LANDMARKS))
            if len(spans := find_prompt_spans(landmarks, prompts)):
                is_speech[expand_ranges(*spans.clip(0, len(is_speech)).T)] = False
                landmarks = select_spans(landmarks, np.array(find_runs(is_speech)))
        has_conditions = self.needs_audio and is_speech.sum() >= MIN_SPEECH_FRAMES
        conditions = compute_audio_conditions(samples, power, is_speech) if has_conditions else {}
        return is_speech, tuple(landmarks), conditions


def detect_side_speech(dataset: CachedDataset, side: Side, channel: int | None) -> Side:
    """Return `side` with the VAD's decisions on its audio's `channel`. Nothing is cached."""
    if side.speech_runs:
        return side
    signals = dataset.read_waveforms(side, SAMPLE_RATE, channel)
    # Digests only break ties in the order of the utterances.
    digests = {key: _compute_digest(signals[key]) for key in signals if len(signals) > 1}
    lengths, parts = _trim_to_frames(signals, dataset.order_utterances(side, digests), FRAME_SHIFT)
    samples = np.concatenate([np.empty(0, np.float32), *parts])
    is_speech = detect_speech_regions(samples, compute_power_spectrogram(samples))
    return replace(side, speech_runs=encode_speech_runs(lengths, is_speech))


def exclude_spans(side: Side, spans: Ints) -> Side:
    """Return the screened `side` without the frames in `spans`, shape (count, 2)."""
    is_speech = side.get_joined_speech_mask()
    is_speech[expand_ranges(*spans.clip(0, len(is_speech)).T)] = False
    lengths = {key: sum(runs) for key, runs in side.speech_runs}
    return replace(side, speech_runs=encode_speech_runs(lengths, is_speech))


def _trim_to_frames(
    signals: Mapping[str, Floats], order: Sequence[str], shift: int
) -> tuple[dict[str, int], list[Floats]]:
    """Return each signal's count of whole frames of `shift` rows, and those frames, in `order`."""
    lengths = {key: len(signals[key]) // shift for key in order if key in signals}
    return lengths, [signals[key][: length * shift] for key, length in lengths.items() if length]


def _strip_labels(side: Side) -> Side:
    return Side("", side.utterances, speech_runs=side.speech_runs)


def _compute_digest(signal: Floats) -> str:
    return hashlib.sha256(np.ascontiguousarray(signal, np.float32).data).hexdigest()[:20]
