#include "eigen/lanczos.hpp"

#include "simd/operations.hpp"

namespace pylsaspk::eigen {
namespace {

using Vector = simd::Vector<double>;
constexpr int kLanes = simd::kLanes<double>;

// A block of rows is read twice, for its dot products and for the update, while it is in cache.
constexpr int kBlockRows = 4;

// Writes the dot products of `x` with kRows consecutive rows.
template <int kRows>
void compute_dots(const double* rows, const double* x, int64_t size, double* dots) {
  Vector sums[kRows][2] = {};
  int64_t k = 0;
  for (; k + 2 * kLanes <= size; k += 2 * kLanes) {
    for (int r = 0; r < kRows; ++r) {
      sums[r][0] += simd::load(rows + r * size + k) * simd::load(x + k);
      sums[r][1] += simd::load(rows + r * size + k + kLanes) * simd::load(x + k + kLanes);
    }
  }
  for (int r = 0; r < kRows; ++r) {
    dots[r] = simd::fold(sums[r][0] + sums[r][1], [](auto a, auto b) { return a + b; });
    for (int64_t tail = k; tail < size; ++tail) dots[r] += rows[r * size + tail] * x[tail];
  }
}

double compute_dot(const double* a, const double* b, int64_t size) {
  double dot;
  compute_dots<1>(a, b, size, &dot);
  return dot;
}

// y += coefficient(r) (u_r · x) u_r for the rows u_r in [first_row, last_row). `x` may be `y`.
template <int kRows = kBlockRows>
void add_projections(const double* rows, int64_t first_row, int64_t last_row, auto coefficient,
                     const double* x, double* y, int64_t size) {
  for (; first_row + kRows <= last_row; first_row += kRows) {
    const double* block = rows + first_row * size;
    double dots[kRows];
    compute_dots<kRows>(block, x, size, dots);
    Vector scales[kRows];
    for (int r = 0; r < kRows; ++r) {
      scales[r] = simd::broadcast(coefficient(first_row + r) * dots[r]);
    }
    int64_t k = 0;
    for (; k + kLanes <= size; k += kLanes) {
      Vector sum = simd::load(y + k);
      for (int r = 0; r < kRows; ++r) {
        // The next block is loaded during this pass, which otherwise reads only cached rows.
        __builtin_prefetch(block + (kRows + r) * size + k, 0, 2);
        sum += scales[r] * simd::load(block + r * size + k);
      }
      simd::store(y + k, sum);
    }
    for (; k < size; ++k) {
      for (int r = 0; r < kRows; ++r) y[k] += scales[r][0] * block[r * size + k];
    }
  }
  if constexpr (kRows > 1) add_projections<1>(rows, first_row, last_row, coefficient, x, y, size);
}

// y = matrix x.
void multiply(const UpdatedTridiagonal& matrix, const double* __restrict x, double* __restrict y) {
  const int64_t size = matrix.size;
  for (int64_t k = 0; k < size; ++k) y[k] = matrix.diagonal[k] * x[k];
  for (int64_t k = 0; k + 1 < size; ++k) y[k] += matrix.off_diagonal[k] * x[k + 1];
  for (int64_t k = 0; k + 1 < size; ++k) y[k + 1] += matrix.off_diagonal[k] * x[k];
  const auto coefficient = [&](int64_t row) { return matrix.coefficients[row]; };
  add_projections(matrix.updates, 0, matrix.update_count, coefficient, x, y, size);
}

// Orthonormalizes row `row` of `basis` against the previous rows by Gram-Schmidt, and returns its
// norm before scaling. Returns 0 if the row is numerically in their span.
//
// A pass that halves the squared norm is repeated (Daniel, Gragg, Kaufman and Stewart).
double orthonormalize_row(double* basis, int64_t row, int64_t size) {
  double* x = basis + row * size;
  double squared_norm = compute_dot(x, x, size);
  for (int pass = 0; pass < 2; ++pass) {
    add_projections(basis, 0, row, [](int64_t) { return -1.0; }, x, x, size);
    const double previous_squared_norm = squared_norm;
    squared_norm = compute_dot(x, x, size);
    if (squared_norm > previous_squared_norm / 2 && squared_norm > __DBL_MIN__) {
      const double norm = __builtin_sqrt(squared_norm), scale = 1 / norm;
      for (int64_t k = 0; k < size; ++k) x[k] *= scale;
      return norm;
    }
  }
  return 0;
}

// Sets row `row` of `basis` to a pseudo-random unit vector orthogonal to the previous rows.
void restart_iteration(double* basis, int64_t row, int64_t size) {
  for (int64_t k = 0; k < size; ++k) {
    uint64_t bits = (row * size + k + 1) * 0x9E3779B97F4A7C15;
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15;
    basis[row * size + k] = static_cast<int64_t>(bits) * 0x1p-63;
  }
  orthonormalize_row(basis, row, size);
}

}  // namespace

template <>
void extend_lanczos<simd::kTarget>(UpdatedTridiagonal matrix, Lanczos lanczos, int64_t first_step,
                                   int64_t last_step) {
  const int64_t size = matrix.size;
  double* const basis = lanczos.basis;
  for (int64_t step = first_step; step < last_step; ++step) {
    const int64_t row = lanczos.locked_count + step;
    const double previous_beta = step > 0 ? lanczos.projection[2 * step - 1] : 0;
    if (previous_beta == 0) restart_iteration(basis, row, size);
    const double* current = basis + row * size;
    const double* previous = step > 0 ? current - size : current;
    double* next = basis + (row + 1) * size;
    multiply(matrix, current, next);
    const double alpha = compute_dot(current, next, size);
    for (int64_t k = 0; k < size; ++k) next[k] -= alpha * current[k] + previous_beta * previous[k];
    // Removing the locked components first spares the full pass a repetition.
    add_projections(basis, 0, lanczos.locked_count, [](int64_t) { return -1.0; }, next, next, size);
    lanczos.projection[2 * step] = alpha;
    lanczos.projection[2 * step + 1] = orthonormalize_row(basis, row + 1, size);
  }
}

}  // namespace pylsaspk::eigen
