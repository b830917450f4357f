// Sums sparse rows in groups, and augments each sum so that a plain dot product attenuates its
// components along nuisance directions.
#pragma once

#include <span>
#include <vector>

#include "sparse/dot.hpp"

namespace pylsaspk::sparse {

// The column of the first vocabulary term. Lower columns hold the projections on the directions;
// higher ones the vocabulary, and then hashes of out-of-vocabulary terms.
inline constexpr std::uint32_t kFirstTerm = 1024;

struct Damping {
  const float* directions;  // (terms, count)
  std::size_t terms;
  std::size_t count;
  std::size_t damped_count;      // The first directions are damped; the others are restored.
  const float* restore_weights;  // (groups, count - damped_count)
  // The weight of each term if only one row of its group contains it, with a last entry for all
  // hashed terms. Empty for tests, which are single rows.
  std::span<const float> singleton_weights;
};

struct DampedRows {
  std::vector<std::uint32_t> columns;
  std::vector<float> values;
  std::vector<std::int64_t> offsets{0};
  std::vector<float> scales;  // The factor applied to each row; 0 if no energy remains.
};

// With damped directions D, restored directions R and restore weights s, a sum x becomes the
// concatenation of xD, s(xR) and x, scaled so that |x|^2 - |xD|^2 + |s(xR)|^2 = 1. For a model, xD
// is negated. Group g has the rows [groups[g], groups[g + 1]). Each row of a model is first scaled
// to the squared norm in `energies`.
DampedRows damp_rows(Rows rows, std::span<const std::int64_t> groups,
                     std::span<const double> energies, const Damping& damping);

}  // namespace pylsaspk::sparse
