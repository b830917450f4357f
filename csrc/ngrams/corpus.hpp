// Tokenized texts as sequences of word ids.
#pragma once

#include <span>
#include <string>

#include "ngrams/hash.hpp"

namespace pylsaspk::ngrams {

// Assigns ids to distinct words, from 0 in order of first occurrence.
class Lexicon {
 public:
  Id find(std::string_view word) const { return find(word, hash_word(word)); }

  Id intern(std::string_view word) {
    const std::uint64_t hash = hash_word(word);
    const Id id = find(word, hash);
    return id != kNoId ? id : add(word, hash);
  }

  const std::vector<std::string>& words() const { return words_; }

 private:
  Id find(std::string_view word, std::uint64_t hash) const {
    return table_.find(hash, [&](Id id) {
      return word.size() <= kShortWord ? word.size() == words_[id].size() : word == words_[id];
    });
  }

  [[gnu::noinline]] Id add(std::string_view word, std::uint64_t hash) {
    const Id id = static_cast<Id>(words_.size());
    table_.add(hash, id);
    words_.emplace_back(word);
    return id;
  }

  IdTable table_;
  std::vector<std::string> words_;
};

// Terminates each line. No n-gram contains it, so it also replaces words that are not counted.
inline constexpr Id kBreak = kNoId;

inline constexpr std::string_view kStartToken = "<s>";
inline constexpr std::string_view kEndToken = "</s>";
// The token between two words when the units are characters.
inline constexpr std::string_view kGap = "_";
inline constexpr int kMaxOrder = 15;

// The inclusive range of n-gram orders to count.
struct Orders {
  int min_order;
  int max_order;
  bool boundaries;  // Each line is wrapped in <s> and </s>.

  // Returns the lowest order of n-grams that start with `word`. <s> and </s> are not unigrams.
  int get_min_order(std::string_view word) const {
    const bool is_boundary = boundaries && (word == kStartToken || word == kEndToken);
    return is_boundary && min_order < 2 ? 2 : min_order;
  }
};

// A ragged array: row r is values[offsets[r]] up to values[offsets[r + 1]].
template <class Value>
struct Rows {
  std::vector<Value> values;
  std::vector<std::int64_t> offsets{0};

  void end_row() { offsets.push_back(static_cast<std::int64_t>(values.size())); }
  std::size_t size() const { return offsets.size() - 1; }
  std::span<const Value> operator[](std::size_t row) const {
    return {values.data() + offsets[row], values.data() + offsets[row + 1]};
  }
};

struct Corpus {
  Lexicon lexicon;
  Rows<Id> texts;
};

}  // namespace pylsaspk::ngrams
