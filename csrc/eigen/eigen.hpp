// Batched truncated SVD: the leading singular values and right singular vectors of many small
// matrices F, computed as the top eigenpairs of FᵀF with one matrix in each SIMD lane. No operation
// crosses lanes, so the result for a matrix does not depend on the other matrices in the batch.
#pragma once

#include <cstdint>

#include "simd/target.hpp"

namespace pylsaspk::eigen {

// Matrix m is rows [offsets[m], offsets[m + 1]) of `values`. Each matrix has at least one row.
template <class T>
struct Matrices {
  const T* values;
  const std::int64_t* offsets;
  std::int64_t count;
  int width;
};

struct Results {
  int rank;         // at most the width
  double* values;   // (count, rank), descending; zero beyond the numerical rank
  double* vectors;  // (count, rank, width), of unit length; zero if the singular value is zero
  // (count). False if the error bound exceeds kTolerance, for example when singular values are
  // clustered or far below the largest. The caller must then fall back to LAPACK.
  bool* is_accurate;
};

// The maximum error of a vector that is reported as accurate. The typical error is about 1e-14.
constexpr double kTolerance = 1e-9;

template <simd::Target>
void decompose(Matrices<float> matrices, Results results);
template <simd::Target>
void decompose(Matrices<double> matrices, Results results);

}  // namespace pylsaspk::eigen
