// Each lane sweeps its own segment of the series. It then continues into the next segments, without
// starting new paths, until all its paths exceed the limit. Paths do not record their starts.
// Instead, the sum of each frame's smallest cost bounds how far back a match can begin.
#include "dtw/search_prefilter.hpp"

#include "dtw/cost_bounds.hpp"
#include "dtw/steps.hpp"

namespace pylsaspk::dtw {
namespace {

// Each addition first reduces the total by more than its rounding error, so that the total is a
// lower bound for a path of any length.
constexpr float kShrinkFactor = 1 - 4 * kUnitRoundoff;

struct TotalBound {
  Floats total = broadcast(kInfinity<float>);

  TotalBound operator+(Floats cost) const { return {total * kShrinkFactor + cost}; }
};

struct BoundSelector {
  Floats penalty;

  // The cell above is on the critical dependency chain, and is compared last.
  TotalBound operator()(TotalBound best, TotalBound above, auto... others) const {
    ((best.total = minimum(best.total, others.total)), ...);
    return {minimum(best.total, above.total)};
  }
};

// The state of the sweep over one strip.
struct Strip {
  TotalBound* edge;  // [column][state]: the bottom row of the previous strip
  int64_t final_column;
  float penalty;
  float start_cost;                                    // infinite if no new paths start
  TotalBound last_column[1 + kStripRows][kMaxStates];  // [0] is the cell above the strip
  Floats min_costs[kStripRows];
  Floats best_end;
};

template <class Pattern>
[[gnu::flatten]] void sweep_bounds(Strip& strip, int64_t first, int count, const Floats* costs) {
  constexpr int kStates = Pattern::kStates;
  using C = Cell<TotalBound, kStates>;
  C column[1 + kStripRows];
  Floats min_costs[kStripRows];
  if (first) {
#pragma GCC unroll 32
    for (int k = 0; k < (1 + kStripRows) * kStates; ++k) {
      column[k / kStates].states[k % kStates] = strip.last_column[k / kStates][k % kStates];
    }
  }
#pragma GCC unroll 4
  for (int r = 0; r < kStripRows; ++r) min_costs[r] = strip.min_costs[r];

  const BoundSelector choose_min{broadcast(strip.penalty)};
  TotalBound* edge = strip.edge + first * kStates;
  const int64_t final_column = strip.final_column;
  const auto sweep_column = [&](int64_t j, bool is_first_column) {
    C diagonal = column[0];
#pragma GCC unroll 4
    for (int state = 0; state < kStates; ++state) column[0].states[state].total = edge[state].total;
#pragma GCC unroll 4
    for (int r = 0; r < kStripRows; ++r) {
      C cell = Pattern::next(diagonal, column[r], column[r + 1], costs[r], choose_min);
      if (is_first_column) cell.states[kTotal].total = costs[r] + strip.start_cost;
      min_costs[r] = minimum(min_costs[r], costs[r]);
      diagonal = column[r + 1];
      column[r + 1] = cell;
    }
#pragma GCC unroll 4
    for (int state = 0; state < kStates; ++state)
      edge[state].total = column[kStripRows][state].total;
    if (j == final_column) [[unlikely]] {
#pragma GCC unroll 4
      for (int r = 1; r <= kStripRows; ++r) {
        strip.best_end = minimum(strip.best_end, column[r][kTotal].total);
      }
    }
    costs += kStripRows, edge += kStates;
  };
  if (first == 0) sweep_column(0, true);
  for (int64_t j = greater(first, 1); j < first + count; ++j) sweep_column(j, false);

#pragma GCC unroll 32
  for (int k = 0; k < (1 + kStripRows) * kStates; ++k) {
    strip.last_column[k / kStates][k % kStates].total = column[k / kStates][k % kStates].total;
  }
#pragma GCC unroll 4
  for (int r = 0; r < kStripRows; ++r) strip.min_costs[r] = min_costs[r];
}

template <class T>
class SearchPrefilter {
 public:
  SearchPrefilter(Sequence<T> series, Sequence<T> query, int64_t features, const Options& options,
                  int64_t rank)
      : series_(series),
        query_length_(query.length),
        features_(features),
        options_(options),
        block_count_((series.length + options.block - 1) / options.block),
        blocks_per_lane_((block_count_ + kLanes<float> - 1) / kLanes<float>),
        column_count_(round_up(query.length, kTileColumns)),
        costs_(query, features, options),
        work_(options),
        limiting_bound_(rank) {
    visit_step_pattern<AsymmetricTransposed>(options, [&]<class Pattern>() {
      states_ = Pattern::kStates, sweep_ = sweep_bounds<Pattern>;
    });
    strip_.edge = edge_.reserve(column_count_ * states_);
    for (int64_t k = 0; k < column_count_ * states_; ++k) strip_.edge[k] = {};
    strip_.final_column = query.length - 1;
    strip_.penalty = __builtin_fmin(options.penalty * costs_.get_scale() * kShrinkFactor, 1e30);
    Block* const blocks = blocks_.reserve(block_count_);
    for (int64_t index = 0; index < block_count_; ++index) blocks[index] = {};
  }

  double run(bool* is_needed) {
    // Paths that outlast this many segments are so cheap that few blocks could be excluded.
    constexpr int kMaxSegments = 3;
    for (int64_t index = 0; index < blocks_per_lane_ || live_end_; ++index) {
      if (index == kMaxSegments * blocks_per_lane_ || !costs_.is_applicable()) {
        std::memset(is_needed, true, block_count_);
        return kInfinity<double>;
      }
      sweep_block(index);
    }
    mark_needed_blocks(is_needed);
    return limit_ / costs_.get_scale() / (options_.normalize ? query_length_ : 1);
  }

