// Pruning of the cells whose accumulated cost exceeds Pair::limit. Costs are non-negative, so no
// path through such a cell can end within the limit. Stale values that skipped cells leave in the
// boundary row also exceed the limit, so they never affect a result.
#pragma once

#include <limits>

#include "dtw/window.hpp"

namespace pylsaspk::dtw {
namespace {

// Estimates whether pruning with an upper bound will pay off: whether sampled frames on the
// diagonal are much closer than frames at unrelated times. The answer affects only the speed.
template <class T>
bool are_similar(const Pair<T>& pair, int64_t features) {
  constexpr int kSamples = 32, kShuffleStride = 13;
  constexpr T kMaxCostRatio = 0.7;
  const auto get_frame = [&](Sequence<T> sequence, int sample) {
    return sequence.values + sequence.length * sample / kSamples * features;
  };
  T diagonal_cost = 0, shuffled_cost = 0;
  for (int sample = 0; sample < kSamples; ++sample) {
    const T *x = get_frame(pair.x, sample), *y = get_frame(pair.y, sample);
    const T* shuffled = get_frame(pair.y, (sample + 1) * kShuffleStride % kSamples);
    for (int64_t k = 0; k < features; ++k) {
      diagonal_cost += __builtin_fabs(x[k] - y[k]);
      shuffled_cost += __builtin_fabs(x[k] - shuffled[k]);
    }
  }
  return diagonal_cost < kMaxCostRatio * shuffled_cost;
}

template <class T>
class Pruning {
 public:
  Pruning(const Layout<T>& layout, const Options& options) : layout_(layout), options_(options) {
    if (layout.pairs->limit < kInfinity<T>) read_limits();
  }

  // Reads Pair::limit for each lane. A search lowers it between strips.
  void read_limits() {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Pair<T>& pair = layout_.pair(lane);
      // Round up, so that every total whose normalized distance is within the limit passes.
      using Real = std::numeric_limits<T>;
      limits_[lane] =
          (pair.limit + Real::min()) * (1 + 4 * Real::epsilon()) * get_normalizer(options_, pair);
      rows_[lane] = pair.x.length;
    }
    active_ = limits_[0] < kInfinity<T>;
  }

  bool is_active() const { return active_; }

  bool is_within_limit(Vector<T> totals) const { return any_at_most(totals, limits_); }

  // Returns the range of `columns` in which the boundary row above `top` is within the limit, or
  // {0, -1} if there is none. `edge` has `states` entries per column.
  Span find_live_columns(int64_t top, Span columns, const T* edge, int states) const {
    if (!active_) return columns;
    const Vector<T> limits = blend(rows_ > Integer<T>(top), limits_, broadcast(T(-1)));
    const auto is_pruned = [&](int64_t index) {
      return layout_.wavefront ? edge[index] > limits[0]
                               : !any_at_most(load(edge + index * kLanes<T>), limits);
    };
    int64_t first = columns.first * states, end = columns.end * states;
    while (first < end && is_pruned(first)) ++first;
    if (first == end) return {0, -1};
    while (first < end && is_pruned(end - 1)) --end;
    return {first / states, (end + states - 1) / states};
  }

 private:
  const Layout<T>& layout_;
  const Options& options_;
  bool active_ = false;
  Vector<T> limits_ = broadcast(kInfinity<T>);
  Integers<T> rows_ = {};
};

}  // namespace
}  // namespace pylsaspk::dtw
