// Types shared by the stages of the batched eigensolver.
#pragma once

#include "simd/buffer.hpp"
#include "simd/operations.hpp"

namespace pylsaspk::eigen {
namespace {

using simd::absolute;
using simd::broadcast;
using simd::Buffer;
using simd::lesser;
using simd::minimum;
using simd::round_up;
using simd::square_root;

// A Real holds one scalar from each of kLanes matrices. A Mask is a lane-wise comparison result.
using Real = simd::Vector<double>;
using Mask = decltype(Real{} < Real{});
constexpr int kLanes = simd::kLanes<double>;

// Number of eigenvectors computed together, which hides the latency of their dependency chains.
constexpr int kGroupSize = 5;
using Group = Real[kGroupSize];

// Symmetric matrices, stored as packed lower triangles in row-major order.
struct Symmetric {
  Real* entries;
  int size;

  Real* row(int i) const { return entries + i * (i + 1) / 2; }
};

// off_diagonal[i] is entry (i, i - 1), and off_diagonal[0] is zero.
struct Tridiagonal {
  Real* diagonal;
  Real* off_diagonal;
  int size;
};

}  // namespace
}  // namespace pylsaspk::eigen
