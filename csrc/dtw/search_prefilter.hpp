// A prefilter for subsequence search: float32 lower bounds exclude most of a long series.
#pragma once

#include "dtw/dtw.hpp"

namespace pylsaspk::dtw {

// Sets is_needed[b] for each block of Options::block frames of `series` that may overlap a match
// within the returned limit. The limit is slightly above the best distance of the block at `rank`.
// If it is infinite, all blocks are needed. Options::normalize requires the asymmetric step.
template <simd::Target, class T>
double prefilter_search(Sequence<T> series, Sequence<T> query, int64_t features,
                        const Options& options, int64_t rank, bool* is_needed);

}  // namespace pylsaspk::dtw
