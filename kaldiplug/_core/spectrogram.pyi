"""The power spectrogram, summaries of its frames, and audio fingerprints."""

from kaldiplug.arrays import Bools, Floats, Ints

def compute_power(
    samples: Floats,
    first_sample: int,
    shift: int,
    frame_count: int,
    window: Floats,
    twiddles: Floats,
) -> Floats:
    """Return |FFT(window * frame)|², float32 (frame_count, fft_size / 2 + 1).

    Args:
        samples: Mono signal, (sample_count,), extended with zeros.
        first_sample: Index of the first frame's first sample, which may be negative.
        shift: Frame shift, in samples.
        frame_count: Number of frames.
        window: (fft_size,), where fft_size is a multiple of 32.
        twiddles: Real and imaginary parts of exp(-2πik / fft_size), (fft_size, 2).
    """

def apply_filter_bank(power: Floats, frames: Ints, filters: Floats) -> Floats:
    """Return `filters @ power[frames].T`, float32 (band_count, len(frames)).

    `power` has shape (frame_count, bin_count), and `filters` (band_count, bin_count).
    """

def find_frame_extremes(samples: Floats, shift: int) -> Floats:
    """Return the minimum and maximum of each `shift` consecutive `samples`, (2, frame_count)."""

def compute_landmark_codes(
    power: Floats, is_selected: Bools, first_bin: int, projection: Floats, frame_radius: int
) -> Ints:
    """Return each selected frame's SimHash and 0 for the others, uint32 (frame_count,).

    Args:
        power: (frame_count, any bin count), extended with zeros in time.
        is_selected: (frame_count,).
        first_bin: The bin of the first row of `projection`.
        projection: (bin_count, 32), where bin_count is a multiple of 16.
        frame_radius: A bit is set if its projection is larger this many frames later than this many
            earlier. Bits are in the order of `np.packbits`.
    """

def find_spectral_peaks(
    power: Floats,
    is_selected: Bools,
    first_bin: int,
    bin_weights: Floats,
    frame_radius: int,
    bin_radius: int,
    level_radius: int,
    min_ratio: float,
) -> Ints:
    """Return frame * bin_count + bin - first_bin for each peak of the selected frames, ascending.

    Args:
        power: (frame_count, any bin count).
        is_selected: (frame_count,).
        first_bin: The bin of the first of `bin_weights`.
        bin_weights: Positive factors on the power, (bin_count,), a multiple of 16.
        frame_radius: A peak is the maximum within this many frames,
        bin_radius: and this many bins. The lowest bin wins a tie.
        level_radius: The level is the maximum of all bins within this many frames.
        min_ratio: A peak exceeds this share of the level.
    """