 private:
  static constexpr int kRunColumns = 20 * kTileColumns;

  // Lower bounds on the total of a path within the limit that ends in the block, and on the cost of
  // crossing the block.
  struct Block {
    float end_bound = kInfinity<float>, crossing_bound = kInfinity<float>;
  };

  // Sweeps block `index` of each lane's segment.
  void sweep_block(int64_t index) {
    const bool starts_paths = index < blocks_per_lane_;
    strip_.start_cost = starts_paths ? 0 : kInfinity<float>;
    strip_.best_end = broadcast(kInfinity<float>);
    TotalBound crossing = {Floats{}};
    for (int64_t row = 0; row < options_.block && (starts_paths || live_end_); row += kStripRows) {
      const int top = row & (costs_.get_row_count() - 1);
      if (top == 0) {
        costs_.load_rows(series_, index * options_.block + row, blocks_per_lane_ * options_.block);
      }
      sweep_strip(top);
      for (const Floats cost : strip_.min_costs) crossing = crossing + cost;
    }
    for (int lane = 0; lane < kLanes<float> && lane * blocks_per_lane_ + index < block_count_;
         ++lane) {
      Block& block = blocks_.data()[lane * blocks_per_lane_ + index];
      block = {minimum_of(block.end_bound, strip_.best_end[lane]),
               minimum_of(block.crossing_bound, crossing.total[lane])};
      if (starts_paths) tighten_limit(block.end_bound);
    }
  }

  // Computes the columns that paths within the limit can reach. See pruning.hpp.
  void sweep_strip(int top) {
    const Floats limit = broadcast(limit_);
    for (Floats& cost : strip_.min_costs) cost = broadcast(kInfinity<float>);
    Floats costs[kRunColumns * kStripRows];
    int64_t first = 0, end = lesser(round_up(live_end_ + 1, kTileColumns), column_count_);
    while (first < end) {
      const int count = lesser(end - first, kRunColumns);
      costs_.fill(top, first, count, costs);
      sweep_(strip_, first, count, costs);
      first += count;
      if (first == end && end < column_count_ && any_at_most(get_last_column_minimum(), limit)) {
        end += kTileColumns;
      }
    }
    work_.add(end * kStripRows * (features_ + 8));
    int64_t entry_count = end * states_;
    const auto is_live = [&](Floats total) { return any_at_most(total, limit); };
    while (entry_count && !is_live(strip_.edge[entry_count - 1].total)) --entry_count;
    live_end_ = (entry_count + states_ - 1) / states_;
  }

  Floats get_last_column_minimum() const {
    Floats min_total = broadcast(kInfinity<float>);
    for (const auto& cell : strip_.last_column) {
      for (int state = 0; state < states_; ++state)
        min_total = minimum(min_total, cell[state].total);
    }
    return min_total;
  }

  // Ranks `bound`, and derives the limit from the bound at the limiting rank.
  void tighten_limit(float bound) {
    if (!limiting_bound_.insert(bound)) return;
    // The margin affects only how often the limit turns out to be too low for the caller.
    const float cell_count = 4 * query_length_;
    limit_ =
        minimum_of(limit_, costs_.estimate_upper_bound(limiting_bound_.get_value(), cell_count) *
                               (1 + 8 * kUnitRoundoff * cell_count));
  }

  void mark_needed_blocks(bool* is_needed) const {
    // The asymmetric step skips frames, but its matches have at most twice the query's length.
    const bool counts_frames = options_.step == Step::asymmetric;
    double budget = -1;
    for (int64_t index = block_count_; index-- > 0;) {
      const auto [end_bound, crossing_bound] = blocks_.data()[index];
      is_needed[index] = budget >= 0 || end_bound <= limit_;
      if (end_bound <= limit_) {
        budget = counts_frames ? 2.0 * query_length_ : limit_;
      } else if (budget >= 0) {
        budget -= counts_frames ? double(options_.block) : crossing_bound;
      }
    }
  }

  static float minimum_of(float a, float b) { return a < b ? a : b; }

  const Sequence<T> series_;
  const int64_t query_length_, features_;
  const Options& options_;
  const int64_t block_count_, blocks_per_lane_, column_count_;
  CostBounds<T> costs_;
  WorkCounter work_;
  int states_;
  decltype(&sweep_bounds<Symmetric1>) sweep_;
  Strip strip_;
  Buffer<TotalBound> edge_;
  Buffer<Block> blocks_;
  OrderStatistic<float> limiting_bound_;
  int64_t live_end_ = 0;  // The columns of `edge_` from here on exceed the limit in all lanes.
  float limit_ = std::numeric_limits<float>::max();
};

}  // namespace

template <simd::Target kTarget, class T>
double prefilter_search(Sequence<T> series, Sequence<T> query, int64_t features,
                        const Options& options, int64_t rank, bool* is_needed) {
  return SearchPrefilter<T>(series, query, features, options, rank).run(is_needed);
}

template double prefilter_search<simd::kTarget>(Sequence<float>, Sequence<float>, int64_t,
                                                const Options&, int64_t, bool*);
template double prefilter_search<simd::kTarget>(Sequence<double>, Sequence<double>, int64_t,
                                                const Options&, int64_t, bool*);

}  // namespace pylsaspk::dtw
