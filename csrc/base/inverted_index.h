// Inverts per-frame lists of weighted pdfs or Gaussians into per-id lists of frames.
#pragma once

#include <numeric>

#include "base/buffer.h"

namespace kp {

// Owning index in compressed sparse row form: id i has entries [starts[i], starts[i + 1]), in frame
// order. Safe for concurrent reads.
struct InvertedIndex {
  std::vector<int32_t> starts;  // (id_count + 2); the last element is used only during construction
  Buffer<int32_t> frames;       // (entry_count) frame indices
  Buffer<float> weights;        // (entry_count)

  // `for_each_entry(visit)` must call `visit(frame, id, weight)` for every entry, with id in [0,
  // id_count). It is called twice.
  template <class ForEach>
  InvertedIndex(int32_t id_count, ForEach for_each_entry) : starts(id_count + 2) {
    for_each_entry([&](int32_t, int32_t id, float) { ++starts[id + 2]; });
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    frames.resize(starts.back());
    weights.resize(starts.back());
    for_each_entry([&](int32_t frame, int32_t id, float weight) {
      const int32_t slot = starts[id + 1]++;
      frames[slot] = frame;
      weights[slot] = weight;
    });
  }
};

}  // namespace kp
