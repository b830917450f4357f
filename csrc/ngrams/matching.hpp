// Weighted sums over the n-grams that texts share with a model's terms.
//
// A text's sum runs over its entries in order, so it does not depend on the other texts. Offsets
// are not checked; any other index that is out of range throws std::out_of_range.
#pragma once

#include "ngrams/keys.hpp"

namespace pylsaspk::ngrams {

// A CSR matrix of counts, whose labels are column indices or n-gram keys.
template <class Label>
struct CountRows {
  std::span<const Label> labels;
  std::span<const std::int32_t> counts;
  std::span<const std::int64_t> offsets;
};

// A (terms, width) weight matrix in factored form. Row t has model_weights[t] in column 0, and
// background_scales[t] times row rows[t] of `table` in the other columns.
struct Weights {
  std::span<const double> model_weights;
  std::span<const double> background_scales;
  std::span<const std::int64_t> rows;
  CountRows<std::uint16_t> table;
  std::size_t width;
};

// Sets sums[k] to the sum of count * weight over the `terms` in texts[text_indices[k]]. `terms`
// must be in ascending order.
void sum_weights(std::span<const Key> terms, std::span<const double> weights, CountRows<Key> texts,
                 std::span<const std::int64_t> text_indices, double* sums);

// Adds these sums for every column to `sums`, a matrix with a row for each of `text_indices`.
void add_columns(std::span<const Key> terms, const Weights& weights, CountRows<Key> texts,
                 std::span<const std::int64_t> text_indices, double* sums);

// Likewise, for texts whose labels are term indices.
void add_columns(const Weights& weights, CountRows<Id> texts,
                 std::span<const std::int64_t> text_indices, double* sums);

}  // namespace pylsaspk::ngrams
