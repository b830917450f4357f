// The two assignments of cost matrix cells to SIMD lanes, and the transposition of frames into
// lanes.
//
// Across pairs: each lane solves a different pair. Wavefront: all lanes solve one pair. Lane k has
// the kStripRows rows below those of lane k + 1 and lags it by one column, so that the cell above
// is already computed. In both layouts the cells of one vector are independent.
#pragma once

#include "dtw/common.hpp"
#include "dtw/dtw.hpp"

namespace pylsaspk::dtw {
namespace {

template <class T>
struct Layout {
  Pair<T>* pairs;
  int count;
  bool wavefront;

  // Unused lanes duplicate the last pair.
  Pair<T>& pair(int lane) const { return pairs[lesser(lane, count - 1)]; }
  int lag(int lane) const { return wavefront ? kLanes<T> - 1 - lane : 0; }
  int strip_height() const { return wavefront ? kStripRows * kLanes<T> : kStripRows; }

  // The strip, lane and row that compute row i of a pair. Column j of the pair is column j +
  // lag(lane) of the strip.
  struct Location {
    int64_t strip;
    int lane, row;
  };
  Location locate(int pair, uint64_t i) const {
    const uint64_t block = i / kStripRows;
    if (!wavefront) return {int64_t(block), pair, int(i % kStripRows)};
    return {int64_t(block / kLanes<T>), lag(block % kLanes<T>), int(i % kStripRows)};
  }
};

template <class T>
bool is_same_sequence(Sequence<T> a, Sequence<T> b) {
  return a.values == b.values && a.length == b.length;
}

// The maximum and minimum sequence lengths of a layout, and whether all lanes have the same x.
struct Extent {
  int64_t rows = 0, columns = 0, min_rows = kMaxFrames, min_columns = kMaxFrames;
  bool rows_shared;

  template <class T>
  explicit Extent(const Layout<T>& layout) : rows_shared(!layout.wavefront) {
    for (const Pair<T>* pair = layout.pairs; pair < layout.pairs + layout.count; ++pair) {
      rows = greater(rows, pair->x.length);
      columns = greater(columns, pair->y.length);
      min_rows = lesser(min_rows, pair->x.length);
      min_columns = lesser(min_columns, pair->y.length);
      rows_shared &= is_same_sequence(pair->x, layout.pairs->x);
    }
  }
};

// The values of a sequence from `frame` to its end.
template <class T>
struct Suffix {
  const T* values;
  int64_t count;

  Suffix() = default;
  Suffix(Sequence<T> sequence, int64_t frame, int64_t features) {
    frame = lesser(frame, sequence.length);
    values = sequence.values + frame * features;
    count = (sequence.length - frame) * features;
  }
  bool operator==(const Suffix&) const = default;

  // Loads kLanes<T> values from `index`, padded with zeros past the end.
  Vector<T> load_at(int64_t index) const {
    if (index + kLanes<T> <= count) [[likely]] {
      return load(values + index);
    }
    return index < count ? load_padded(index) : Vector<T>{};
  }

  // Not inlined, because every unrolled transposition would contain one copy per lane.
  [[gnu::noinline]] Vector<T> load_padded(int64_t index) const {
    T padded[kLanes<T>] = {};
    for (int k = 0; k < kLanes<T>; ++k) {
      if (index + k < count) padded[k] = values[index + k];
    }
    return load(padded);
  }
};

// Writes `count` vectors, `stride` values apart: vector k holds value k of each lane's source.
template <class T>
void interleave(const Suffix<T>* sources, int64_t count, T* out, int64_t stride) {
  bool shared = true;
  for (int lane = 1; lane < kLanes<T>; ++lane) shared &= sources[lane] == sources[0];
  if (shared) {
    const Suffix<T> source = sources[0];
    for (int64_t k = 0; k < count; ++k) {
      store(out + k * stride, broadcast(k < source.count ? source.values[k] : T(0)));
    }
    return;
  }
  for (int64_t index = 0; index < count; index += kLanes<T>) {
    Vector<T> square[kLanes<T>];
#pragma GCC unroll 16
    for (int lane = 0; lane < kLanes<T>; ++lane) square[lane] = sources[lane].load_at(index);
    transpose<T>(square);
#pragma GCC unroll 16
    for (int k = 0; k < kLanes<T>; ++k) {
      if (index + k < count) store(out + (index + k) * stride, square[k]);
    }
  }
}

// The frames of a strip's rows: interleaved by lane, or a single copy if all lanes have the same x.
template <class T>
struct Rows {
  const T* values;
  bool shared;
};

// Whether the lower left and upper right triangles of a column range are outside the band.
struct Corners {
  bool left = false, right = false;
};

// Interleaved frames: each vector holds one feature of one frame per lane.
template <class T>
struct Frames {
  T* values;
  int64_t frame_stride, feature_stride;

  T* at(int64_t frame, int64_t feature) const {
    return values + frame * frame_stride + feature * feature_stride;
  }
  Frames from_frame(int64_t frame) const { return {at(frame, 0), frame_stride, feature_stride}; }
};

}  // namespace
}  // namespace pylsaspk::dtw
