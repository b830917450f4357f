// Warping paths: storage of the chosen moves, backtracking, and warping along a path.
#pragma once

#include "dtw/recurrence.hpp"
#include "dtw/window.hpp"

namespace pylsaspk::dtw {
namespace {

template <class T>
class Traceback {
 public:
  // Allocates the choices for the columns of every strip. `window` is a copy, as iterating changes
  // it.
  void allocate(Window<T> window, int64_t rows, int64_t width, int strip_height) {
    Strip* strip = strips_.reserve(rows / strip_height + 1);
    int64_t count = 0;
    for (int64_t top = 0; top < rows; top += strip_height) {
      const Span columns = window.advance(top);
      *strip++ = {columns, count - columns.first};
      count += greater(0, columns.end - columns.first);
    }
    const int64_t bytes = count * kLanes<T> * sizeof(Choices);
    if (bytes > kMaxPathBytes) throw PathTooLarge{rows, width, bytes};
    choices_.reserve(count * kLanes<T>);
  }

  Choices* get_choices(int64_t strip, int64_t column) const {
    return choices_.data() + (strips_.data()[strip].offset + column) * kLanes<T>;
  }

  // Calls visit(i, j) for each point of a pair's path through the rows [start, end), in reverse
  // order. Returns whether it reached the start.
  bool walk(Layout<T> layout, int pair, Recurrence<T> recurrence, int64_t start, int64_t end,
            auto visit) const {
    int64_t i = end - 1, j = layout.pairs[pair].y.length - 1;
    for (visit(i, j); i > start || j > 0; visit(i, j)) {
      const auto [strip, lane, row] = layout.locate(pair, i);
      const int64_t column = j + layout.lag(lane);
      const Span columns = strips_.data()[strip].columns;
      // Only a NaN written to the input after validation can lead outside the window.
      if (column < columns.first || column >= columns.end) return false;
      Move move =
          recurrence.moves[get_choices(strip, column)[lane] >> row * kChoiceBits & kChoiceMask];
      if (move.rows > i || move.columns > j) return false;
      // Visit the intermediate cells of a slope-constrained move.
      while (recurrence.slope_constrained && move.rows + move.columns > 2) {
        const bool up = move.rows >= move.columns, back = move.columns >= move.rows;
        i -= up, move.rows -= up;
        j -= back, move.columns -= back;
        visit(i, j);
      }
      i -= move.rows;
      j -= move.columns;
    }
    return true;
  }

 private:
  static constexpr int kChoiceMask = (1 << kChoiceBits) - 1;

  struct Strip {
    Span columns;
    int64_t offset;  // index in choices_ that column 0 would have
  };
  Buffer<Strip> strips_;
  Buffer<Choices> choices_;
};

// Sets each frame of `warped` to the mean of the frames of x that `path` aligns with it, and
// interpolates the frames that the path skips.
template <class T>
void warp_along(const int64_t* path, int64_t length, const T* x, int64_t features,
                T* __restrict warped) {
  constexpr int kFramesAhead = 6;
  for (int64_t point = 0, next; point < length; point = next) {
    const int64_t j = path[2 * point + 1];
    T* frame = warped + j * features;
    // The path is in reverse order, which the hardware prefetcher does not predict.
    const T* ahead = warped + greater(0, j - kFramesAhead) * features;
    for (int64_t k = 0; k < features; k += 64 / sizeof(T)) __builtin_prefetch(ahead + k, 1);
    std::memcpy(frame, x + path[2 * point] * features, features * sizeof(T));
    for (next = point + 1; next < length && path[2 * next + 1] == j; ++next) {
      const T* other = x + path[2 * next] * features;
      for (int64_t k = 0; k < features; ++k) frame[k] += other[k];
    }
    if (const T count = next - point; count > 1) {
      for (int64_t k = 0; k < features; ++k) frame[k] /= count;
    }
    // No move skips more than one frame.
    if (point > 0 && path[2 * point - 1] == j + 2) {
      for (int64_t k = 0; k < features; ++k) {
        frame[features + k] = (frame[k] + frame[2 * features + k]) / 2;
      }
    }
  }
}

}  // namespace
}  // namespace pylsaspk::dtw
