"""Joint factor analysis: a session's means are m + Vy + Dz + Ux, with y and z the speaker's.

Without V this is eigenchannel MAP, without V and U plain MAP, and with V alone eigenvoice MAP.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.errors import InputError
from kaldiplug.factor import subspace
from kaldiplug.factor.gaussian_selection import GaussianSelection
from kaldiplug.factor.map import RELEVANCE
from kaldiplug.gmm.model import AcousticModel
from kaldiplug.gmm.stats import GaussStats
from kaldiplug.io.store import serializable
from kaldiplug.memo import memoized_property

CHANNEL_RANK = 40
VOICE_RANK = 100


def standardize_stats(ubm: AcousticModel, stats: GaussStats) -> tuple[Floats, Floats]:
    """Center and scale `stats` by the means and standard deviations of `ubm`.

    Return Σγ (gaussian_count,) and Σγ(x − μ)/σ (gaussian_count, dim), as float32.
    """
    counts = stats.counts
    sums = (stats.sums - counts[:, None] * ubm.means) / np.sqrt(ubm.variances)
    return counts.astype(np.float32), sums.astype(np.float32)


@serializable("factor model")
@dataclass(frozen=True, eq=False)
class FactorModel:
    """A JFA model of GMM mean supervectors.

    Attributes:
        ubm: The UBM, whose means are m.
        basis: [V U] in UBM standard deviations, (gaussian_count, dim, voice_rank + channel_rank).
        voice_rank: The number of eigenvoices, which are the columns of V.
        relevance: The MAP relevance factor, in frames. D² = Σ / relevance; infinity omits Dz.
    """

    ubm: AcousticModel
    basis: Floats
    voice_rank: int = 0
    relevance: float = RELEVANCE

    @classmethod
    def from_ubm(cls, ubm: AcousticModel, relevance: float = RELEVANCE) -> FactorModel:
        """Return a model without V and U: MAP adaptation of `ubm` with the factor `relevance`."""
        return cls(ubm, np.zeros((*ubm.means.shape, 0), np.float32), 0, relevance)

    @classmethod
    def fit(
        cls,
        ubm: AcousticModel,
        counts: Floats,
        sums: Floats,
        speakers: Sequence[str],
        *,
        voice_rank: int | None = 0,
        channel_rank: int | None = None,
        relevance: float = RELEVANCE,
    ) -> FactorModel:
        """Train U on the sides' residuals from their speakers' MAP models, then V with Ux removed.

        Args:
            ubm: The UBM of the statistics.
            counts: Occupancies in frames, (side_count, gaussian_count).
            sums: Standardized first-order statistics, (side_count, gaussian_count, dim).
            speakers: The speaker of each side.
            voice_rank: The number of eigenvoices; None derives it from the speaker count.
            channel_rank: The number of eigenchannels; None derives it from the repeated sides.
            relevance: The MAP relevance factor, in frames.
        """
        _, side_to_speaker, side_counts = np.unique(
            speakers, return_inverse=True, return_counts=True
        )
        repeat_count = len(side_to_speaker) - len(side_counts)
        channel_rank = _resolve_rank(
            "channel", channel_rank, CHANNEL_RANK, repeat_count, "repeated sides"
        )
        voice_rank = _resolve_rank("voice", voice_rank, VOICE_RANK, len(side_counts), "speakers")
        speaker_rows = [
            np.flatnonzero(side_to_speaker == speaker) for speaker in range(len(side_counts))
        ]
        speaker_counts = np.array([counts[rows].sum(0) for rows in speaker_rows])
        speaker_sums = np.array([sums[rows].sum(0) for rows in speaker_rows])

        channels: Floats = np.zeros((*sums.shape[1:], 0), np.float32)
        if channel_rank:
            voices = speaker_sums / (speaker_counts + max(min(relevance, RELEVANCE), 1))[..., None]
            multisession_rows = np.flatnonzero(side_counts[side_to_speaker] > 1)
            residuals = sums[multisession_rows]
            for residual, row in zip(residuals, multisession_rows, strict=True):
                residual -= counts[row, :, None] * voices[side_to_speaker[row]]
            channels = subspace.fit_subspace(counts[multisession_rows], residuals, channel_rank)
        if channel_rank and voice_rank:
            factors = subspace.compute_posterior(channels, counts, sums)[0].astype(np.float32)
            for total, rows in zip(speaker_sums, speaker_rows, strict=True):
                total -= np.einsum("gdr,gr->gd", channels, counts[rows].T @ factors[rows])
        voices = subspace.fit_subspace(speaker_counts, speaker_sums, voice_rank)
        return cls(ubm, np.concatenate([voices, channels], 2), voice_rank, relevance)

    @property
    def channel_rank(self) -> int:
        """The number of eigenchannels, which are the columns of U."""
        return self.basis.shape[2] - self.voice_rank

    def solve(self, counts: Floats, sums: Floats) -> tuple[Floats, Floats]:
        """Return the MAP estimates of Vy + Dz and of each session's Ux, in standard deviations.

        `counts` is (session_count, gaussian_count), and `sums` is (session_count, gaussian_count,
        dim), standardized. The results have the shapes of `sums[0]` and `sums`.
        """
        shrinkage = 1 / np.maximum(counts.sum(0) + self.relevance, 1e-10)
        voice, channels = np.zeros_like(sums[0]), np.zeros_like(sums)
        if self.basis.size:
            voice, channels = self._solve_factors(counts, sums, shrinkage)
        residual = (sums - counts[..., None] * (voice + channels)).sum(0)
        return voice + shrinkage[:, None] * residual, channels

    def adapt(
        self, sessions: Sequence[GaussianSelection], iterations: int
    ) -> tuple[Floats, Floats]:
        """Estimate mean shifts from one speaker's `sessions`, with `iterations` alignments.

        Return the speaker shifts (gaussian_count, dim) and the channel shifts (session_count,
        gaussian_count, dim), in feature units.
        """
        stddevs = np.sqrt(self.ubm.variances)
        speaker = np.zeros_like(stddevs)
        channels = np.zeros((len(sessions), *speaker.shape), speaker.dtype)
        for _ in range(iterations):
            stats = [
                standardize_stats(self.ubm, session.stats(self.ubm, speaker + channel))
                for session, channel in zip(sessions, channels, strict=True)
            ]
            counts, sums = map(np.array, zip(*stats, strict=True))
            speaker, channels = (part * stddevs for part in self.solve(counts, sums))
        return speaker, channels

    def without_channel(self, session: GaussianSelection) -> Floats:
        """Return the frames of `session` minus their posterior-weighted Ux, (frame_count, dim)."""
        speaker, (channel,) = self.adapt([session], 1)
        shifts = session.compute_expectation(self.ubm, speaker + channel, channel)
        return session.frames[:, : self.ubm.dim] - shifts

    def _solve_factors(
        self, counts: Floats, sums: Floats, shrinkage: Floats
    ) -> tuple[Floats, Floats]:
        """Return Vy and each Ux. Eliminating z leaves one linear system in y and all x."""
        session_count, voice_rank, rank = len(counts), self.voice_rank, self.basis.shape[2]
        basis = self.basis.reshape(-1, rank)
        sums = sums - (counts * shrinkage)[..., None] * sums.sum(0)
        projected = sums.reshape(session_count, -1) @ basis
        channel_indices = voice_rank + np.arange(session_count * self.channel_rank).reshape(
            session_count, -1
        )
        factor_indices = [np.concatenate([np.arange(voice_rank), row]) for row in channel_indices]
        precision, linear = (
            np.eye(voice_rank + channel_indices.size),
            np.zeros(voice_rank + channel_indices.size),
        )
        for a, b in product(range(session_count), repeat=2):
            coupling = counts[a] * ((a == b) - counts[b] * shrinkage)
            precision[np.ix_(factor_indices[a], factor_indices[b])] += (
                coupling @ self._gram_matrices
            ).reshape(rank, rank)
        np.add.at(linear, np.array(factor_indices), projected)
        factors = np.linalg.solve(precision, linear).astype(basis.dtype)
        voice = basis[:, :voice_rank] @ factors[:voice_rank]
        channels = factors[channel_indices] @ basis[:, voice_rank:].T
        return voice.reshape(sums.shape[1:]), channels.reshape(sums.shape)

    @memoized_property
    def _gram_matrices(self) -> Floats:
        return subspace.compute_gram_matrices(self.basis)


def _resolve_rank(
    kind: str, requested_rank: int | None, default_rank: int, example_count: int, unit: str
) -> int:
    rank = (
        min(default_rank, max(example_count // 2, 1)) if requested_rank is None else requested_rank
    )
    if rank > example_count:
        raise InputError(
            f"a {kind} subspace of rank {rank} needs as many {unit}, "
            f"but there are {example_count}; "
            f"lower {kind}_rank, or add data, with side2spk to map sides to speakers"
        )
    return rank
