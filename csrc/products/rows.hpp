// Scores that are a scaled dot product of two rows plus an offset, such as cosines and PLDA LLRs.
//
// Every kernel here sums in the order that summation.hpp defines, so a score is bit-identical
// whichever kernel computes it and whatever else is in the batch.
#pragma once

#include <cstdint>

#include "products/products.hpp"
#include "simd/target.hpp"

namespace pylsaspk::products {

// A contiguous row-major matrix. The score of row r of a and row c of b is
//   dot * (a.scales[r] * b.scales[c]) + (a.offsets[r] + b.offsets[c]).
template <class T>
struct Rows {
  const T* values;
  const T* scales;
  const T* offsets;  // Null means all zero.
  std::int64_t count;
  std::int64_t width;
};

struct Pair {
  std::uint32_t row_a, row_b;
  std::uint32_t output_index;
};

// Entry (r, c) of a matrix has the bit first_bit + r * stride + c, least significant bit first.
// Eight readable bytes must follow the last bit.
struct BitMask {
  const std::uint8_t* bytes;
  std::int64_t first_bit;
};

// Packing rows into panels pays off only if both matrices have at least this many rows.
constexpr std::int64_t kMinPackedRows = 32;

template <simd::Target, class T>
struct RowKernels {
  // Writes each row's L2 norm and its reciprocal, which is 0 for a zero row. A row whose products
  // could overflow or underflow, or that is not finite, gets the scale NaN and the result false.
  static bool compute_norms(Rows<T> rows, double* norms, T* scales);

  // Writes each pair's score to scores[pair.output_index]. `pairs` should be sorted by `row_b`.
  static void score_pairs(Rows<T> a, Rows<T> b, const Pair* pairs, std::int64_t count, T* scores);

  // Scores row `row_a` of a against the `count` rows of b that `rows_b` lists.
  static void score_row(Rows<T> a, std::int64_t row_a, Rows<T> b, const std::uint32_t* rows_b,
                        std::int64_t count, T* scores);

  // Scores the entries whose bit is set in `mask`, and leaves the others unwritten. Returns false
  // and does nothing if so many are set that scoring all of them is faster.
  static bool score_masked(Rows<T> a, Rows<T> b, BitMask mask, Matrix<T> scores);

  // Scores all pairs in one pass over the longer matrix; for fewer than kMinPackedRows rows in the
  // other. If both `scales` are null, they are computed in the same pass, and the result is that
  // of compute_norms.
  static bool score_streaming(Rows<T> a, Rows<T> b, Matrix<T> scores);
};

// Scores all pairs with a register-blocked matrix product.
template <simd::Target, class T>
void score_packed(Rows<T> a, Rows<T> b, Matrix<T> scores);

}  // namespace pylsaspk::products
