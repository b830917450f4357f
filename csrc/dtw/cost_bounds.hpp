// Float32 lower bounds on the local costs between a query and one series frame per lane.
//
// Frames are weighted, centered on the query and scaled so that the query lies in [-1, 1]. A
// squared distance is then |x|² + |q|² - 2 x·q, which takes half the operations of subtracting
// first. Its rounding error is proportional to |x|² + |q|², so reducing those two terms makes it a
// lower bound.
#pragma once

#include <limits>

#include "dtw/costs.hpp"

namespace pylsaspk::dtw {
namespace {

using Floats = Vector<float>;

constexpr float kUnitRoundoff = 0x1p-24f;

// The series frames of a later strip, in bytes. Each tile of costs prefetches those of one lane.
struct PrefetchRange {
  uintptr_t address, lane_stride, step;
};

// A cost is the sum of both frames' biases and of one term for each feature. `columns` is laid out
// as [tile][feature][column of the tile], with the biases as a last feature.
template <bool kIsCityblock, bool kTakesSquareRoot>
void fill_cost_bounds(const Floats* __restrict rows, const Floats* __restrict biases,
                      const float* __restrict columns, int count, int64_t features,
                      PrefetchRange prefetch, Floats* __restrict costs) {
  for (int first = 0; first < count;
       first += kTileColumns, columns += kTileColumns * (features + 1)) {
    Floats sums[kTileColumns][kStripRows];
    const auto for_each_cell = [&](auto visit) __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int r = 0; r < kStripRows; ++r) {
#pragma GCC unroll 4
        for (int c = 0; c < kTileColumns; ++c) visit(c, r);
      }
    };
    for_each_cell(
        [&](int c, int r) { sums[c][r] = biases[r] + columns[features * kTileColumns + c]; });
    uintptr_t address =
        prefetch.address + unsigned(first) / kTileColumns % kLanes<float> * prefetch.lane_stride;
    int64_t k = 0;
    do {
      __builtin_prefetch(reinterpret_cast<const void*>(address += prefetch.step));
      for_each_cell([&](int c, int r) {
        const Floats x = rows[r * features + k];
        const float y = columns[k * kTileColumns + c];
        sums[c][r] += kIsCityblock ? absolute(x - y) : x * y;
      });
    } while (++k < features);
#pragma GCC unroll 16
    for (int cell = 0; cell < kTileColumns * kStripRows; ++cell) {
      const Floats sum = sums[cell / kStripRows][cell % kStripRows];
      *costs++ = kTakesSquareRoot ? square_root(-minimum(-sum, Floats{})) : sum;
    }
  }
}

template <class T>
class CostBounds {
 public:
  CostBounds(Sequence<T> query, int64_t features, const Options& options)
      : features_(features),
        metric_(features == 1 && options.metric == Metric::euclidean ? Metric::cityblock
                                                                     : options.metric),
        relative_error_((3 * features + 24) * kUnitRoundoff),
        row_count_(count_rows_per_load(features)) {
    converted_.reserve(kLanes<float> * get_lane_stride());
    rows_.reserve(get_lane_stride());
    fit_transform(query, options);
    load_columns(query);
  }

  // False if the weights span more than the range of T.
  bool is_applicable() const { return is_applicable_; }

  // The number of frames that `load_rows` loads, which divides kBlockUnit.
  int get_row_count() const { return row_count_; }

  // The factor by which costs are scaled.
  double get_scale() const {
    return metric_ == Metric::cosine        ? 1
           : metric_ == Metric::sqeuclidean ? scale_ * scale_
                                            : scale_;
  }

  // Estimates the largest true total of a path of `cell_count` cells with the bound `total`.
  float estimate_upper_bound(float total, float cell_count) const {
    const float error = 6 * relative_error_ * max_query_norm_ + kAbsoluteError;
    total = total > 0 ? total * (1 + 4 * relative_error_) : 0;
    if (metric_ != Metric::euclidean) return total + cell_count * error;
    return __builtin_hypotf(total, cell_count * __builtin_sqrtf(error));
  }

