// Weighting and normalization of frames as they are copied into the lanes, which keeps both out of
// the inner loop of costs.hpp.
#pragma once

#include <limits>

#include "dtw/layout.hpp"

namespace pylsaspk::dtw {
namespace {

// Returns the offset to subtract from `feature` before weighting, because scaling a large offset
// would round away the differences. It depends only on the pair, and is symmetric in x and y.
template <class T>
T find_origin(const Pair<T>& pair, int64_t feature, int64_t features) {
  const T x = pair.x.values[feature], y = pair.y.values[feature], origin = x < y ? x : y;
  // Values this close subtract exactly. With a wider spread, the offset loses only a few bits.
  const auto is_near = [&](T value) {
    return 16 * __builtin_fabs(value - origin) < __builtin_fabs(origin);
  };
  const auto are_all_near = [&](Sequence<T> sequence) {
    for (int64_t frame = 1; frame < sequence.length; ++frame) {
      if (!is_near(sequence.values[frame * features + feature])) return false;
    }
    return true;
  };
  return is_near(x < y ? y : x) && are_all_near(pair.x) && are_all_near(pair.y) ? origin : 0;
}

// Multiplies each feature by the square root of its weight and, for cosine, L2-normalizes frames.
template <class T>
class Scaling {
 public:
  Scaling(const Options& options, int64_t features)
      : features_(features),
        cosine_(options.metric == Metric::cosine),
        squares_weighted_(options.weights && !cosine_ && options.metric != Metric::cityblock) {
    if (!cosine_ && !squares_weighted_) return;
    T* factors = factors_.reserve(features);
    for (int64_t k = 0; k < features; ++k) {
      factors[k] = options.weights ? __builtin_sqrt(options.weights[k]) : 1;
    }
    std::memset(origins_.reserve(features), 0, features * kVectorBytes);
  }

  // Computes the origins of the pairs in `layout`. Returns true if they are unchanged, so that
  // frames prepared earlier remain valid.
  bool update_origins(const Layout<T>& layout) {
    if (!squares_weighted_) return true;
    bool unchanged = true;
    origins_are_zero_ = true;
    for (int64_t k = 0; k < features_; ++k) {
      T origin = 0;
      Vector<T>& origins = origins_.data()[k];
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        if (lane < layout.count) origin = find_origin(layout.pairs[lane], k, features_);
        unchanged &= origins[lane] == origin;
        origins_are_zero_ &= origin == 0;
        origins[lane] = origin;
      }
    }
    return unchanged;
  }

  // Scales one interleaved frame per lane in place.
  void prepare(Frames<T> frame) const {
    if (cosine_) scale_to_unit_length(frame);
    if (squares_weighted_) scale_from_origins(frame);
  }

  // Returns whether one copy of x, from `prepare_shared`, is valid for all lanes.
  bool can_share_rows() const { return !cosine_ && origins_are_zero_; }

  // Returns the rows of a strip: `rows` itself, or a weighted copy in `buffer`.
  const T* prepare_shared(const T* rows, T* __restrict buffer) const {
    if (!squares_weighted_) return rows;
    const T* factors = factors_.data();
    for (int64_t offset = 0; offset < kStripRows * features_; offset += features_) {
      for (int64_t k = 0; k < features_; ++k) buffer[offset + k] = rows[offset + k] * factors[k];
    }
    return buffer;
  }

 private:
  void scale_from_origins(Frames<T> frame) const {
    const Vector<T>* origins = origins_.data();
    const T* factors = factors_.data();
    for (int64_t k = 0, count = features_; k < count; ++k) {
      store(frame.at(0, k), (load(frame.at(0, k)) - origins[k]) * factors[k]);
    }
  }

  // An all-zero frame remains zero.
  [[gnu::noinline]] void scale_to_unit_length(Frames<T> frame) const {
    const T* factors = factors_.data();
    const auto weighted = [&](int64_t k) { return load(frame.at(0, k)) * factors[k]; };
    // Divide by the maximum magnitude first, so that the squares of tiny values do not underflow.
    constexpr T kMinNormal = std::numeric_limits<T>::min();
    Vector<T> max_magnitude = broadcast(kMinNormal), squares = {};
    for (int64_t k = 0; k < features_; ++k) {
      const Vector<T> magnitude = absolute(weighted(k));
      max_magnitude = magnitude > max_magnitude ? magnitude : max_magnitude;
    }
    const Vector<T> prescale = 1 / max_magnitude;
    for (int64_t k = 0; k < features_; ++k) {
      const Vector<T> value = weighted(k) * prescale;
      squares += value * value;
    }
    const Vector<T> scale = squares > 0 ? 1 / square_root(squares) : Vector<T>{};
    for (int64_t k = 0; k < features_; ++k) store(frame.at(0, k), weighted(k) * prescale * scale);
  }

  int64_t features_;
  bool cosine_, squares_weighted_, origins_are_zero_ = true;
  Buffer<T> factors_;
  Buffer<Vector<T>> origins_;
};

}  // namespace
}  // namespace pylsaspk::dtw
