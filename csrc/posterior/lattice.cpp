#include "posterior/lattice.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "base/error.h"

namespace kp {
namespace {

constexpr double kNegativeInfinity = -std::numeric_limits<double>::infinity();
constexpr double kMaxScore = 1e10;  // above it, rounding error affects the posteriors

double log_add(double a, double b) {
  if (a < b) std::swap(a, b);
  return b == kNegativeInfinity ? a : a + std::log1p(std::exp(b - a));
}

// The arcs reachable from the start state, in topological order. Final arcs lead to the additional
// state `final_state`.
struct Trellis {
  struct ScoredArc {
    int32_t from_state, to_state;
    double score;
    const int32_t* ids;
    int32_t frame_count;
  };

  std::vector<ScoredArc> scored_arcs;
  std::vector<int32_t> state_times;  // frame index of each state; -1 if unreachable
  int32_t final_state;

  Trellis(const Lattice& lattice, LatticeScales scales)
      : state_times(lattice.state_count + 1, -1), final_state(lattice.state_count) {
    if (lattice.state_count == 0) return;
    std::vector<int32_t> first_arc(final_state + 1), in_degrees(final_state + 1), queue;
    for (const auto& arc : lattice.arcs) {
      ++first_arc[arc.from_state + 1];
      if (arc.to_state != Lattice::kFinal) ++in_degrees[arc.to_state];
    }
    std::partial_sum(first_arc.begin(), first_arc.end(), first_arc.begin());
    for (int32_t state = 0; state < final_state; ++state)
      if (in_degrees[state] == 0) queue.push_back(state);

    scored_arcs.reserve(lattice.arcs.size());
    state_times[lattice.start] = 0;
    for (size_t head = 0; head < queue.size(); ++head) {
      const int32_t state = queue[head];
      for (int32_t a = first_arc[state]; a < first_arc[state + 1]; ++a) {
        const auto& arc = lattice.arcs[a];
        if (arc.to_state != Lattice::kFinal && --in_degrees[arc.to_state] == 0)
          queue.push_back(arc.to_state);
        if (state_times[state] >= 0) add_scored_arc(lattice, arc, scales);
      }
    }
    if (queue.size() < static_cast<size_t>(final_state))
      throw_input_error("the lattice has a cycle");
  }

  void add_scored_arc(const Lattice& lattice, const Lattice::Arc& arc, LatticeScales scales) {
    const int32_t to_state = arc.to_state == Lattice::kFinal ? final_state : arc.to_state;
    const int32_t end_time = state_times[arc.from_state] + arc.frame_count;
    if (state_times[to_state] >= 0 && state_times[to_state] != end_time)
      throw_input_error("the lattice's paths differ in length (", state_times[to_state], " and ",
                        end_time, " frames)");
    state_times[to_state] = end_time;
    const double cost = scales.graph * arc.graph_cost + scales.acoustic * arc.acoustic_cost;
    scored_arcs.push_back({arc.from_state, to_state, -cost,
                           lattice.transition_ids.data() + arc.first_id, arc.frame_count});
  }

  int32_t frame_count() const { return state_times[final_state]; }
};

}  // namespace

Posteriors compute_lattice_posteriors(const Lattice& lattice, LatticeScales scales) {
  const Trellis trellis(lattice, scales);
  if (trellis.frame_count() <= 0) return {};
  const auto& scored_arcs = trellis.scored_arcs;

  std::vector<double> alpha(trellis.final_state + 1, kNegativeInfinity), beta(alpha);
  alpha[lattice.start] = beta[trellis.final_state] = 0;
  for (const auto& arc : scored_arcs)
    alpha[arc.to_state] = log_add(alpha[arc.to_state], alpha[arc.from_state] + arc.score);
  for (auto arc = scored_arcs.rbegin(); arc != scored_arcs.rend(); ++arc)
    beta[arc->from_state] = log_add(beta[arc->from_state], beta[arc->to_state] + arc->score);
  const auto exceeds_max_score = [](const auto& arc) { return arc.score > kMaxScore; };
  if (!(std::abs(alpha[trellis.final_state]) < kMaxScore) ||
      std::any_of(scored_arcs.begin(), scored_arcs.end(), exceeds_max_score))
    throw_input_error("the lattice's scaled costs exceed ", kMaxScore,
                      "; it is corrupt, or acoustic_scale or graph_scale is wrong");

  // Two prefix sums convert the changes in the number of active arcs into per-frame offsets.
  Posteriors out;
  out.offsets.assign(trellis.frame_count() + 2, 0);
  for (const auto& arc : scored_arcs) {
    if (beta[arc.to_state] == kNegativeInfinity) continue;
    ++out.offsets[trellis.state_times[arc.from_state] + 1];
    --out.offsets[trellis.state_times[arc.to_state] + 1];
  }
  out.offsets.pop_back();
  for (int pass = 0; pass < 2; ++pass)
    std::partial_sum(out.offsets.begin(), out.offsets.end(), out.offsets.begin());

  out.ids.resize(out.offsets.back());
  out.weights.resize(out.offsets.back());
  Buffer<int32_t> next_slots(out.offsets);
  for (const auto& arc : scored_arcs) {
    if (beta[arc.to_state] == kNegativeInfinity) continue;
    const float weight = std::exp(alpha[arc.from_state] + arc.score + beta[arc.to_state] -
                                  alpha[trellis.final_state]);
    int32_t* slots = next_slots.data() + trellis.state_times[arc.from_state];
    for (int32_t t = 0; t < arc.frame_count; ++t) {
      const int32_t slot = slots[t]++;
      out.ids[slot] = arc.ids[t];
      out.weights[slot] = weight;
    }
  }
  return out;
}

Posteriors find_best_path(const Lattice& lattice, LatticeScales scales) {
  const Trellis trellis(lattice, scales);
  if (trellis.frame_count() <= 0) return {};

  std::vector<double> best_scores(trellis.final_state + 1, kNegativeInfinity);
  std::vector<const Trellis::ScoredArc*> backpointers(trellis.final_state + 1);
  best_scores[lattice.start] = 0;
  for (const auto& arc : trellis.scored_arcs) {
    if (best_scores[arc.from_state] + arc.score <= best_scores[arc.to_state]) continue;
    best_scores[arc.to_state] = best_scores[arc.from_state] + arc.score;
    backpointers[arc.to_state] = &arc;
  }

  Posteriors out;
  out.offsets.resize(trellis.frame_count() + 1);
  std::iota(out.offsets.begin(), out.offsets.end(), 0);
  out.weights.assign(trellis.frame_count(), 1.f);
  out.ids.assign(trellis.frame_count(), 0);
  for (auto* arc = backpointers[trellis.final_state]; arc != nullptr;
       arc = backpointers[arc->from_state])
    std::copy_n(arc->ids, arc->frame_count, out.ids.data() + trellis.state_times[arc->from_state]);
  return out;
}

}  // namespace kp
