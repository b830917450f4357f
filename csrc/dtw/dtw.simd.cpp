#include "dtw/dtw.hpp"

#include "dtw/lower_bounds.hpp"
#include "dtw/solver.hpp"

namespace pylsaspk::dtw {
namespace {

// Memory limit of the across-pairs layout, which holds one y per lane. Longer pairs use a
// wavefront.
constexpr int64_t kMaxBytesAcrossPairs = 16 << 20;
// The same limit for blocked costs, whose speed does not depend on y fitting in a cache.
constexpr int64_t kMaxBlockedBytesAcrossPairs = 64 << 20;

// Returns whether the across-pairs layout is expected to be faster than one wavefront per pair. It
// is slower when lanes would idle, because there are too few pairs or their lengths differ.
template <class T>
bool should_solve_across_pairs(const Layout<T>& layout, int64_t features, const Options& options,
                               bool traced) {
  const Extent extent(layout);
  const int64_t rows = extent.rows, columns = extent.columns;
  const int64_t lane_bytes = columns * (features + kMaxStates) * simd::kVectorBytes;
  const int64_t max_bytes = BlockedCosts<T>::is_applicable(options, features, extent)
                                ? kMaxBlockedBytesAcrossPairs
                                : kMaxBytesAcrossPairs;
  const bool is_uniform =
      layout.count == kLanes<T> && extent.min_rows == rows && extent.min_columns == columns;
  const bool pruned = layout.pairs->limit < kInfinity<T> && !layout.pairs->matches;
  if (!traced && (is_uniform || pruned)) return lane_bytes <= max_bytes;

  constexpr int kWavefrontRows = kStripRows * kLanes<T>;
  int64_t before = 0, after = 0, wavefront_vectors = 0;
  for (const Pair<T>* pair = layout.pairs; pair < layout.pairs + layout.count; ++pair) {
    const int64_t n = pair->x.length, m = pair->y.length;
    const BandGeometry geometry(options, n, m);
    const int64_t width = lesser(m, geometry.before + geometry.after + kWavefrontRows) + kLanes<T>;
    wavefront_vectors += round_up(n, kWavefrontRows) / kLanes<T> * width;
    // The union of the slanted bands of all lanes is at most as wide as a widened band.
    const int64_t drift = options.band == Band::strict ? 0 : m - n;
    before = greater(before, options.radius - lesser(0, drift));
    after = greater(after, options.radius + greater(0, drift));
  }
  const int64_t vectors = round_up(rows, kStripRows) * lesser(columns, before + after + kStripRows);
  const int64_t bytes =
      lane_bytes + (traced ? vectors / kStripRows * kLanes<T> * sizeof(Choices) : 0);
  // Cost model: one operation per feature plus the recurrence, which is latency-bound in a
  // wavefront.
  return bytes <= max_bytes &&
         double(vectors) * (features + 6) < double(wavefront_vectors) * (features + 12);
}

// Solves one pair. If y is much longer than x and `may_swap` is set, they are swapped: a short x
// cannot fill the lanes, and the wavefront copies all of y.
template <class T>
void solve_as_wavefront(Solver<T>& solver, Pair<T>& pair, bool may_swap) {
  constexpr int kMaxLengthRatio = 4;
  const bool should_swap = may_swap && pair.y.length > kMaxLengthRatio * pair.x.length;
  Pair<T> swapped = {.x = pair.y, .y = pair.x, .limit = pair.limit};
  solver.solve({.pairs = should_swap ? &swapped : &pair, .count = 1, .wavefront = true});
  if (should_swap) pair.distance = swapped.distance;
}

}  // namespace

template <simd::Target kTarget, class T>
int Kernels<kTarget, T>::get_lane_count() {
  return kLanes<T>;
}

template <simd::Target kTarget, class T>
bool Kernels<kTarget, T>::is_in_range(const T* values, int64_t count) {
  const Suffix<T> source({values, count}, 0, 1);
  Vector<Integer<T>> is_valid = Vector<T>{} == 0;
  for (int64_t index = 0; index < count; index += kLanes<T>) {
    is_valid &= absolute(source.load_at(index)) <= kMaxMagnitude<T>;
  }
  for (int lane = 0; lane < kLanes<T>; ++lane) {
    if (!is_valid[lane]) return false;
  }
  return true;
}

template <simd::Target kTarget, class T>
void Kernels<kTarget, T>::solve(Pair<T>* pairs, int64_t count, int64_t features,
                                const Options& options) {
  if (count == 0) return;
  const bool traced = pairs->path || pairs->warped || pairs->matched_frames;
  const Record record = pairs->matches ? kStarts : traced ? kChoices : kTotals;
  Solver<T> solver(options, features, record, traced);
  for (int64_t first = 0; first < count; first += kLanes<T>) {
    const int size = lesser(kLanes<T>, count - first);
    const Layout<T> group = {.pairs = pairs + first, .count = size, .wavefront = false};
    if (should_solve_across_pairs(group, features, options, traced)) {
      solver.solve(group);
      continue;
    }
    for (int k = 0; k < size; ++k) {
      solve_as_wavefront(solver, pairs[first + k], options.symmetric && record == kTotals);
    }
  }
}

template <simd::Target kTarget, class T>
void Kernels<kTarget, T>::compute_lower_bounds(const Sequence<T>* xs, int64_t x_count,
                                               const Sequence<T>* ys, int64_t y_count,
                                               int64_t features, const Options& options,
                                               T* bounds) {
  if (x_count && y_count) fill_lower_bounds(xs, x_count, ys, y_count, features, options, bounds);
}

template struct Kernels<simd::kTarget, float>;
template struct Kernels<simd::kTarget, double>;

}  // namespace pylsaspk::dtw
