// Step patterns. Each computes a cell from its diagonal, upper and left neighbors.
//
// A cell is an array of states. State kTotal is the accumulated cost of the best path that ends at
// the cell; the others are partial sums of moves that span several cells. `choose_min` receives the
// candidates in the order of kMoves, which is also the tie-breaking order.
#pragma once

#include "dtw/common.hpp"

namespace pylsaspk::dtw {
namespace {

struct Move {
  int rows, columns;
};

// The minimum and maximum slope of a path, in columns per row.
struct Slopes {
  double min, max;
};

// The finite value that represents the slope of a horizontal move.
constexpr double kUnboundedSlope = 1e9;

template <int kCount>
constexpr Slopes get_slopes(const Move (&moves)[kCount]) {
  Slopes slopes = {1, 1};
  for (const Move& move : moves) {
    const double slope = move.rows ? double(move.columns) / move.rows : kUnboundedSlope;
    if (slope < slopes.min) slopes.min = slope;
    if (slope > slopes.max) slopes.max = slope;
  }
  return slopes;
}

constexpr int kTotal = 0;
constexpr int kMaxStates = 4;

template <class V, int kStates>
struct Cell {
  V states[kStates];
  V operator[](int state) const { return states[state]; }
};

struct Symmetric1 {
  static constexpr int kStates = 1, kDiagonalWeight = 1;
  static constexpr bool kSlopeConstrained = false;
  static constexpr Move kMoves[] = {{1, 1}, {1, 0}, {0, 1}};

  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    return {choose_min(diagonal[kTotal], above[kTotal], left[kTotal]) + cost};
  }
};

struct Symmetric2 : Symmetric1 {
  static constexpr int kDiagonalWeight = 2;

  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    return {choose_min(diagonal[kTotal] + 2 * cost, above[kTotal] + cost, left[kTotal] + cost)};
  }
};

// A separate pattern, because adding a zero penalty would slow Symmetric1 by a third.
struct Symmetric1Penalized : Symmetric1 {
  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    const auto penalty = choose_min.penalty;
    return {choose_min(diagonal[kTotal], above[kTotal] + penalty, left[kTotal] + penalty) + cost};
  }
};

struct Asymmetric {
  enum { kLeftTotal = 1, kStates };
  static constexpr bool kSlopeConstrained = false;
  static constexpr Move kMoves[] = {{1, 1}, {1, 0}, {1, 2}};

  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    const auto repeat = above[kTotal] + choose_min.penalty,
               skip = diagonal[kLeftTotal] + choose_min.penalty;
    return {choose_min(diagonal[kTotal], repeat, skip) + cost, left[kTotal]};
  }
};

// Asymmetric with x and y swapped, for a search, whose query is y.
struct AsymmetricTransposed {
  enum { kAboveTotal = 1, kStates };
  static constexpr bool kSlopeConstrained = false;
  static constexpr Move kMoves[] = {{1, 1}, {0, 1}, {2, 1}};

  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    const auto repeat = left[kTotal] + choose_min.penalty,
               skip = diagonal[kAboveTotal] + choose_min.penalty;
    return {choose_min(diagonal[kTotal], repeat, skip) + cost, above[kTotal]};
  }
};

// After a diagonal step, at most two straight ones.
struct SymmetricP05 {
  enum { kDiagonal = 1, kDown, kAcross, kStates };
  static constexpr bool kSlopeConstrained = true;
  static constexpr Move kMoves[] = {{1, 1}, {2, 1}, {3, 1}, {1, 2}, {1, 3}};

  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    const auto diagonal_step = diagonal[kTotal] + 2 * cost;
    const auto down = above[kDiagonal] + cost, across = left[kDiagonal] + cost;
    return {choose_min(diagonal_step, down, above[kDown] + cost, across, left[kAcross] + cost),
            diagonal_step, down, across};
  }
};

// After a diagonal step, at most one straight one.
struct SymmetricP1 {
  enum { kDiagonal = 1, kStates };
  static constexpr bool kSlopeConstrained = true;
  static constexpr Move kMoves[] = {{1, 1}, {2, 1}, {1, 2}};

  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    const auto diagonal_step = diagonal[kTotal] + 2 * cost;
    return {choose_min(diagonal_step, above[kDiagonal] + cost, left[kDiagonal] + cost),
            diagonal_step};
  }
};

// After two diagonal steps, at most one straight one.
struct SymmetricP2 {
  enum { kDiagonal = 1, kTwoDiagonals, kStates };
  static constexpr bool kSlopeConstrained = true;
  static constexpr Move kMoves[] = {{1, 1}, {3, 2}, {2, 3}};

  template <class C>
  static C next(C diagonal, C above, C left, auto cost, auto& choose_min) {
    const auto diagonal_step = diagonal[kTotal] + 2 * cost;
    return {choose_min(diagonal_step, above[kTwoDiagonals] + cost, left[kTwoDiagonals] + cost),
            diagonal_step, diagonal[kDiagonal] + 2 * cost};
  }
};

// Returns visit.operator()<Pattern>() for the pattern that `options` selects.
template <class AsymmetricPattern>
auto visit_step_pattern(const Options& options, auto visit) {
  const Step step = options.step;
  if (step == Step::asymmetric) return visit.template operator()<AsymmetricPattern>();
  if (step == Step::symmetric1 && options.penalty > 0)
    return visit.template operator()<Symmetric1Penalized>();
  if (step == Step::symmetric1) return visit.template operator()<Symmetric1>();
  if (step == Step::symmetricP05) return visit.template operator()<SymmetricP05>();
  if (step == Step::symmetricP1) return visit.template operator()<SymmetricP1>();
  if (step == Step::symmetricP2) return visit.template operator()<SymmetricP2>();
  return visit.template operator()<Symmetric2>();
}

}  // namespace
}  // namespace pylsaspk::dtw
