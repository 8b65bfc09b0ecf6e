// Sparse per-frame posteriors, in compressed sparse row form.
#pragma once

#include <cstdint>

#include "base/buffer.h"

namespace kp {

// Non-owning, read-only view. Frame t has entries [offsets[t], offsets[t + 1]).
struct PosteriorsView {
  int32_t frame_count;
  const int32_t* offsets;  // (frame_count + 1), starting at 0
  const int32_t* ids;      // (entry_count) transition ids, pdfs or other labels
  const float* weights;    // (entry_count) probabilities, not logarithms
};

// Owning counterpart of PosteriorsView. Safe for concurrent reads.
struct Posteriors {
  Buffer<int32_t> offsets{0};
  Buffer<int32_t> ids;
  Buffer<float> weights;

  // Ends a frame that consists of the entries appended since the last call.
  void end_frame() { offsets.push_back(static_cast<int32_t>(ids.size())); }
  // The view is valid until this object is modified or destroyed.
  PosteriorsView view() const {
    return {static_cast<int32_t>(offsets.size()) - 1, offsets.data(), ids.data(), weights.data()};
  }
};

// Borrowed map from old ids to new ids, such as transition ids to pdfs. Negative marks an invalid
// id.
struct IdMap {
  const int32_t* new_ids;  // (size); null is the identity map
  int32_t size;
};

// Maps the ids, sums each frame's duplicates, sorts by id, and drops sums below `min_weight`.
// Throws InputError for an invalid id or weight. Reentrant.
Posteriors merge_posteriors(PosteriorsView posteriors, IdMap map, float min_weight);

}  // namespace kp
