// The across-pairs solver for sequences with one feature. Their local costs are so cheap that
// storing and masking them would dominate, so one loop fuses costs, band and recurrence. The
// results are bit-identical to those of costs.hpp and steps.hpp.
#pragma once

#include "dtw/costs.hpp"
#include "dtw/pruning.hpp"

namespace pylsaspk::dtw {
namespace {

// Interleaves the x or y sequences of a layout on demand, since pruning often stops early.
template <class T>
class LazyInterleaver {
 public:
  // Keeps the interleaved frames if the sequences are unchanged.
  void assign(const Layout<T>& layout, Sequence<T> Pair<T>::* side, int64_t max_length) {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Sequence<T> sequence = layout.pair(lane).*side;
      if (!is_same_sequence(sequence, sequences_[lane])) count_ = 0;
      sequences_[lane] = sequence;
    }
    values_ = buffer_.reserve(max_length + kStripRows + kLanes<T>);
  }

  const Vector<T>* load_until(int64_t end) {
    while (count_ < end) copy_next_frames();
    return values_;
  }

 private:
  [[gnu::noinline]] void copy_next_frames() {
    Suffix<T> sources[kLanes<T>];
    for (int lane = 0; lane < kLanes<T>; ++lane) sources[lane] = {sequences_[lane], count_, 1};
    interleave(sources, kLanes<T>, reinterpret_cast<T*>(values_ + count_), kLanes<T>);
    count_ += kLanes<T>;
  }

  Sequence<T> sequences_[kLanes<T>] = {};
  Buffer<Vector<T>> buffer_;
  Vector<T>* values_ = nullptr;
  int64_t count_ = 0;
};

// The state of a sweep over one strip, with the previous column in registers.
template <class T, class Pattern, class Distance>
struct Strip {
  const Vector<T>* y;
  const Vector<T>* band_masks;  // for the top row, indexed by column
  Vector<T>* edge;              // boundary row, overwritten with the bottom row
  int64_t j;
  Vector<T> x[kStripRows] = {},
            column[1 + kStripRows] = {};  // column[0] is the cell above the strip

  [[gnu::always_inline]] void start(bool at_origin) {
#pragma GCC unroll 4
    for (int r = 0; r < kStripRows; ++r) column[r + 1] = broadcast(kInfinity<T>);
    // Cancel the extra diagonal weight, so that the cost of cell (0, 0) counts once.
    column[0] = at_origin ? compute_cost(0) * T(1 - Pattern::kDiagonalWeight) : edge[j - 1];
    edge[j - 1] = broadcast(kInfinity<T>);
  }

  // Computes rows [first_row, end_row) of the next column. The other rows are outside the band.
  [[gnu::always_inline]] void step(int first_row, int end_row) {
    using C = Cell<Vector<T>, 1>;
    C diagonal = {column[first_row]};
    column[first_row] = first_row == 0 ? edge[j] : broadcast(kInfinity<T>);
#pragma GCC unroll 4
    for (int r = first_row; r < end_row; ++r) {
      const C left = {column[r + 1]};
      column[r + 1] =
          Pattern::next(diagonal, C{column[r]}, left, compute_cost(r), choose_min)[kTotal];
      diagonal = left;
    }
    edge[j++] = column[kStripRows];
  }

  Vector<T> get_column_minimum() const {
    return choose_min(choose_min(column[0], column[1], column[2]), column[3], column[4]);
  }

  Vector<T> compute_cost(int row) const {
    return Distance::add(band_masks[j - row], x[row], y[j], broadcast(T(1)));
  }

  static constexpr auto choose_min = [](Vector<T> diagonal, Vector<T> above, Vector<T> left) {
    return minimum(minimum(diagonal, left), above);
  };
};

template <class T>
class UnivariateSolver {
 public:
  explicit UnivariateSolver(const Options& options) : options_(options) {}

  static bool is_applicable(const Options& options, int64_t features) {
    return features == 1 && options.metric != Metric::cosine && !options.weights &&
           options.penalty == 0 &&
           (options.band != Band::slanted || options.radius == kMaxFrames) &&
           (options.step == Step::symmetric1 || options.step == Step::symmetric2);
  }

  // Stores each pair's unnormalized total in Pair::distance.
  void solve(const Layout<T>& layout, const Extent& extent, const Pruning<T>& pruning,
             WorkCounter& work) {
    if (!extent.rows_shared) xs_.assign(layout, &Pair<T>::x, extent.rows);
    ys_.assign(layout, &Pair<T>::y, extent.columns);
    update_band(layout, extent);
    const auto sweep_with = [&]<class Distance>(Distance) {
      options_.step == Step::symmetric1
          ? sweep<Symmetric1, Distance>(layout, extent, pruning, work)
          : sweep<Symmetric2, Distance>(layout, extent, pruning, work);
    };
    options_.metric == Metric::sqeuclidean ? sweep_with(Squared{}) : sweep_with(Cityblock{});
  }

