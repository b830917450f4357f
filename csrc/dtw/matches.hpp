// Selects the best matches of a subsequence search from the paths that reach the last query frame.
#pragma once

#include "dtw/layout.hpp"
#include "dtw/recurrence.hpp"

namespace pylsaspk::dtw {
namespace {

// Tracks the best match per lane, and reduces the lanes at the end of each block of end frames.
template <class T>
class BestMatches {
 public:
  BestMatches(const Layout<T>& layout, const Options& options)
      : layout_(layout), options_(options), limiting_distance_(options.limiting_rank) {
    static_assert(kBlockUnit % (kStripRows * kLanes<T>) == 0 && kMaxFrames % kBlockUnit == 0);
    for (int lane = 0; layout.pairs->matches && lane < kLanes<T>; ++lane) {
      const Pair<T>& pair = layout.pair(lane);
      skipped_ends_[lane] = pair.skipped_ends;
      last_end_[lane] = pair.x.length;
      query_length_[lane] = pair.y.length;
    }
  }

  // Adds the path ends of a finished strip. Returns whether this lowered Pair::limit.
  bool add(const Run<T>& run, bool last_strip) {
    for (int r = 0; r < kStripRows; ++r) {
      Path<T> path = run.ends[r];
      const Integers<T> end = run.lags * kStripRows + Integer<T>(run.top + r + 1);
      const Integers<T> is_valid =
          (end > skipped_ends_) & (end <= last_end_) & (path.total < kInfinity<T>);
      if (options_.normalize) {
        const Integers<T> frames =
            options_.step == Step::asymmetric ? query_length_ : query_length_ + end - path.start;
        path.total /= __builtin_convertvector(frames, Vector<T>);
      }
      const Integers<T> is_better = is_valid & (path.total < best_.total);
      best_ = path.where(is_better, best_);
      end_ = blend(is_better, end, end_);
      earliest_start_ =
          blend(is_valid & (path.start < earliest_start_), path.start, earliest_start_);
    }
    if (last_strip || run.top + layout_.strip_height() == (block_ + 1) * options_.block) {
      close_block();
      return layout_.wavefront && options_.limiting_rank && tighten_limit();
    }
    return false;
  }

 private:
  void close_block() {
    for (int lane = 0; lane < kLanes<T>; ++lane) {
      const double distance = best_.total[lane];
      if (!(distance < kInfinity<T>)) continue;
      Match& match = layout_.pair(lane).matches[block_];
      if (distance < match.distance || (distance == match.distance && end_[lane] < match.end)) {
        match = {distance, best_.start[lane], end_[lane], match.earliest_start};
      }
      match.earliest_start = lesser(match.earliest_start, earliest_start_[lane]);
    }
    best_ = {};
    earliest_start_ = last_end_;
    ++block_;
  }

  // Ranks the last block's distance, and returns whether that lowered Pair::limit.
  bool tighten_limit() {
    Pair<T>& pair = *layout_.pairs;
    const T distance = pair.matches[block_ - 1].distance;
    if (!(distance < pair.limit && limiting_distance_.insert(distance))) return false;
    pair.limit = limiting_distance_.get_value();
    return true;
  }

  const Layout<T>& layout_;
  const Options& options_;
  Integers<T> skipped_ends_ = {}, last_end_ = {}, query_length_ = {};
  OrderStatistic<T> limiting_distance_;
  int64_t block_ = 0;
  Path<T> best_;
  Integers<T> end_ = {}, earliest_start_ = broadcast<Integer<T>>(kMaxFrames);
};

}  // namespace
}  // namespace pylsaspk::dtw
