#include "ngrams/trie.hpp"

#include <functional>
#include <stdexcept>

#include "ngrams/radix_sort.hpp"

namespace pylsaspk::ngrams {
namespace {

// A bijection, so equal hashes are the same edge.
std::uint64_t hash_edge(Id parent, Id word) { return mix(std::uint64_t{parent} << 32 | word); }

void sort_columns(std::vector<Id>& columns, Id column_count, std::vector<Id>& scratch) {
  constexpr std::size_t kMinRadixSortSize = 48;
  if (columns.size() < kMinRadixSortSize) return std::sort(columns.begin(), columns.end());
  scratch.resize(columns.size());
  radix_sort<Id>(columns, scratch, std::bit_width(column_count), std::identity());
}

// Appends a row that counts the runs of equal values in the sorted `columns`.
void append_row(std::span<const Id> columns, CountMatrix& matrix) {
  std::size_t size = matrix.counts.size();
  matrix.columns.values.resize(size + columns.size());
  matrix.counts.resize(size + columns.size());
  Id previous = kNoId;
  for (const Id column : columns) {
    size += column != std::exchange(previous, column);
    matrix.columns.values[size - 1] = column;
    ++matrix.counts[size - 1];
  }
  matrix.columns.values.resize(size);
  matrix.counts.resize(size);
  matrix.columns.end_row();
}

}  // namespace

Trie::Trie(const std::vector<std::string>& words, std::span<const std::uint8_t> node_orders,
           std::span<const Id> node_words, Orders orders)
    : max_order_(orders.max_order), roots_(words.size(), kNoId), children_(node_words.size()) {
  for (const std::string& word : words) lexicon_.intern(word);
  if (node_orders.size() != node_words.size())
    throw std::invalid_argument("corrupt n-gram vocabulary");
  std::vector<Id> path;
  Id last_prefix = kNoId;
  int min_order = 0;
  for (std::size_t k = 0; k < node_words.size(); ++k) {
    const int order = node_orders[k];
    const Id word = node_words[k];
    if (word >= words.size() || order < 1 || order > std::ssize(path) + 1) {
      throw std::invalid_argument("corrupt n-gram vocabulary");
    }
    if (order == 1) min_order = orders.get_min_order(words[word]);
    const Id node = order >= min_order ? column_count_++ : --last_prefix;
    path.resize(order - 1);
    if (path.empty()) {
      roots_[word] = node;
    } else {
      children_.add(hash_edge(path.back(), word), node);
    }
    path.push_back(node);
  }
}

CountMatrix Trie::count_ngrams(const Corpus& corpus) const {
  std::vector<Id> vocabulary_ids;
  for (const std::string& word : corpus.lexicon.words())
    vocabulary_ids.push_back(lexicon_.find(word));

  struct Match {
    Id node;
    const Id* next;
  };
  CountMatrix matrix;
  std::vector<Id> words, columns, scratch;
  std::vector<Match> matches;
  for (std::size_t text = 0; text < corpus.texts.size(); ++text) {
    words.clear();
    for (const Id id : corpus.texts[text]) words.push_back(id == kBreak ? id : vocabulary_ids[id]);
    matches.clear();
    columns.clear();
    for (const Id& word : words) {
      if (word != kBreak) matches.push_back({roots_[word], &word + 1});
    }
    // Extend all matches by one word per pass, so that the lookups' cache misses overlap.
    for (int order = 1; !matches.empty(); ++order) {
      std::size_t extended_count = 0;
      for (const auto [node, next] : matches) {
        if (node < column_count_) columns.push_back(node);
        if (order >= max_order_ || *next == kBreak) continue;
        const Id child = children_.find(hash_edge(node, *next), [](Id) { return true; });
        matches[extended_count] = {child, next + 1};
        extended_count += child != kNoId;
      }
      matches.resize(extended_count);
    }
    sort_columns(columns, column_count_, scratch);
    append_row(columns, matrix);
  }
  return matrix;
}

}  // namespace pylsaspk::ngrams
