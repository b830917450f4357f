// A prefilter for top-k search: upper bounds on scores from rows quantized to 8 bits.
//
// Each scaled row is split into its `projection` on an axis common to all rows and an orthogonal
// residual. Removing the common direction keeps the bounds tight for uncentered embeddings. The
// residual, of L2 norm `norm`, is rounded to multiples of `step`; `error` is the norm of the
// rounding error. By the Cauchy-Schwarz inequality, the dot product of two quantized residuals
// differs from the exact one by at most
//   (a.norm + a.error) * b.error + a.error * b.norm.
#pragma once

#include <cstdint>

#include "products/rows.hpp"

namespace pylsaspk::products {

// Quantized rows are stored in column-major panels of this many rows.
constexpr std::int64_t kPanelRows = 64;

struct PanelTerms {
  float projection[kPanelRows], norm[kPanelRows], step[kPanelRows], error[kPanelRows];
  float offset[kPanelRows];
};

// A word holds four 8-bit codes of a row. Word 0 holds the sum of the row's codes instead. After
// the codes comes one word for each segment of them, with the initial values of its two 16-bit
// sums.
using Words = std::uint32_t[kPanelRows];
constexpr std::int64_t kSegmentWords = 16;

constexpr std::int64_t count_code_words(std::int64_t width) { return (width + 3) / 4; }
constexpr std::int64_t count_words_per_row(std::int64_t width) {
  return 1 + count_code_words(width) +
         (count_code_words(width) + kSegmentWords - 1) / kSegmentWords;
}

struct Panels {
  PanelTerms* terms;
  Words* words;
  std::int64_t count;
  std::int64_t width;

  Panels slice(std::int64_t first, std::int64_t length) const {
    return {terms + first, words + first * count_words_per_row(width), length, width};
  }
};

// The CPU multiplies unsigned bytes by signed ones, so the codes of queries are unsigned.
enum class Side { queries, references };

// References that may be in a query's top k. The arrays need spare capacity past `count`.
struct Candidates {
  float* bounds;
  std::uint32_t* rows;
  std::int64_t count;
  float threshold;  // A row whose upper bound is below this cannot be in the top k.
};

template <simd::Target>
struct Prefilter {
  // `axis` has unit length or is zero. The padding rows of the last panel are not written.
  template <class T>
  static void quantize(Rows<T> rows, const float* axis, Side side, Panels out);

  // Appends to each query's list the references whose bound reaches its threshold, in order and
  // numbered from `first_row`. Bounds exclude the query's offset and float32 rounding errors.
  static void find_candidates(Panels queries, Candidates* lists, std::int64_t query_count,
                              Panels references, std::uint32_t first_row);

  // Returns a tight lower bound on the k-th largest value, or -infinity if count < k. Reads up to
  // one vector past the end of `values`.
  static float bound_kth_largest(const float* values, std::int64_t count, std::int64_t k);

  // Writes the columns of a superset of the k largest `values`, without NaNs, and returns their
  // number. `maxima` is scratch space for count + kPanelRows values.
  template <class T>
  static std::int64_t find_top_columns(const T* values, std::int64_t count, std::int64_t k,
                                       float* maxima, std::uint32_t* columns);

  // Copies the entries with bounds in [low, high) to `output`, which may be `input`.
  static void select_in_range(const Candidates& input, float low, float high, Candidates& output);
};

}  // namespace pylsaspk::products
