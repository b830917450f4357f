// The Gram matrix FᵀF. The matrices differ in row count, so this stage vectorizes over the columns
// of one matrix, whereas the other stages vectorize over matrices.
#pragma once

#include "eigen/types.hpp"

namespace pylsaspk::eigen {
namespace {

constexpr int kFramesPerBlock = 128;
constexpr int kPrefetchDistance = 8;
constexpr int kGramRows = 8;
constexpr int kGramVectors = simd::kTarget == simd::Target::avx512 ? 2 : 1;

// Rows are padded to a multiple of the tile height, which is also a multiple of the lane count.
int get_padded_width(int width) { return round_up(width, kGramRows); }

template <int kVectors>
void add_gram_tile(const double* frames, int count, int first_row, int first_column, Symmetric gram,
                   int lane) {
  const int stride = get_padded_width(gram.size);
  Real sums[kGramRows][kVectors] = {};
  for (const double* frame = frames; frame < frames + count * stride; frame += stride) {
    for (int r = 0; r < kGramRows; ++r) {
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] += frame[first_row + r] * simd::load(frame + first_column + v * kLanes);
      }
    }
  }
  for (int r = 0; r < lesser(kGramRows, gram.size - first_row); ++r) {
    Real* row = gram.row(first_row + r) + first_column;
    const int end = lesser(kVectors * kLanes, first_row + r + 1 - first_column);
    for (int c = 0; c < end; ++c) row[c][lane] += sums[r][c / kLanes][c % kLanes];
  }
}

void add_gram_block(const double* frames, int count, Symmetric gram, int lane) {
  for (int first_row = 0; first_row < gram.size; first_row += kGramRows) {
    const int end = round_up(lesser(first_row + kGramRows, gram.size), kLanes);
    int first_column = 0;
    for (; first_column + kGramVectors * kLanes <= end; first_column += kGramVectors * kLanes) {
      add_gram_tile<kGramVectors>(frames, count, first_row, first_column, gram, lane);
    }
    for (; first_column < end; first_column += kLanes)
      add_gram_tile<1>(frames, count, first_row, first_column, gram, lane);
  }
}

// The last vector overlaps the previous one, which avoids a scalar remainder loop.
template <class T>
void copy_scaled(const T* from, int size, double factor, double* to) {
  for (int k = 0; k < size && size < kLanes; ++k) to[k] = factor * from[k];
  for (int k = 0; k < size && size >= kLanes; k += kLanes) {
    const int start = lesser(k, size - kLanes);
    Real values;
    for (int lane = 0; lane < kLanes; ++lane) values[lane] = from[start + lane];
    simd::store(to + start, factor * values);
  }
}

// Adds FᵀF to one lane. `block` holds kFramesPerBlock padded rows, whose padding is zero.
//
// DTW alignment repeats frames, so a run of equal frames is added once, weighted by its length.
template <class T>
void add_gram(const T* frames, int64_t length, Symmetric gram, int lane, double* block) {
  const int width = gram.size, stride = get_padded_width(width);
  const auto are_equal = [&](const T* a, const T* b) {
    return a[0] == b[0] && std::memcmp(a, b, width * sizeof(T)) == 0;
  };
  for (int64_t row = 0; row < length;) {
    int count = 0;
    for (; row < length && count < kFramesPerBlock; ++count) {
      const T* frame = frames + row * width;
      const T* prefetch_frame = frames + lesser(row + kPrefetchDistance, length - 1) * width;
      for (int k = 0; k < width; k += 64 / sizeof(T)) __builtin_prefetch(prefetch_frame + k);
      double run_length = 1;
      while (++row < length && are_equal(frame, frames + row * width)) ++run_length;
      copy_scaled(frame, width, __builtin_sqrt(run_length), block + count * stride);
    }
    add_gram_block(block, count, gram, lane);
  }
}

// Scales the matrices to unit trace, so that all eigenvalues lie in [0, 1], and returns the traces.
// A matrix that is close to underflow is set to zero, and then fails the accuracy check.
Real normalize_trace(Symmetric gram) {
  Real trace{};
  for (int i = 0; i < gram.size; ++i) trace += gram.row(i)[i];
  const Real scale = trace > 1e-250 ? 1 / trace : Real{};
  for (Real* entry = gram.entries; entry < gram.row(gram.size); ++entry) *entry *= scale;
  return trace;
}

}  // namespace
}  // namespace pylsaspk::eigen
