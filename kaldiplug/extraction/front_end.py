"""The front end: computes a side's features and posteriors from a dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.data import skips
from kaldiplug.data.sides import Side, SideFeatures, SideFeatureSet
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.errors import InputError, add_error_context
from kaldiplug.execution.sharing import compute_shared
from kaldiplug.feat.augmentations import SPEED_FACTORS, add_random_channel, compute_speed_perturbed
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.feat.pitch import track_pitch
from kaldiplug.feat.speech import detect_pauses, detect_speech, estimate_log_energy
from kaldiplug.feat.warp import warp
from kaldiplug.io import store
from kaldiplug.memo import memoized_property
from kaldiplug.posterior.posteriors import Posteriors, fit_frames
from kaldiplug.posterior.sources import PosteriorOptions
from kaldiplug.posterior.transition_info import TransitionInfo

MAX_PAUSE_SPEECH_SHARE = 0.85  # of a side's pauses; a sound lattice labels few of them as speech
MIN_PAUSE_FRAMES = 60
MIN_DROPPED_FRAMES = 100  # of non-speech that the recogniser decoded, which can shift its CMVN
RECOGNISER_WINDOW_MS = 25.0

type Step = Callable[[SideFeatures], Floats]


@store.serializable("raw frames")
@dataclass(frozen=True, eq=False)
class RawFrames:
    """One side's frames before CMVN, without those that screening dropped.

    Attributes:
        frames: Each utterance's kept frames, shape (kept_count, dim).
        masks: Which of each utterance's frames those are, shape (frame_count,).
    """

    frames: Mapping[str, Floats]
    masks: Mapping[str, Bools]

    @classmethod
    def select(cls, frames: Mapping[str, Floats], masks: Mapping[str, Bools]) -> RawFrames:
        """Keep the rows of each utterance's `frames` that its mask selects."""
        return cls({key: frames[key][mask] for key, mask in masks.items()}, masks)

    @property
    def speech_masks(self) -> dict[str, Bools]:
        """The masks that keep any frame."""
        return {key: mask for key, mask in self.masks.items() if mask.any()}

    def list_skipped(self, side: Side) -> dict[str, str]:
        """Return the reason for each utterance of `side` that had no frames before screening."""
        skipped = {key: skips.NO_FEATURES for key in side.utterances if key not in self.masks}
        return skipped | {key: skips.NO_FRAMES for key, mask in self.masks.items() if not len(mask)}


@store.serializable("warping")
@dataclass(frozen=True)
class Warping:
    """The feature warping (short-term Gaussianization) step, over `window` frames."""

    window: int = 301

    def __call__(self, speech: SideFeatures) -> Floats:
        """Return the warped features of `speech`, shape (frame_count, dim)."""
        return warp(speech.features, self.window)


