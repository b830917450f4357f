#include "ngrams/matching.hpp"

#include <stdexcept>

#include "ngrams/index.hpp"

namespace pylsaspk::ngrams {
namespace {

void require(bool condition) {
  if (!condition) [[unlikely]] {
    throw std::out_of_range("n-gram arrays have inconsistent sizes or an index out of range");
  }
}

template <class Label>
std::pair<std::size_t, std::size_t> get_row_range(const CountRows<Label>& rows, std::int64_t row) {
  require(row >= 0 && row < std::ssize(rows.offsets) - 1);
  require(rows.labels.size() == rows.counts.size());
  return {rows.offsets[row], rows.offsets[row + 1]};
}

// Returns a function that calls visit(term, count) for each of `terms` that occurs in a text.
auto make_scanner(std::span<const Key> terms, CountRows<Key> texts, std::size_t text_count) {
  const std::size_t lookup_count = text_count * (texts.labels.size() / texts.offsets.size() + 1);
  return [texts, index = KeyIndex(terms, lookup_count)](std::int64_t text, auto visit) {
    const auto [begin, end] = get_row_range(texts, text);
    const std::int32_t* const counts = texts.counts.data() + begin;
    index.find(texts.labels.subspan(begin, end - begin),
               [&](std::size_t k, std::size_t term) { visit(term, counts[k]); });
  };
}

[[gnu::always_inline]] inline void add_row(const Weights& weights, std::int64_t row, double scale,
                                           double* sums) {
  const CountRows<std::uint16_t> table = weights.table;
  const auto [begin, end] = get_row_range(table, row);
  for (std::size_t entry = begin; entry < end; ++entry) {
    require(table.labels[entry] < weights.width);
    sums[table.labels[entry]] += scale * table.counts[entry];
  }
}

// scan(text, visit) must call visit(term, count) for each term that occurs in the text.
template <class Scan>
void add_weighted_counts(Scan scan, const Weights& weights,
                         std::span<const std::int64_t> text_indices, double* sums) {
  const std::span model_weights = weights.model_weights,
                  background_scales = weights.background_scales;
  require(background_scales.size() == model_weights.size() &&
          weights.rows.size() == model_weights.size() && weights.width > 0);
  for (const std::int64_t text : text_indices) {
    double sum = 0;
    scan(text, [&](std::size_t term, double count) {
      require(term < model_weights.size());
      sum += count * model_weights[term];
      if (background_scales[term] != 0)
        add_row(weights, weights.rows[term], count * background_scales[term], sums);
    });
    sums[0] += sum;
    sums += weights.width;
  }
}

}  // namespace

void sum_weights(std::span<const Key> terms, std::span<const double> weights, CountRows<Key> texts,
                 std::span<const std::int64_t> text_indices, double* sums) {
  require(terms.size() == weights.size());
  const auto scan = make_scanner(terms, texts, text_indices.size());
  for (const std::int64_t text : text_indices) {
    double sum = 0;
    scan(text, [&](std::size_t term, double count) { sum += count * weights[term]; });
    *sums++ = sum;
  }
}

void add_columns(std::span<const Key> terms, const Weights& weights, CountRows<Key> texts,
                 std::span<const std::int64_t> text_indices, double* sums) {
  add_weighted_counts(make_scanner(terms, texts, text_indices.size()), weights, text_indices, sums);
}

void add_columns(const Weights& weights, CountRows<Id> texts,
                 std::span<const std::int64_t> text_indices, double* sums) {
  const auto scan = [texts](std::int64_t text, auto visit) {
    const auto [begin, end] = get_row_range(texts, text);
    for (std::size_t entry = begin; entry < end; ++entry) {
      visit(texts.labels[entry], texts.counts[entry]);
    }
  };
  add_weighted_counts(scan, weights, text_indices, sums);
}

}  // namespace pylsaspk::ngrams
