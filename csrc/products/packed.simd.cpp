// The scores of all pairs, as a blocked matrix product with the summation order of summation.hpp.
//
// Each score has its own vector lane. Packing reorders the columns so that the terms of each
// partial sum are consecutive, and the micro-kernel computes one partial sum after another.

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

// A tile of accumulators fills three quarters of the vector registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = simd::kTarget == simd::Target::avx512 ? 4 : 2;
// Sizes of the packed blocks: a's is read from the L3 cache and b's from the L2 cache.
constexpr int64_t kBlockBytesA = 1 << 20, kBlockBytesB = 192 << 10;

// The column order of packed panels. Partial sums come in bit-reversed order (0, 8, 4, 12, ...),
// which makes neighbors of those that are added to each other.
struct ColumnOrder {
  explicit ColumnOrder(int64_t width) : sum_count(width < kPartialSums ? 1 : kPartialSums) {
    int64_t* const positions = packed_columns.reserve(width);
    const int64_t tail_start = width - width % sum_count;
    int64_t position = 0;
    for (int n = 0; n < sum_count; ++n) {
      const int sum = (n & 1) << 3 | (n & 2) << 1 | (n & 4) >> 1 | (n & 8) >> 3;
      const int64_t start = position, tail_column = width - sum_count + sum;
      for (int64_t k = sum; k < tail_start; k += sum_count) positions[k] = position++;
      if (tail_column >= tail_start) positions[tail_column] = position++;
      term_counts[n] = position - start;
    }
  }

  const int sum_count;
  int64_t term_counts[kPartialSums];
  simd::Buffer<int64_t> packed_columns;
};

// A panel holds kVectors vectors for each column, with a row in each lane, and then as many for
// the scales and for the offsets.
template <int kVectors, class T>
constexpr int64_t get_panel_size(int64_t width) {
  return (width + 2) * kVectors * kLanes<T>;
}

// Packs the rows from `first_row` on. Lanes past the end of the matrix repeat its last row.
template <int kVectors, class T>
void pack_panel(const Rows<T>& rows, int64_t first_row, const ColumnOrder& order, T* panel) {
  constexpr int kStride = kVectors * kLanes<T>;
  const int64_t width = rows.width, *const positions = order.packed_columns.data();
  for (int v = 0; v < kVectors; ++v, panel += kLanes<T>) {
    const T* values[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const int64_t row = simd::lesser(first_row + v * kLanes<T> + lane, rows.count - 1);
      values[lane] = rows.values + row * width;
      panel[width * kStride + lane] = rows.scales[row];
      panel[(width + 1) * kStride + lane] = get_offset(rows, row);
    }
    int64_t k = 0;
    for (; k + kLanes<T> <= width; k += kLanes<T>) {
      Vector<T> square[kLanes<T>];
#pragma GCC unroll 16
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        square[lane] = load(values[lane] + k);
        __builtin_prefetch(values[lane] + k + kLanes<T> * width);
      }
      simd::transpose<T>(square);
#pragma GCC unroll 16
      for (int n = 0; n < kLanes<T>; ++n)
        simd::store(panel + positions[k + n] * kStride, square[n]);
    }
    for (; k < width; ++k) {
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        panel[positions[k] * kStride + lane] = values[lane][k];
      }
    }
  }
}

template <class T>
constexpr int kVectorsA = (kTileRows + kLanes<T> - 1) / kLanes<T>;

// Calls visit(r, v) for each accumulator. Full unrolling keeps them in registers.
template <int kVectors>
[[gnu::always_inline]] inline void for_each_accumulator(auto visit) {
#pragma GCC unroll 6
  for (int r = 0; r < kTileRows; ++r) {
#pragma GCC unroll 4
    for (int v = 0; v < kVectors; ++v) visit(r, v);
  }
}

