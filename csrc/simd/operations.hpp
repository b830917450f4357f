// Operations missing from the GCC and Clang vector extensions. Only for *.simd.cpp files.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#include "simd/vector.hpp"

#ifdef __AVX2__
#include <immintrin.h>
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

// Calls the x86 intrinsic `name` at the width of Vector. The masked AVX-512 forms compile to the
// same instructions as the unmasked ones, for which GCC 12 emits spurious warnings.
#if defined(__AVX512F__)
#define PYLSASPK_X86(name, ...) _mm512_maskz_##name(-1, __VA_ARGS__)
#elif defined(__AVX2__)
#define PYLSASPK_X86(name, ...) _mm256_##name(__VA_ARGS__)
#elif defined(__SSE2__)
#define PYLSASPK_X86(name, ...) _mm_##name(__VA_ARGS__)
#endif

namespace pylsaspk::simd {
namespace {

template <class T>
constexpr T kInfinity = __builtin_inf();

// The signed integer with the size of T, so that vectors of both types have equal lane counts.
template <class T>
using Integer = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;

constexpr int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
constexpr int64_t greater(int64_t a, int64_t b) { return a > b ? a : b; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return (count + unit - 1) / unit * unit; }

#ifdef PYLSASPK_X86
inline Vector<float> minimum(Vector<float> a, Vector<float> b) {
  return PYLSASPK_X86(min_ps, a, b);
}
inline Vector<double> minimum(Vector<double> a, Vector<double> b) {
  return PYLSASPK_X86(min_pd, a, b);
}
inline Vector<float> square_root(Vector<float> a) { return PYLSASPK_X86(sqrt_ps, a); }
inline Vector<double> square_root(Vector<double> a) { return PYLSASPK_X86(sqrt_pd, a); }
#else
template <class V>
inline V minimum(V a, V b) {
  return a < b ? a : b;
}
template <class V>
inline V square_root(V a) {
  for (unsigned lane = 0; lane < sizeof a / sizeof a[0]; ++lane) a[lane] = __builtin_sqrt(a[lane]);
  return a;
}
#endif

template <class V>
inline V absolute(V a) {
  using Bits = decltype(a < a);
  return V(Bits(a) & ~Bits(-V{}));
}

// Selects `a` in the lanes where the comparison result `mask` is true, and `b` elsewhere.
template <class Mask, class V>
[[gnu::always_inline]] inline V blend(Mask mask, V a, V b) {
#if defined(__SSE2__) && !defined(__AVX2__)
  // SSE2 has no 64-bit integer comparison, and GCC 12 fails to compile a select that needs one.
  asm("" : "+x"(mask));
  return V((mask & Mask(a)) | (~mask & Mask(b)));
#else
  return mask ? a : b;
#endif
}

// Lane k of the result is lane `Source{}(k)` of the concatenation of a and b.
template <class V, class Source>
inline V shuffle(V a, V b, Source) {
  return [&]<int... k>(std::integer_sequence<int, k...>) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, Source{}(k)...);
#else
    return __builtin_shuffle(a, b, decltype(a < b){Source{}(k)...});
#endif
  }(std::make_integer_sequence<int, sizeof a / sizeof a[0]>{});
}

// Horizontal reduction: reduces all lanes of `values` to a scalar with `combine`.
template <int kHalf = 1, class V>
inline auto fold(V values, auto combine) {
  values = combine(values, shuffle(values, values, [](int k) { return k ^ kHalf; }));
  if constexpr (2 * kHalf < sizeof values / sizeof values[0]) {
    return fold<2 * kHalf>(values, combine);
  } else {
    return values[0];
  }
}

// Returns an integer whose bit k says whether a[k] <= b[k].
inline unsigned compare_at_most(Vector<float> a, Vector<float> b) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
#elif defined(PYLSASPK_X86)
  return PYLSASPK_X86(movemask_ps, Vector<float>(a <= b));
#else
  return fold((a <= b) & Vector<int32_t>{1, 2, 4, 8},
              [](auto first, auto second) { return first | second; });
#endif
}

// Returns whether a[k] <= b[k] in any lane k.
template <class V>
inline bool any_at_most(V a, V b) {
#if defined(__AVX512F__)
  if constexpr (sizeof a[0] == 4) {
    return compare_at_most(a, b);
  } else {
    return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
  }
#elif defined(PYLSASPK_X86)
  return PYLSASPK_X86(movemask_ps, Vector<float>(a <= b));
#else
  return fold(a <= b, [](auto first, auto second) { return first | second; });
#endif
}

// Loads kLanes<float> values and converts them to float.
template <class T>
inline Vector<float> load_as_floats(const T* from) {
  typedef T Wide __attribute__((vector_size(kLanes<float> * sizeof(T))));
  Wide values;
  std::memcpy(&values, from, sizeof values);
  return __builtin_convertvector(values, Vector<float>);
}

// Transposes kLanes<T> vectors in place, by swapping off-diagonal blocks of size 1, 2, 4, ...
template <class T, int kBlock = 1>
[[gnu::always_inline]] inline void transpose(Vector<T>* square) {
#pragma GCC unroll 16
  for (int row = 0; row < kLanes<T>; ++row) {
    if (row & kBlock) continue;
    const Vector<T> a = square[row], b = square[row + kBlock];
    square[row] = shuffle(a, b, [](int k) { return k & kBlock ? kLanes<T> + k - kBlock : k; });
    square[row + kBlock] =
        shuffle(a, b, [](int k) { return k & kBlock ? kLanes<T> + k : k + kBlock; });
  }
  if constexpr (2 * kBlock < kLanes<T>) transpose<T, 2 * kBlock>(square);
}

}  // namespace
}  // namespace pylsaspk::simd
