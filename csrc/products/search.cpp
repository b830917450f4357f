#include "products/search.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <memory>
#include <numeric>
#include <vector>

namespace pylsaspk::products {
namespace {

using std::int64_t;
using std::uint32_t;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
// Candidate lists are pruned after each round of this many panels.
constexpr int64_t kPanelsPerRound = 4;
constexpr int64_t kBlockBytes = 384 << 10;
// Capacity for one round's candidates, and for vector loads and stores past the end.
constexpr int64_t kSpareEntries = (kPanelsPerRound + 1) * kPanelRows;

template <class T>
struct Neighbor {
  T score;
  uint32_t row;

  bool operator<(const Neighbor& other) const {
    return score > other.score || (score == other.score && row < other.row);
  }
};

// A bucket sort finished by insertion sort. A comparison sort would take longer than the scoring.
template <class T>
class Sorter {
 public:
  void sort(std::vector<Neighbor<T>>& neighbors) {
    if (neighbors.empty()) return;
    T high = neighbors[0].score, low = high;
    for (const auto& neighbor : neighbors)
      high = std::max(high, neighbor.score), low = std::min(low, neighbor.score);
    const uint32_t last_bucket = kBucketsPerEntry * neighbors.size();
    const T buckets_per_unit = last_bucket / (high - low);
    if (!(buckets_per_unit > 0 && std::isfinite(buckets_per_unit)))
      return std::sort(neighbors.begin(), neighbors.end());
    const auto get_bucket = [&](T score) {
      return std::min(uint32_t((high - score) * buckets_per_unit), last_bucket);
    };

    starts_.assign(last_bucket + 2, 0);
    uint32_t max_bucket_size = 0;
    for (const auto& neighbor : neighbors)
      max_bucket_size = std::max(max_bucket_size, ++starts_[get_bucket(neighbor.score) + 1]);
    if (max_bucket_size > kMaxBucketSize) return std::sort(neighbors.begin(), neighbors.end());
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    bucketed_.resize(neighbors.size());
    for (const auto& neighbor : neighbors)
      bucketed_[starts_[get_bucket(neighbor.score)]++] = neighbor;
    for (size_t next = 0; next < neighbors.size(); ++next) {
      size_t index = next;
      for (; index > 0 && bucketed_[next] < neighbors[index - 1]; --index)
        neighbors[index] = neighbors[index - 1];
      neighbors[index] = bucketed_[next];
    }
  }

 private:
  static constexpr uint32_t kBucketsPerEntry = 4, kMaxBucketSize = 64;
  std::vector<uint32_t> starts_;
  std::vector<Neighbor<T>> bucketed_;
};

// Writes the first k of the sorted `neighbors`, padded with NaN, and advances the output pointers.
template <class T>
void write_top_k(std::vector<Neighbor<T>>& neighbors, int64_t k, int64_t*& indices, T*& scores) {
  neighbors.resize(k, {std::numeric_limits<T>::quiet_NaN(), 0});
  for (const auto& [score, row] : neighbors) *scores++ = score, *indices++ = row;
}

template <simd::Target kTarget, class T>
class Search {
 public:
  Search(Rows<T> queries, const References<T>& references, int64_t k)
      : queries_(queries),
        references_(references),
        k_(k),
        capacity_(std::min(6 * k + kSpareEntries, references.rows.count)),
        list_stride_(capacity_ + kSpareEntries),
        bounds_(new float[(queries.count + 1) * list_stride_]),
        rows_(new uint32_t[(queries.count + 1) * list_stride_]),
        top_neighbors_(queries.count),
        terms_((queries.count + kPanelRows - 1) / kPanelRows),
        words_(new Words[terms_.size() * count_words_per_row(queries.width)]) {
    for (int64_t q = 0; q <= queries.count; ++q) {
      lists_.push_back({&bounds_[q * list_stride_], &rows_[q * list_stride_], 0, -kInfinity});
    }
  }

