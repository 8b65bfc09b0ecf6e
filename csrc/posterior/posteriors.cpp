#include "posterior/posteriors.h"

#include <algorithm>

#include "base/error.h"
#include "io/limits.h"

namespace kp {
namespace {

int32_t map_id(int32_t id, IdMap map) {
  const bool is_valid = map.new_ids ? id >= 0 && id < map.size && map.new_ids[id] >= 0
                                    : id >= 0 && id <= limits::kMaxTransitionIds;
  if (!is_valid)
    throw_input_error("id ", id, " is not in the model; was this made with another model?");
  return map.new_ids ? map.new_ids[id] : id;
}

}  // namespace

Posteriors merge_posteriors(PosteriorsView posteriors, IdMap map, float min_weight) {
  Posteriors out;
  out.offsets.resize(posteriors.frame_count + 1);
  out.ids.resize(posteriors.offsets[posteriors.frame_count]);
  out.weights.resize(posteriors.offsets[posteriors.frame_count]);

  // Branchless, because the tests for a new id and for min_weight are unpredictable.
  std::vector<float> sums;
  int32_t kept_count = 0;
  for (int32_t t = 0; t < posteriors.frame_count; ++t) {
    int32_t *const first = out.ids.data() + kept_count, *last = first;
    for (int32_t e = posteriors.offsets[t]; e < posteriors.offsets[t + 1]; ++e) {
      const int32_t id = map_id(posteriors.ids[e], map);
      const float weight = posteriors.weights[e];
      if (!(weight >= 0 && weight <= limits::kMaxPosterior))
        throw_input_error("frame ", t, " has the posterior ", weight);
      if (static_cast<size_t>(id) >= sums.size()) sums.resize(id + 1);
      *last = id;
      last += (sums[id] == 0) & (weight > 0);
      sums[id] += weight;
    }
    if (last - first > 1) std::sort(first, last);
    for (const int32_t* id = first; id < last; ++id) {
      const float sum = std::exchange(sums[*id], 0);
      out.ids[kept_count] = *id;
      out.weights[kept_count] = sum;
      kept_count += sum >= min_weight;
    }
    out.offsets[t + 1] = kept_count;
  }
  // Copy to release the excess capacity.
  out.ids = {out.ids.begin(), out.ids.begin() + kept_count};
  out.weights = {out.weights.begin(), out.weights.begin() + kept_count};
  return out;
}

}  // namespace kp
