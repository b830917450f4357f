// clang-format off
#include "products/summation.hpp"
// clang-format on

#include "simd/buffer.hpp"

namespace pylsaspk::products {
namespace {

using simd::kLanes;
using simd::load;
using simd::Vector;
using std::int64_t;

constexpr int kCacheLineBytes = 64;
constexpr int kPrefetchPairs = 6;
constexpr int kPrefetchBytes = 4096;
constexpr int64_t kL1BlockBytes = 24 << 10, kL2BlockBytes = 192 << 10;
// An unaligned 64-bit load holds at least this many consecutive bits of a mask.
constexpr int64_t kBitsPerLoad = 56;
// Above this fraction of a mask's entries, scoring all of them is faster than selecting them.
constexpr double kMaxMaskDensity = 0.6;

// The number of dot products that are computed together, in at most eight vector registers.
template <class T>
constexpr int kGroupSize = simd::lesser(4, 8 * kLanes<T> / kPartialSums);

// Adds the upper half of the lanes to the lower half until one lane is left.
template <class T, class V>
[[gnu::always_inline]] inline T sum_lanes(V sums) {
  if constexpr (sizeof sums == 2 * sizeof(T)) {
    return sums[0] + sums[1];
  } else {
    typedef T Half __attribute__((vector_size(sizeof sums / 2)));
    Half halves[2];
    std::memcpy(halves, &sums, sizeof sums);
    return sum_lanes<T>(halves[0] + halves[1]);
  }
}

// Sets out[n] to the dot product of a[n] and b[n]. Calls prefetch(n, k) once for each cache line of
// columns k, so that prefetches of later rows are spread over the arithmetic.
template <int kCount, class T>
[[gnu::always_inline]] inline void compute_dots(const T* const* a, const T* const* b, int64_t width,
                                                T* out, auto prefetch) {
  if (width < kPartialSums) {
    T sums[kCount] = {};
    for (int64_t k = 0; k < width; ++k) {
      for (int n = 0; n < kCount; ++n) sums[n] = multiply_add<T>(a[n][k], b[n][k], sums[n]);
    }
    for (int n = 0; n < kCount; ++n) out[n] = sums[n];
    return;
  }
  constexpr int kVectors = kPartialSums / kLanes<T>;
  Vector<T> sums[kCount][kVectors] = {};
  for (int64_t start = 0; start + kPartialSums <= width; start += kPartialSums) {
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const int64_t k = start + v * kLanes<T>;
#pragma GCC unroll 4
      for (int n = 0; n < kCount; ++n) {
        if (v * simd::kVectorBytes % kCacheLineBytes == 0) prefetch(n, k);
        sums[n][v] = multiply_add<T>(load(a[n] + k), load(b[n] + k), sums[n][v]);
      }
    }
  }
  if (const int tail_length = width % kPartialSums) {
    static constexpr T kDistanceToEnd[] = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
#pragma GCC unroll 8
    for (int v = 0; v < kVectors; ++v) {
      const int64_t k = width - kPartialSums + v * kLanes<T>;
      const auto is_tail = load(kDistanceToEnd + v * kLanes<T>) < T(tail_length);
#pragma GCC unroll 4
      for (int n = 0; n < kCount; ++n) {
        const Vector<T> factors = is_tail ? load(a[n] + k) : Vector<T>{};
        sums[n][v] = multiply_add<T>(factors, load(b[n] + k), sums[n][v]);
      }
    }
  }
#pragma GCC unroll 4
  for (int n = 0; n < kCount; ++n) {
#pragma GCC unroll 4
    for (int half = kVectors / 2; half > 0; half /= 2) {
#pragma GCC unroll 4
      for (int v = 0; v < half; ++v) sums[n][v] += sums[n][v + half];
    }
    out[n] = sum_lanes<T>(sums[n][0]);
  }
}

constexpr auto skip_prefetch = [](int, int64_t) {};

// Calls visit.operator()<kCount>(start) on groups that cover [0, count).
template <int kSize>
[[gnu::always_inline]] inline void for_each_group(int64_t count, auto visit) {
  static_assert(kSize <= 4);
  int64_t start = 0;
  for (; start + kSize <= count; start += kSize) visit.template operator()<kSize>(start);
  if (kSize > 2 && start + 2 <= count) visit.template operator()<2>(start), start += 2;
  if (start < count) visit.template operator()<1>(start);
}

template <class T>
bool is_zero_row(const T* row, int64_t width) {
  bool is_zero = true;
  for (int64_t k = 0; k < width; ++k) is_zero &= row[k] == 0;
  return is_zero;
}

// compute_norms for the kCount rows that start at `values`.
template <int kCount, class T>
[[gnu::always_inline]] inline bool compute_group_norms(const T* values, int64_t width,
                                                       double* norms, T* scales) {
  // The fourth root of the largest T, so that products of norms and of scales stay in range.
  constexpr double kMaxNorm = sizeof(T) == sizeof(float) ? 0x1p32 : 0x1p256;
  const T* rows[kCount];
  for (int n = 0; n < kCount; ++n) rows[n] = values + n * width;
  T squares[kCount];
  const int64_t prefetch_offset = simd::greater(kCount * width, kPrefetchBytes / sizeof(T));
  compute_dots<kCount>(rows, rows, width, squares, [&](int n, int64_t k) {
    __builtin_prefetch(rows[n] + k + prefetch_offset);
  });
  bool is_valid = true;
  for (int n = 0; n < kCount; ++n) {
    const T norm = __builtin_sqrt(squares[n]);
    norms[n] = norm;
    scales[n] = 1 / norm;
    if (!(norm > 1 / kMaxNorm && norm < kMaxNorm)) [[unlikely]] {
      const bool is_zero = is_zero_row(rows[n], width);
      scales[n] = is_zero ? 0 : __builtin_nan("");
      is_valid &= is_zero;
    }
  }
  return is_valid;
}

template <class T>
[[gnu::always_inline]] inline T compute_score(T dot, const Rows<T>& a, int64_t row_a,
                                              const Rows<T>& b, int64_t row_b) {
  return dot * (a.scales[row_a] * b.scales[row_b]) + (get_offset(a, row_a) + get_offset(b, row_b));
}

// Returns `count` <= kBitsPerLoad bits of `mask`, from bit `index` on.
inline std::uint64_t load_bits(BitMask mask, int64_t index, int64_t count) {
  const std::uint64_t bit = mask.first_bit + index;
  std::uint64_t bits;
  std::memcpy(&bits, mask.bytes + bit / 8, sizeof bits);
  return bits >> bit % 8 & ((std::uint64_t{1} << count) - 1);
}

// Copies `count` rows to `buffer` with a stride of whole vectors, so that every load is aligned.
template <class T>
const T* copy_aligned(const T* values, int64_t count, int64_t width, simd::Buffer<T>& buffer) {
  const int64_t stride = simd::round_up(width, kLanes<T>);
  T* const copy = buffer.reserve(count * stride);
  for (int64_t row = 0; row < count; ++row) {
    std::memcpy(copy + row * stride, values + row * width, width * sizeof(T));
  }
  return copy;
}

}  // namespace

