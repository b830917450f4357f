// Householder tridiagonalization, and the back-transformation of eigenvectors.
#pragma once

#include "eigen/types.hpp"

namespace pylsaspk::eigen {
namespace {

// Rows of one block share their loads of the vectors v, w and p.
constexpr int kBlockRows = 4;

// Adds to p = A v the terms of rows [block_start, block_start + kRows) of the lower triangle and of
// its transpose.
template <int kRows>
void multiply_rows(Symmetric a, int block_start, const Real* v, Real* p) {
  Real sums[kRows] = {}, block_v[kRows];
  for (int r = 0; r < kRows; ++r) block_v[r] = v[block_start + r];
  for (int j = 0; j < block_start; ++j) {
    Real transposed_sum = p[j];
    for (int r = 0; r < kRows; ++r) {
      const Real entry = a.row(block_start + r)[j];
      sums[r] += entry * v[j];
      transposed_sum += entry * block_v[r];
    }
    p[j] = transposed_sum;
  }
  for (int r = 0; r < kRows; ++r) {
    for (int c = 0; c < kRows; ++c) {
      sums[r] += (c < r ? a.row(block_start + r)[block_start + c]
                        : a.row(block_start + c)[block_start + r]) *
                 block_v[c];
    }
    p[block_start + r] = sums[r];
  }
}

// A -= v wᵀ + w vᵀ on rows [block_start, block_start + kRows).
template <int kRows>
void update_rows(Symmetric a, int block_start, const Real* v, const Real* w) {
  Real block_v[kRows], block_w[kRows];
  for (int r = 0; r < kRows; ++r) block_v[r] = v[block_start + r], block_w[r] = w[block_start + r];
  const auto update_column = [&](int j, int first_row) {
    const Real v_j = v[j], w_j = w[j];
    for (int r = first_row; r < kRows; ++r) {
      Real& entry = a.row(block_start + r)[j];
      entry = entry - block_v[r] * w_j - block_w[r] * v_j;
    }
  };
  for (int j = 0; j < block_start; ++j) update_column(j, 0);
  for (int c = 0; c < kRows; ++c) update_column(block_start + c, c);
}

Real dot(const Real* a, const Real* b, int size) {
  Real sum{};
  for (int k = 0; k < size; ++k) sum += a[k] * b[k];
  return sum;
}

// Replaces A with H A H on its first `size` rows, where H = I - factor v vᵀ.
void apply_reflection(Symmetric a, int size, const Real* v, Real factor, Real* w) {
  const int remainder_rows = size % kBlockRows;
  for (int i = 0; i < remainder_rows; ++i) multiply_rows<1>(a, i, v, w);
  for (int i = remainder_rows; i < size; i += kBlockRows) multiply_rows<kBlockRows>(a, i, v, w);
  const Real projection = factor * dot(w, v, size) / 2;
  for (int i = 0; i < size; ++i) w[i] = factor * (w[i] - projection * v[i]);
  for (int i = 0; i < remainder_rows; ++i) update_rows<1>(a, i, v, w);
  for (int i = remainder_rows; i < size; i += kBlockRows) update_rows<kBlockRows>(a, i, v, w);
}

// Eliminates the rows from last to first. Row i is overwritten with its Householder vector v and,
// on the diagonal, the factor of that reflection. `scratch` has a.size elements.
void tridiagonalize(Symmetric a, Tridiagonal t, Real* scratch) {
  for (int i = a.size - 1; i > 0; --i) {
    Real* v = a.row(i);
    const Real squared_norm = dot(v, v, i), norm = square_root(squared_norm), last = v[i - 1];
    t.diagonal[i] = v[i];
    t.off_diagonal[i] = last < 0 ? norm : -norm;  // the sign for which v[i - 1] does not cancel
    v[i - 1] -= t.off_diagonal[i];
    v[i] = squared_norm > 1e-200 ? 1 / (squared_norm + norm * absolute(last)) : Real{};
    apply_reflection(a, i, v, v[i], scratch);
  }
  t.diagonal[0] = a.entries[0];
  t.off_diagonal[0] = Real{};
}

// Transforms eigenvectors of the tridiagonal matrices to eigenvectors of the original matrices.
void back_transform(Symmetric reflections, Group* vectors) {
  for (int i = 1; i < reflections.size; ++i) {
    const Real* v = reflections.row(i);
    Group projections{};
    for (int k = 0; k < i; ++k) {
      for (int e = 0; e < kGroupSize; ++e) projections[e] += v[k] * vectors[k][e];
    }
    for (int e = 0; e < kGroupSize; ++e) projections[e] *= v[i];
    for (int k = 0; k < i; ++k) {
      const Real v_k = v[k];
      for (int e = 0; e < kGroupSize; ++e) vectors[k][e] -= projections[e] * v_k;
    }
  }
}

}  // namespace
}  // namespace pylsaspk::eigen
