#include "bindings/bindings.h"

#include <algorithm>

#include "adapt/piecewise_affine.h"
#include "adapt/utterance_stats.h"

namespace kp::bindings {
namespace {

WeightedFrames check_weighted_frames(const Array<float>& frames, const Array<int32_t>& gaussians,
                                     const Array<float>& weights, ptrdiff_t gaussian_count) {
  const WeightedFrames input{make_view(frames), make_view(gaussians), make_view(weights)};
  require(input.gaussians.rows == input.frames.rows && input.weights.rows == input.frames.rows &&
              input.weights.cols == input.gaussians.cols && gaussians.size() <= INT32_MAX,
          "gaussians and weights must both have shape (frame_count, top_count)");
  require(is_in_range(gaussians, 0, gaussian_count), "a Gaussian is not in the model, which has ",
          gaussian_count);
  return input;
}

template <class T>
AffineTable<T> check_affine_table(T* data, const Array<float>& table, int dim) {
  require(table.ndim() == 3 && (table.shape(1) == 2 || table.shape(1) == dim + 1) &&
              table.shape(2) == get_padded_size(dim),
          "the shape of table does not match feature dimension ", dim);
  const int rows = table.shape(1);
  return {data, static_cast<int32_t>(table.shape(0)), rows, get_padded_size(dim), rows == 2};
}

AlignedUtterances check_utterances(const WeightedFrames& aligned, const Array<int32_t>& starts,
                                   const Array<float>& means, const Array<float>& inverse_stddevs) {
  const AlignedUtterances input{aligned, starts.data(), static_cast<int32_t>(starts.size() - 1),
                                make_view(means), make_view(inverse_stddevs)};
  require(input.utterance_count >= 0 && input.starts[0] == 0 &&
              input.starts[input.utterance_count] == aligned.frames.rows &&
              std::is_sorted(input.starts, input.starts + input.utterance_count + 1),
          "starts must be non-decreasing from 0 to frame_count");
  require(input.means.cols == aligned.frames.cols &&
              input.inverse_stddevs.cols == input.means.cols &&
              input.inverse_stddevs.rows == input.means.rows,
          "means and inverse_stddevs must both have shape (gaussian_count, dim)");
  return input;
}

Array<float> make_zeros(std::vector<py::ssize_t> shape) {
  Array<float> array(std::move(shape));
  std::fill_n(array.mutable_data(), array.size(), 0.f);
  return array;
}

}  // namespace

KP_SUBMODULE(channel, module) {
  module.def("apply_affine_map", [](const Array<float>& frames, const Array<int32_t>& gaussians,
                                    const Array<float>& weights, const Array<float>& table) {
    const auto affine = check_affine_table(table.data(), table, make_view(frames).cols);
    const auto input = check_weighted_frames(frames, gaussians, weights, affine.gaussian_count);
    Array<float> out = make_zeros({input.frames.rows, input.frames.cols});
    call_without_gil([&, dst = make_mutable_view(out)] { apply_affine_map(input, affine, dst); });
    return out;
  });

  module.def("compute_map_gradient", [](const Array<float>& frames, const Array<int32_t>& gaussians,
                                        const Array<float>& weights, const Array<float>& table,
                                        const Array<float>& frame_gradients) {
    Array<float> out = make_zeros({table.shape(), table.shape() + table.ndim()});
    const auto affine = check_affine_table(out.mutable_data(), out, make_view(frames).cols);
    const auto input = check_weighted_frames(frames, gaussians, weights, affine.gaussian_count);
    const auto rows = make_view(frame_gradients);
    require(rows.cols == input.frames.cols && rows.rows == input.frames.rows,
            "frame_gradients must have the shape of frames");
    call_without_gil([&] { accumulate_map_gradient(input, rows, affine); });
    return out;
  });

  module.def("accumulate_utterance_stats",
             [](const Array<float>& frames, const Array<int32_t>& gaussians,
                const Array<float>& posteriors, const Array<int32_t>& starts,
                const Array<float>& means, const Array<float>& inverse_stddevs) {
               const auto [_, gaussian_count, dim] = make_view(means);
               const auto input = check_utterances(
                   check_weighted_frames(frames, gaussians, posteriors, gaussian_count), starts,
                   means, inverse_stddevs);
               Array<float> counts = make_zeros({input.utterance_count, gaussian_count}),
                            sums = make_zeros({input.utterance_count, gaussian_count, dim});
               const MatrixView<float> rows{sums.mutable_data(), counts.size(), dim};
               call_without_gil([&, dst = counts.mutable_data()] {
                 accumulate_utterance_stats(input, dst, rows);
               });
               return std::pair(counts, sums);
             });

  module.def(
      "compute_frame_gradients",
      [](const Array<float>& frames, const Array<int32_t>& gaussians,
         const Array<float>& posteriors, const Array<int32_t>& starts, const Array<float>& means,
         const Array<float>& inverse_stddevs, const Array<float>& count_gradients,
         const Array<float>& sum_gradients) {
        const auto [_, gaussian_count, dim] = make_view(means);
        const auto input =
            check_utterances(check_weighted_frames(frames, gaussians, posteriors, gaussian_count),
                             starts, means, inverse_stddevs);
        require(count_gradients.size() == input.utterance_count * gaussian_count &&
                    sum_gradients.size() == count_gradients.size() * dim,
                "count_gradients and sum_gradients must have the shapes of the statistics");
        Array<float> out = make_zeros({input.aligned.frames.rows, dim});
        const MatrixView<const float> rows{sum_gradients.data(), count_gradients.size(), dim};
        call_without_gil([&, dst = make_mutable_view(out)] {
          accumulate_frame_gradients(input, count_gradients.data(), rows, dst);
        });
        return out;
      });
}

}  // namespace kp::bindings
