#include "bindings/bindings.h"

#include "posterior/phone_loop.h"

namespace kp::bindings {

KP_SUBMODULE(phone_loop, module) {
  module.def("compute_posteriors", [](const Array<float>& log_likelihoods, int states_per_phone,
                                      double self_loop_probability) {
    const auto scores = make_view(log_likelihoods);
    require(states_per_phone >= 1 && self_loop_probability > 0 && self_loop_probability < 1,
            "states_per_phone must be at least 1, and self_loop_probability in (0, 1)");
    Array<float> out({scores.rows, ptrdiff_t{scores.cols}});
    call_without_gil([&, dst = make_mutable_view(out)] {
      compute_phone_loop_posteriors(scores, states_per_phone, self_loop_probability, dst);
    });
    return out;
  });
}

}  // namespace kp::bindings
