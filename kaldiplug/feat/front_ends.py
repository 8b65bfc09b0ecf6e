"""Front ends that compute features from audio: presets, and Kaldi configuration files."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import get_args

import numpy as np

from kaldiplug.errors import InputError
from kaldiplug.feat.cepstra import Cepstra, Kind
from kaldiplug.feat.chain import FeatureChain

DCT_CONTEXT_FRAMES = 5


@dataclass(frozen=True)
class AudioFrontEnd:
    """Cepstral analysis options and the post-processing of the cepstra.

    Attributes:
        cepstra: Analysis options.
        delta_order: Highest derivative that is appended.
        dropped_columns: Column indices that are removed after the deltas are appended.
        norm_vars: Whether CMVN also normalizes the variance.
        speech: Frame selection method for systems without posteriors.
        feature_mapping: Whether feature mapping is on by default.
        warp: Whether feature warping is on by default.
        pitch: Whether log F0 and voicing strength are appended to the cepstra.
        dct_count: If positive, this many temporal DCT coefficients take the place of the deltas.
    """

    cepstra: Cepstra
    delta_order: int = 2
    dropped_columns: tuple[int, ...] = ()
    norm_vars: bool = False
    speech: str = "voiced"
    feature_mapping: bool = False
    warp: bool = False
    pitch: bool = False
    dct_count: int = 0

    def make_chain(self) -> FeatureChain:
        """Return the chain that applies CMVN, appends deltas and removes `dropped_columns`."""
        dim = self.cepstra.dim + 2 * self.pitch
        deltas = (
            FeatureChain.with_temporal_dct(dim, self.dct_count, DCT_CONTEXT_FRAMES)
            if self.dct_count
            else FeatureChain.with_deltas(dim, self.delta_order)
        )
        selection = np.delete(np.eye(deltas.dim), self.dropped_columns, 0)
        return replace(deltas.then(selection), norm_vars=self.norm_vars, raw_columns=2 * self.pitch)


_PLP = Cepstra("plp", 8000.0, frame_length=30.0, low_freq=0.0, high_freq=3800.0)

FRONT_ENDS = {
    "plp12": AudioFrontEnd(_PLP, norm_vars=True),
    "plp15n": AudioFrontEnd(
        replace(_PLP, num_ceps=16, lpc_order=15),
        dropped_columns=(0,),
        feature_mapping=True,
        warp=True,
    ),
    "mfcc19": AudioFrontEnd(
        Cepstra("mfcc", 8000.0, frame_length=32.0, num_mel_bins=24, num_ceps=20),
        delta_order=1,
        dropped_columns=(0, 20),
        speech="energy",
    ),
    "mfcc18-pitch": AudioFrontEnd(
        Cepstra(
            "mfcc",
            8000.0,
            32.0,
            num_mel_bins=46,
            low_freq=100.0,
            high_freq=3900.0,
            num_ceps=18,
            use_energy=False,
            window_type="hamming",
        ),
        norm_vars=True,
        speech="energy",
        pitch=True,
        dct_count=4,
    ),
    "mfcc24-pitch": AudioFrontEnd(
        Cepstra(
            "mfcc",
            8000.0,
            32.0,
            num_mel_bins=48,
            low_freq=100.0,
            high_freq=3800.0,
            num_ceps=24,
            window_type="hamming",
        ),
        delta_order=1,
        speech="energy",
        pitch=True,
    ),
    "plp20-pitch": AudioFrontEnd(
        Cepstra(
            "plp",
            8000.0,
            num_mel_bins=32,
            low_freq=100.0,
            high_freq=3800.0,
            num_ceps=20,
            lpc_order=19,
        ),
        delta_order=1,
        norm_vars=True,
        speech="energy",
        pitch=True,
    ),
}


def find_front_end(name: str, sample_rate: int | None = None) -> AudioFrontEnd:
    """Return the front end `name`: a key of `FRONT_ENDS`, or as in `parse_config_name`.

    With `sample_rate` (Hz), the high cutoff frequency is scaled in proportion.
    """
    front_end = FRONT_ENDS.get(name) or AudioFrontEnd(
        Cepstra.from_kaldi_config(*parse_config_name(name))
    )
    if sample_rate is None:
        return front_end
    high_freq = front_end.cepstra.high_freq * sample_rate / front_end.cepstra.sample_frequency
    cepstra = replace(front_end.cepstra, sample_frequency=float(sample_rate), high_freq=high_freq)
    return replace(front_end, cepstra=cepstra)


def parse_config_name(name: str) -> tuple[Kind, str]:
    """Return the kind and path in `name`: `KIND:FILE`, or a file like mfcc_hires.conf."""
    prefix, _, path = name.partition(":")
    file_name = Path(name).name.lower()
    for kind in get_args(Kind):
        if path and prefix.lower() == kind:
            return kind, path
    for kind in get_args(Kind):
        if file_name.startswith(kind) and file_name.endswith(".conf"):
            return kind, name
    raise InputError(
        f"front_end is '{name}', but must be one of asr, {', '.join(FRONT_ENDS)}, a file such as "
        "conf/mfcc.conf, or mfcc:FILE, plp:FILE or fbank:FILE"
    )
