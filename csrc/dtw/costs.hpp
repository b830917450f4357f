// Local costs: the distances between the frames of x (rows) and of y (columns).
//
// Every layout accumulates over the features in index order, so a pair's distance does not depend
// on its layout, its lane or the other pairs.
#pragma once

#include "dtw/layout.hpp"

namespace pylsaspk::dtw {
namespace {

// The widest tile of kStripRows rows whose accumulators fit in registers.
constexpr int kTileColumns = simd::kVectorBytes == 64 ? 4 : 3;

struct Sum {
  static constexpr bool kTakesSquareRoot = false;
  static auto finish(auto sum) { return sum; }
};

// Expects weighted frames. Subtracting before squaring avoids cancellation at large offsets.
struct Squared : Sum {
  static auto add(auto sum, auto x, auto y, auto) { return sum + (x - y) * (x - y); }
};

struct Euclidean : Squared {
  static constexpr bool kTakesSquareRoot = true;
};

struct Cityblock : Sum {
  static auto add(auto sum, auto x, auto y, auto weight) { return sum + absolute(x - y) * weight; }
};

// Expects frames that are weighted and L2-normalized.
struct Cosine : Sum {
  static auto add(auto sum, auto x, auto y, auto) { return sum + x * y; }
  static auto finish(auto sum) { return 1 - minimum(sum, decltype(sum){} + 1); }
};

// Fills costs[column][row] for `count` columns, rounded up to a multiple of kTileColumns.
template <class T, class Distance, bool kSharedRows, int kFixedFeatures>
void fill_costs(const T* __restrict rows, Frames<T> columns, int count, Corners skipped_corners,
                int64_t features, const T* __restrict weights, Vector<T>* costs) {
  if (kFixedFeatures) features = kFixedFeatures;
  Vector<T>* pending_root = costs;
  const auto compute_next_root = [&] {
    *pending_root = square_root(*pending_root);
    ++pending_root;
  };

  const auto fill_tile = [&](int first, auto is_needed) __attribute__((always_inline)) {
    Vector<T> sums[kTileColumns][kStripRows] = {};
    int64_t k = 0;
    do {
      const Vector<T> weight = broadcast(weights[k]);
      Vector<T> y[kTileColumns];
#pragma GCC unroll 8
      for (int c = 0; c < kTileColumns; ++c) y[c] = load(columns.at(first + c, k));
#pragma GCC unroll 8
      for (int r = 0; r < kStripRows; ++r) {
        const int64_t offset = r * features + k;
        const Vector<T> x = kSharedRows ? broadcast(rows[offset]) : load(rows + offset * kLanes<T>);
#pragma GCC unroll 8
        for (int c = 0; c < kTileColumns; ++c) {
          if (is_needed(c, r)) sums[c][r] = Distance::add(sums[c][r], x, y[c], weight);
        }
      }
      // Square roots use a separate execution unit: overlap the previous tile's with these sums.
      if (Distance::kTakesSquareRoot && pending_root < costs) compute_next_root();
    } while (++k < features);
#pragma GCC unroll 32
    for (int cell = 0; cell < kTileColumns * kStripRows; ++cell) {
      *costs++ = Distance::finish(sums[cell / kStripRows][cell % kStripRows]);
    }
  };

  int first = 0;
  if (skipped_corners.left) {
    fill_tile(first, [](int c, int r) { return c >= r; });
    first += kTileColumns;
  }
  for (; first < count - (skipped_corners.right ? kTileColumns : 0); first += kTileColumns) {
    fill_tile(first, [](int, int) { return true; });
  }
  if (first < count) {
    fill_tile(first, [](int c, int r) { return kTileColumns - c >= kStripRows - r; });
  }
  while (Distance::kTakesSquareRoot && pending_root < costs) compute_next_root();
}

// Selects the cost kernels for Options::metric. Applies the weights for cityblock; Scaling applies
// them for the other metrics.
template <class T>
class LocalCost {
 public:
  LocalCost(const Options& options, int64_t features) : features_(features) {
    const bool weighted = options.weights && options.metric == Metric::cityblock;
    T* weights = weights_.reserve(features);
    for (int64_t k = 0; k < features; ++k) weights[k] = weighted ? options.weights[k] : 1;
    if (options.metric == Metric::cosine) {
      select_kernels<Cosine, 0>();
    } else if (options.metric == Metric::sqeuclidean) {
      features == 1 ? select_kernels<Squared, 1>() : select_kernels<Squared, 0>();
    } else if (features == 1) {
      // With one feature, the Euclidean distance is also the absolute difference.
      select_kernels<Cityblock, 1>();
    } else if (options.metric == Metric::cityblock) {
      select_kernels<Cityblock, 0>();
    } else {
      select_kernels<Euclidean, 0>();
    }
  }

  void fill(Rows<T> rows, Frames<T> columns, int count, Corners skipped_corners,
            Vector<T>* costs) const {
    kernels_[rows.shared](rows.values, columns, count, skipped_corners, features_, weights_.data(),
                          costs);
  }

 private:
  template <class Distance, int kFixedFeatures>
  void select_kernels() {
    kernels_[0] = fill_costs<T, Distance, false, kFixedFeatures>;
    kernels_[1] = fill_costs<T, Distance, true, kFixedFeatures>;
  }

  int64_t features_;
  Buffer<T> weights_;
  decltype(&fill_costs<T, Cosine, false, 0>) kernels_[2];  // indexed by Rows::shared
};

}  // namespace
}  // namespace pylsaspk::dtw
