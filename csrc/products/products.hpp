// A batch-invariant matrix product: the rounding of an entry depends only on its two rows.
#pragma once

#include <cstdint>

#include "simd/target.hpp"

namespace pylsaspk::products {

// A row-major matrix whose rows start `stride` values apart.
template <class T>
struct Matrix {
  T* values;
  std::int64_t rows;
  std::int64_t columns;
  std::int64_t stride;
};

// The block of b that is kept transposed in the L2 cache.
constexpr std::int64_t kBlockRows = 192;
constexpr std::int64_t kBlockDepth = 256;

// out = a bᵀ, for rows of at least one value. `workspace` holds kBlockRows * kBlockDepth values.
template <simd::Target>
void multiply(Matrix<const float> a, Matrix<const float> b, Matrix<float> out, float* workspace);
template <simd::Target>
void multiply(Matrix<const double> a, Matrix<const double> b, Matrix<double> out,
              double* workspace);

}  // namespace pylsaspk::products
