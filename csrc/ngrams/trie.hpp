// A fitted n-gram vocabulary, for counting its n-grams in new texts.
#pragma once

#include "ngrams/corpus.hpp"

namespace pylsaspk::ngrams {

// A CSR matrix with sorted columns.
struct CountMatrix {
  Rows<Id> columns;
  std::vector<std::int64_t> counts;
};

class Trie {
 public:
  // The nodes are in preorder, as InvertedIndex builds them. Those whose order is counted become
  // the columns. Throws std::invalid_argument if the nodes do not form a trie.
  Trie(const std::vector<std::string>& words, std::span<const std::uint8_t> node_orders,
       std::span<const Id> node_words, Orders orders);

  // Counts the vocabulary's n-grams in each text.
  CountMatrix count_ngrams(const Corpus& corpus) const;

 private:
  // A counted node's id is its column. Nodes that are only prefixes have higher ids.
  Id column_count_ = 0;
  int max_order_;
  Lexicon lexicon_;
  std::vector<Id> roots_;  // Indexed by word id.
  IdTable children_;       // Keyed by parent node and word id.
};

}  // namespace pylsaspk::ngrams