template <simd::Target kTarget, class T>
bool RowKernels<kTarget, T>::compute_norms(Rows<T> rows, double* norms, T* scales) {
  bool is_valid = true;
  for_each_group<kGroupSize<T>>(rows.count, [&]<int kCount>(int64_t row) {
    const T* values = rows.values + row * rows.width;
    is_valid &= compute_group_norms<kCount>(values, rows.width, norms + row, scales + row);
  });
  return is_valid;
}

template <simd::Target kTarget, class T>
void RowKernels<kTarget, T>::score_pairs(Rows<T> a, Rows<T> b, const Pair* pairs, int64_t count,
                                         T* scores) {
  // The loop is bound by cache misses, and larger groups only add to the pointers in registers.
  for_each_group<simd::lesser(2, kGroupSize<T>)>(count, [&]<int kCount>(int64_t start) {
    const T *left[kCount], *right[kCount], *next_left[kCount], *next_right[kCount];
    for (int n = 0; n < kCount; ++n) {
      const Pair next = pairs[simd::lesser(start + n + kPrefetchPairs, count - 1)];
      left[n] = a.values + pairs[start + n].row_a * a.width;
      right[n] = b.values + pairs[start + n].row_b * a.width;
      next_left[n] = a.values + next.row_a * a.width;
      next_right[n] = b.values + next.row_b * a.width;
      __builtin_prefetch(a.scales + next.row_a);
      __builtin_prefetch(scores + next.output_index, 1);
    }
    const auto prefetch = [&](int n, int64_t k) {
      __builtin_prefetch(next_left[n] + k);
      __builtin_prefetch(next_right[n] + k);
    };
    T dots[kCount];
    compute_dots<kCount>(left, right, a.width, dots, prefetch);
    for (int n = 0; n < kCount; ++n) {
      prefetch(n, a.width - 1);
      const auto [row_a, row_b, output_index] = pairs[start + n];
      scores[output_index] = compute_score(dots[n], a, row_a, b, row_b);
    }
  });
}

template <simd::Target kTarget, class T>
void RowKernels<kTarget, T>::score_row(Rows<T> a, int64_t row_a, Rows<T> b,
                                       const std::uint32_t* rows_b, int64_t count, T* scores) {
  // A group shares the loads of a's row, and its cache misses overlap.
  for_each_group<kGroupSize<T>>(count, [&]<int kCount>(int64_t start) {
    const T *left[kCount], *right[kCount];
    for (int n = 0; n < kCount; ++n) {
      left[n] = a.values + row_a * a.width;
      right[n] = b.values + rows_b[start + n] * a.width;
    }
    T dots[kCount];
    compute_dots<kCount>(left, right, a.width, dots, skip_prefetch);
    for (int n = 0; n < kCount; ++n) {
      scores[start + n] = compute_score(dots[n], a, row_a, b, rows_b[start + n]);
    }
  });
}