  void run(int64_t* indices, T* scores) {
    const Panels panels{terms_.data(), words_.get(), int64_t(terms_.size()), queries_.width};
    Prefilter<kTarget>::quantize(queries_, references_.axis, Side::queries, panels);
    for (int64_t first = 0; first < references_.panels.count; first += kPanelsPerRound) {
      for (int64_t q = 0; q < queries_.count; ++q) {
        if (lists_[q].count > capacity_) prune_candidates(q);
      }
      const int64_t count = std::min(kPanelsPerRound, references_.panels.count - first);
      Prefilter<kTarget>::find_candidates(panels, lists_.data(), queries_.count,
                                          references_.panels.slice(first, count),
                                          first * kPanelRows);
    }
    for (Candidates& list : lists_) {
      // Drop the padding rows of the last panel.
      while (list.count && list.rows[list.count - 1] >= references_.rows.count) --list.count;
    }
    resolve_candidates(0, queries_.count, [&](std::vector<Neighbor<T>>& neighbors) {
      write_top_k(neighbors, k_, indices, scores);
    });
  }

 private:
  // A subset of the candidates of several queries, concatenated, with their exact scores.
  struct ScoredCandidates {
    std::vector<int64_t> starts{0};
    std::vector<uint32_t> rows;
    std::vector<T> scores;
  };

  struct Margins {
    float quantization;  // The most by which a bound can exceed its score.
    float rounding;      // The float32 rounding error of bounds and scores.
  };

  Margins compute_margins(int64_t q) const {
    const PanelTerms& a = terms_[q / kPanelRows];
    const MaxTerms& b = references_.max_terms;
    const int64_t r = q % kPanelRows;
    const float residual_norm = a.norm[r] + a.error[r];
    const float magnitude =
        (std::abs(a.projection[r]) + residual_norm) * (b.projection + b.norm + b.error) +
        std::abs(a.offset[r]) + b.offset + 1e-6f;
    return {2 * (residual_norm * b.error + a.error[r] * b.norm),
            magnitude * (queries_.width + 32) * 2 * std::numeric_limits<float>::epsilon()};
  }

  // Raises the threshold using only the bounds. Scores the list only if near-ties keep it long.
  void prune_candidates(int64_t q) {
    Candidates& list = lists_[q];
    const auto [quantization, rounding] = compute_margins(q);
    const float kth_bound = Prefilter<kTarget>::bound_kth_largest(list.bounds, list.count, k_);
    list.threshold = std::max(list.threshold, kth_bound - quantization - 2 * rounding);
    Prefilter<kTarget>::select_in_range(list, list.threshold, kInfinity, list);
    if (4 * list.count > 3 * capacity_)
      resolve_candidates(q, 1, [&](auto& neighbors) { top_neighbors_[q] = neighbors; });
  }

  // Scores and clears the candidates of `count` queries, and passes each query's top k so far to
  // `consume`. The k highest bounds are scored first, because their scores exclude most others.
  void resolve_candidates(int64_t first, int64_t count, auto consume) {
    const auto raise_threshold = [&](int64_t q, float score) {
      const float offset = queries_.offsets ? queries_.offsets[q] : 0;
      lists_[q].threshold =
          std::max(lists_[q].threshold, score - offset - compute_margins(q).rounding);
    };
    ScoredCandidates top_candidates, other_candidates;
    std::vector<float> top_bounds(count), min_scores(count);
    for (int64_t index = 0; index < count; ++index) {
      const Candidates& list = lists_[first + index];
      top_bounds[index] = Prefilter<kTarget>::bound_kth_largest(list.bounds, list.count, k_);
      append_candidates(list, top_bounds[index], kInfinity, top_candidates);
    }
    score_candidates(first, top_candidates);
    for (int64_t index = 0; index < count; ++index) {
      const int64_t start = top_candidates.starts[index],
                    length = top_candidates.starts[index + 1] - start;
      float* float_scores = lists_.back().bounds;
      std::copy_n(top_candidates.scores.begin() + start, length, float_scores);
      min_scores[index] = Prefilter<kTarget>::bound_kth_largest(float_scores, length, k_);
      raise_threshold(first + index, min_scores[index]);
      append_candidates(lists_[first + index], lists_[first + index].threshold, top_bounds[index],
                        other_candidates);
      lists_[first + index].count = 0;
    }
    score_candidates(first, other_candidates);
    std::vector<Neighbor<T>> neighbors;
    for (int64_t index = 0; index < count; ++index) {
      neighbors = top_neighbors_[first + index];
      for (const ScoredCandidates* scored : {&top_candidates, &other_candidates})
        collect_neighbors(*scored, index, min_scores[index], neighbors);
      sorter_.sort(neighbors);
      if (std::ssize(neighbors) >= k_) {
        neighbors.resize(k_);
        raise_threshold(first + index, neighbors.back().score);
      }
      consume(neighbors);
    }
  }