  // Loads frames from `first + lane * lane_stride` on. Costs of frames past the end are infinite.
  void load_rows(Sequence<T> sequence, int64_t first, int64_t lane_stride) {
    const int64_t value_count = row_count_ * features_, stride = get_lane_stride();
    const uintptr_t frame_bytes = features_ * sizeof(T);
    next_load_ = {uintptr_t(sequence.values) + (first + row_count_) * frame_bytes,
                  lane_stride * frame_bytes, kStripRows * sizeof(T)};
    Integers<float> remaining;
    for (int lane = 0; lane < kLanes<float>; ++lane) {
      const Suffix<T> source(sequence, first + lane * lane_stride, features_);
      float* const converted = converted_.data() + lane * stride;
      const int64_t count = lesser(source.count, stride);
      convert_values(source.values, count, converted);
      if (count < stride) std::memset(converted + count, 0, (stride - count) * sizeof(float));
      remaining[lane] = sequence.length - (first + lane * lane_stride);
    }
    for (int64_t index = 0; index < value_count; index += kLanes<float>) {
      Floats square[kLanes<float>];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes<float>; ++lane)
        square[lane] = load(converted_.data() + lane * stride + index);
      transpose<float>(square);
#pragma GCC unroll 16
      for (int k = 0; k < kLanes<float>; ++k) rows_.data()[index + k] = square[k];
    }
    for (int r = 0; r < row_count_; ++r) {
      const Floats bias = prepare_frame(rows_.data() + r * features_);
      biases_[r] = blend(remaining > r, bias, broadcast(kInfinity<float>));
    }
  }

  // Fills costs[column][row] for a strip from the loaded row `top` on, and for `count` columns from
  // `first` on, both multiples of kTileColumns. Costs of columns past the end are infinite.
  void fill(int top, int64_t first, int count, Floats* costs) const {
    const auto kernel = metric_ == Metric::cityblock   ? fill_cost_bounds<true, false>
                        : metric_ == Metric::euclidean ? fill_cost_bounds<false, true>
                                                       : fill_cost_bounds<false, false>;
    PrefetchRange prefetch = next_load_;
    prefetch.address += top * features_ * sizeof(T);
    kernel(rows_.data() + top * features_, biases_ + top, columns_.data() + first * (features_ + 1),
           count, features_, prefetch, costs);
  }

 private:
  // A frame with a larger squared norm is farther than kHugeFrameBias from any query frame.
  static constexpr float kMaxSquare = 0x1p80f, kHugeFrameBias = 0x1p39f;
  static constexpr float kAbsoluteError = 1e-30f;  // covers underflow

  // Narrow frames are loaded many at a time, so that the loops over their values are long.
  static int count_rows_per_load(int64_t features) {
    constexpr int kMinValues = 128;
    int count = kStripRows;
    while (count < kBlockUnit && count * features < kMinValues) count *= 2;
    return count;
  }

  int64_t get_lane_stride() const { return round_up(row_count_ * features_, kLanes<float>); }

  // Computes the centers and factors, repeated for each frame of a load.
  void fit_transform(Sequence<T> query, const Options& options) {
    const int64_t size = get_lane_stride();
    T *const centers = centers_.reserve(size), *const factors = factors_.reserve(size);
    const auto get_factor = [&](int64_t k) {
      const double weight = options.weights ? options.weights[k] : 1;
      return options.metric == Metric::cityblock ? weight : __builtin_sqrt(weight);
    };
    double radius = 0;
    for (int64_t k = 0; k < features_; ++k) {
      T low = query.values[k], high = low;
      for (int64_t frame = 1; frame < query.length; ++frame) {
        const T value = query.values[frame * features_ + k];
        low = value < low ? value : low, high = value > high ? value : high;
      }
      centers[k] = metric_ == Metric::cosine ? 0 : (low + high) / 2;
      const T deviation = __builtin_fmax(high - centers[k], centers[k] - low);
      radius = __builtin_fmax(radius, deviation * get_factor(k));
    }
    scale_ = radius > 1 / kMaxMagnitude<T> ? 1 / radius : 1;
    for (int64_t k = 0; k < features_; ++k) {
      const double factor = get_factor(k) * scale_;
      factors[k] = factor;
      is_applicable_ &= factor == 0 || __builtin_isnormal(factors[k]);
    }
    for (int64_t k = features_; k < size; ++k) {
      centers[k] = centers[k - features_], factors[k] = factors[k - features_];
    }
  }

  void convert_values(const T* __restrict values, int64_t count, float* __restrict out) const {
    const T* __restrict centers = centers_.data(), * __restrict factors = factors_.data();
    for (int64_t k = 0; k < count; ++k) out[k] = (values[k] - centers[k]) * factors[k];
    if (metric_ != Metric::cosine) return;
    // The cosine depends on the direction of even the smallest frame, so none may become zero.
    for (int64_t k = 0; k < count; ++k) {
      const bool has_underflowed = (out[k] == 0) & (values[k] != 0) & (factors[k] != 0);
      out[k] = has_underflowed ? std::numeric_limits<float>::min() : out[k];
    }
  }

  // Returns the bias of a converted frame, and normalizes the frame for the cosine. A frame whose
  // squares are out of range is replaced by zeros, with a bias that is still a lower bound.
  Floats prepare_frame(Floats* frame) const {
    Floats squares = {}, magnitudes = {};
    for (int64_t k = 0; k < features_; ++k) {
      squares += frame[k] * frame[k], magnitudes += absolute(frame[k]);
    }
    const Integers<float> is_huge = squares > kMaxSquare;
    const auto scale_frame = [&](Integers<float> is_replaced, Floats factor) {
      for (int64_t k = 0; k < features_; ++k)
        frame[k] = blend(is_replaced, Floats{}, frame[k] * factor);
    };
    if (metric_ == Metric::cosine) {
      const Integers<float> is_replaced = is_huge | (squares < 1 / kMaxSquare);
      scale_frame(is_replaced, 1 / square_root(squares));
      return blend(is_replaced & (magnitudes > 0), broadcast(-0.5f), broadcast(0.5f)) -
             relative_error_;
    }
    if (any_at_most(broadcast(kMaxSquare), squares)) scale_frame(is_huge, broadcast(1.0f));
    const Floats bias = metric_ == Metric::cityblock ? magnitudes * -relative_error_
                                                     : squares * (1 - relative_error_);
    return blend(is_huge, broadcast(kHugeFrameBias), bias - kAbsoluteError);
  }

  // Prepares the query like the series, in the layout of fill_cost_bounds.
  void load_columns(Sequence<T> query) {
    const int64_t count = round_up(query.length, kTileColumns), stride = features_ + 1;
    const float factor = metric_ == Metric::cityblock ? 1 : metric_ == Metric::cosine ? -1 : -2;
    float* const columns = columns_.reserve(count * stride);
    for (int64_t j = 0; j < count; ++j) {
      const int row = j % row_count_, lane = j / row_count_ % kLanes<float>;
      if (row == 0 && lane == 0) load_rows(query, j, row_count_);
      float* const column = columns + j / kTileColumns * kTileColumns * stride + j % kTileColumns;
      float norm = 0;
      for (int64_t k = 0; k < features_; ++k) {
        const float value = rows_.data()[row * features_ + k][lane];
        column[k * kTileColumns] = value * factor;
        norm += metric_ == Metric::cityblock ? __builtin_fabsf(value) : value * value;
      }
      column[features_ * kTileColumns] = biases_[row][lane];
      if (j < query.length && norm > max_query_norm_) max_query_norm_ = norm;
    }
  }

  const int64_t features_;
  const Metric metric_;
  const float relative_error_;
  const int row_count_;
  bool is_applicable_ = true;
  double scale_ = 1;
  float max_query_norm_ = 0;
  Buffer<T> centers_, factors_;
  Buffer<float> converted_, columns_;
  Buffer<Floats> rows_;  // [row][feature]
  Floats biases_[kBlockUnit];
  PrefetchRange next_load_;
};

}  // namespace
}  // namespace pylsaspk::dtw
