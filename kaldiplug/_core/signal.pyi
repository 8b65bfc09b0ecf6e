"""GSM decoding, cepstral features, pitch and feature warping. All results are float32."""

from kaldiplug.arrays import Floats, Ints

def decode_gsm(blocks: Ints) -> Floats:
    """Decode the whole 65-byte GSM 06.10 `blocks` of a WAV file, given as a uint8 array.

    Each block gives 320 samples on the 16-bit scale.
    """

def compute_cepstra(
    samples: Floats,
    first_sample: int,
    shift: int,
    frame_count: int,
    window: Floats,
    twiddles: Floats,
    remove_dc_offset: bool,
    preemphasis: float,
    filters: Floats,
    projection: Floats,
    compression: float,
    lifter: Floats,
    use_energy: bool,
    raw_energy: bool,
    energy_floor: float,
) -> Floats:
    """Return filter-bank, MFCC or PLP features, (frame_count, dim).

    Args:
        samples: Mono signal, (sample_count,), reflected at both ends.
        first_sample: Index of the first frame's first sample, which may be negative.
        shift: Frame shift, in samples.
        frame_count: Number of frames.
        window: Window function, (window_size,).
        twiddles: Real and imaginary parts of exp(-2πik / fft_size), (fft_size, 2).
        remove_dc_offset: Whether to subtract each frame's mean.
        preemphasis: Pre-emphasis coefficient.
        filters: Filter bank, (band_count, fft_size / 2).
        projection: (at least dim, band_count). Maps log band energies to features or, for PLP,
            compressed band energies to an autocorrelation.
        compression: PLP's power-law exponent, or 0 for other feature types.
        lifter: Scale factor of each feature, (dim,).
        use_energy: Whether the log energy replaces feature 0.
        raw_energy: Whether energy is measured before pre-emphasis and windowing.
        energy_floor: Minimum energy, in squared sample units.
    """

def track_pitch(
    samples: Floats,
    first_center: int,
    shift: int,
    frame_count: int,
    taps: Floats,
    window: int,
    min_lag: int,
    max_lag: int,
    lag_cost: float,
    jump_cost: float,
    range_cost: float,
    voicing_threshold: float,
) -> Floats:
    """Return log(lag in samples) and the normalized cross-correlation (NCCF), (frame_count, 2).

    Args:
        samples: Mono signal, (sample_count,).
        first_center: Sample index of the first frame's center.
        shift: Frame shift, in samples.
        frame_count: Number of frames.
        taps: FIR band-pass filter that removes everything above a quarter of the sample rate.
        window: Correlation window, in samples. It and `shift` are even.
        min_lag: Shortest period, in samples, greater than 2.
        max_lag: Longest period, in samples, at most `min_lag` + 510.
        lag_cost: Fraction of a peak's height subtracted per unit of log lag.
        jump_cost: Cost per unit of change in log lag between frames.
        range_cost: Cost per unit of log lag outside the range around the median.
        voicing_threshold: Minimum NCCF of the frames that determine that median.
    """

def warp_features(features: Floats, table: Floats) -> Floats:
    """Replace each value with table[2 * rank], by its rank in a sliding window of its column.

    Args:
        features: (frame_count, dim), where frame_count >= window. The result has this shape.
        table: (2 * window - 1,). Ranks start at 0, and ties get their mean rank.
    """
