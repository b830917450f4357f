// Solves the pairs of one layout strip by strip, in memory linear in the sequence lengths.
#pragma once

#include "dtw/blocked_costs.hpp"
#include "dtw/costs.hpp"
#include "dtw/matches.hpp"
#include "dtw/paths.hpp"
#include "dtw/scaling.hpp"
#include "dtw/univariate.hpp"

namespace pylsaspk::dtw {
namespace {

template <class T>
class Solver {
 public:
  Solver(const Options& options, int64_t features, Record record, bool traced)
      : options_(options),
        features_(features),
        record_(record),
        traced_(traced),
        cost_(options, features),
        blocked_costs_(features),
        scaling_(options, features),
        recurrence_(Recurrence<T>::from_options(options, record)),
        univariate_(options),
        work_(options) {
    rows_.reserve(kStripRows * features * kLanes<T>);
    run_.penalty = options.penalty;
  }

  void solve(const Layout<T>& layout) {
    const Extent extent(layout);
    for (int pair = 0; pair < layout.count; ++pair) layout.pairs[pair].distance = kInfinity<T>;
    if (record_ == kTotals && !layout.wavefront && univariate_.is_applicable(options_, features_)) {
      univariate_.solve(layout, extent, Pruning<T>(layout, options_), work_);
    } else {
      solve_strips(layout, extent);
    }
    for (int pair = 0; pair < layout.count; ++pair) {
      layout.pairs[pair].distance /= get_normalizer(options_, layout.pairs[pair]);
      if (traced_) record_ == kStarts ? trace_match(layout, pair) : trace_path(layout, pair);
    }
  }

 private:
  // Columns per sweep, chosen so that their costs stay in the L1 cache.
  static constexpr int kRunColumns = 132;
  static_assert(kRunColumns % kTileColumns == 0);

  void solve_strips(const Layout<T>& layout, const Extent& extent) {
    if (!scaling_.update_origins(layout)) loaded_[0] = {};
    shared_rows_ = extent.rows_shared && scaling_.can_share_rows() ? extent.rows : 0;
    const Window<T> window(layout, options_, recurrence_.slopes, recurrence_.slope_constrained);
    if (traced_) trace_.allocate(window, extent.rows, extent.columns, layout.strip_height());
    if (layout.wavefront) {
      load_staggered_columns(layout.pairs->y);
    } else {
      load_columns(layout, extent.columns);
    }
    if (layout.wavefront && record_ != kStarts) {
      solve_with_upper_bounds(layout, extent, window);
    } else {
      run_pass(layout, extent, window, kMaxFrames);
    }
  }

  // Solves a single pair. A pass restricted to the cells near the diagonal gives an upper bound on
  // the distance, which is the pruning limit of the next, wider pass. For similar sequences that
  // prunes most of the matrix.
  void solve_with_upper_bounds(const Layout<T>& layout, const Extent& extent,
                               const Window<T>& window) {
    constexpr int kMinWidthRatio = 16;  // of the band to a restricted pass
    Pair<T>& pair = *layout.pairs;
    const int64_t n = extent.rows, m = extent.columns;
    const BandGeometry band(options_, n, m);
    const int64_t max_width = lesser(m, band.before + band.after) / kMinWidthRatio;
    const int64_t min_width = layout.strip_height() * m / n + kLanes<T>;
    const T original_limit = pair.limit;
    const auto try_radius = [&](int64_t radius) {
      run_pass(layout, extent, window, radius);
      const T bound = pair.distance / get_normalizer(options_, pair);
      if (bound < pair.limit) pair.limit = bound;
      return pass_is_exact_;
    };
    const bool is_solved =
        max_width >= min_width && are_similar(pair, features_) &&
        (try_radius(0) || (max_width >= 4 * min_width && try_radius(max_width / 4)));
    if (!is_solved) run_pass(layout, extent, window, kMaxFrames);
    pair.limit = original_limit;
  }

