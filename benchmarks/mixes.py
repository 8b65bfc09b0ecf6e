"""Simulated mono calls: the turns of two sides, alternated and summed."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from kaldiplug.arrays import Floats, Ints
from kaldiplug.feat.spectrogram import SAMPLE_RATE

MAX_SEGMENT_SECONDS = 6
MAX_SEGMENTS_PER_TURN = 3
OVERLAP_PROBABILITY = 0.25  # at a speaker change
OVERLAP_SECONDS = (0.1, 0.8)
PAUSE_SECONDS = (0.05, 1.0)
SPEECH_RMS = 1500.0
LEVEL_RANGE_DB = 3.0
_BLOCK_SAMPLES = SAMPLE_RATE // 10
_MIN_NOISE_BLOCKS = 20


@dataclass(frozen=True)
class Source:
    """One side: its speech `segments` in order, and its line `noise`, all as 8 kHz samples."""

    segments: Sequence[Floats]
    noise: Floats

    @classmethod
    def from_samples(cls, samples: Floats, spans: Ints) -> Source:
        """Cut `samples` at the sample ranges `spans` (count, 2), and scale to `SPEECH_RMS`.

        The noise is the audio outside `spans`, without its loudest tenth, which may hold
        untranscribed speech. If there is under 2 s of it, it is the quietest 2 s of the side.
        """
        is_speech = np.zeros(len(samples), bool)
        for start, end in spans:
            is_speech[start:end] = True
        samples = samples * np.float32(SPEECH_RMS / samples[is_speech].std())
        blocks = _split_blocks(samples)
        levels = blocks.std(1)
        is_noise = ~_split_blocks(is_speech).any(1)
        if is_noise.sum() < _MIN_NOISE_BLOCKS:
            is_noise[np.argsort(levels)[:_MIN_NOISE_BLOCKS]] = True
        else:
            is_noise &= levels <= np.percentile(levels[is_noise], 90)
        segments = [part for start, end in spans for part in _split_segment(samples[start:end])]
        return cls(segments, blocks[is_noise].ravel())


@dataclass(frozen=True)
class Mix:
    """A call's two `channels` (2, sample_count), and its `turns`: start, end (s) and channel."""

    channels: Floats
    turns: Sequence[tuple[float, float, int]]

    @property
    def samples(self) -> Floats:
        """The mono recording, (sample_count,), quantized to 16 bits."""
        return np.rint(self.channels.sum(0)).clip(-32768, 32767)


def mix_sources(first: Source, second: Source, rng: Generator) -> Mix:
    """Alternate turns of 1 to 3 segments, until `first`, which is channel 0, has none left.

    Each channel has its own line noise between its segments, and a random gain of up to 3 dB.
    """
    sources = (first, second)
    pending = [list(source.segments) for source in sources]
    placements: list[tuple[int, Floats, int]] = []
    channel, channel_ends = int(rng.integers(2)), [0, 0]
    while pending[0] or (channel == 1 and pending[1]):
        segment_count = rng.integers(MAX_SEGMENTS_PER_TURN) + 1
        for index, segment in enumerate(pending[channel][:segment_count]):
            overlaps = index == 0 and rng.random() < OVERLAP_PROBABILITY
            gap = -rng.uniform(*OVERLAP_SECONDS) if overlaps else rng.uniform(*PAUSE_SECONDS)
            start = max(max(channel_ends) + int(gap * SAMPLE_RATE), channel_ends[channel])
            placements.append((start, segment, channel))
            channel_ends[channel] = start + len(segment)
        del pending[channel][:segment_count]
        channel = 1 - channel
    sample_count = max(channel_ends) + SAMPLE_RATE // 2
    channels = np.array([np.resize(source.noise, sample_count) for source in sources])
    for start, segment, channel in placements:
        channels[channel, start : start + len(segment)] = segment
    channels *= 10 ** (rng.uniform(-LEVEL_RANGE_DB, LEVEL_RANGE_DB, (2, 1)) / 20)
    turns = [
        (start / SAMPLE_RATE, (start + len(segment)) / SAMPLE_RATE, channel)
        for start, segment, channel in placements
    ]
    return Mix(channels, turns)


def _split_blocks[T: np.ndarray](values: T) -> T:
    return values[: len(values) // _BLOCK_SAMPLES * _BLOCK_SAMPLES].reshape(-1, _BLOCK_SAMPLES)


def _split_segment(samples: Floats) -> list[Floats]:
    """Cut read speech into conversational lengths, at the quietest block of the middle half."""
    if len(samples) <= MAX_SEGMENT_SECONDS * SAMPLE_RATE:
        return [samples]
    levels = _split_blocks(samples).std(1)
    margin = len(levels) // 4
    index = (margin + int(levels[margin:-margin].argmin())) * _BLOCK_SAMPLES + _BLOCK_SAMPLES // 2
    return _split_segment(samples[:index]) + _split_segment(samples[index:])
