// Definitions shared by the DTW kernels.
#pragma once

#include "dtw/dtw.hpp"
#include "simd/buffer.hpp"
#include "simd/operations.hpp"

namespace pylsaspk::dtw {
namespace {

using namespace simd;

// The cost matrix is processed in horizontal strips of this many rows per lane.
constexpr int kStripRows = 4;

template <class T>
using Integers = Vector<Integer<T>>;

// Returns the divisor that converts the accumulated cost of `pair` to its distance.
template <class T>
T get_normalizer(const Options& options, const Pair<T>& pair) {
  if (!options.normalize) return 1;
  if (options.step != Step::asymmetric) return pair.x.length + pair.y.length;
  return pair.matches ? pair.y.length : pair.x.length;
}

// Tracks the value at a given rank, counted from 1, in ascending order of the inserted values.
template <class T>
class OrderStatistic {
 public:
  explicit OrderStatistic(int64_t rank) : rank_(rank) {}

  // Inserts `value`, and returns whether that changed the result of `get_value`.
  bool insert(T value) {
    if (!(value < get_value())) return false;
    T* const sorted = smallest_values_.reserve(rank_);
    int64_t index = count_ < rank_ ? count_++ : rank_ - 1;
    for (; index > 0 && value < sorted[index - 1]; --index) sorted[index] = sorted[index - 1];
    sorted[index] = value;
    return count_ == rank_;
  }

  // Returns infinity while there are too few finite values.
  T get_value() const { return count_ < rank_ ? kInfinity<T> : smallest_values_.data()[rank_ - 1]; }

 private:
  const int64_t rank_;
  int64_t count_ = 0;
  Buffer<T> smallest_values_;
};

// Counts vector operations, and calls Options::checkpoint every few tens of milliseconds.
class WorkCounter {
 public:
  explicit WorkCounter(const Options& options) : checkpoint_(options.checkpoint) {}

  void add(int64_t operations) {
    operations_ += operations;
    if (operations_ < kOperationsPerCheckpoint) return;
    operations_ = 0;
    if (checkpoint_) checkpoint_();
  }

 private:
  static constexpr int64_t kOperationsPerCheckpoint = 200'000'000;
  void (*checkpoint_)();
  int64_t operations_ = 0;
};

}  // namespace
}  // namespace pylsaspk::dtw
