"""Forward-backward on a phone loop."""

from kaldiplug.arrays import Floats

def compute_posteriors(
    log_likelihoods: Floats, states_per_phone: int, self_loop_probability: float
) -> Floats:
    """Return phone posteriors, float32 (frame_count, phone_count).

    Args:
        log_likelihoods: (frame_count, phone_count).
        states_per_phone: Left-to-right HMM states per phone, which share the phone's likelihood.
        self_loop_probability: Self-loop probability of each state, in (0, 1).
    """
