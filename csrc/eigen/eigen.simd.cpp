#include "eigen/eigen.hpp"

#include "eigen/gram.hpp"
#include "eigen/householder.hpp"
#include "eigen/tridiagonal.hpp"

namespace pylsaspk::eigen {
namespace {

template <class T>
T* allocate_zeros(Buffer<T>& buffer, int count) {
  return static_cast<T*>(std::memset(buffer.reserve(count), 0, count * sizeof(T)));
}

class Solver {
 public:
  Solver(int width, Results results)
      : results_(results),
        gram_{nullptr, width},
        tridiagonal_{diagonal_.reserve(width), off_diagonal_.reserve(width), width},
        iteration_(tridiagonal_) {
    allocate_zeros(block_, kFramesPerBlock * get_padded_width(width));
    brackets_.reserve(results.rank + 1);
    vectors_.reserve(width);
    scratch_.reserve(width);
  }

  // Decomposes up to kLanes matrices, starting at index `first`.
  template <class T>
  void solve(Matrices<T> matrices, int64_t first) {
    const int width = gram_.size;
    first_ = first;
    count_ = lesser(kLanes, matrices.count - first);
    gram_.entries = allocate_zeros(entries_, width * (width + 1) / 2);
    for (int lane = 0; lane < count_; ++lane) {
      const int64_t start = matrices.offsets[first + lane];
      const int64_t length = matrices.offsets[first + lane + 1] - start;
      sizes_[lane] = length > width ? length : width;
      add_gram(matrices.values + start * width, length, gram_, lane, block_.data());
      results_.is_accurate[first + lane] = true;
    }
    trace_ = normalize_trace(gram_);
    tridiagonalize(gram_, tridiagonal_, scratch_.data());
    // One extra eigenvalue gives the gap below the last requested one.
    bracket_eigenvalues(tridiagonal_, brackets_.data(), lesser(results_.rank + 1, width),
                        scratch_.data());
    for (int first_index = 0; first_index < results_.rank; first_index += kGroupSize)
      solve_group(first_index);
  }

 private:
  void solve_group(int first_index) {
    const int count = lesser(kGroupSize, results_.rank - first_index);
    Group values, squares, residuals;
    for (int e = 0; e < kGroupSize; ++e)
      values[e] = get_midpoint(brackets_.data()[first_index + e % count]);
    for (int step = 0; step < kInverseIterations; ++step) {
      iteration_.iterate(values, vectors_.data(), squares, residuals);
    }
    back_transform(gram_, vectors_.data());
    for (int e = 0; e < count; ++e) {
      const Mask is_accurate =
          check_accuracy(first_index + e, values[e], square_root(residuals[e]));
      store(first_index + e, square_root(values[e] * trace_), 1 / square_root(squares[e]),
            is_accurate);
    }
  }

  // A vector's error is at most its residual, rounding included, over the gap to the other
  // eigenvalues. A positive gap also proves that the iteration converged to eigenvalue `index`.
  Mask check_accuracy(int index, Real value, Real residual) const {
    const Bracket* brackets = brackets_.data();
    Real gap = index + 1 < gram_.size ? value - brackets[index + 1].high : value;
    if (index > 0) gap = minimum(gap, brackets[index - 1].low - value);
    return residual + __DBL_EPSILON__ * brackets[0].high < kTolerance * gap;
  }

  // Whether eigenvalue `index` is beyond the numerical rank, with a safety margin for rounding.
  Mask is_negligible(int index) const {
    const Bracket* brackets = brackets_.data();
    return brackets[index].high < brackets[0].low * sizes_ * (__DBL_EPSILON__ / 4);
  }

  void store(int index, Real singular_value, Real scale, Mask is_accurate) const {
    const Group* vectors = vectors_.data();
    const Mask negligible = is_negligible(index);
    for (int lane = 0; lane < count_; ++lane) {
      const int64_t offset = (first_ + lane) * results_.rank + index;
      const bool is_nonzero = !negligible[lane];
      if (is_nonzero && !is_accurate[lane]) results_.is_accurate[first_ + lane] = false;
      results_.values[offset] = is_nonzero ? singular_value[lane] : 0;
      double* vector = results_.vectors + offset * gram_.size;
      const double factor = scale[lane];
      for (int k = 0; k < gram_.size; ++k) {
        vector[k] = is_nonzero ? vectors[k][index % kGroupSize][lane] * factor : 0;
      }
    }
  }

  Buffer<double> block_;
  Buffer<Real> entries_, diagonal_, off_diagonal_, scratch_;
  Buffer<Bracket> brackets_;
  Buffer<Group> vectors_;

  Results results_;
  Symmetric gram_;
  Tridiagonal tridiagonal_;
  InverseIteration iteration_;

  // The matrices currently in the lanes.
  int64_t first_ = 0;
  int count_ = 0;
  Real sizes_{};  // max(rows, columns) of each matrix
  Real trace_{};
};

template <class T>
void decompose_all(Matrices<T> matrices, Results results) {
  Solver solver(matrices.width, results);
  for (int64_t first = 0; first < matrices.count; first += kLanes) solver.solve(matrices, first);
}

}  // namespace

template <>
void decompose<simd::kTarget>(Matrices<float> matrices, Results results) {
  decompose_all(matrices, results);
}

template <>
void decompose<simd::kTarget>(Matrices<double> matrices, Results results) {
  decompose_all(matrices, results);
}

}  // namespace pylsaspk::eigen