// Writes the full tile of scores of two panels, with rows `stride` values apart.
template <int kVectors, class T>
[[gnu::noinline]] void score_tile(const T* a, const T* b, const ColumnOrder& order, T* scores,
                                  int64_t stride) {
  constexpr int kStrideA = kVectorsA<T> * kLanes<T>, kStrideB = kVectors * kLanes<T>;
  // pending[level] is a sum of 2^level partial sums that awaits its sibling in the tree.
  Vector<T> sums[kTileRows][kVectors], pending[4][kTileRows][kVectors];
  for_each_accumulator<kVectors>(
      [&](int r, int v) { __builtin_prefetch(scores + r * stride + v * kLanes<T>, 1); });
  for (int n = 0;; ++n) {
    for_each_accumulator<kVectors>([&](int r, int v) { sums[r][v] = Vector<T>{}; });
    const T* const end = b + order.term_counts[n] * kStrideB;
    do {
      for_each_accumulator<kVectors>([&](int r, int v) {
        sums[r][v] = multiply_add<T>(simd::broadcast(a[r]), load(b + v * kLanes<T>), sums[r][v]);
      });
      a += kStrideA, b += kStrideB;
    } while (b != end);
    int level = 0;
    for (; n >> level & 1; ++level) {
      for_each_accumulator<kVectors>([&](int r, int v) { sums[r][v] += pending[level][r][v]; });
    }
    if (n + 1 == order.sum_count) break;
    for_each_accumulator<kVectors>([&](int r, int v) { pending[level][r][v] = sums[r][v]; });
  }
  for_each_accumulator<kVectors>([&](int r, int v) {
    const Vector<T> scales = a[r] * load(b + v * kLanes<T>);
    const Vector<T> offsets = a[kStrideA + r] + load(b + kStrideB + v * kLanes<T>);
    simd::store(scores + r * stride + v * kLanes<T>, sums[r][v] * scales + offsets);
  });
}

template <int kVectors, class T>
void score_blocks(const Rows<T>& a, const Rows<T>& b, Matrix<T> scores) {
  constexpr int kTileColumns = kVectors * kLanes<T>;
  const ColumnOrder order(a.width);
  const int64_t size_a = get_panel_size<kVectorsA<T>, T>(a.width);
  const int64_t size_b = get_panel_size<kVectors, T>(a.width);
  const int64_t block_rows = simd::greater(kBlockBytesA / sizeof(T) / size_a, 16) * kTileRows;
  const int64_t block_columns = simd::greater(kBlockBytesB / sizeof(T) / size_b, 1) * kTileColumns;
  simd::Buffer<T> panels_a, panels_b;
  panels_a.reserve((simd::lesser(block_rows, a.count) / kTileRows + 1) * size_a);
  panels_b.reserve((simd::lesser(block_columns, b.count) / kTileColumns + 1) * size_b);

  for (int64_t top = 0; top < a.count; top += block_rows) {
    const int64_t bottom = simd::lesser(top + block_rows, a.count);
    for (int64_t left = 0; left < b.count; left += block_columns) {
      const int64_t right = simd::lesser(left + block_columns, b.count);
      T* panel_a = panels_a.data();
      for (int64_t row = top; row < bottom; row += kTileRows, panel_a += size_a) {
        // Each panel is packed just before its first use, and so is still in the cache.
        if (left == 0) pack_panel<kVectorsA<T>>(a, row, order, panel_a);
        T* panel_b = panels_b.data();
        for (int64_t column = left; column < right; column += kTileColumns, panel_b += size_b) {
          if (row == top && (top == 0 || b.count > block_columns)) {
            pack_panel<kVectors>(b, column, order, panel_b);
          }
          T* const out = scores.values + row * scores.stride + column;
          const int64_t row_count = simd::lesser(kTileRows, bottom - row);
          const int64_t column_count = simd::lesser(kTileColumns, right - column);
          if (row_count == kTileRows && column_count == kTileColumns) {
            score_tile<kVectors>(panel_a, panel_b, order, out, scores.stride);
            continue;
          }
          T tile[kTileRows * kTileColumns];
          score_tile<kVectors>(panel_a, panel_b, order, tile, kTileColumns);
          for (int64_t r = 0; r < row_count; ++r) {
            std::memcpy(out + r * scores.stride, tile + r * kTileColumns, column_count * sizeof(T));
          }
        }
      }
    }
  }
}

}  // namespace

template <simd::Target kTarget, class T>
void score_packed(Rows<T> a, Rows<T> b, Matrix<T> scores) {
  const auto kernel = b.count <= 2 * kLanes<T> ? score_blocks<2, T> : score_blocks<kTileVectors, T>;
  kernel(a, b, scores);
}

template void score_packed<simd::kTarget>(Rows<float>, Rows<float>, Matrix<float>);
template void score_packed<simd::kTarget>(Rows<double>, Rows<double>, Matrix<double>);

}  // namespace pylsaspk::products
