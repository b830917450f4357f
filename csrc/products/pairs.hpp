// Passes over a list of index pairs (i[k], j[k]). Each throws std::out_of_range for a bad index.
#pragma once

#include <cstdint>

#include "products/rows.hpp"

namespace pylsaspk::products {

struct PairList {
  const std::int64_t* i;
  const std::int64_t* j;
  std::int64_t count;
  // Exclusive upper limits of i and j.
  std::int64_t limit_i, limit_j;
};

// Sorts the pairs by j with a counting sort, so that b's rows are read once and in sequence. With
// fewer pairs than rows, neighboring rows share a bucket.
void sort_pairs(PairList pairs, Pair* sorted);

// Sets is_listed_i[i[k]] and is_listed_j[j[k]].
void mark_listed_rows(PairList pairs, bool* is_listed_i, bool* is_listed_j);

// Sets bit offsets_i[i[k]] + offsets_j[j[k]] of `mask`.
void mark_listed_entries(PairList pairs, const std::int64_t* offsets_i,
                         const std::int64_t* offsets_j, std::uint8_t* mask);

// Sets scores[k] = matrix[offsets_i[i[k]] + offsets_j[j[k]]].
template <class T>
void gather_scores(PairList pairs, const T* matrix, const std::int64_t* offsets_i,
                   const std::int64_t* offsets_j, T* scores);

}  // namespace pylsaspk::products
