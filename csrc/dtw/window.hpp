// The warping window: the columns that a strip must compute, given the band and the slope limits,
// and the masking of cells outside the band.
#pragma once

#include "dtw/layout.hpp"
#include "dtw/steps.hpp"

namespace pylsaspk::dtw {
namespace {

// Row i may use the columns from i * rise / run - before to i * rise / run + after.
struct BandGeometry {
  int64_t rise = 1, run = 1, before, after;

  BandGeometry(const Options& options, int64_t n, int64_t m)
      : before(options.radius), after(options.radius) {
    if (options.band == Band::widened) {
      before += greater(0, n - m);
      after += greater(0, m - n);
    } else if (options.band == Band::slanted && n == 1) {
      after = m;
    } else if (options.band == Band::slanted) {
      rise = m - 1;
      run = n - 1;
    }
  }
};

// The half-open column range [first, end).
struct Span {
  int64_t first, end;

  Span operator&(Span other) const { return {greater(first, other.first), lesser(end, other.end)}; }
  Span operator+(int64_t shift) const { return {first + shift, end + shift}; }
};

template <class T>
class Window {
 public:
  [[gnu::noinline]] Window(const Layout<T>& layout, const Options& options, Slopes slopes,
                           bool slope_constrained)
      : slopes_(slopes),
        slanted_(options.band == Band::slanted),
        slope_constrained_(slope_constrained) {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const int64_t n = layout.pair(lane).x.length, m = layout.pair(lane).y.length;
      const BandGeometry geometry(options, n, m);
      rise_[lane] = geometry.rise;
      run_[lane] = geometry.run;
      before_[lane] = geometry.before;
      after_[lane] = geometry.after;
      lag_[lane] = layout.lag(lane);
      last_row_[lane] = n - 1;
      last_column_[lane] = m - 1;
      width_ = greater(width_, m + layout.lag(lane));
      banded_ |= options.radius < greater(n, m);
    }
  }

  // Advances to the strip whose first row is `top`, and returns its columns. The range is never
  // empty and neither bound decreases, so a strip never reads stale cells of the boundary row.
  Span advance(int64_t top) {
    Span columns = {0, width_};
    const bool slopes_limited = slopes_.max < kUnboundedSlope;
    if (banded_) {
      // A band along the diagonal has the same shape in every strip.
      if (slanted_ || top == 0) update_band(top);
      shift_ = slanted_ ? 0 : top;
      // A move that spans several columns may cut a corner of a slanted band.
      const int margin = slanted_ && slopes_limited ? kMaxCornerCut : 0;
      columns = columns & (Span{outer_.first - margin, outer_.end + margin} + shift_);
    }
    if (slopes_limited) columns = columns & get_reachable_columns(top);
    columns.first = lesser(columns.first, width_ - 1);
    columns.end = end_ = greater(end_, greater(columns.end, columns.first + 1));
    return columns;
  }

  // Returns the corners of `columns` that are outside the band in every lane.
  Corners get_outside_corners(Span columns) const {
    if (!banded_ || slanted_) return {};
    return {outer_.first + shift_ >= columns.first, outer_.end + shift_ <= columns.end};
  }

  // Marks the costs, laid out as [column][row], of the cells that lie outside the band.
  void mark(Span columns, Vector<T>* costs) const {
    if (!banded_) return;
    columns = columns + -shift_;
    const auto mark_where = [&](Span span, auto outside) {
      Vector<T>* __restrict cost =
          costs + (lesser(span.first, columns.end) - columns.first) * kStripRows;
      for (Integer<T> j = span.first; j < span.end; ++j) {
        for (int r = 0; r < kStripRows; ++r, ++cost)
          *cost = outside(j, r) ? mark_cost(*cost) : *cost;
      }
    };
    mark_where({columns.first, lesser(columns.end, inner_.first)},
               [&](Integer<T> j, int r) { return j < first_[r]; });
    mark_where({greater(columns.first, inner_.end), columns.end},
               [&](Integer<T> j, int r) { return j > last_[r]; });
  }

 private:
  using Integers = dtw::Integers<T>;
  static constexpr int kMaxCornerCut = 2;

  Integers get_top_rows(int64_t top) const { return Integer<T>(top) + lag_ * kStripRows; }

  // Inlining this and the next function into every caller would only add compile time.
  [[gnu::noinline]] void update_band(int64_t top) {
    for (int r = 0; r < kStripRows; ++r) {
      Integers floor = get_top_rows(top) + r, ceiling = floor;
      for (int lane = 0; slanted_ && lane < kLanes<T>; ++lane) {
        const int64_t height = lesser(floor[lane], last_row_[lane]) * rise_[lane];
        floor[lane] = height / run_[lane];
        ceiling[lane] = floor[lane] + (height % run_[lane] != 0);
      }
      first_[r] = ceiling - before_ + lag_;
      last_[r] = floor + after_ + lag_;
    }
    outer_ = {fold(first_[0], min), fold(last_[kStripRows - 1], max) + 1};
    inner_ = {fold(first_[kStripRows - 1], max), fold(last_[0], min) + 1};
  }

  // With limited slopes, complete paths stay in a parallelogram between the first and last cells.
  [[gnu::noinline]] Span get_reachable_columns(int64_t top) const {
    const auto scale_by = [](Integers count, double slope) {
      for (int lane = 0; lane < kLanes<T>; ++lane) count[lane] *= slope;
      return count;
    };
    const Integers high = get_top_rows(top), low = min(high + (kStripRows - 1), last_row_);
    const Integers first =
        max(scale_by(high, slopes_.min), last_column_ - scale_by(last_row_ - high, slopes_.max));
    const Integers last =
        min(scale_by(low, slopes_.max), last_column_ - scale_by(last_row_ - low, slopes_.min));
    const int margin = kMaxCornerCut + 1;  // the products are rounded down
    return {fold(first + lag_, min) - margin, fold(last + lag_, max) + 1 + margin};
  }

  // A cell outside the band gets an infinite cost. For slope-constrained steps the band applies
  // only to the end of a move, as in dtw-python; the cost is still needed, so its sign bit is set
  // instead.
  Vector<T> mark_cost(Vector<T> cost) const {
    return slope_constrained_ ? -absolute(cost) : broadcast(kInfinity<T>);
  }

  static Integers min(Integers a, Integers b) { return a < b ? a : b; }
  static Integers max(Integers a, Integers b) { return a > b ? a : b; }

  int64_t rise_[kLanes<T>], run_[kLanes<T>];
  Integers before_, after_, lag_, last_row_, last_column_;
  Slopes slopes_;
  bool banded_ = false, slanted_, slope_constrained_;
  int64_t width_ = 0, end_ = 0;

  // The band of the current strip, in columns relative to `shift_`: the first and last column of
  // each row per lane, and the union (outer_) and intersection (inner_) of those ranges.
  int64_t shift_ = 0;
  Integers first_[kStripRows] = {}, last_[kStripRows] = {};
  Span outer_ = {}, inner_ = {};
};

}  // namespace
}  // namespace pylsaspk::dtw