@store.serializable("front end")
@dataclass(frozen=True, eq=False)
class FrontEnd:
    """Feature extraction: raw frames, the feature chain, speech frame selection, further steps.

    Attributes:
        chain: CMVN, deltas or splicing, and linear transforms.
        cepstra: How raw frames are computed from audio; with None, stored features are read.
        posteriors: The kind of posteriors, such as "lattices"; empty for a UBM.
        options: How the recogniser's output is converted to posteriors.
        speech: The frame selection method: "all", "posteriors", "vad", "energy" or "voiced".
        steps: Transforms of the selected frames, applied in order.
        channel: The audio channel index, for segments that specify none.
    """

    chain: FeatureChain
    cepstra: Cepstra | None = None
    posteriors: str = ""
    options: PosteriorOptions = PosteriorOptions()  # noqa: RUF009
    speech: str = "all"
    steps: tuple[Step, ...] = ()
    channel: int | None = None

    @property
    def is_expensive(self) -> bool:
        """Whether the features are expensive enough to cache between passes."""
        return bool(self.cepstra or self.steps)

    @property
    def has_pitch(self) -> bool:
        """Whether the features include pitch."""
        return self.chain.raw_columns > 0

    @property
    def frame_step(self) -> int:
        """The number of 10 ms frames that each output frame stands for."""
        return 1

    @memoized_property
    def digest(self) -> str:
        """The fingerprint of this front end alone."""
        return store.compute_fingerprint(self)

    def get_transition_info(self, dataset: CachedDataset) -> TransitionInfo | None:
        """Return the states that the posteriors refer to; None if there is a single one."""
        return dataset.recogniser.inventory if dataset.recogniser and self.posteriors else None

    def get_posterior_kind(self, dataset: CachedDataset) -> str:
        """Return the kind of posteriors that is read from `dataset`; empty if none is."""
        return self.posteriors

    def append_step(self, step: Step) -> FrontEnd:
        """Return a copy with `step` appended."""
        return replace(self, steps=(*self.steps, step))

    def compute_fingerprint(self, dataset: CachedDataset) -> str:
        """Return a digest of this front end and of all its inputs in `dataset`."""
        tables = ["wav.scp" if self.cepstra else "feats.scp"] + ["vad.scp"] * (self.speech == "vad")
        kind = self.get_posterior_kind(dataset)
        inventory = dataset.recogniser.inventory if dataset.recogniser and kind else None
        return store.compute_fingerprint(
            self.digest, inventory, dataset.compute_fingerprint(tables, kind)
        )

    def open_features(
        self, dataset: CachedDataset, sides: Sequence[Side], keep: bool = False
    ) -> SideFeatureSet:
        """Return the lazily loaded features of `sides`. `keep` caches the unaugmented ones."""
        fingerprint = self.compute_fingerprint(dataset) if keep else ""

        def load_side(side: Side) -> SideFeatures:
            if not keep or side.augmentation:
                return self.load(dataset, side)
            return dataset.cache.load_frames(
                "speech", (fingerprint, side), lambda: self.load(dataset, side)
            )

        return SideFeatureSet(sides, load_side, dataset.cache.executor)

    def load(self, dataset: CachedDataset, side: Side) -> SideFeatures:
        """Return the features and posteriors of the selected frames of `side`."""
        return self.process_frames(dataset, side, self.read(dataset, side))

    def read(self, dataset: CachedDataset, side: Side) -> RawFrames:
        """Return the raw frames of `side`. Energy and pitch columns may follow the cepstra."""
        if (cepstra := self.cepstra) is None:
            stored = dataset.read_stored_features(side)
            masks = {key: side.get_speech_mask(key, len(frames)) for key, frames in stored.items()}
            return RawFrames.select(stored, masks)
        compute = partial(self.compute_raw_frames, dataset, side)
        inputs = (cepstra, self.channel, self._needs_pitch, self._adds_energy, side)
        if not side.augmentation:
            audio = dataset.compute_fingerprint(["wav.scp"])
            compute = partial(dataset.cache.load_frames, "cepstra", (inputs, audio), compute)
        return compute_shared(inputs, compute)

    def compute_raw_frames(self, dataset: CachedDataset, side: Side) -> RawFrames:
        """As `read` for a front end with `cepstra`, without the cache."""
        cepstra = self.cepstra
        assert cepstra is not None
        rate, speed = int(cepstra.sample_frequency), SPEED_FACTORS.get(side.augmentation)
        window = RECOGNISER_WINDOW_MS if cepstra.snip_edges else None
        audio, masks = {}, {}
        for key, samples in dataset.read_waveforms(side, rate, self.channel).items():
            masks[key] = side.get_speech_mask(key, cepstra.count_frames(len(samples), window))
            if masks[key].any():
                audio[key] = cepstra.cut_frames(samples, masks[key], window)
        # An augmented side keeps the original's energy and pitch columns.
        original = side.augmentation and self.read(dataset, replace(side, augmentation=""))
        if original and not speed:
            audio = dict(zip(audio, add_random_channel(list(audio.values()), rate), strict=True))

        def compute_features(key: str, samples: Floats) -> Floats:
            if original and speed:
                frames = original.frames[key].copy()
                perturbed = compute_speed_perturbed(samples, cepstra, RECOGNISER_WINDOW_MS, speed)
                frames[:, : cepstra.dim] = fit_frames(perturbed, len(frames))
                frames[:, -2] += np.log(speed)
                return frames
            columns = [cepstra.compute(samples, window)]
            if original:
                return np.hstack([*columns, original.frames[key][:, cepstra.dim :]])
            if self._adds_energy:
                columns.append(replace(cepstra, use_energy=True).compute(samples, window)[:, :1])
            if self._needs_pitch:
                shift = cepstra.shift_samples
                columns.append(track_pitch(samples, rate, len(columns[0]), shift_samples=shift))
            return np.hstack(columns)

        return RawFrames({key: compute_features(key, x) for key, x in audio.items()}, masks)

    @property
    def _needs_pitch(self) -> bool:
        return self.speech == "voiced" or self.has_pitch

    @property
    def _adds_energy(self) -> bool:
        uses_energy_vad = self.speech in ("voiced", "energy")
        return uses_energy_vad and self.cepstra is not None and not self.cepstra.use_energy

    def process_frames(
        self, dataset: CachedDataset, side: Side, source: RawFrames, checks_pauses: bool = True
    ) -> SideFeatures:
        """Apply CMVN, the chain, frame selection and the steps to `source`, a result of `read`.

        With `checks_pauses`, a side with non-speech has no frames if its pauses decoded as speech.
        """
        skipped, masks = source.list_skipped(side), source.speech_masks
        raw = {key: source.frames[key] for key in masks}
        frame_counts = {key: len(mask) for key, mask in masks.items()}
        by_key, unusable = dataset.read_posteriors(self.posteriors, self.options, frame_counts)
        by_key = {key: part.select(np.flatnonzero(masks[key])) for key, part in by_key.items()}
        skipped |= unusable
        posteriors = Posteriors.concatenate(list(by_key.values()))
        is_speech = None
        if self.speech != "all" and by_key:
            is_speech = self._compute_speech_mask(
                dataset, {key: raw[key] for key in by_key}, masks, posteriors
            )
        uses_lattices = self.posteriors in ("lattices", "1best")
        dropped_count = sum(int((~mask).sum()) for mask in source.masks.values())
        if checks_pauses and uses_lattices and by_key and dropped_count >= MIN_DROPPED_FRAMES:
            frames = np.concatenate([raw[key] for key in by_key])
            if _is_misdecoded(dataset, frames, posteriors):
                is_speech = np.zeros(len(frames), bool)

        inputs = {key: self._select_inputs(frames) for key, frames in raw.items()}
        cmvn_frames = None  # all frames, as Kaldi's models and the thesis systems expect
        if self.has_pitch and is_speech is not None:
            cmvn_frames = np.concatenate([inputs[key] for key in by_key])[is_speech]
        with add_error_context(f"{dataset.data.path}: side {side.key}"):
            features = dict(
                zip(inputs, self.chain(list(inputs.values()), cmvn_frames), strict=True)
            )
        no_frames = np.zeros((0, self.chain.dim), np.float32)
        speech = SideFeatures(
            side,
            np.concatenate([no_frames, *map(features.__getitem__, by_key)]),
            posteriors,
            skipped,
        )
        if is_speech is not None:
            speech = speech.select(np.flatnonzero(is_speech))
        return self._apply_steps(speech)

    def _select_inputs(self, frames: Floats) -> Floats:
        """Drop the columns of raw `frames` that only select frames."""
        if self.cepstra is None:
            return frames
        if self._adds_energy:
            frames = np.delete(frames, self.cepstra.dim, 1)
        return frames[:, : self.chain.input_dim]

    def _apply_steps(self, speech: SideFeatures) -> SideFeatures:
        for step in self.steps:
            speech = speech.with_features(step(speech))
        return speech

    def _compute_speech_mask(
        self,
        dataset: CachedDataset,
        raw: Mapping[str, Floats],
        masks: Mapping[str, Bools],
        posteriors: Posteriors,
    ) -> Bools:
        if self.speech == "posteriors":
            assert dataset.recogniser is not None  # the posteriors came through it
            return posteriors.mass(dataset.recogniser.inventory.is_speech * 1.0) > 0.5
        if self.speech == "vad":
            decisions = []
            for key in raw:
                with add_error_context(f"{dataset.data.path / 'vad.scp'}: key {key}"):
                    if (vad := dataset.read_vad(key)) is None:
                        raise InputError("there is no entry")
                    decisions.append(fit_frames(vad, len(masks[key]))[masks[key]] > 0.5)
            return np.concatenate(decisions)
        return self.detect_speech(raw)

    def detect_speech(self, raw: Mapping[str, Floats]) -> Bools:
        """Return the speech mask (frame_count,) of the concatenated `raw` frames from `read`.

        The decision uses energy, and also voicing if `speech` is "voiced".
        """
        frames = np.concatenate(list(raw.values()))
        if self.cepstra is None:
            energy = estimate_log_energy(frames)
        else:
            energy = frames[:, self.cepstra.dim if self._adds_energy else 0]
        return detect_speech(energy, frames[:, -1] if self.speech == "voiced" else None)


def _is_misdecoded(dataset: CachedDataset, frames: Floats, posteriors: Posteriors) -> bool:
    """Return whether a recogniser's `posteriors` take nearly all pauses in `frames` for speech.

    A tone or digital silence shifts the recogniser's CMVN, after which it decodes line noise and
    speech alike as the wrong phones. Two such sides would match by those errors.
    """
    recogniser = dataset.recogniser
    if recogniser is None or not recogniser.directory:  # labels need not mark silence
        return False
    is_pause = detect_pauses(estimate_log_energy(frames))
    speech_mass = posteriors.mass(recogniser.inventory.is_speech * 1.0)[is_pause].sum()
    return bool(speech_mass > MAX_PAUSE_SPEECH_SHARE * max(int(is_pause.sum()), MIN_PAUSE_FRAMES))
