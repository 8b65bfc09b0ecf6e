#include "bindings/gmm_inputs.h"

#include <pybind11/stl.h>

#include "adapt/regression_stats.h"
#include "adapt/solve.h"

namespace kp::bindings {
namespace {

RegressionClasses check_classes(const DiagGmmSet& model, const Array<int32_t>& gaussian_to_class,
                                int class_count) {
  require(gaussian_to_class.size() == model.gaussian_count() && class_count > 0 &&
              is_in_range(gaussian_to_class, -1, class_count),
          "gaussian_to_class must hold a value in [-1, class_count) for each of the model's ",
          model.gaussian_count(), " Gaussians");
  return {gaussian_to_class.data(), class_count};
}

py::tuple to_arrays(RegressionStats stats, py::ssize_t dim) {
  const py::ssize_t class_count = stats.counts.size();
  return py::make_tuple(
      to_array(std::move(stats.quadratic), {class_count, get_packed_size(dim + 1), dim}),
      to_array(std::move(stats.linear), {class_count, dim + 1, dim}),
      to_array(std::move(stats.counts)));
}

std::optional<Array<float>> solve_transform(bool constrained, const Array<double>& quadratic,
                                            const Array<double>& linear, double occupancy,
                                            const Array<int32_t>& block_ids,
                                            double min_relative_pivot, int iteration_count) {
  const int dim = block_ids.size();
  require(quadratic.size() == ptrdiff_t{get_packed_size(dim + 1)} * dim &&
              linear.size() == (dim + 1) * dim,
          "the shapes of quadratic and linear do not match ", dim, " dimensions");
  Array<float> transform({dim, dim + 1});
  const bool is_solved = call_without_gil([&, out = transform.mutable_data()] {
    Buffer<double> scratch(RegressionProblem::get_scratch_size(dim));
    const auto solver = constrained ? KP_SIMD(solve_cmllr) : KP_SIMD(solve_mllr);
    return solver({dim, quadratic.data(), linear.data(), occupancy, block_ids.data(),
                   min_relative_pivot, iteration_count, scratch.data()},
                  out);
  });
  return is_solved ? std::optional(transform) : std::nullopt;
}

}  // namespace

KP_SUBMODULE(regression, module) {
  module.def("accumulate_mllr_stats",
             [](const DiagGmmSet& model, const Array<int32_t>& gaussian_to_class, int class_count,
                const Array<int32_t>& gaussians, const Array<float>& moments, bool use_int16) {
               const RegressionClasses classes =
                   check_classes(model, gaussian_to_class, class_count);
               const ConstMatrixView sums = make_view(moments);
               require(sums.rows == gaussians.size() && sums.cols > model.dim() &&
                           is_in_range(gaussians, 0, model.gaussian_count()),
                       "gaussians and moments do not match the model");
               const auto accumulate_stats = [&] {
                 return accumulate_mllr_stats(model, classes, gaussians.data(), sums, use_int16);
               };
               return to_arrays(call_without_gil(accumulate_stats), model.dim());
             });
  module.def(
      "accumulate_cmllr_stats",
      [](const DiagGmmSet& model, const Array<int32_t>& gaussian_to_class, int class_count,
         const Array<float>& features, const PosteriorArrays& arrays,
         const Array<float>& pdf_weights, bool use_int16) {
        const RegressionClasses classes = check_classes(model, gaussian_to_class, class_count);
        const ConstMatrixView frames = check_features(model, features);
        const PosteriorsView posteriors = check_posteriors(model, frames, arrays, pdf_weights);
        const auto accumulate_stats = [&] {
          return accumulate_cmllr_stats(model, classes, frames, posteriors, pdf_weights.data(),
                                        use_int16);
        };
        return to_arrays(call_without_gil(accumulate_stats), model.dim());
      });
  module.def("solve_transform", &solve_transform);
}

}  // namespace kp::bindings
