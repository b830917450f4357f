// Dot products of sparse rows whose columns are a small vocabulary followed by 32-bit hashes.
#pragma once

#include <cstdint>

#include "simd/target.hpp"

namespace pylsaspk::sparse {

// Columns below this index a dense table. Higher columns are hashes, which rarely match.
inline constexpr std::uint32_t kDirectColumns = 1 << 16;

// A CSR matrix. In each row, the columns below kDirectColumns come first.
struct Rows {
  const std::uint32_t* columns;
  const float* values;
  const std::int64_t* offsets;
};

struct Trials {
  const std::int64_t* i;
  const std::int64_t* j;
  double* products;
  std::int64_t count;
};

// This many consecutive rows of `a` form a group, which can share one scan of a row of `b`.
inline constexpr int kGroupRows = 16;

// Sets products[k] to the dot product of a[i[k]] and b[j[k]]. A row of `a` must not repeat a
// column. Fastest for trials sorted by group and then by j. Misordered columns give wrong sums, but
// no out-of-bounds access.
template <simd::Target>
void dot_pairs(Rows a, Rows b, Trials trials);

}  // namespace pylsaspk::sparse
