// The DTW recurrence. It sweeps a strip from left to right, with the previous column in registers.
#pragma once

#include "dtw/dtw.hpp"
#include "dtw/steps.hpp"

namespace pylsaspk::dtw {
namespace {

// The move indices chosen in one column of one lane, with the top row in the lowest bits.
using Choices = uint16_t;
constexpr int kChoiceBits = 4;
static_assert(kStripRows * kChoiceBits <= 8 * sizeof(Choices));

// What a sweep records: only the accumulated costs (totals), also the chosen moves, or also the
// start row of each path. kStarts is the subsequence search: a path may start in any row, and moves
// are stored only if Run::choices is set.
enum Record { kTotals, kChoices, kStarts };

// The best path to a cell, per lane. The compiler removes `start` unless the record is kStarts.
template <class T>
struct Path {
  Vector<T> total = broadcast(kInfinity<T>);
  Integers<T> start = {};

  Path operator+(Vector<T> cost) const { return {total + cost, start}; }
  Path where(Integers<T> lanes, const Path& other) const {
    return {blend(lanes, total, other.total), blend(lanes, start, other.start)};
  }
};

// Returns the candidate path with the minimum total, and records its move if kRecord requires it.
// Ties go to the first candidate.
template <class T, bool kWavefront, Record kRecord>
struct MinimumSelector {
  Vector<T> penalty;  // added to off-diagonal candidates by the step pattern
  Integers<T> choices = {};
  int row = 0;

  template <class... Others>
  Path<T> operator()(Path<T> diagonal, Path<T> above, Others... others) {
    // The candidate on the critical dependency chain is compared last.
    Vector<T> min_total = kWavefront ? diagonal.total : minimum(diagonal.total, above.total);
    ((min_total = minimum(min_total, others.total)), ...);
    if (kWavefront) min_total = minimum(min_total, above.total);
    if constexpr (kRecord != kTotals) {
      const auto encode_move = [&](int move, Path<T>) {
        return broadcast<Integer<T>>(move << row * kChoiceBits);
      };
      choices |= select_first(min_total, encode_move, 0, diagonal, above, others...);
    }
    if constexpr (kRecord == kStarts) {
      const auto start = [](int, Path<T> path) { return path.start; };
      return {min_total, select_first(min_total, start, 0, diagonal, above, others...)};
    }
    return {min_total};
  }

  // Returns `property` of the first candidate whose total equals `min_total`.
  static Integers<T> select_first(Vector<T> min_total, auto property, int move, Path<T> candidate,
                                  auto... others) {
    if constexpr (sizeof...(others) == 0) {
      return property(move, candidate);
    } else {
      const Integers<T> fallback = select_first(min_total, property, move + 1, others...);
      return blend(candidate.total == min_total, property(move, candidate), fallback);
    }
  }
};

// The bottom row of the previous strip, which the sweep overwrites with that of the current strip.
template <class T, int kStates, bool kWavefront, Record kRecord>
struct BoundaryRow {
  using C = Cell<Path<T>, kStates>;
  // In a wavefront, only one lane reads the previous strip and only one lane writes the boundary
  // row.
  static constexpr int kWidth = kWavefront ? 1 : kLanes<T>;
  T* totals;
  Integer<T>* starts;

  static int64_t get_offset(int64_t column, int state) {
    return (column * kStates + state) * kWidth;
  }

  // Returns the cells above `column`. In a wavefront they come from `bottom`, the bottom cells of
  // the previous column, shifted by one lane.
  C read_above(int64_t column, C bottom) const {
    const auto read = [](auto* edge, auto lanes) {
      return kWavefront ? shuffle(lanes, broadcast(*edge), [](int lane) { return lane + 1; })
                        : load(edge);
    };
#pragma GCC unroll 4
    for (int state = 0; state < kStates; ++state) {
      Path<T>& path = bottom.states[state];
      path.total = read(totals + get_offset(column, state), path.total);
      if constexpr (kRecord == kStarts)
        path.start = read(starts + get_offset(column, state), path.start);
    }
    return bottom;
  }

  void write_bottom(int64_t column, C bottom) const {
    const auto write = [](auto* edge, auto lanes) {
      kWavefront ? void(*edge = lanes[0]) : store(edge, lanes);
    };
    if (kWavefront) column -= kLanes<T> - 1;
#pragma GCC unroll 4
    for (int state = 0; state < kStates; ++state) {
      write(totals + get_offset(column, state), bottom[state].total);
      if constexpr (kRecord == kStarts)
        write(starts + get_offset(column, state), bottom[state].start);
    }
  }
};

// The arguments of a sweep over consecutive columns of a strip, and the state carried to the next.
template <class T>
struct Run {
  int64_t top, first;
  int count;
  bool starts_strip;
  T penalty;
  const Vector<T>* costs;  // [column][row]
  T* edge_totals;          // at column 0
  Integer<T>* edge_starts;
  Choices* choices;                                 // [column][lane]
  Path<T> last_column[1 + kStripRows][kMaxStates];  // [0] is the cell above the strip

