// Histograms of scores between given thresholds.
#pragma once

#include <cstdint>
#include <span>

namespace pylsaspk::lists {

// Increments `counts[histogram_indices[k]][bin]` for each score k, where `bin` is the index of the
// highest threshold <= the score. `thresholds` is in ascending order.
void count_scores(std::span<const double> scores, const std::int64_t* histogram_indices,
                  std::span<const double> thresholds, std::uint32_t* counts);

}  // namespace pylsaspk::lists
