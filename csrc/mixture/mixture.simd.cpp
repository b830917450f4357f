#include "mixture/mixture.hpp"

#include "simd/buffer.hpp"

namespace pylsaspk::mixture {
namespace {

using Lanes = simd::Vector<double>;
using Bits = simd::Vector<std::uint64_t>;
constexpr int kLanes = simd::kLanes<double>;
constexpr int kVectorsPerBlock = 2;
constexpr int kFramesPerBlock = kVectorsPerBlock * kLanes;

// One value for each frame of a block.
using Block = Lanes[kVectorsPerBlock];

// exp(x) for x <= 0, as 2^n exp(r) with |r| <= ln(2) / 2. The relative error is about 1e-14.
inline Lanes compute_exp(Lanes x) {
  constexpr double kLn2 = 0.6931471805599453, kUnderflow = -700;
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves an integer in the lowest bits.
  x = x > kUnderflow ? x : simd::broadcast(kUnderflow);
  const Lanes rounded = x * (1 / kLn2) + kRounder;
  const Lanes r = x - (rounded - kRounder) * kLn2;
  Lanes series{};
  double coefficient = 1 / 39916800.0;
#pragma GCC unroll 12
  for (int power = 11; power >= 0; --power) {
    series = series * r + coefficient;
    coefficient *= power;
  }
  return reinterpret_cast<Lanes>(reinterpret_cast<Bits>(series) +
                                 (reinterpret_cast<Bits>(rounded) << 52));
}

// out[c] = rows[c] . (x, 1) for kRows rows at once, which share each load of x.
template <int kRows>
inline void apply_rows(const double* rows, const Block* x, Index features, Block* out) {
  Block sums[kRows];
  for (int c = 0; c < kRows; ++c) {
    for (Lanes& sum : sums[c]) sum = simd::broadcast(rows[c * (features + 1) + features]);
  }
  for (Index d = 0; d < features; ++d) {
    for (int c = 0; c < kRows; ++c) {
      for (int v = 0; v < kVectorsPerBlock; ++v)
        sums[c][v] += rows[c * (features + 1) + d] * x[d][v];
    }
  }
  for (int c = 0; c < kRows; ++c) {
    for (int v = 0; v < kVectorsPerBlock; ++v) out[c][v] = sums[c][v];
  }
}

void apply_matrix(const double* rows, const Block* x, const Mixtures& mixtures, Block* out) {
  const Index features = mixtures.features;
  Index c = 0;
  for (; c + 4 <= mixtures.components; c += 4) {
    apply_rows<4>(rows + c * (features + 1), x, features, out + c);
  }
  for (; c < mixtures.components; ++c)
    apply_rows<1>(rows + c * (features + 1), x, features, out + c);
}

// Returns the sum over the first `frames` frames of logsumexp_c(linear_terms[c] +
// quadratic_terms[c]).
double accumulate_logsumexp(Block* linear_terms, const Block* quadratic_terms, Index components,
                            Index frames) {
  Block maxima, sums = {};
  for (Index c = 0; c < components; ++c) {
    for (int v = 0; v < kVectorsPerBlock; ++v) {
      const Lanes term = linear_terms[c][v] += quadratic_terms[c][v];
      maxima[v] = c == 0 ? term : term > maxima[v] ? term : maxima[v];
    }
  }
  for (Index c = 0; c < components; ++c) {
    for (int v = 0; v < kVectorsPerBlock; ++v)
      sums[v] += compute_exp(linear_terms[c][v] - maxima[v]);
  }
  // Each sum is in [1, components], so their product cannot overflow and one logarithm per block
  // suffices.
  double total = 0, product = 1;
  for (Index t = 0; t < frames; ++t) {
    total += maxima[t / kLanes][t % kLanes];
    product *= sums[t / kLanes][t % kLanes];
  }
  return total + __builtin_log(product);
}

}  // namespace

template <>
void add_log_likelihoods<simd::kTarget>(const Mixtures& mixtures, const Test& test, double* sums) {
  const Index features = mixtures.features, components = mixtures.components;
  simd::Buffer<Block> blocks;
  Block* const x = blocks.reserve(2 * (features + components));
  Block* const squares = x + features;
  Block* const quadratic_terms = squares + features;
  Block* const linear_terms = quadratic_terms + components;
  for (Index first = 0; first < test.length; first += kFramesPerBlock) {
    const Index remaining = test.length - first;
    const Index frames = remaining < kFramesPerBlock ? remaining : kFramesPerBlock;
    for (int t = 0; t < kFramesPerBlock; ++t) {
      const double* frame = test.frames + (first + (t < frames ? t : 0)) * features;
      for (Index d = 0; d < features; ++d) x[d][t / kLanes][t % kLanes] = frame[d];
    }
    for (Index d = 0; d < features; ++d) {
      for (int v = 0; v < kVectorsPerBlock; ++v) squares[d][v] = x[d][v] * x[d][v];
    }
    apply_matrix(mixtures.quadratic, squares, mixtures, quadratic_terms);
    for (Index k = 0; k < test.model_count; ++k) {
      apply_matrix(mixtures.linear + test.models[k] * components * (features + 1), x, mixtures,
                   linear_terms);
      sums[k] += accumulate_logsumexp(linear_terms, quadratic_terms, components, frames);
    }
  }
}

}  // namespace pylsaspk::mixture
