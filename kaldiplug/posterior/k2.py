"""Frame-synchronous k2 lattices, in the text form of `Fsa.to_str`."""

from pathlib import Path

import numpy as np

from kaldiplug.errors import InputError, add_error_context
from kaldiplug.posterior.arc_posteriors import ArcGraph
from kaldiplug.posterior.keyed_files import read_text
from kaldiplug.posterior.posteriors import Posteriors
from kaldiplug.posterior.tokens import MIN_TOKEN_POSTERIOR

FINAL_LABEL = -1  # of the arcs that enter the final state

type _Arc = tuple[int, int, int, float]  # source state, destination state, label and score


def read_k2_posteriors(path: Path, token_count: int, one_best: bool = False) -> Posteriors:
    """Return the posteriors of the lattice's labels, with one row for each arc of a path.

    Labels must be below `token_count`. Scores are used unscaled. `one_best` keeps the best path.
    """
    text = read_text(path)
    with add_error_context(path):
        arcs = _parse_arcs(text, token_count)
        if not arcs:  # k2 writes this for a failed decoding
            return Posteriors.single_state(0)
        indices: dict[int, int] = {}
        sources = np.array([indices.setdefault(arc[0], len(indices)) for arc in arcs])
        destinations = np.array([indices.setdefault(arc[1], len(indices)) for arc in arcs])
        labels, scores = np.array([arc[2] for arc in arcs]), np.array([arc[3] for arc in arcs])
        is_final = labels == FINAL_LABEL
        if len(final_states := np.unique(destinations[is_final])) != 1:
            raise InputError(f"expected one final state, but found {len(final_states)}")
        graph = ArcGraph(len(indices), sources, destinations, 0, int(final_states[0]))
        posteriors = graph.compute_posteriors(scores, one_best)
        rows, row_count = graph.depths[sources], int(graph.depths[graph.end]) - 1
        if ((graph.depths[destinations] != rows + 1) & (posteriors > 0)).any():
            raise InputError(
                "paths differ in length, so an arc is not a frame; write the lattice as "
                "intersect_dense gives it, before removing epsilons or determinizing"
            )
        kept = (posteriors > 0) & ~is_final
        tokens = Posteriors.from_entries(row_count, rows[kept], labels[kept], posteriors[kept])
        return tokens.relabel(None, MIN_TOKEN_POSTERIOR)


def _parse_arcs(text: str, token_count: int) -> list[_Arc]:
    """Return the arcs in k2's form. OpenFst's form has costs, and final states in place of -1."""
    arcs: list[_Arc] = []
    final_costs: list[tuple[int, float]] = []
    for line_number, line in enumerate(text.lstrip(" ").removeprefix("k2.Fsa:").split("\n"), 1):
        if not (fields := line.split()):
            continue
        try:
            if len(fields) < 3:
                final_costs.append((int(fields[0]), float(fields[1]) if fields[1:] else 0.0))
                continue
            score = float(fields[-1]) if len(fields) > 3 and not line.rstrip().endswith("]") else 0
            arcs.append((int(fields[0]), int(fields[1]), int(fields[2]), float(score)))
        except ValueError:
            raise InputError(
                f"line {line_number}: expected 'source destination label [aux_labels] score' of a "
                f"single Fsa, but found '{line[:60]}'"
            ) from None
        if not FINAL_LABEL <= arcs[-1][2] < token_count:
            raise InputError(
                f"line {line_number}: label {fields[2][:20]} is not one of the {token_count} "
                "tokens; the labels must be tokens, not words"
            )
    if arcs and not final_costs:
        raise InputError("there is no line for the final state; is the file truncated?")
    if not arcs or any(arc[2] == FINAL_LABEL for arc in arcs):
        return arcs
    final_state = 1 + max(max(arc[:2]) for arc in arcs)
    arcs += [(state, final_state, FINAL_LABEL, cost) for state, cost in final_costs]
    return [(source, destination, label, -cost) for source, destination, label, cost in arcs]
