"""The channel of a multi-channel recording that a recipe's stored features were computed from."""

import threading
from collections import defaultdict
from functools import cached_property

import numpy as np

from kaldiplug.arrays import Floats
from kaldiplug.data.datadir import DataDir
from kaldiplug.feat.cepstra import Cepstra
from kaldiplug.io.objects import MATRIX, read_object
from kaldiplug.io.text import read_script
from kaldiplug.log import log

MIN_CORRELATION = 0.9  # of the audio's log energy with that of the features
FIRST_CHANNEL_MARGIN = 0.02  # in correlation; two microphones are too alike to tell apart
MIN_FRAME_COUNT = 30
MAX_UTTERANCE_COUNT = 10  # compared per recording


class RecipeChannels:
    """Infers channels for the recordings of `data`. Kaldi's programs read channel 0 by default."""

    def __init__(self, data: DataDir) -> None:
        self._data = data
        self._first_warning = threading.Lock()

    def infer_channel(self, recording: str, samples: Floats, rate: int) -> int | None:
        """Return the channel of `samples` (sample_count, channel_count) that the features match.

        `rate` is in Hz. The result is None if no channel matches, or if `recording` has several
        sides, as a two-party call does.
        """
        keys = self._utterances_by_recording.get(recording, [])
        if len({self._data.utterance_to_side[key].key for key in keys}) != 1:
            return None
        keys = [key for key in keys if key in self._feats_scp][:MAX_UTTERANCE_COUNT]
        parts = [self._compute_levels(key, samples, rate) for key in keys]
        if sum(map(len, parts)) < MIN_FRAME_COUNT:
            return None
        with np.errstate(invalid="ignore", divide="ignore"):  # constant levels give NaN
            correlations = np.nan_to_num(np.corrcoef(np.concatenate(parts).T))[:2, 2:]
        scores = correlations.max(0).reshape(-1, 2).max(1)
        channel = 0 if scores[0] >= scores.max() - FIRST_CHANNEL_MARGIN else int(scores.argmax())
        if scores[channel] < MIN_CORRELATION:
            return None
        if self._first_warning.acquire(blocking=False):
            log.warning(
                f"{self._data.path / 'wav.scp'}: key {recording} has {len(scores)} channels; using "
                f"channel {channel}, which feats.scp matches, and likewise for other recordings"
            )
        return channel

    def _compute_levels(self, key: str, samples: Floats, rate: int) -> Floats:
        """Return (frame_count, 2 + 2 * channel_count): two log levels of each source.

        For the stored features, and then for each channel: the first column, which is the energy
        or C0 of cepstra, and the row mean, which is the level of a filter bank.
        """
        segment = self._data.segments[key]
        end = round(min(segment.end * rate, len(samples)))
        filter_bank = Cepstra("fbank", float(rate), num_mel_bins=15, use_energy=True, dither=1.0)
        sources = [read_object(self._feats_scp[key], MATRIX)]
        sources += map(filter_bank.compute, samples[round(segment.start * rate) : end].T)
        frame_count = min(map(len, sources))
        if not frame_count:
            return np.zeros((0, 2 * len(sources)))
        return np.hstack([np.c_[x[:frame_count, 0], x[:frame_count].mean(1)] for x in sources])

    @cached_property
    def _feats_scp(self) -> dict[str, str]:
        path = self._data.path / "feats.scp"
        return read_script(path) if path.exists() else {}

    @cached_property
    def _utterances_by_recording(self) -> dict[str, list[str]]:
        utterances = defaultdict(list)
        for key in self._data.utterance_to_side:
            utterances[self._data.segments[key].recording].append(key)
        return utterances
