// Dynamic time warping of sequences of frames.
#pragma once

#include <cstdint>

#include "simd/target.hpp"

namespace pylsaspk::dtw {

// Sums of a few lengths must fit in int32, the index type of the float32 kernels.
constexpr int64_t kMaxFrames = 50'000'000;
// The traceback stores 4 bits for each cell of the band.
constexpr int64_t kMaxPathBytes = 2'000'000'000;
// Larger values could overflow a sum of squares to infinity, which would read as "no path".
template <class T>
constexpr T kMaxMagnitude = sizeof(T) == 4 ? T(1e14) : T(1e140);

enum class Metric { euclidean, sqeuclidean, cityblock, cosine };
enum class Step { symmetric2, symmetric1, asymmetric, symmetricP05, symmetricP1, symmetricP2 };
enum class Band { widened, strict, slanted };

struct Options {
  Metric metric = Metric::euclidean;
  Step step = Step::symmetric2;
  Band band = Band::widened;
  int64_t radius = kMaxFrames;
  double penalty = 0;  // per off-diagonal move; symmetric1 and asymmetric only
  bool normalize = false;
  bool symmetric = false;      // whether swapping x and y preserves the distance
  int64_t block = kMaxFrames;  // frames per block of match ends, in a search
  // If n > 0, a single search lowers Pair::limit to the nth best block distance so far. It stops if
  // that is 0, since a tie goes to the earlier end.
  int64_t limiting_rank = 0;
  const double* weights = nullptr;  // one per feature, or null
  void (*checkpoint)() = nullptr;   // called periodically; throws to cancel
};

// A row-major (length, features) matrix, with 1 <= length <= kMaxFrames.
template <class T>
struct Sequence {
  const T* values;
  int64_t length;
};

// Thrown before a pair is solved if its traceback would exceed kMaxPathBytes.
struct PathTooLarge {
  int64_t x_length, y_length, bytes;
};

// The subsequence [start, end) of x, and its distance to the whole of y.
struct Match {
  double distance;
  int64_t start, end;
  int64_t earliest_start;  // minimum start of the best paths to all ends in the block
};

// A search returns one match per block of end frames. Block sizes are multiples of this.
constexpr int64_t kBlockUnit = 64;

// The inputs and outputs of one comparison. Optional outputs are unchanged if no path exists.
template <class T>
struct Pair {
  Sequence<T> x, y;
  T distance = 0;
  T limit = __builtin_inf();  // for pruning: a distance above it is only known to be above it
  T* warped = nullptr;        // optional: x warped to the time axis of y, with y.length frames
  // Optional: up to x.length + y.length points (i, j) of the path, in reverse order.
  int64_t* path = nullptr;
  int64_t path_length = 0;
  // Optional: selects a subsequence search for y in x, and holds the best match of each block.
  Match* matches = nullptr;
  int64_t* matched_frames = nullptr;  // optional: for each frame of y, the first aligned frame of x
  int64_t skipped_ends = 0;           // a match must have end > skipped_ends
};

template <simd::Target, class T>
struct Kernels {
  // Returns the number of consecutive pairs that are solved at once, one per SIMD lane.
  static int get_lane_count();

  // Returns whether no value is NaN or exceeds kMaxMagnitude in absolute value.
  static bool is_in_range(const T* values, int64_t count);

  // Solves `count` pairs. Results do not depend on their order, but it is fastest when consecutive
  // pairs have similar lengths or the same y. All pairs must request the same optional outputs.
  static void solve(Pair<T>* pairs, int64_t count, int64_t features, const Options& options);

  // Fills bounds[x_count][y_count] with lower bounds on the distances. Requires sequences of one
  // length, the step symmetric1 or symmetric2, a metric other than cosine, and no weights.
  static void compute_lower_bounds(const Sequence<T>* xs, int64_t x_count, const Sequence<T>* ys,
                                   int64_t y_count, int64_t features, const Options& options,
                                   T* bounds);
};

}  // namespace pylsaspk::dtw