  void append_candidates(const Candidates& list, float low, float high, ScoredCandidates& output) {
    Candidates& selected = lists_.back();
    Prefilter<kTarget>::select_in_range(list, low, high, selected);
    output.rows.insert(output.rows.end(), selected.rows, selected.rows + selected.count);
    output.starts.push_back(output.rows.size());
  }

  // Iterates over blocks of references in the outer loop, so that each stays in the cache.
  void score_candidates(int64_t first, ScoredCandidates& scored) const {
    const Rows<T>& references = references_.rows;
    const int64_t block_rows = 1 + kBlockBytes / sizeof(T) / references.width;
    const uint32_t* rows = scored.rows.data();
    scored.scores.resize(scored.rows.size());
    std::vector<int64_t> next(scored.starts.begin(), scored.starts.end() - 1);
    for (int64_t end = block_rows; end < references.count + block_rows; end += block_rows) {
      for (size_t index = 0; index < next.size(); ++index) {
        const int64_t start = next[index];
        int64_t stop = start;
        while (stop < scored.starts[index + 1] && rows[stop] < end) ++stop;
        if (stop == start) continue;
        RowKernels<kTarget, T>::score_row(queries_, first + index, references, rows + start,
                                          stop - start, scored.scores.data() + start);
        next[index] = stop;
      }
    }
  }

  static void collect_neighbors(const ScoredCandidates& scored, int64_t index, float min_score,
                                std::vector<Neighbor<T>>& neighbors) {
    size_t count = neighbors.size();
    neighbors.resize(count + scored.starts[index + 1] - scored.starts[index]);
    for (int64_t entry = scored.starts[index]; entry < scored.starts[index + 1]; ++entry) {
      neighbors[count] = {scored.scores[entry], scored.rows[entry]};
      count += float(scored.scores[entry]) >= min_score;
    }
    neighbors.resize(count);
  }

  const Rows<T> queries_;
  const References<T>& references_;
  const int64_t k_, capacity_, list_stride_;
  // One list for each query, and a final one as scratch space.
  std::vector<Candidates> lists_;
  std::unique_ptr<float[]> bounds_;
  std::unique_ptr<uint32_t[]> rows_;
  std::vector<std::vector<Neighbor<T>>> top_neighbors_;
  Sorter<T> sorter_;
  std::vector<PanelTerms> terms_;
  std::unique_ptr<Words[]> words_;
};

}  // namespace

template <class T>
void search_top_k(Rows<T> queries, const References<T>& references, int64_t k, int64_t* indices,
                  T* scores) {
  simd::dispatch(
      [&](auto target) { Search<target(), T>(queries, references, k).run(indices, scores); });
}

template <class T>
void select_top_k(Matrix<const T> matrix, int64_t k, int64_t* indices, T* scores) {
  const std::unique_ptr<float[]> maxima(new float[matrix.columns + kPanelRows]);
  const std::unique_ptr<uint32_t[]> columns(new uint32_t[matrix.columns]);
  std::vector<Neighbor<T>> neighbors;
  Sorter<T> sorter;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const T* const values = matrix.values + row * matrix.stride;
    const int64_t count = simd::dispatch([&](auto target) {
      return Prefilter<target()>::find_top_columns(values, matrix.columns, k, maxima.get(),
                                                   columns.get());
    });
    neighbors.resize(count);
    for (int64_t n = 0; n < count; ++n) neighbors[n] = {values[columns[n]], columns[n]};
    sorter.sort(neighbors);
    write_top_k(neighbors, k, indices, scores);
  }
}

template void select_top_k(Matrix<const float>, int64_t, int64_t*, float*);
template void select_top_k(Matrix<const double>, int64_t, int64_t*, double*);
template void search_top_k(Rows<float>, const References<float>&, int64_t, int64_t*, float*);
template void search_top_k(Rows<double>, const References<double>&, int64_t, int64_t*, double*);

}  // namespace pylsaspk::products
