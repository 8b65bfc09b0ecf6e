// A signal in lane layout: each vector lane holds a different run of consecutive frames, so that
// overlapping frames share their samples and partial results. For *.simd.cpp files only.
#pragma once

#include "signal/frame_lanes.h"
#include "signal/framing.h"

namespace kp {
namespace {

// How a signal continues before its first sample and after its last.
enum class Boundary { reflect, zero };

// Iterates over the frames in chunks of kFloatLanes · run_length() frames. Not thread-safe.
class LaneChunks {
 public:
  // Frames have `frame_length` samples. `framing.samples` must outlive this object.
  LaneChunks(const Framing& framing, int frame_length, Boundary boundary)
      : framing_(framing),
        frame_length_(frame_length),
        boundary_(boundary),
        max_run_length_(max(kRunSamples / framing.shift, 1)),
        edge_rows_(size_t{kFloatLanes} * get_max_length()),
        samples_(get_max_length()) {}

  // Loads the next chunk. Returns false after the last.
  bool advance() {
    first_frame_ += kFloatLanes * run_length_;
    const ptrdiff_t remaining = framing_.frame_count - first_frame_;
    if (remaining <= 0) return false;
    run_length_ = min<ptrdiff_t>(max_run_length_, (remaining + kFloatLanes - 1) / kFloatLanes);
    const float* rows[kFloatLanes];
    for (int lane = 0; lane < kFloatLanes; ++lane) rows[lane] = get_row(lane);
    for_each_column(
        get_length(), [&](int lane) { return rows[lane]; },
        [dst = &samples_[0]](int i, SimdFloat column) { dst[i] = column; });
    return true;
  }

  // The number of frames in each lane of this chunk.
  int run_length() const { return run_length_; }
  // (get_length()) samples. Each lane's frame `step` starts at index step · shift.
  const SimdFloat* samples() const { return samples_; }
  int get_length() const { return (run_length_ - 1) * framing_.shift + frame_length_; }
  // The upper bound of get_length() over all chunks.
  int get_max_length() const { return (max_run_length_ - 1) * framing_.shift + frame_length_; }

  // Calls `visit(lane, frame_index)` for each lane whose frame `step` is below the frame count.
  template <class Visit>
  void for_each_lane(int step, Visit visit) const {
    ptrdiff_t frame = first_frame_ + step;
    for (int lane = 0; lane < kFloatLanes && frame < framing_.frame_count; frame += run_length_)
      visit(lane++, frame);
  }

 private:
  static constexpr int kRunSamples = 2500;  // keeps a chunk in the L2 cache

  const float* get_row(int lane) {
    const ptrdiff_t start = framing_.first_sample +
                            (first_frame_ + lane * run_length_) * framing_.shift,
                    count = framing_.sample_count;
    const int length = get_length();
    if (start >= 0 && start + length <= count) return framing_.samples + start;
    float* const row = edge_rows_ + ptrdiff_t{lane} * length;
    for (int i = 0; i < length; ++i) {
      ptrdiff_t index = start + i;
      while (boundary_ == Boundary::reflect && (index < 0 || index >= count))
        index = (index < 0 ? -1 : 2 * count - 1) - index;
      row[i] = index >= 0 && index < count ? framing_.samples[index] : 0;
    }
    return row;
  }

  const Framing framing_;
  const int frame_length_;
  const Boundary boundary_;
  const int max_run_length_;
  ScratchBuffer<float> edge_rows_;
  ScratchBuffer<SimdFloat> samples_;
  ptrdiff_t first_frame_ = 0;
  int run_length_ = 0;
};

}  // namespace
}  // namespace kp
