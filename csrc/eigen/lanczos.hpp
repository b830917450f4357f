// Lanczos iteration with full reorthogonalization, for a symmetric tridiagonal matrix plus a
// low-rank update.
#pragma once

#include <cstdint>

#include "simd/target.hpp"

namespace pylsaspk::eigen {

// The matrix T + sum over r of coefficients[r] u_r u_rᵀ, where u_r is row r of `updates`.
struct UpdatedTridiagonal {
  const double* diagonal;      // (size)
  const double* off_diagonal;  // (size - 1)
  std::int64_t size;
  const double* updates;       // (update_count, size)
  const double* coefficients;  // (update_count)
  std::int64_t update_count;
};

struct Lanczos {
  // Orthonormal rows: `locked_count` vectors that the caller deflates from the matrix, then one
  // Lanczos vector per step, then the next Lanczos vector.
  double* basis;
  std::int64_t locked_count;
  // (steps, 2): the diagonal and the off-diagonal of the matrix projected on the Lanczos vectors.
  double* projection;
};

// Runs steps [first_step, last_step). Step 0 starts from a fixed pseudo-random vector, and so does
// the step after a breakdown. Requires locked_count + last_step <= matrix.size.
template <simd::Target>
void extend_lanczos(UpdatedTridiagonal matrix, Lanczos lanczos, std::int64_t first_step,
                    std::int64_t last_step);

}  // namespace pylsaspk::eigen
