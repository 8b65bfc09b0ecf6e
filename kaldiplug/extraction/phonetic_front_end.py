"""The front end whose posteriors come from a phone model, so that it needs only audio."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from kaldiplug.arrays import Bools, Floats
from kaldiplug.data.sides import Side, SideFeatures
from kaldiplug.datasets.cached import CachedDataset
from kaldiplug.execution.sharing import compute_shared
from kaldiplug.extraction.front_end import FrontEnd, RawFrames
from kaldiplug.feat.chain import FeatureChain
from kaldiplug.io import store
from kaldiplug.phonetic.evidence import RecogniserEvidence
from kaldiplug.phonetic.model import PhoneModel
from kaldiplug.phonetic.network import FRAME_STEP
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.transition_info import TransitionInfo


@store.serializable("phonetic front end")
@dataclass(frozen=True, eq=False, kw_only=True)
class PhoneticFrontEnd(FrontEnd):
    """Keeps every `FRAME_STEP`th frame that `phone_model` takes for speech.

    With `evidence`, the recogniser's `posteriors` refine the model's in a dataset that has them.
    """

    phone_model: PhoneModel
    evidence: RecogniserEvidence | None = None

    @property
    def frame_step(self) -> int:
        """The number of 10 ms frames that each output frame stands for."""
        return FRAME_STEP

    def get_transition_info(self, dataset: CachedDataset) -> TransitionInfo:
        """Return the phone model's states, whatever recogniser `dataset` has."""
        return self.phone_model.transition_info

    def get_posterior_kind(self, dataset: CachedDataset) -> str:
        """Return `posteriors` if `dataset` has them, and otherwise the empty string."""
        return self.posteriors if self.posteriors and dataset.has_decoding(self.posteriors) else ""

    def process_frames(
        self, dataset: CachedDataset, side: Side, source: RawFrames, checks_pauses: bool = True
    ) -> SideFeatures:
        """As `FrontEnd.process_frames`. Misdecoded lattices have no weight, and need no check."""
        masks, skipped = source.speech_masks, source.list_skipped(side)
        if not masks:
            no_frames = np.zeros((0, self.chain.dim), np.float32)
            return SideFeatures(side, no_frames, Posteriors.single_state(0), skipped)
        original = replace(side, augmentation="")
        posteriors, undecoded = compute_shared(
            ("phone posteriors", self.digest, original),
            lambda: self._compute_posteriors(dataset, original, masks),
        )
        raw = {key: source.frames[key] for key in masks}
        if self.speech == "posteriors":
            is_speech = posteriors.mass(self.phone_model.transition_info.is_speech * 1.0) > 0.5
        else:
            is_speech = self._compute_speech_mask(dataset, raw, masks, posteriors)[::FRAME_STEP]
        indices = np.flatnonzero(is_speech)
        frames = self._select_inputs(np.concatenate(list(raw.values())))
        features = self.chain.apply_at(frames, indices * FRAME_STEP)
        speech = SideFeatures(side, features, posteriors.select(indices), skipped | undecoded)
        return self._apply_steps(speech)

    def classify_frames(self, dataset: CachedDataset, side: Side) -> Posteriors:
        """Return the phone model's own posteriors of every `FRAME_STEP`th screened frame."""

        def classify() -> Posteriors:
            cepstra = self.phone_model.filter_bank
            reader = FrontEnd(
                FeatureChain.spliced(cepstra.dim, 0, 0), cepstra, channel=self.channel
            )
            parts: list[Floats] = [np.zeros((0, cepstra.dim), np.float32)]
            parts += reader.compute_raw_frames(dataset, side).frames.values()
            return self.phone_model.compute_posteriors(np.concatenate(parts))

        audio = dataset.compute_fingerprint(["wav.scp"])
        inputs = (self.phone_model.digest, self.channel, audio, side)
        return dataset.cache.load_frames("phones", inputs, classify)

    def read_pdf_posteriors(
        self, dataset: CachedDataset, masks: Mapping[str, Bools]
    ) -> tuple[Posteriors, dict[str, str]]:
        """Return the recogniser's posteriors of every `FRAME_STEP`th frame that `masks` keep.

        An utterance without any has empty frames, and the second result gives the reason by key.
        """
        frame_counts = {key: len(mask) for key, mask in masks.items()}
        by_key, reasons = dataset.read_posteriors(self.posteriors, self.options, frame_counts)
        parts = [
            by_key[key] if key in by_key else Posteriors.empty(count)
            for key, count in frame_counts.items()
        ]
        kept = np.flatnonzero(np.concatenate(list(masks.values())))[::FRAME_STEP]
        return Posteriors.concatenate(parts).select(kept), reasons

    def _compute_posteriors(
        self, dataset: CachedDataset, side: Side, masks: Mapping[str, Bools]
    ) -> tuple[Posteriors, dict[str, str]]:
        frame_count = len(range(0, sum(int(mask.sum()) for mask in masks.values()), FRAME_STEP))
        posteriors = self.classify_frames(dataset, side).stretch(frame_count)
        if self.evidence is None or not self.get_posterior_kind(dataset):
            return posteriors, {}
        pdfs, reasons = self.read_pdf_posteriors(dataset, masks)
        notes = {key: f"{reason}; the phone model served alone" for key, reason in reasons.items()}
        return self.evidence(posteriors, pdfs), notes