template <simd::Target kTarget, class T>
bool RowKernels<kTarget, T>::score_masked(Rows<T> a, Rows<T> b, BitMask mask, Matrix<T> scores) {
  int64_t set_count = 0;
  for (int64_t row = 0; row < a.count; ++row) {
    for (int64_t column = 0; column < b.count; column += kBitsPerLoad) {
      const int64_t count = simd::lesser(kBitsPerLoad, b.count - column);
      set_count += __builtin_popcountll(load_bits(mask, row * scores.stride + column, count));
    }
  }
  if (set_count > kMaxMaskDensity * a.count * b.count) return false;

  // A block of b stays in the L1 cache while a block of a streams from the L2 cache. If too few
  // rows fit to fill the groups, b is read from the L2 cache as well.
  const int64_t width = a.width, padded_width = simd::round_up(width, kLanes<T>);
  const int64_t rows_in_l1 = kL1BlockBytes / sizeof(T) / padded_width;
  const int64_t block_columns = simd::lesser(rows_in_l1 < 16 ? 48 : rows_in_l1, kBitsPerLoad);
  const int64_t block_rows = simd::greater(kL2BlockBytes / sizeof(T) / width, 64);
  simd::Buffer<T> buffer;
  for (int64_t top = 0; top < a.count; top += block_rows) {
    const int64_t bottom = simd::lesser(top + block_rows, a.count);
    for (int64_t first = 0; first < b.count; first += block_columns) {
      const int64_t column_count = simd::lesser(block_columns, b.count - first);
      const T* const block = copy_aligned(b.values + first * width, column_count, width, buffer);
      for (int64_t row = top; row < bottom; ++row) {
        T* const out = scores.values + row * scores.stride + first;
        __builtin_prefetch(out + 2 * scores.stride, 1);
        std::uint64_t bits = load_bits(mask, row * scores.stride + first, column_count);
        for_each_group<kGroupSize<T>>(__builtin_popcountll(bits), [&]<int kCount>(int64_t) {
          const T *left[kCount], *right[kCount];
          int columns[kCount];
          for (int n = 0; n < kCount; ++n, bits &= bits - 1) {
            columns[n] = __builtin_ctzll(bits);
            left[n] = a.values + row * width;
            right[n] = block + columns[n] * padded_width;
          }
          T dots[kCount];
          compute_dots<kCount>(left, right, width, dots, skip_prefetch);
          for (int n = 0; n < kCount; ++n) {
            out[columns[n]] = compute_score(dots[n], a, row, b, first + columns[n]);
          }
        });
      }
    }
  }
  return true;
}

template <simd::Target kTarget, class T>
bool RowKernels<kTarget, T>::score_streaming(Rows<T> a, Rows<T> b, Matrix<T> scores) {
  const bool is_a_shorter = a.count <= b.count, computes_scales = !a.scales;
  const Rows<T> queries = is_a_shorter ? a : b, stream = is_a_shorter ? b : a;
  const int64_t width = a.width;
  const int64_t query_stride = is_a_shorter ? scores.stride : 1;
  const int64_t stream_stride = is_a_shorter ? 1 : scores.stride;

  const int64_t padded_width = simd::round_up(width, kLanes<T>);
  simd::Buffer<T> buffer;
  const T* const query_values = copy_aligned(queries.values, queries.count, width, buffer);
  double norms[kMinPackedRows];
  T computed_scales[kMinPackedRows];
  bool is_valid = !computes_scales || compute_norms(queries, norms, computed_scales);
  const T* const query_scales = computes_scales ? computed_scales : queries.scales;

  for_each_group<kGroupSize<T>>(stream.count, [&]<int kCount>(int64_t start) {
    const T *left[kCount], *right[kCount];
    T scales[kCount], offsets[kCount], dots[kCount];
    for (int n = 0; n < kCount; ++n) {
      right[n] = stream.values + (start + n) * width;
      offsets[n] = get_offset(stream, start + n);
      if (!computes_scales) scales[n] = stream.scales[start + n];
    }
    if (computes_scales) is_valid &= compute_group_norms<kCount>(right[0], width, norms, scales);
    for (int64_t query = 0; query < queries.count; ++query) {
      for (int n = 0; n < kCount; ++n) left[n] = query_values + query * padded_width;
      if (query == 0 && !computes_scales) {
        compute_dots<kCount>(left, right, width, dots, [&](int n, int64_t k) {
          __builtin_prefetch(right[n] + k + kCount * width);
        });
      } else {
        compute_dots<kCount>(left, right, width, dots, skip_prefetch);
      }
      const T scale = query_scales[query], offset = get_offset(queries, query);
      T* const out = scores.values + query * query_stride + start * stream_stride;
      for (int n = 0; n < kCount; ++n) {
        out[n * stream_stride] = dots[n] * (scale * scales[n]) + (offset + offsets[n]);
      }
    }
  });
  return is_valid;
}

template struct RowKernels<simd::kTarget, float>;
template struct RowKernels<simd::kTarget, double>;

}  // namespace pylsaspk::products
