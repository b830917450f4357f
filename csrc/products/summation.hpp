// The summation order of a dot product. Only for *.simd.cpp files, which must include it first.
//
// Term k is added to partial sum k % 16 with a fused multiply-add. The last width % 16 terms go to
// the last partial sums instead, as if by a final vector load that overlaps the previous one. The
// partial sums are then added pairwise at strides 8, 4, 2 and 1. Rows of fewer than 16 values use
// one sum. Results are thus bit-identical on AVX2, AVX-512 and NEON; SSE2 has no fused
// multiply-add, and differs by rounding.
#pragma once

// Only multiply_add may fuse: the compiler's own choice would differ between kernels.
#ifdef __clang__
#pragma clang fp contract(off)
#else
#pragma GCC optimize("fp-contract=off")
#endif

#include "products/rows.hpp"
#include "simd/operations.hpp"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace pylsaspk::products {
namespace {

constexpr int kPartialSums = 16;

// Returns a * b + c, for scalars or vectors of T.
template <class T, class V>
[[gnu::always_inline]] inline V multiply_add(V a, V b, V c) {
#if defined(__FMA__) || defined(__aarch64__)
  constexpr bool kIsFloat = sizeof(T) == sizeof(float);
  if constexpr (std::is_same_v<V, T>) {
    return kIsFloat ? __builtin_fmaf(a, b, c) : __builtin_fma(a, b, c);
#ifdef __aarch64__
  } else if constexpr (kIsFloat) {
    return V(vfmaq_f32(float32x4_t(c), float32x4_t(a), float32x4_t(b)));
  } else {
    return V(vfmaq_f64(float64x2_t(c), float64x2_t(a), float64x2_t(b)));
#else
  } else if constexpr (kIsFloat) {
    return PYLSASPK_X86(fmadd_ps, a, b, c);
  } else {
    return PYLSASPK_X86(fmadd_pd, a, b, c);
#endif
  }
#else
  return a * b + c;
#endif
}

template <class T>
[[gnu::always_inline]] inline T get_offset(const Rows<T>& rows, std::int64_t row) {
  return rows.offsets ? rows.offsets[row] : T(0);
}

}  // namespace
}  // namespace pylsaspk::products