  // `ends` receives the cells of each lane's final column; `first_final` is the minimum of those
  // columns.
  int64_t first_final;
  Integers<T> final_columns, lags;
  Path<T> ends[kStripRows];
};

template <class T, class Pattern, bool kWavefront, Record kRecord>
[[gnu::flatten]] void sweep(Run<T>& run) {
  constexpr int kStates = Pattern::kStates;
  using C = Cell<Path<T>, kStates>;
  const BoundaryRow<T, kStates, kWavefront, kRecord> edge{run.edge_totals, run.edge_starts};
  const auto assign = [](Path<T>& to, Path<T> from) {
    to.total = from.total;
    if constexpr (kRecord == kStarts) to.start = from.start;
  };

  const C unreachable = {};
  C column[1 + kStripRows];
  if (run.starts_strip) {
    column[0] = edge.read_above(run.first - 1, unreachable);
    edge.write_bottom(run.first - 1, unreachable);
  } else {
#pragma GCC unroll 32
    for (int k = 0; k < (1 + kStripRows) * kStates; ++k) {
      assign(column[k / kStates].states[k % kStates], run.last_column[k / kStates][k % kStates]);
    }
  }

  const Vector<T>* costs = run.costs;
  Choices* choices = run.choices;
  const int64_t origin = run.top == 0 ? 0 : -1, end = run.first + run.count;
  const Vector<T> penalty = broadcast(run.penalty);
  const int64_t first_final = run.first_final;
  for (int64_t j = run.first; j < end; ++j, costs += kStripRows) {
    MinimumSelector<T, kWavefront, kRecord> choose_min{penalty};
    C diagonal = column[0];
    column[0] = edge.read_above(j, column[kStripRows]);
#pragma GCC unroll 16
    for (int r = 0; r < kStripRows; ++r) {
      const Vector<T> cost = Pattern::kSlopeConstrained ? absolute(costs[r]) : costs[r];
      choose_min.row = r;
      C cell = Pattern::next(diagonal, column[r], column[r + 1], cost, choose_min);
      Path<T>& best = cell.states[kTotal];
      if (kRecord == kStarts ? j < (kWavefront ? kLanes<T> : 1) : r == 0 && j == origin)
          [[unlikely]] {
        const Path<T> new_path = {cost, run.lags * kStripRows + Integer<T>(run.top + r)};
        best = new_path.where(run.lags == Integer<T>(j), best);
      }
      // A multi-cell move may cross a cell outside the band, but not end there; see window.hpp.
      if (Pattern::kSlopeConstrained && kRecord != kStarts) {
        best = Path<T>{}.where(Integers<T>(costs[r]) < 0, best);
      }
      diagonal = column[r + 1];
      column[r + 1] = cell;
    }
    edge.write_bottom(j, column[kStripRows]);
    if (kRecord == kChoices || (kRecord == kStarts && choices)) {
      typedef Choices Narrow __attribute__((vector_size(kLanes<T> * sizeof(Choices))));
      const Narrow narrow = __builtin_convertvector(choose_min.choices, Narrow);
      std::memcpy(choices, &narrow, sizeof narrow);
      choices += kLanes<T>;
    }
    if (j >= first_final) [[unlikely]] {
      const Integers<T> lanes = run.final_columns == Integer<T>(j);
#pragma GCC unroll 16
      for (int r = 0; r < kStripRows; ++r) {
        assign(run.ends[r], column[r + 1][kTotal].where(lanes, run.ends[r]));
      }
    }
  }

#pragma GCC unroll 32
  for (int k = 0; k < (1 + kStripRows) * kStates; ++k) {
    assign(run.last_column[k / kStates][k % kStates], column[k / kStates][k % kStates]);
  }
}

// The run-time description of a step pattern, with its sweep functions.
template <class T>
struct Recurrence {
  int states;
  bool slope_constrained;
  Slopes slopes;
  const Move* moves;
  void (*sweeps[2])(Run<T>&);  // indexed by Layout::wavefront

  static Recurrence from_options(const Options& options, Record record) {
    if (record == kStarts) return from_step<kStarts, AsymmetricTransposed>(options);
    return record == kChoices ? from_step<kChoices>(options) : from_step<kTotals>(options);
  }

 private:
  template <Record kRecord, class AsymmetricPattern = Asymmetric>
  static Recurrence from_step(const Options& options) {
    return visit_step_pattern<AsymmetricPattern>(
        options, []<class Pattern>() { return from_pattern<Pattern, kRecord>(); });
  }

  template <class P, Record kRecord>
  static Recurrence from_pattern() {
    // A search has no fixed start and end cells, so the slope limits exclude no cell.
    return {P::kStates,
            P::kSlopeConstrained,
            kRecord == kStarts ? Slopes{0, kUnboundedSlope} : get_slopes(P::kMoves),
            P::kMoves,
            {sweep<T, P, false, kRecord>, sweep<T, P, true, kRecord>}};
  }
};

}  // namespace
}  // namespace pylsaspk::dtw