  // Sweeps all strips, within `radius` columns of the line between the first and last cells. Sets
  // pass_is_exact_ if this restriction cut off no path that was within the pruning limit.
  void run_pass(const Layout<T>& layout, const Extent& extent, Window<T> window, int64_t radius) {
    Pruning<T> pruning(layout, options_);
    pass_radius_ = radius;
    pass_is_exact_ = pruning.is_active();
    layout.pairs->distance = kInfinity<T>;
    start_run(layout, extent.columns);
    BestMatches<T> matches(layout, options_);
    const int height = layout.strip_height();
    Span live = {0, 0};
    for (int64_t strip = 0, bottom = height; bottom - height < extent.rows;
         ++strip, bottom += height) {
      const bool has_ends = record_ == kStarts || bottom >= extent.min_rows;
      const Span columns = solve_strip(layout, extent, strip, window, pruning, live, has_ends);
      if (record_ == kStarts) {
        if (matches.add(run_, bottom >= extent.rows)) {
          if (layout.pairs->limit == 0) return;
          pruning.read_limits();
        }
      } else if (has_ends) {
        read_distances(layout, strip);
      }
      const Span edge = {columns.first, columns.end - layout.lag(0)};
      live = pruning.find_live_columns(bottom, edge, run_.edge_totals, recurrence_.states);
      // In a search, a new path starts at column 0 of every row.
      if (record_ == kStarts) live = {0, greater(live.end, 0)};
      if (live.end < 0) return;
    }
  }

  // Returns the columns of `allowed` within pass_radius_ of the diagonal, at least one.
  Span restrict_to_pass(const Layout<T>& layout, const Extent& extent, Span allowed) const {
    if (pass_radius_ == kMaxFrames) return allowed;
    const int64_t n = extent.rows, m = extent.columns, bottom = run_.top + layout.strip_height();
    const Span near_diagonal = {run_.top * m / n - pass_radius_,
                                bottom * m / n + layout.lag(0) + pass_radius_};
    const Span columns = allowed & near_diagonal;
    const int64_t first = lesser(columns.first, allowed.end - 1);
    return {first, greater(columns.end, first + 1)};
  }

  void load_columns(const Layout<T>& layout, int64_t count) {
    bool loaded = true;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Suffix<T> source(layout.pair(lane).y, 0, features_);
      loaded &= source == loaded_[lane];
      loaded_[lane] = source;
    }
    if (loaded) return;
    count += kTileColumns - 1;
    const int64_t frame_size = features_ * kLanes<T>;
    columns_ = {column_values_.reserve(count * frame_size), frame_size, kLanes<T>};
    interleave(loaded_, count * features_, columns_.values, kLanes<T>);
    for (int64_t j = 0; j < count; ++j) scaling_.prepare(columns_.from_frame(j));
  }

  // Stores y as (features, frames), so that one unaligned load gives each lane its lagged column.
  void load_staggered_columns(Sequence<T> y) {
    const int64_t count = round_up(y.length + kLanes<T> + kTileColumns, kLanes<T>);
    // A stride of an odd number of vectors avoids cache set conflicts between features.
    const int64_t stride = (count + kLanes<T>) | kLanes<T>;
    const Frames<T> frames = {column_values_.reserve(stride * features_) + kLanes<T>, 1, stride};
    for (int64_t k = 0; k < features_; ++k) store(frames.at(-kLanes<T>, k), Vector<T>{});
    for (int64_t j = 0; j < count; j += kLanes<T>) {
      Suffix<T> sources[kLanes<T>];
      for (int lane = 0; lane < kLanes<T>; ++lane) sources[lane] = {y, j + lane, features_};
      interleave(sources, features_, frames.at(j, 0), stride);
      scaling_.prepare(frames.from_frame(j));
    }
    columns_ = frames.from_frame(1 - kLanes<T>);
    loaded_[0] = {};
  }

