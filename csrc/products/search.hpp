// Exact top-k search. Results are in descending order of score, and ties go to the lower index.
#pragma once

#include <cstdint>

#include "products/prefilter.hpp"
#include "products/rows.hpp"

namespace pylsaspk::products {

// The largest magnitude of each of the `PanelTerms` over all references.
struct MaxTerms {
  float projection, norm, step, error, offset;
};

template <class T>
struct References {
  Rows<T> rows;
  Panels panels;
  const float* axis;
  MaxTerms max_terms;
};

// Writes k `indices` and `scores` for each query, where 1 <= k <= the number of references. Only
// references that pass the 8-bit prefilter are scored. Non-finite rows give NaN scores.
template <class T>
void search_top_k(Rows<T> queries, const References<T>& references, std::int64_t k,
                  std::int64_t* indices, T* scores);

// Writes the k largest entries of each row of `matrix` and their columns, where 1 <= k <= the
// number of columns. NaN entries are skipped, and a row with fewer than k others is padded with
// NaN.
template <class T>
void select_top_k(Matrix<const T> matrix, std::int64_t k, std::int64_t* indices, T* scores);

}  // namespace pylsaspk::products
