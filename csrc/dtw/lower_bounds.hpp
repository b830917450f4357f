// LB_Keogh: a lower bound on the banded distance of equal-length sequences, in linear time.
//
// A path visits every row, and a cell's cost is at least the distance of its frame of x to the
// envelope of y: the per-feature minimum and maximum within the band. The same holds for columns.
#pragma once

#include <limits>

#include "dtw/costs.hpp"

namespace pylsaspk::dtw {
namespace {

// Interleaved sequences, one per lane, and their envelopes. Each array has `size` vectors.
template <class T>
struct Envelope {
  Vector<T>*values, *lower, *upper;

  Envelope(Vector<T>* storage, int64_t size)
      : values(storage), lower(storage + size), upper(storage + 2 * size) {}

  // Loads the first kLanes<T> of `count` sequences. `scratch` must hold 2 * size vectors.
  [[gnu::noinline]] void load(const Sequence<T>* sequences, int64_t count, int64_t features,
                              int64_t radius, Vector<T>* scratch) const {
    const int64_t size = lower - values;
    Suffix<T> sources[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      sources[lane] = {sequences[lesser(lane, count - 1)], 0, features};
    }
    interleave(sources, size, reinterpret_cast<T*>(values), kLanes<T>);
    std::memcpy(lower, values, size * kVectorBytes);
    std::memcpy(upper, values, size * kVectorBytes);
    // Each pass merges three adjacent windows, which triples the window size.
    for (int64_t reach = 0, shift; reach < radius; reach += shift) {
      shift = lesser(2 * reach + 1, radius - reach);
      std::memcpy(scratch, lower, 2 * size * kVectorBytes);
      for (int64_t offset = 0; offset < size; offset += features) {
        const Vector<T>* before = scratch + greater(offset - shift * features, 0);
        const Vector<T>* after = scratch + lesser(offset + shift * features, size - features);
        for (int64_t k = 0; k < features; ++k) {
          lower[offset + k] = minimum(lower[offset + k], minimum(before[k], after[k]));
          upper[offset + k] =
              maximum(upper[offset + k], maximum(before[size + k], after[size + k]));
        }
      }
    }
  }

  static Vector<T> maximum(Vector<T> a, Vector<T> b) { return a > b ? a : b; }
  static Vector<T> clamp(Vector<T> value, Vector<T> lower, Vector<T> upper) {
    return minimum(maximum(value, lower), upper);
  }
};

// Returns the bounds on the totals between the sequence in `lane` of `xs` and each lane of `ys`.
template <class T, class Distance>
Vector<T> bound_totals(Envelope<T> xs, int lane, Envelope<T> ys, int64_t features, Step step) {
  const int64_t size = xs.lower - xs.values;
  // Without a square root per frame, all frames can be summed in one loop.
  const int64_t run_size = Distance::kTakesSquareRoot ? features : size - features;
  const Vector<T> weight = broadcast(T(1));
  Vector<T> rows = {}, columns = {};
  // Frame 0 is left out, because symmetric2 counts the first cell only once.
  for (int64_t offset = features; offset < size; offset += run_size) {
    Vector<T> row = {}, column = {};
    for (int64_t k = offset; k < offset + run_size; ++k) {
      const Vector<T> x = broadcast(xs.values[k][lane]), y = ys.values[k];
      const Vector<T> x_lower = broadcast(xs.lower[k][lane]),
                      x_upper = broadcast(xs.upper[k][lane]);
      row = Distance::add(row, x, Envelope<T>::clamp(x, ys.lower[k], ys.upper[k]), weight);
      column = Distance::add(column, y, Envelope<T>::clamp(y, x_lower, x_upper), weight);
    }
    rows += Distance::kTakesSquareRoot ? square_root(row) : row;
    columns += Distance::kTakesSquareRoot ? square_root(column) : column;
  }
  // In symmetric2, a move pays once for entering a row and once for entering a column.
  return step == Step::symmetric2 ? rows + columns : Envelope<T>::maximum(rows, columns);
}

template <class T>
void fill_lower_bounds(const Sequence<T>* xs, int64_t x_count, const Sequence<T>* ys,
                       int64_t y_count, int64_t features, const Options& options, T* bounds) {
  const int64_t length = xs->length, size = length * features;
  const int64_t radius = lesser(options.radius, length);
  Buffer<Vector<T>> x_buffer, y_buffer;
  x_buffer.reserve(round_up(x_count, kLanes<T>) / kLanes<T> * 3 * size);
  const Envelope<T> y_envelope(y_buffer.reserve(5 * size), size);
  Vector<T>* scratch = y_buffer.data() + 3 * size;
  const auto get_x_envelope = [&](int64_t i) {
    return Envelope<T>(x_buffer.data() + i / kLanes<T> * 3 * size, size);
  };
  for (int64_t i = 0; i < x_count; i += kLanes<T>) {
    get_x_envelope(i).load(xs + i, x_count - i, features, radius, scratch);
  }
  const auto bound = options.metric == Metric::sqeuclidean ? bound_totals<T, Squared>
                     : options.metric == Metric::cityblock || features == 1
                         ? bound_totals<T, Cityblock>
                         : bound_totals<T, Euclidean>;
  // The bound and the distance sum in different orders, so allow for the rounding of both.
  using Real = std::numeric_limits<T>;
  const T scale =
      (1 - 4 * (size + 2 * length) * Real::epsilon()) / get_normalizer(options, Pair<T>{*xs, *ys});
  WorkCounter work(options);
  for (int64_t j = 0; j < y_count; j += kLanes<T>) {
    y_envelope.load(ys + j, y_count - j, features, radius, scratch);
    for (int64_t i = 0; i < x_count; ++i) {
      const Vector<T> totals =
          bound(get_x_envelope(i), i % kLanes<T>, y_envelope, features, options.step);
      for (int lane = 0; lane < lesser(kLanes<T>, y_count - j); ++lane) {
        bounds[i * y_count + j + lane] = totals[lane] * scale - Real::min();
      }
    }
    work.add(10 * size * x_count);
  }
}

}  // namespace
}  // namespace pylsaspk::dtw
