// Conversion of posteriors to and from NumPy arrays. Both functions require the GIL.
#pragma once

#include "bindings/bindings.h"

#include <algorithm>
#include <tuple>

#include "posterior/posteriors.h"

namespace kp::bindings {

// (offsets, ids, weights), with the shapes that PosteriorsView gives.
using PosteriorArrays = std::tuple<Array<int32_t>, Array<int32_t>, Array<float>>;

// Transfers ownership of the buffers to NumPy without a copy.
inline PosteriorArrays to_arrays(Posteriors posteriors) {
  return {to_array(std::move(posteriors.offsets)), to_array(std::move(posteriors.ids)),
          to_array(std::move(posteriors.weights))};
}

// Returns a view that borrows from `arrays`. Throws InputError if the offsets are inconsistent.
inline PosteriorsView make_view(const PosteriorArrays& arrays) {
  const auto& [offsets, ids, weights] = arrays;
  const int32_t* offset_data = offsets.data();
  const py::ssize_t frame_count = offsets.size() - 1;
  require(frame_count >= 0 && offset_data[0] == 0 &&
              std::is_sorted(offset_data, offset_data + frame_count + 1) &&
              offset_data[frame_count] == ids.size() && ids.size() == weights.size(),
          "the posteriors' offsets must be non-decreasing from 0 to the number of ids and weights");
  return {static_cast<int32_t>(frame_count), offset_data, ids.data(), weights.data()};
}

}  // namespace kp::bindings