 private:
  // Builds one additive mask per diagonal: 0 inside the band and infinity outside.
  void update_band(const Layout<T>& layout, const Extent& extent) {
    Integers<T> before = {}, after = {};
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const Pair<T>& pair = layout.pair(lane);
      const BandGeometry geometry(options_, pair.x.length, pair.y.length);
      before[lane] = lesser(geometry.before, extent.rows);
      after[lane] = lesser(geometry.after, extent.columns);
      final_columns_[lane] = pair.y.length - 1;
    }
    if (band_masks_ && !std::memcmp(&before, &lane_before_, kVectorBytes) &&
        !std::memcmp(&after, &lane_after_, kVectorBytes)) {
      return;
    }
    const auto elementwise_max = [](Integers<T> a, Integers<T> b) { return a > b ? a : b; };
    before_ = fold(lane_before_ = before, elementwise_max);
    after_ = fold(lane_after_ = after, elementwise_max);
    band_masks_ =
        band_mask_buffer_.reserve(before_ + after_ + 2 * kStripRows + 1) + before_ + kStripRows;
    for (Integer<T> diagonal = -before_ - kStripRows; diagonal <= after_ + kStripRows; ++diagonal) {
      band_masks_[diagonal] =
          blend((-before <= diagonal) & (diagonal <= after), Vector<T>{}, broadcast(kInfinity<T>));
    }
  }

  template <class Pattern, class Distance>
  [[gnu::noinline]] void sweep(const Layout<T>& layout, const Extent& extent,
                               const Pruning<T>& pruning, WorkCounter& work) {
    Vector<T>* const edge = edge_.reserve(extent.columns + 2) + 1;
    edge[0] = broadcast(kInfinity<T>);
    const T* const shared_x = extent.rows_shared ? layout.pairs->x.values : nullptr;
    const int64_t rows = extent.rows, width = extent.columns, min_rows = extent.min_rows;
    Span live = {0, 0};
    for (int64_t top = 0; top < rows; top += kStripRows) {
      const Span band = {top - before_, top + kStripRows + after_};
      // Beyond these columns, a cell is reachable only from its left neighbor.
      const Span reachable = band & Span{live.first, lesser(width, live.end + 1)};
      if (reachable.first >= reachable.end) return;
      const int64_t last = lesser(band.end, width);
      Strip<T, Pattern, Distance> strip{ys_.load_until(lesser(last, live.end + kStripRows)),
                                        band_masks_ - top, edge, reachable.first};
      const bool has_ends = top + kStripRows >= min_rows;
#pragma GCC unroll 4
      for (int r = 0; r < kStripRows; ++r) {
        strip.x[r] = shared_x ? broadcast(shared_x[has_ends ? lesser(top + r, rows - 1) : top + r])
                              : xs_.load_until(top + kStripRows)[top + r];
      }
      strip.start(top == 0);

      const auto try_extend_strip = [&] {
        if (strip.j == last || !pruning.is_within_limit(strip.get_column_minimum())) return false;
        ys_.load_until(strip.j + 1);
        edge[strip.j] = broadcast(kInfinity<T>);
        return true;
      };
      if (has_ends) [[unlikely]] {
        Vector<T> ends[kStripRows];
        for (Vector<T>& end : ends) end = broadcast(kInfinity<T>);
        while (strip.j < reachable.end || try_extend_strip()) {
          const Integers<T> lanes = final_columns_ == Integer<T>(strip.j);
          strip.step(0, kStripRows);
#pragma GCC unroll 4
          for (int r = 0; r < kStripRows; ++r) ends[r] = blend(lanes, strip.column[r + 1], ends[r]);
        }
        for (int index = 0; index < layout.count; ++index) {
          const int64_t row = layout.pairs[index].x.length - 1 - top;
          if (row >= 0 && row < kStripRows) layout.pairs[index].distance = ends[row][index];
        }
      } else {
        // At each end of the band, a triangle of the strip is outside it in every lane.
        static_assert(kStripRows == 4);
        if (strip.j == band.first && strip.j + 3 <= reachable.end) {
          strip.step(0, 1), strip.step(0, 2), strip.step(0, 3);
        }
        while (strip.j < reachable.end) strip.step(0, kStripRows);
        if (strip.j + 3 == band.end && band.end == last) {
          strip.step(1, 4), strip.step(2, 4), strip.step(3, 4);
        }
        while (try_extend_strip()) strip.step(0, kStripRows);
      }
      edge[strip.j] = broadcast(kInfinity<T>);
      work.add((strip.j - reachable.first) * kStripRows * 4);
      live = pruning.find_live_columns(top + kStripRows, {reachable.first, strip.j},
                                       reinterpret_cast<T*>(edge), 1);
    }
  }

  const Options& options_;
  LazyInterleaver<T> xs_, ys_;
  Buffer<Vector<T>> edge_, band_mask_buffer_;
  Vector<T>* band_masks_ = nullptr;  // at the main diagonal
  Integers<T> lane_before_ = {}, lane_after_ = {}, final_columns_ = {};
  int64_t before_ = 0, after_ = 0;  // union of the bands of all lanes, in diagonals
};

}  // namespace
}  // namespace pylsaspk::dtw
