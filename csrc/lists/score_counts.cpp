#include "lists/score_counts.hpp"

#include <algorithm>

#include "lists/hash.hpp"

namespace pylsaspk::lists {

void count_scores(std::span<const double> scores, const std::int64_t* histogram_indices,
                  std::span<const double> thresholds, std::uint32_t* counts) {
  for (std::size_t start = 0; start < scores.size(); start += kBatchSize) {
    const std::size_t size = std::min(kBatchSize, scores.size() - start);
    // Interleaved, branchless binary searches are several times as fast as sequential ones.
    std::size_t bins[kBatchSize] = {};
    for (std::size_t remaining = thresholds.size(); remaining > 1; remaining -= remaining / 2) {
      for (std::size_t k = 0; k < size; ++k) {
        bins[k] += (thresholds[bins[k] + remaining / 2] <= scores[start + k]) * (remaining / 2);
      }
    }
    for (std::size_t k = 0; k < size; ++k) {
      ++counts[histogram_indices[start + k] * thresholds.size() + bins[k]];
    }
  }
}

}  // namespace pylsaspk::lists