  Rows<T> load_rows(const Layout<T>& layout, int64_t top) {
    if (top + kStripRows <= shared_rows_) {
      const T* values = layout.pairs->x.values + top * features_;
      return {.values = scaling_.prepare_shared(values, rows_.data()), .shared = true};
    }
    Suffix<T> sources[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      sources[lane] = {layout.pair(lane).x, top + layout.lag(lane) * kStripRows, features_};
    }
    const Frames<T> rows = {rows_.data(), features_ * kLanes<T>, kLanes<T>};
    interleave(sources, kStripRows * features_, rows.values, kLanes<T>);
    for (int r = 0; r < kStripRows; ++r) scaling_.prepare(rows.from_frame(r));
    if (layout.wavefront) {
      // The lanes read the next strip's rows out of order, which defeats the hardware prefetcher.
      const Suffix<T> next(layout.pairs->x, top + layout.strip_height(), features_);
      const int64_t count = lesser(next.count, layout.strip_height() * features_);
      for (int64_t k = 0; k < count; k += 64 / sizeof(T)) __builtin_prefetch(next.values + k);
    }
    return {.values = rows.values, .shared = false};
  }

  // Initializes `run_` for the first strip. The boundary row starts at infinity, and is padded on
  // both sides for the lagging lanes.
  void start_run(const Layout<T>& layout, int64_t columns) {
    const int64_t cell_size = recurrence_.states * (layout.wavefront ? 1 : kLanes<T>);
    const int64_t margin = layout.lag(0) + 1;
    const int64_t size = round_up((columns + 2 * margin) * cell_size, kLanes<T>);
    T* totals = edge_totals_.reserve(size);
    for (int64_t index = 0; index < size; index += kLanes<T>) {
      store(totals + index, broadcast(kInfinity<T>));
    }
    run_.edge_totals = totals + margin * cell_size;
    if (record_ == kStarts) {
      std::memset(edge_starts_.reserve(size), 0, size * sizeof(Integer<T>));
      run_.edge_starts = edge_starts_.data() + margin * cell_size;
    }
    first_final_ = columns;
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      run_.lags[lane] = layout.lag(lane);
      run_.final_columns[lane] = layout.pair(lane).y.length - 1 + layout.lag(lane);
      first_final_ = lesser(first_final_, run_.final_columns[lane]);
    }
  }

  // Computes the columns of `strip` below `live`, and continues to the right while any total is
  // within the limit. Returns the computed columns.
  Span solve_strip(const Layout<T>& layout, const Extent& extent, int64_t strip, Window<T>& window,
                   const Pruning<T>& pruning, Span live, bool has_ends) {
    Run<T>& run = run_;
    run.top = strip * layout.strip_height();
    run.first_final = has_ends ? first_final_ : 2 * kMaxFrames;
    for (int r = 0; has_ends && r < kStripRows; ++r) run.ends[r] = {};
    const Span in_window = window.advance(run.top);
    const Span allowed = restrict_to_pass(layout, extent, in_window);
    Span columns = allowed;
    if (pruning.is_active()) {
      if (allowed.first > greater(in_window.first, live.first)) pass_is_exact_ = false;
      columns.first = lesser(greater(allowed.first, live.first), allowed.end - 1);
      // The live columns are expected to move along the diagonal, except in a search.
      const int advance = record_ == kStarts ? kStripRows : layout.strip_height();
      columns.end = greater(columns.first, live.end) + advance + layout.lag(0);
    }
    const bool is_blocked = BlockedCosts<T>::is_applicable(options_, features_, extent);
    if (is_blocked) {
      blocked_costs_.start_strip(layout.pairs->x, run.top, columns.first, window, scaling_);
    }
    const Rows<T> rows = is_blocked ? Rows<T>{} : load_rows(layout, run.top);
    Vector<T> cost_buffer[kRunColumns * kStripRows];
    for (run.first = columns.first; run.first < columns.end; run.first += run.count) {
      // Costs are computed in whole tiles, so rounding up is free.
      columns.end =
          lesser(allowed.end, run.first + round_up(columns.end - run.first, kTileColumns));
      run.count = lesser(kRunColumns, columns.end - run.first);
      run.starts_strip = run.first == columns.first;
      run.choices = traced_ ? trace_.get_choices(strip, run.first) : nullptr;
      const Span span = {run.first, run.first + run.count};
      Vector<T>* costs = cost_buffer;
      if (is_blocked) {
        costs = blocked_costs_.compute(columns_, span);
      } else {
        cost_.fill(rows, columns_.from_frame(run.first), run.count,
                   window.get_outside_corners(span), costs);
      }
      window.mark(span, costs);
      run.costs = costs;
      recurrence_.sweeps[layout.wavefront](run);
      work_.add(run.count * kStripRows * (features_ + 8));
      if (span.end == columns.end && span.end < in_window.end &&
          pruning.is_within_limit(get_last_column_minimum())) {
        if (span.end < allowed.end) {
          ++columns.end;
        } else {
          pass_is_exact_ = false;
        }
      }
    }
    return columns;
  }

