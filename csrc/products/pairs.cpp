#include "products/pairs.hpp"

#include <numeric>
#include <span>
#include <stdexcept>
#include <utility>
#include <vector>

namespace pylsaspk::products {
namespace {

using std::int64_t;
using std::uint32_t;
using std::uint64_t;

// A part and its sorted copy fit in the L2 cache.
constexpr int64_t kPairsPerPart = 1 << 13;
// With fewer parts, the whole list is in the cache, and one pass is faster.
constexpr int64_t kMinPartCount = 16;
constexpr int kPrefetchPairs = 8;

void require_in_range(int64_t index, int64_t limit) {
  if (uint64_t(index) >= uint64_t(limit)) [[unlikely]] {
    throw std::out_of_range("a pair's row index is out of range");
  }
}

std::pair<int64_t, int64_t> get_checked_pair(const PairList& pairs, int64_t k) {
  require_in_range(pairs.i[k], pairs.limit_i);
  require_in_range(pairs.j[k], pairs.limit_j);
  return {pairs.i[k], pairs.j[k]};
}

// Writes get_pair(0), ..., get_pair(count - 1) to `sorted`, in order of their keys, which are below
// `key_count`. Afterward, ends[key] is the index after the last pair with that key.
void sort_by_key(int64_t count, auto get_pair, int64_t key_count, auto get_key, Pair* sorted,
                 std::vector<uint32_t>& ends) {
  ends.assign(key_count + 1, 0);
  for (int64_t k = 0; k < count; ++k) ++ends[get_key(k) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (int64_t k = 0; k < count; ++k) {
    Pair* const destination = sorted + ends[get_key(k)]++;
    __builtin_prefetch(destination + kPrefetchPairs, 1);
    *destination = get_pair(k);
  }
}

// Returns the smallest shift that leaves at most `max_key` of `limit`.
int find_key_shift(int64_t limit, int64_t max_key) {
  int shift = 0;
  while (limit >> shift > max_key) ++shift;
  return shift;
}

}  // namespace

void sort_pairs(PairList pairs, Pair* sorted) {
  // A long list is first partitioned by the high bits of j, so that each part is sorted in the
  // cache.
  const int64_t part_count = pairs.count / kPairsPerPart;
  const int row_shift = find_key_shift(pairs.limit_j, pairs.count);
  const int part_shift =
      part_count < kMinPartCount ? row_shift : find_key_shift(pairs.limit_j, part_count);
  std::vector<uint32_t> part_ends, row_ends;
  sort_by_key(
      pairs.count,
      [=](int64_t k) {
        const auto [i, j] = get_checked_pair(pairs, k);
        return Pair{uint32_t(i), uint32_t(j), uint32_t(k)};
      },
      (pairs.limit_j >> part_shift) + 1,
      [=](int64_t k) {
        require_in_range(pairs.j[k], pairs.limit_j);
        return pairs.j[k] >> part_shift;
      },
      sorted, part_ends);
  if (part_shift == row_shift) return;

  const int64_t key_count = int64_t{1} << (part_shift - row_shift);
  std::vector<Pair> part;
  uint32_t start = 0;
  for (const uint32_t end : std::span(part_ends).first(part_ends.size() - 1)) {
    part.assign(sorted + start, sorted + end);
    sort_by_key(
        end - start, [&](int64_t k) { return part[k]; }, key_count,
        [&](int64_t k) { return part[k].row_b >> row_shift & (key_count - 1); }, sorted + start,
        row_ends);
    start = end;
  }
}

void mark_listed_rows(PairList pairs, bool* is_listed_i, bool* is_listed_j) {
  for (int64_t k = 0; k < pairs.count; ++k) {
    const auto [i, j] = get_checked_pair(pairs, k);
    is_listed_i[i] = is_listed_j[j] = true;
  }
}

void mark_listed_entries(PairList pairs, const int64_t* offsets_i, const int64_t* offsets_j,
                         std::uint8_t* mask) {
  const auto mark_entry = [=](int64_t k) {
    const auto [i, j] = get_checked_pair(pairs, k);
    const uint64_t bit = offsets_i[i] + offsets_j[j];
    mask[bit / 8] |= 1 << bit % 8;
  };
  // Consecutive pairs of a sorted list update the same byte, and would wait for each other's
  // stores. Distant parts of the list are therefore interleaved.
  constexpr int kStreamCount = 4;
  const int64_t stream_length = pairs.count / kStreamCount;
  for (int64_t k = 0; k < stream_length; ++k) {
    for (int stream = 0; stream < kStreamCount; ++stream) mark_entry(stream * stream_length + k);
  }
  for (int64_t k = kStreamCount * stream_length; k < pairs.count; ++k) mark_entry(k);
}

template <class T>
void gather_scores(PairList pairs, const T* matrix, const int64_t* offsets_i,
                   const int64_t* offsets_j, T* scores) {
  // Each entry is prefetched this many pairs before it is read, so that cache misses overlap.
  constexpr int64_t kDelay = 32;
  const T* entries[kDelay];
  for (int64_t k = 0; k < pairs.count + kDelay; ++k) {
    const T*& entry = entries[uint64_t(k) % kDelay];
    if (k >= kDelay) scores[k - kDelay] = *entry;
    if (k < pairs.count) {
      const auto [i, j] = get_checked_pair(pairs, k);
      entry = matrix + offsets_i[i] + offsets_j[j];
      __builtin_prefetch(entry);
    }
  }
}

template void gather_scores(PairList, const float*, const int64_t*, const int64_t*, float*);
template void gather_scores(PairList, const double*, const int64_t*, const int64_t*, double*);

}  // namespace pylsaspk::products
