#include "bindings/bindings.h"

#include "base/isa.h"
#include "feat/context.h"

namespace kp::bindings {

KP_SUBMODULE(context, module) {
  module.def("filter_context", [](const Array<float>& features, int left, int right,
                                  const Array<float>& weights, int out_dim) {
    const auto feature_view = make_view(features), weight_view = make_view(weights);
    require(left >= 0 && right >= 0 &&
                weight_view.rows == (left + right + 1) * feature_view.cols + 1 && out_dim >= 0 &&
                weight_view.cols == get_padded_size(out_dim),
            "the shape of weights does not match left, right, out_dim and feature dimension ",
            feature_view.cols);
    Array<float> out({feature_view.rows, ptrdiff_t{out_dim}});
    call_without_gil([&, dst = make_mutable_view(out)] {
      filter_context(feature_view, left, right, weight_view, dst);
    });
    return out;
  });
}

}  // namespace kp::bindings