  Vector<T> get_last_column_minimum() const {
    Vector<T> min_total = broadcast(kInfinity<T>);
    for (const auto& cell : run_.last_column) {
      for (int state = 0; state < recurrence_.states; ++state) {
        min_total = minimum(min_total, cell[state].total);
      }
    }
    return min_total;
  }

  void read_distances(const Layout<T>& layout, int64_t strip) const {
    for (int index = 0; index < layout.count; ++index) {
      Pair<T>& pair = layout.pairs[index];
      const auto end = layout.locate(index, pair.x.length - 1);
      if (end.strip == strip) pair.distance = run_.ends[end.row].total[end.lane];
    }
  }

  void trace_match(const Layout<T>& layout, int index) const {
    const Pair<T>& pair = layout.pairs[index];
    if (!(pair.matches->distance < kInfinity<T>)) return;
    trace_.walk(layout, index, recurrence_, pair.matches->start, pair.matches->end,
                [&](int64_t i, int64_t j) { pair.matched_frames[j] = i; });
  }

  void trace_path(const Layout<T>& layout, int index) {
    Pair<T>& pair = layout.pairs[index];
    const int64_t n = pair.x.length, m = pair.y.length;
    if (!(pair.distance < kInfinity<T>)) return;
    int64_t* path = pair.path ? pair.path : path_.reserve(2 * (n + m));
    int64_t length = 0;
    const bool is_complete =
        trace_.walk(layout, index, recurrence_, 0, n, [&](int64_t i, int64_t j) {
          path[2 * length] = i;
          path[2 * length++ + 1] = j;
        });
    pair.path_length = is_complete ? length : 0;
    if (pair.warped) warp_along(path, pair.path_length, pair.x.values, features_, pair.warped);
  }

  const Options& options_;
  const int64_t features_;
  const Record record_;
  const bool traced_;
  const LocalCost<T> cost_;
  BlockedCosts<T> blocked_costs_;
  Scaling<T> scaling_;
  const Recurrence<T> recurrence_;
  UnivariateSolver<T> univariate_;
  WorkCounter work_;
  Traceback<T> trace_;
  Buffer<T> rows_, column_values_, edge_totals_;
  Buffer<Integer<T>> edge_starts_;
  Run<T> run_ = {};
  Buffer<int64_t> path_;
  Frames<T> columns_ = {};
  Suffix<T> loaded_[kLanes<T>] = {};  // the sources of columns_, across pairs
  int64_t first_final_ = 0;
  int64_t pass_radius_ = kMaxFrames;
  bool pass_is_exact_ = true;
  int64_t shared_rows_ = 0;  // number of rows that all lanes read from one copy
};

}  // namespace
}  // namespace pylsaspk::dtw
