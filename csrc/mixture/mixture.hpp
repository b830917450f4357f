// Likelihoods under Gaussian mixtures that share diagonal variances, one frame per SIMD lane.
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/target.hpp"

namespace pylsaspk::mixture {

using Index = std::ptrdiff_t;

// The log of component c's weighted density at x, in model m, is the dot product of quadratic[c]
// with (x * x, 1) plus that of linear[m][c] with (x, 1).
struct Mixtures {
  const double* quadratic;  // (components, features + 1)
  const double* linear;     // (models, components, features + 1)
  Index components, features;
};

// One sequence of frames, and the models that it is scored against.
struct Test {
  const double* frames;  // (length, features)
  Index length;
  const std::int64_t* models;
  Index model_count;
};

// Adds the sum of the frames' log likelihoods under each model to `sums`.
template <simd::Target>
void add_log_likelihoods(const Mixtures& mixtures, const Test& test, double* sums);

}  // namespace pylsaspk::mixture
