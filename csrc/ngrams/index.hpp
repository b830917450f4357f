// Finds n-gram keys in a sorted vocabulary.
#pragma once

#include <algorithm>

#include "ngrams/keys.hpp"

namespace pylsaspk::ngrams {

// Keys are uniform hashes, so a bucket of their top bits rarely holds more than one.
class KeyIndex {
 public:
  // The number of buckets grows with the expected `lookup_count`, which amortizes their setup.
  KeyIndex(std::span<const Key> vocabulary, std::size_t lookup_count)
      : vocabulary_(vocabulary),
        shift_(64 -
               static_cast<int>(std::bit_width(std::clamp(lookup_count, vocabulary.size(),
                                                          kMaxBucketsPerEntry * vocabulary.size()) |
                                               1))),
        bucket_starts_(std::size_t{1} << (64 - shift_), kNoId) {
    for (auto index = static_cast<Id>(vocabulary.size()); index-- > 0;) {
      bucket_starts_[vocabulary[index] >> shift_] = index;
    }
  }

  // Calls visit(k, index) for each keys[k] equal to vocabulary[index], in ascending order of k.
  template <class Visit>
  void find(std::span<const Key> keys, Visit visit) const {
    const Id* const bucket_starts = bucket_starts_.data();
    const Key* candidates[kBlockSize];
    for (std::size_t start = 0; start < keys.size(); start += kBlockSize) {
      // Whether a bucket is in use is hard to predict, so the first pass does not branch on it.
      const Key** candidates_end = candidates;
#pragma GCC unroll 8
      for (const Key& key : keys.subspan(start, std::min(kBlockSize, keys.size() - start))) {
        *candidates_end = &key;
        candidates_end += bucket_starts[key >> shift_] != kNoId;
      }
      for (const Key* key : std::span(candidates, candidates_end)) {
        std::size_t index = bucket_starts[*key >> shift_];
        while (vocabulary_[index] < *key && index + 1 < vocabulary_.size()) ++index;
        if (vocabulary_[index] == *key) visit(key - keys.data(), index);
      }
    }
  }

 private:
  static constexpr std::size_t kBlockSize = 1024;
  // With this many buckets per entry, few absent keys fall into an occupied bucket.
  static constexpr std::size_t kMaxBucketsPerEntry = 32;

  std::span<const Key> vocabulary_;
  int shift_;
  std::vector<Id> bucket_starts_;  // The first vocabulary index of each bucket, or kNoId.
};

}  // namespace pylsaspk::ngrams
