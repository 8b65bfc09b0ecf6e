"""The phone model: from a side's audio to posteriors over context-dependent phone states."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from kaldiplug.arrays import Floats, Ints
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.io import store
from kaldiplug.io.output import PathLike
from kaldiplug.memo import memoized_property
from kaldiplug.phonetic.network import FRAME_STEP, TimeDelayNetwork, splice_inputs
from kaldiplug.posterior.phone_names import is_silence
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.transition_info import TransitionInfo

ENGLISH_MODEL_PATH = Path(__file__).with_name("english.npz")
BLOCK_FRAMES = 512  # output frames per matrix product; their activations stay in the CPU cache


@store.serializable("phone model")
@dataclass(frozen=True, eq=False)
class PhoneModel:
    """A frame classifier over tied phone states. Immutable and thread-safe.

    Attributes:
        filter_bank: The log mel analysis of the audio, at 100 frames a second.
        projection: From the floored log energies to the network's inputs, (band_count, input_dim).
        spectral_floor: Added to each band's energy, relative to its mean over the side. It hides
            the difference between a quiet line and a noisy one.
        network: The classifier.
        phones: The phone names.
        state_to_phone: Each state's index into `phones`, ascending, shape (state_count,).
        priors: Each state's relative frequency in training, shape (state_count,).
        temperature: The logits are divided by it.
        beam: States whose scaled logit is further than this below a frame's best are pruned.
    """

    filter_bank: Cepstra
    projection: Floats
    spectral_floor: float
    network: TimeDelayNetwork
    phones: tuple[str, ...]
    state_to_phone: Ints
    priors: Floats
    temperature: float = 1.5
    beam: float = 2.5

    @memoized_property
    def digest(self) -> str:
        """The fingerprint of the model."""
        return store.compute_fingerprint(self)

    @memoized_property
    def transition_info(self) -> TransitionInfo:
        """The states as a recogniser's pdfs, with their phones."""
        silence = tuple(index for index, phone in enumerate(self.phones) if is_silence(phone))
        states = np.arange(len(self.priors), dtype=np.int32)
        return TransitionInfo(states, self.state_to_phone, self.phones, silence)

    def compute_posteriors(self, log_energies: Floats) -> Posteriors:
        """Return the state posteriors of every `FRAME_STEP`th frame of one side's speech.

        `log_energies` (frame_count, band_count) is the output of `filter_bank`.
        """
        blocks = []
        for logits in self._generate_logits(log_energies):
            best = logits.max(1)
            entries = np.flatnonzero(logits > (best - self.beam * self.temperature)[:, None])
            frames, states = np.divmod(entries.astype(np.int32), logits.shape[1])
            weights = np.exp((logits.ravel()[entries] - best[frames]) / self.temperature)
            offsets = np.searchsorted(frames, np.arange(len(logits) + 1)).astype(np.int32)
            weights /= np.add.reduceat(weights, offsets[:-1])[frames]
            blocks.append(Posteriors(offsets, states, weights))
        return Posteriors.concatenate(blocks)

    def compute_phone_log_likelihoods(self, samples: Floats) -> Floats:
        """Return log P(phone | frame) - log P(phone), of shape (frame_count, phone_count).

        `samples` (sample_count,) are on the 16-bit scale, at the rate of `filter_bank`.
        """
        log_energies = self.filter_bank.compute(samples)
        starts = np.searchsorted(self.state_to_phone, np.arange(len(self.phones)))
        blocks = [np.zeros((0, len(self.phones)), np.float32)]
        for logits in self._generate_logits(log_energies):
            logits -= logits.max(1, keepdims=True)
            masses = np.add.reduceat(np.exp(np.maximum(logits, np.float32(-30))), starts, 1)
            blocks.append(masses / masses.sum(1, keepdims=True))
        ratios = np.log(np.concatenate(blocks) / np.add.reduceat(self.priors, starts))
        return np.repeat(ratios, FRAME_STEP, 0)[: len(log_energies)]

    def compute_inputs(self, log_energies: Floats) -> Floats:
        """Return the network's mean-normalized inputs (frame_count, input_dim) for one side."""
        energies = np.exp(log_energies - log_energies.max())
        energies += np.float32(self.spectral_floor) * energies.mean(0) + np.float32(1e-30)
        inputs = np.log(energies, out=energies) @ self.projection
        return inputs - inputs.mean(0)

    def _generate_logits(self, log_energies: Floats) -> Iterator[Floats]:
        if not len(log_energies):
            return
        inputs = splice_inputs(self.network.pad_inputs(self.compute_inputs(log_energies)))
        margins = 2 * self.network.context
        for start in range(0, len(inputs) - margins, BLOCK_FRAMES):
            yield self.network.compute_layers(inputs[start : start + BLOCK_FRAMES + margins])[-1][1]


def load_phone_model(path: PathLike = "") -> PhoneModel:
    """Read the phone model in the file `path`; by default, the English one in the package."""
    return store.load(path, PhoneModel) if path else _load_english_model()


@cache
def _load_english_model() -> PhoneModel:
    return store.load(ENGLISH_MODEL_PATH, PhoneModel)
