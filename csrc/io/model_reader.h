// Readers of Kaldi's acoustic models and UBMs. They throw InputError for malformed input and are
// reentrant for distinct readers. The results own their arrays.
#pragma once

#include "io/kaldi_reader.h"

namespace kp {

// Arrays indexed by transition id, which starts at 1; entry 0 is -1.
struct TransitionInfo {
  Buffer<int32_t> pdfs{-1}, phones{-1};  // (transition_count + 1)
  // (transition_count + 1, 2): codes of each transition's source and destination HMM states. The
  // code is 0 for any phone's initial and final states, and phone * kMaxHmmStates + state
  // otherwise. A self-loop has -1 for both.
  Buffer<int32_t> state_pairs{-1, -1};
};

// Diagonal-covariance GMMs. Pdf p has Gaussians [offsets[p], offsets[p + 1]).
struct DiagGmmParameters {
  int32_t dim = 0;
  Buffer<int32_t> offsets{0};  // (pdf_count + 1)
  // `weights` is (gaussian_count); `means` and `variances` are (gaussian_count, dim).
  Buffer<float> weights, means, variances;
};

// Reads a <TransitionModel>.
TransitionInfo read_transitions(KaldiReader& reader);
// Reads a diagonal UBM, or the GMMs that follow a transition model. A neural model yields no pdfs.
DiagGmmParameters read_gmms(KaldiReader& reader);

}  // namespace kp
