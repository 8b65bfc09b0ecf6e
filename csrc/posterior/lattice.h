#pragma once

#include "posterior/posteriors.h"

namespace kp {

// A Kaldi Lattice or CompactLattice without word labels. A final weight is an arc to kFinal. Owns
// its arrays. Safe for concurrent reads.
struct Lattice {
  static constexpr int32_t kFinal = -1;

  struct Arc {
    int32_t from_state, to_state;
    float graph_cost, acoustic_cost;  // unscaled negative log probabilities
    int32_t first_id, frame_count;    // the arc's range of `transition_ids`, one per frame
  };

  int32_t start = 0, state_count = 0;
  std::vector<Arc> arcs;  // sorted by from_state
  Buffer<int32_t> transition_ids;
};

// Factors on the acoustic and graph costs.
struct LatticeScales {
  double acoustic, graph;
};

// Returns per-frame transition-id posteriors by the forward-backward algorithm, with duplicate ids
// unmerged, or no frames if there is no complete path. Throws InputError for a cycle, paths of
// different lengths or costs out of range. Reentrant.
Posteriors compute_lattice_posteriors(const Lattice& lattice, LatticeScales scales);
// Returns the Viterbi path as one transition id of weight 1 per frame, or no frames if there is no
// complete path. Throws InputError for a cycle or paths of different lengths. Reentrant.
Posteriors find_best_path(const Lattice& lattice, LatticeScales scales);

}  // namespace kp
