"""The frame loops of the voice activity detector."""

from kaldiplug.arrays import Bools, Floats, Ints

def measure_spectral_cues(power: Floats, hop: int, f0: Floats) -> Floats:
    """Return `harmonic_count`, `envelope_change` and `held_share`, float32 (3, cue_count).

    Args:
        power: The spectrogram of 8 kHz audio on the 16-bit scale, (frame_count, 257).
        hop: Every `hop`-th row of `power` is a cue frame.
        f0: The pitch of each cue frame in Hz, (cue_count,).
    """

def compute_nearest_distances(levels: Floats, is_reference: Bools, queries: Ints) -> Floats:
    """Return the RMS difference from each query frame to its nearest reference frame.

    Args:
        levels: (band_count, frame_count).
        is_reference: (frame_count,).
        queries: (query_count, 3): a frame, and the start and stop of the range to search.

    Returns:
        float32 (query_count,), infinite where the range has no reference frame.
    """

def decode_segments(evidence: Floats, segment_cost: float) -> Bools:
    """Viterbi-decode a speech/non-speech HMM, and return one decision per frame.

    Args:
        evidence: (frame_count,), positive for speech.
        segment_cost: A segment's evidence must sum to more than this, and it bridges any gap whose
            evidence is above `-segment_cost`.
    """
