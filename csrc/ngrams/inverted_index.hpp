// Finds the frequent n-grams of a corpus and counts them per text, without hashing.
//
// The occurrences of a word are sorted by the next word, recursively within each group that still
// reaches min_count. This visits the n-grams in lexicographic order, as the nodes of a trie in
// preorder. Different first words can be processed on different threads.
#pragma once

#include "ngrams/corpus.hpp"

namespace pylsaspk::ngrams {

// Positions are 32-bit to halve the memory. Line breaks and boundary tokens count as tokens.
inline constexpr std::size_t kMaxTokens = UINT32_MAX;

struct Occurrence {
  std::uint32_t position;
  std::uint32_t text;
};

// Subtrees of the trie, and the CSC count matrix of the nodes whose order is counted.
struct Subtrees {
  // The nodes in preorder: each one's order and last word.
  std::vector<std::uint8_t> orders;
  std::vector<Id> words;
  // The number of entries in each column, and each entry's text index and count.
  std::vector<std::uint32_t> lengths;
  std::vector<std::uint32_t> texts;
  std::vector<std::uint32_t> counts;
};

class InvertedIndex {
 public:
  // Merges `parts` and leaves them empty. Throws std::length_error above kMaxTokens tokens.
  InvertedIndex(const std::vector<Corpus*>& parts, std::size_t min_count);

  // The words that reach min_count, sorted.
  const std::vector<std::string>& words() const { return words_; }
  // The offsets of each word's occurrences, with a final entry for the end.
  const std::vector<std::int64_t>& offsets() const { return occurrences_.offsets; }

  // Returns the n-grams whose first word has an id in [first, last).
  Subtrees build_subtrees(Id first, Id last, Orders orders) const;

 private:
  std::size_t min_count_;
  std::vector<std::string> words_;
  std::vector<Id> tokens_;
  Rows<Occurrence> occurrences_;
};

}  // namespace pylsaspk::ngrams
