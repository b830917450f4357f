// Cosine costs between one x and a lane group of ys, computed like a cache-blocked matrix product.
//
// With hundreds of features the ys do not fit in the L2 cache, and a single strip would stream all
// of them for only kStripRows rows. Here each tile of ys is reused for a block of strips while it
// is in the L1 cache. Partial sums are stored between feature blocks and continued in the same
// order, so the costs are bit-identical to those of costs.hpp.
#pragma once

#include "dtw/costs.hpp"
#include "dtw/scaling.hpp"
#include "dtw/window.hpp"

namespace pylsaspk::dtw {
namespace {

// The local costs of a block of consecutive strips. Columns are computed on demand, for the
// requesting strip and all later strips of the block, so bands and pruning still save work.
template <class T>
class BlockedCosts {
 public:
  explicit BlockedCosts(int64_t features) : features_(features) {}

  // The other metrics do twice the arithmetic per loaded value, and gain nothing from blocking.
  static bool is_applicable(const Options& options, int64_t features, const Extent& extent) {
    return options.metric == Metric::cosine && features >= kMinFeatures && extent.rows_shared;
  }

  // Must be called for every strip of `x`, in order. `window` has been advanced to that strip, and
  // neither it nor a later strip will request a column before `first_column`.
  void start_strip(Sequence<T> x, int64_t top, int64_t first_column, const Window<T>& window,
                   const Scaling<T>& scaling) {
    strip_ = top % kBlockRows / kStripRows;
    if (strip_ > 0) return;
    strip_count_ = round_up(lesser(kBlockRows, x.length - top), kStripRows) / kStripRows;
    Window<T> lookahead = window;
    Span columns = {};
    for (int strip = 0; strip < strip_count_; ++strip) {
      columns = lookahead.advance(top + strip * kStripRows);
      first_columns_[strip] = columns.first;
    }
    computed_ = {first_column, first_column};
    strip_stride_ = (columns.end + kTileColumns - first_column) * kStripRows;
    costs_.reserve(strip_count_ * strip_stride_);
    load_rows(x, top, scaling);
  }

  // Returns costs[column][row] of the current strip, for the columns in `span` of `ys`.
  Vector<T>* compute(Frames<T> ys, Span span) {
    const int64_t first = greater(computed_.end, span.first);
    for (int64_t k = 0; k < features_ && first < span.end; k += kBlockFeatures) {
      const Span block = {k, lesser(k + kBlockFeatures, features_)};
      for (int64_t j = first; j < span.end; j += kTileColumns) {
        computed_.end = j + kTileColumns;
        for (int strip = strip_; strip < strip_count_; ++strip) {
          if (first_columns_[strip] >= computed_.end) break;
          accumulate_tile(rows_ + strip * kStripRows, ys.at(j, 0), block, get_costs(strip, j));
        }
      }
    }
    return get_costs(strip_, span.first);
  }

 private:
  static constexpr int kMinFeatures = 16;
  static constexpr int kBlockRows = 64;
  static_assert(kBlockRows % kStripRows == 0 && kBlockRows % kLanes<T> == 0);
  // A tile of ys then takes at most 16 KiB, half of a typical L1 cache.
  static constexpr int kBlockFeatures = 4096 / kVectorBytes;

  Vector<T>* get_costs(int strip, int64_t column) const {
    return costs_.data() + strip * strip_stride_ + (column - computed_.first) * kStripRows;
  }

  // Normalizes the rows of the block. The lanes of a vector hold consecutive frames of x, so
  // feature k of row r is at rows_[r][k * kLanes<T>].
  [[gnu::noinline]] void load_rows(Sequence<T> x, int64_t top, const Scaling<T>& scaling) {
    const int row_count = round_up(strip_count_ * kStripRows, kLanes<T>);
    T* values = row_values_.reserve(row_count * features_);
    for (int row = 0; row < row_count; row += kLanes<T>, values += features_ * kLanes<T>) {
      Suffix<T> sources[kLanes<T>];
      for (int lane = 0; lane < kLanes<T>; ++lane) {
        sources[lane] = {x, top + row + lane, features_};
        rows_[row + lane] = values + lane;
      }
      interleave(sources, features_, values, kLanes<T>);
      scaling.prepare({values, 0, kLanes<T>});
    }
  }

  // Adds the products of the features in `block` to one tile of costs[column][row].
  [[gnu::noinline]] void accumulate_tile(const T* const* rows, const T* columns, Span block,
                                         Vector<T>* __restrict costs) const {
    constexpr int kCells = kTileColumns * kStripRows;
    const int64_t frame_size = features_ * kLanes<T>;
    Vector<T> sums[kCells];
#pragma GCC unroll 32
    for (int cell = 0; cell < kCells; ++cell) sums[cell] = block.first ? costs[cell] : Vector<T>{};
    int64_t offset = block.first * kLanes<T>;
    do {
      Vector<T> y[kTileColumns];
#pragma GCC unroll 8
      for (int c = 0; c < kTileColumns; ++c) y[c] = load(columns + c * frame_size + offset);
#pragma GCC unroll 8
      for (int r = 0; r < kStripRows; ++r) {
        const Vector<T> x = broadcast(rows[r][offset]);
#pragma GCC unroll 8
        for (int c = 0; c < kTileColumns; ++c) sums[c * kStripRows + r] += x * y[c];
      }
    } while ((offset += kLanes<T>) < block.end * kLanes<T>);
    const bool is_last = block.end == features_;
#pragma GCC unroll 32
    for (int cell = 0; cell < kCells; ++cell) {
      costs[cell] = is_last ? Cosine::finish(sums[cell]) : sums[cell];
    }
  }

  const int64_t features_;
  Buffer<T> row_values_;
  Buffer<Vector<T>> costs_;  // [strip][column][row]
  const T* rows_[kBlockRows];
  int64_t first_columns_[kBlockRows / kStripRows];  // of each strip's window
  Span computed_ = {};
  int64_t strip_stride_ = 0;
  int strip_ = 0, strip_count_ = 0;
};

}  // namespace
}  // namespace pylsaspk::dtw
