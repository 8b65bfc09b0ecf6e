#include "bindings/bindings.h"

#include "svm/dual.h"
#include "svm/support_vector_sum.h"

namespace kp::bindings {
namespace {

template <class T>
py::tuple solve_dual_arrays(const Array<double>& targets, const Array<T>& impostors, double cost,
                            double tolerance, double max_rounding_error,
                            const Array<double>& initial_alphas) {
  const SvmKernel<T> kernel{make_view(targets), make_view(impostors)};
  const ptrdiff_t vector_count = kernel.targets.rows + kernel.impostors.rows;
  require(kernel.impostors.cols == kernel.impostors.rows && kernel.targets.cols == vector_count &&
              initial_alphas.size() == vector_count,
          "the shapes of targets, impostors and initial_alphas are inconsistent");
  std::vector<double> alphas(initial_alphas.data(), initial_alphas.data() + vector_count);
  const double rounding_error = call_without_gil(
      [&] { return solve_dual(kernel, cost, tolerance, max_rounding_error, alphas.data()); });
  return py::make_tuple(to_array(std::move(alphas)), rounding_error);
}

template <class T>
Array<double> sum_support_vector_arrays(const Array<double>& weights, const Array<T>& vectors) {
  const auto weight_view = make_view(weights);
  const auto vector_view = make_view(vectors);
  require(weight_view.cols == vector_view.rows, "expected a weight for each vector");
  Array<double> sums({weight_view.rows, ptrdiff_t{vector_view.cols}});
  call_without_gil(
      [&, dst = make_mutable_view(sums)] { sum_support_vectors(weight_view, vector_view, dst); });
  return sums;
}

}  // namespace

KP_SUBMODULE(svm, module) {
  // The float overloads match only contiguous float32 arrays; other input is converted to double.
  module.def("solve_dual", &solve_dual_arrays<float>, "targets"_a, "impostors"_a.noconvert(),
             "cost"_a, "tolerance"_a, "max_rounding_error"_a, "initial_alphas"_a);
  module.def("solve_dual", &solve_dual_arrays<double>);
  module.def("sum_support_vectors", &sum_support_vector_arrays<float>, "weights"_a,
             "vectors"_a.noconvert());
  module.def("sum_support_vectors", &sum_support_vector_arrays<double>);
}

}  // namespace kp::bindings
