// Each entry has its own vector lane and sums its terms in order, kBlockDepth at a time, so neither
// its position in a tile nor the tile's shape affects its rounding.
#include "products/products.hpp"

#include "simd/operations.hpp"

namespace pylsaspk::products {
namespace {

using simd::kLanes;
using simd::Vector;
using std::int64_t;

// A tile of accumulators fills three quarters of the vector registers.
constexpr int kTileRows = 6;
constexpr int kTileVectors = simd::kTarget == simd::Target::avx512 ? 4 : 2;

template <class T>
Matrix<T> get_block(Matrix<T> matrix, int64_t row, int64_t rows, int64_t column, int64_t columns) {
  return {matrix.values + row * matrix.stride + column, simd::lesser(rows, matrix.rows - row),
          simd::lesser(columns, matrix.columns - column), matrix.stride};
}

// Clamps `row` to the last row. The results of such padding rows are discarded.
template <class T>
const T* get_clamped_row(Matrix<const T> matrix, int64_t row) {
  return matrix.values + simd::lesser(row, matrix.rows - 1) * matrix.stride;
}

template <int kVectors, class T>
void pack_panel(Matrix<const T> b, T* panel) {
  for (int v = 0; v < kVectors; ++v) {
    const T* rows[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane)
      rows[lane] = get_clamped_row(b, v * kLanes<T> + lane);
    for (int64_t k = 0; k < b.columns; ++k) {
      T* destination = panel + (k * kVectors + v) * kLanes<T>;
      for (int lane = 0; lane < kLanes<T>; ++lane) destination[lane] = rows[lane][k];
    }
  }
}

template <int kVectors, class T>
void multiply_tile(Matrix<const T> a, const T* panel, Matrix<T> out, bool accumulate) {
  const T* rows[kTileRows];
  for (int r = 0; r < kTileRows; ++r) rows[r] = get_clamped_row(a, r);
  Vector<T> sums[kTileRows][kVectors] = {};
  for (int64_t k = 0; k < a.columns; ++k) {
    for (int r = 0; r < kTileRows; ++r) {
      for (int v = 0; v < kVectors; ++v) {
        sums[r][v] += rows[r][k] * simd::load(panel + (k * kVectors + v) * kLanes<T>);
      }
    }
  }
  for (int64_t r = 0; r < out.rows; ++r) {
    T* destination = out.values + r * out.stride;
    int64_t c = 0;
    for (; c + kLanes<T> <= out.columns; c += kLanes<T>) {
      const Vector<T> sum = sums[r][c / kLanes<T>];
      simd::store(destination + c, accumulate ? simd::load(destination + c) + sum : sum);
    }
    for (; c < out.columns; ++c) {
      const T sum = sums[r][c / kLanes<T>][c % kLanes<T>];
      destination[c] = accumulate ? destination[c] + sum : sum;
    }
  }
}

template <int kVectors, class T>
void multiply_block(Matrix<const T> a, Matrix<const T> b, Matrix<T> out, bool accumulate,
                    T* panels) {
  constexpr int kWidth = kVectors * kLanes<T>;
  static_assert(kBlockRows % kWidth == 0);
  const int64_t depth = a.columns;
  for (int64_t c = 0; c < b.rows; c += kWidth) {
    pack_panel<kVectors>(get_block(b, c, kWidth, 0, depth), panels + c * depth);
  }
  for (int64_t r = 0; r < a.rows; r += kTileRows) {
    for (int64_t c = 0; c < b.rows; c += kWidth) {
      multiply_tile<kVectors>(get_block(a, r, kTileRows, 0, depth), panels + c * depth,
                              get_block(out, r, kTileRows, c, kWidth), accumulate);
    }
  }
}

template <class T>
void multiply_blocks(Matrix<const T> a, Matrix<const T> b, Matrix<T> out, T* workspace) {
  for (int64_t c = 0; c < b.rows; c += kBlockRows) {
    const Matrix<T> sums = get_block(out, 0, a.rows, c, kBlockRows);
    const auto kernel =
        sums.columns <= 2 * kLanes<T> ? multiply_block<1, T> : multiply_block<kTileVectors, T>;
    for (int64_t k = 0; k < a.columns; k += kBlockDepth) {
      kernel(get_block(a, 0, a.rows, k, kBlockDepth), get_block(b, c, kBlockRows, k, kBlockDepth),
             sums, k > 0, workspace);
    }
  }
}

}  // namespace

template <>
void multiply<simd::kTarget>(Matrix<const float> a, Matrix<const float> b, Matrix<float> out,
                             float* workspace) {
  multiply_blocks(a, b, out, workspace);
}

template <>
void multiply<simd::kTarget>(Matrix<const double> a, Matrix<const double> b, Matrix<double> out,
                             double* workspace) {
  multiply_blocks(a, b, out, workspace);
}

}  // namespace pylsaspk::products
