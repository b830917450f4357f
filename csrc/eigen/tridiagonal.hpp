// The top eigenpairs of tridiagonal matrices of unit trace: bisection isolates each eigenvalue, and
// inverse iteration with Rayleigh shifts refines it. All lanes run the same number of steps.
#pragma once

#include "eigen/types.hpp"

namespace pylsaspk::eigen {
namespace {

// Well below the rounding error of FᵀF, so that numerically zero eigenvalues can be identified.
constexpr double kMinEigenvalue = 0x1p-63;
// Starting from a range of 64 binary orders of magnitude, this gives a relative error below 1e-5.
constexpr int kBisections = 23;
constexpr int kInverseIterations = 3;
// Number of rows between rescalings of the minors, small enough to prevent underflow.
constexpr int kSturmRows = 8;

// The leading minors of T - shift change sign once for each eigenvalue below the shift. Counting
// negative pivots is equivalent, but costs a division per row.
struct SturmSequence {
  Real shift, last, previous;
  Mask sign_changes;

  // `squares` is the squared off-diagonal. It is positive, so consecutive minors are not both zero.
  void advance(const Real* diagonal, const Real* squares, int rows) {
    using Bits = simd::Vector<uint64_t>;
    Real current = last, before = previous;
    Bits count{};
    for (int i = 0; i < rows; ++i) {
      const Real next = (diagonal[i] - shift) * current - squares[i] * before;
      count += (Bits(next) ^ Bits(current)) >> 63;
      before = current;
      current = next;
    }
    const Real scale = 1 / (absolute(current) + absolute(before));
    last = current * scale;
    previous = before * scale;
    sign_changes += Mask(count);
  }
};

struct Bracket {
  Real low, high;
  SturmSequence sequence;
};

// The mean of the two bit patterns approximates the geometric mean of the bounds.
Real get_midpoint(const Bracket& bracket) {
  return Real(Mask(bracket.low) + ((Mask(bracket.high) - Mask(bracket.low)) >> 1));
}

// Brackets the `count` largest eigenvalues. For an eigenvalue below kMinEigenvalue, only `high` is
// a valid bound. `squares` is scratch space of t.size elements.
void bracket_eigenvalues(Tridiagonal t, Bracket* brackets, int count, Real* squares) {
  for (int i = 0; i < t.size; ++i) squares[i] = t.off_diagonal[i] * t.off_diagonal[i] + 1e-50;
  for (int e = 0; e < count; ++e) {
    brackets[e].low = broadcast(kMinEigenvalue);
    brackets[e].high = broadcast(2.0);
  }
  for (int step = 0; step < kBisections; ++step) {
    for (int e = 0; e < count; ++e) {
      brackets[e].sequence = {get_midpoint(brackets[e]), broadcast(1.0), Real{}, Mask{}};
    }
    for (int i = 0; i < t.size; i += kSturmRows) {
      for (int e = 0; e < count; ++e) {
        brackets[e].sequence.advance(t.diagonal + i, squares + i, lesser(kSturmRows, t.size - i));
      }
    }
    for (int e = 0; e < count; ++e) {
      auto& [low, high, sequence] = brackets[e];
      const Mask is_upper_bound = sequence.sign_changes >= t.size - e;
      high = is_upper_bound ? sequence.shift : high;
      low = is_upper_bound ? low : sequence.shift;
    }
  }
}

// Solves (T - value) z = γ e_twist by Parlett and Dhillon's twisted factorisation, which chooses
// the twist index with the smallest |γ|. That unit vector is the best start for inverse iteration.
class InverseIteration {
 public:
  explicit InverseIteration(Tridiagonal t) : t_(t) {
    down_.reserve(t.size);
    up_.reserve(t.size);
  }

  // Refines `values`, and writes `vectors` with their squared norms and squared residuals.
  void iterate(Group values, Group* vectors, Group squares, Group residuals) {
    Group twists, gammas;
    factorize(values, twists, gammas);
    solve(twists, vectors, squares);
    for (int e = 0; e < kGroupSize; ++e) {
      const Real correction = gammas[e] / squares[e];
      values[e] += correction;
      residuals[e] = correction * gammas[e];
    }
  }

 private:
  // down[i] is z[i - 1] / z[i] before the twist, and up[i] is z[i] / z[i - 1] after it.
  void factorize(const Group values, Group twists, Group gammas) {
    Group *down = down_.data(), *up = up_.data();
    Group pivots, above{};
    for (int e = 0; e < kGroupSize; ++e) {
      pivots[e] = broadcast(1.0);
      gammas[e] = broadcast(__builtin_inf());
      twists[e] = Real{};
    }
    for (int i = 0; i < t_.size; ++i) {
      for (int e = 0; e < kGroupSize; ++e) {
        down[i][e] = -t_.off_diagonal[i] / pivots[e];
        pivots[e] = t_.diagonal[i] - values[e] + t_.off_diagonal[i] * down[i][e];
      }
    }
    for (int i = t_.size - 1; i >= 0; --i) {
      for (int e = 0; e < kGroupSize; ++e) {
        const Real pivot = t_.diagonal[i] - values[e] + above[e];
        const Real gamma = pivot + t_.off_diagonal[i] * down[i][e];
        const Mask is_smaller = absolute(gamma) < absolute(gammas[e]);
        gammas[e] = is_smaller ? gamma : gammas[e];
        twists[e] = is_smaller ? broadcast(double(i)) : twists[e];
        up[i][e] = -t_.off_diagonal[i] / pivot;
        above[e] = t_.off_diagonal[i] * up[i][e];
      }
    }
  }

  void solve(const Group twists, Group* z, Group squares) const {
    const Group *down = down_.data(), *up = up_.data();
    const Real one = broadcast(1.0);
    Group next{};
    for (int i = t_.size - 1; i >= 0; --i) {
      for (int e = 0; e < kGroupSize; ++e) {
        z[i][e] = twists[e] > double(i) ? next[e] : one;
        next[e] = z[i][e] * down[i][e];
      }
    }
    for (int e = 0; e < kGroupSize; ++e) squares[e] = z[0][e] * z[0][e];
    for (int i = 1; i < t_.size; ++i) {
      for (int e = 0; e < kGroupSize; ++e) {
        z[i][e] = twists[e] < double(i) ? z[i - 1][e] * up[i][e] : z[i][e];
        squares[e] += z[i][e] * z[i][e];
      }
    }
  }

  Tridiagonal t_;
  Buffer<Group> down_, up_;
};

}  // namespace
}  // namespace pylsaspk::eigen
