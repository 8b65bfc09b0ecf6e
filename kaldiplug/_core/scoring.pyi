"""Trial-list utilities, and detection metrics from the ROC convex hull."""

from collections.abc import Sequence

from kaldiplug.arrays import Floats, Ints

def find_first_occurrences(values: Ints) -> Ints:
    """Return the index of the first occurrence of each of `values` (count,), as int32 (count,)."""

def find_connected_components(node_count: int, from_nodes: Ints, to_nodes: Ints) -> Ints:
    """Return the smallest node in each node's connected component, as int32 (node_count,).

    Args:
        node_count: Number of nodes.
        from_nodes: One endpoint of each undirected edge, (edge_count,).
        to_nodes: The other endpoint, (edge_count,).
    """

def format_scores(
    model_keys: Sequence[str],
    test_keys: Sequence[str],
    model_indices: Ints,
    test_indices: Ints,
    scores: Floats,
) -> bytes:
    """Return UTF-8 `model test score` lines, with seven significant digits.

    Args:
        model_keys: Model names.
        test_keys: Test names.
        model_indices: Indices into `model_keys`, (trial_count,).
        test_indices: Indices into `test_keys`, (trial_count,).
        scores: (trial_count,).
    """

def compute_metrics(
    targets: Floats, nontargets: Floats, costs: tuple[float, float]
) -> tuple[float, float, float]:
    """Return the EER as a fraction, minDCF, and minCllr in bits; all NaN if a class is empty.

    Args:
        targets: Target scores in ascending order, (target_count,).
        nontargets: Non-target scores in ascending order, (nontarget_count,).
        costs: Weights of the miss rate and the false-alarm rate, including the priors.
    """

def compute_bootstrap_metrics(
    targets: Floats,
    target_speakers: Ints,
    nontargets: Floats,
    nontarget_speakers: Ints,
    costs: tuple[float, float],
    draw_counts: Ints,
) -> list[tuple[float, float, float]]:
    """Return the metrics of `compute_metrics` for each speaker-level bootstrap resample.

    Args:
        targets: Target scores in ascending order, (target_count,).
        target_speakers: The two speaker indices of each target trial, (target_count, 2).
        nontargets: Non-target scores in ascending order, (nontarget_count,).
        nontarget_speakers: The two speaker indices of each, (nontarget_count, 2).
        costs: Weights of the miss rate and the false-alarm rate, including the priors.
        draw_counts: uint8 (resample_count, speaker_count), the times each speaker was drawn. A
            trial's weight is the product of its speakers' counts, or one count if they are the
            same speaker.
    """
